"""Log in with the token, and out again."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream_daemon.web.console.rendering import render
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.sessions import Sessions


@get("/login")
async def login_page(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str] | Redirect:
    if visit.who:
        return visit.go(visit.back)
    if code := visit.fields["code"]:  # From the link that `serve --open` follows.
        return _log_in(visit, sessions, code, visit.say("This link has expired. Use the token."))
    return render(visit.request, "login.html", back=visit.back, problem="")


@post("/login")
async def log_in(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str] | Redirect:
    return _log_in(visit, sessions, visit.fields["token"], visit.say("That is not the token."))


@post("/logout")
async def log_out(visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]) -> Redirect:
    return Redirect("/login", status_code=303, cookies=[sessions.log_out(visit.request)])


def _log_in(
    visit: Visit, sessions: Sessions, secret: str, problem: str
) -> Response[str] | Redirect:
    if cookie := sessions.log_in(secret, visit.request):
        return Redirect(visit.back, status_code=303, cookies=[cookie])
    return render(visit.request, "login.html", 403, back=visit.back, problem=problem)
