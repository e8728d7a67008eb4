"""Log in and out, add and remove people, and read and undo their changes."""

import asyncio
from typing import cast, get_args

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Selection
from knnstream.messages.origins import now
from knnstream.review.history import history, labellers, select
from knnstream_daemon.stores.people import Role
from knnstream_daemon.web.console.pages.files import follow, undo_notice
from knnstream_daemon.web.console.rendering import render
from knnstream_daemon.web.console.visit import Paging, Visit
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.sessions import Sessions

_ROWS, _LABELLERS = 50, 30
_FILTERS = "by", "source", "since"
_UNDO_SECONDS = 2  # Only the server that runs a job can show its progress, so it waits for most.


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


@get("/history")
async def history_page(visit: NamedDependency[Visit]) -> Response[str]:
    model, selection = visit.services.model, _selection(visit)
    asked = Paging.of(visit.fields["page"], _ROWS, 10**9)
    found = await model.read(lambda it: history(it, selection, "", asked.offset, _ROWS))
    paging = Paging.of(visit.fields["page"], _ROWS, found.total)
    if paging.number != asked.number:
        found = await model.read(lambda it: history(it, selection, "", paging.offset, _ROWS))
    return visit.page(
        "history.html",
        changes=found.changes,
        paging=paging,
        filters={name: visit.fields[name] for name in _FILTERS},
        since=selection.since,
        labellers=(await model.read_steps(labellers))[:_LABELLERS],
    )


@post("/undo")
async def undo_changes(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    """It first says what it will do, unless it comes from the notice of the change itself."""
    fields, selection = visit.fields, _selection(visit)
    # What comes after the question is no part of the answer.
    until = int(fields["until"][:15]) if fields["until"].isdecimal() else now()
    selection = selection if selection.changes else replace(selection, until=until)
    summary = await visit.teaching.preview_undo(selection, visit.person.is_admin)
    if fields["at_once"] and summary.changed_since and not summary.examples:
        raise InputError("its examples have been changed since", "changed_since")
    if not (fields["at_once"] or visit.confirms(summary)):
        again = {name: fields.all(name) for name in ("change", "by", "source", "back")}
        again |= {"since": [str(selection.since)] * bool(selection.since), "until": [str(until)]}
        imports = await visit.services.model.read(lambda model: model.changes.imports)
        imported = next((each.name for each in imports if selection.changes == (each.id,)), "")
        return visit.page(
            "confirm_undo.html", summary=summary, imported=imported, fields=again, back=visit.back
        )
    jobs = visit.services.jobs
    job = jobs.start("undo", lambda job: visit.teaching.undo(selection, job.advance))
    if (await jobs.wait(job, _UNDO_SECONDS)).state == "done":
        may_be_gone = "/category?", *["/example?"] * bool(job.result.to_remove)
        back = "/history" if visit.back.startswith(may_be_gone) else visit.back
        return visit.go(back, undo_notice(visit, job.result))
    return await follow(visit, job)


def _selection(visit: Visit) -> Selection:
    by, source, since = (visit.fields[name] or None for name in _FILTERS)
    return select(tuple(visit.fields.all("change")), by, source, since)
