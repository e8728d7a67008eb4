"""Log in with a token and out again, and add and remove people."""

import asyncio
from typing import cast, get_args

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream_daemon.stores.people import Role
from knnstream_daemon.web.console.rendering import render
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.sessions import Sessions


@get("/login")
async def login_page(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str] | Redirect:
    if visit.who:
        return visit.go(visit.back)
    if code := visit.fields["code"]:  # From the link that `serve --open` follows.
        return await _log_in(
            visit, sessions, code, visit.say("This link has expired. Use the token.")
        )
    return render(visit.request, "login.html", back=visit.back, problem="")


@post("/login")
async def log_in(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str] | Redirect:
    return await _log_in(
        visit, sessions, visit.fields["token"], visit.say("That is not the token.")
    )


@post("/logout")
async def log_out(visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]) -> Redirect:
    return Redirect("/login", status_code=303, cookies=[await sessions.log_out(visit.request)])


@get("/people")
async def people(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str]:
    return await _people_page(visit, sessions)


@post("/people")
async def add_person(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str]:
    """The answer is the page itself, since the token must be in no address or cookie."""
    name, role = visit.fields["name"], visit.fields["role"]
    if role not in get_args(Role):
        raise Refusal(400, "bad_request", f"there is no role {role!r}")
    token = await asyncio.to_thread(sessions.people.add, name, cast(Role, role))
    return await _people_page(visit, sessions, name, token)


@post("/people/remove")
async def remove_person(
    visit: NamedDependency[Visit], sessions: NamedDependency[Sessions]
) -> Response[str] | Redirect:
    name = visit.fields["name"]
    if not visit.confirms():
        return visit.page("confirm_remove.html", fields={"name": name}, back="/people")
    await asyncio.to_thread(sessions.people.remove, name)
    return visit.go("/people", visit.say("Removed {name}.", name=name))


async def _people_page(
    visit: Visit, sessions: Sessions, name: str = "", token: str = ""
) -> Response[str]:
    users = await asyncio.to_thread(sessions.people.users)
    return visit.page("people.html", users=users, name=name, token=token)


async def _log_in(
    visit: Visit, sessions: Sessions, secret: str, problem: str
) -> Response[str] | Redirect:
    if cookie := await sessions.log_in(secret, visit.request):
        return Redirect(visit.back, status_code=303, cookies=[cookie])
    return render(visit.request, "login.html", 403, back=visit.back, problem=problem)
