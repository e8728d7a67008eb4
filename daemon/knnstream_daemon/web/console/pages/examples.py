"""Examples: search, look at one, relabel, forget, and the suspects."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.events import Selection
from knnstream.review.history import history
from knnstream.review.search import Page, searching, show
from knnstream.review.survey import Survey
from knnstream_daemon.web.console.visit import LabelNames, Paging, Visit

_ROWS = 50
_SUSPECTS = 20


@get("/examples")
async def examples(visit: NamedDependency[Visit]) -> Response[str]:
    model, query, label = visit.model, visit.fields["q"], visit.fields["label"].strip()

    async def search(paging: Paging) -> Page:
        if label and label not in (*names.labels, *names.parents):
            return Page([], 0)
        return await model.read_steps(lambda it: searching(it, query, label, paging.offset, _ROWS))

    stored, names = await model.read(lambda model: (len(model.examples), LabelNames.of(model)))
    label = names.former.get(label, label)
    asked = Paging.of(visit.fields["page"], _ROWS, stored)
    found = await search(asked)
    paging = Paging.of(visit.fields["page"], _ROWS, found.total)
    if paging.number != asked.number:
        found = await search(paging)
    return visit.page(
        "examples.html", query=query, label=label, found=found, paging=paging, names=names
    )


@get("/example")
async def example(visit: NamedDependency[Visit]) -> Response[str]:
    model = visit.model
    found = await model.read(lambda model: show(model, visit.fields["id"]))
    past = await model.read(lambda model: history(model, Selection(), found.id))
    names = await model.read(LabelNames.of)
    return visit.page("example.html", example=found, changes=past.changes, names=names)


@post("/examples/relabel")
async def relabel_examples(visit: NamedDependency[Visit]) -> Redirect:
    found, labels = await visit.examples_as_seen(), visit.fields.labels()
    for each in found:
        await visit.teaching.relabel(each.id, labels)
    return await visit.taught(len(found), labels, visit.back)


@post("/examples/forget")
async def forget_examples(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    found, back = await visit.examples_as_seen(), visit.back
    if not visit.confirms():
        fields = {"id": visit.fields.all("id"), "seen": visit.fields.all("seen"), "back": back}
        return visit.page("confirm_forget.html", examples=found, fields=fields, back=back)
    for each in found:
        await visit.teaching.forget(each.id)
    path = "/examples" if back.startswith("/example?") else back
    return visit.go(path, visit.say("Forgot {count:example|examples}.", count=len(found)))


@get("/suspects")
async def suspects(visit: NamedDependency[Visit]) -> Response[str]:
    model, survey = visit.model, await visit.survey()
    doubts = await model.read(survey.open_doubts)
    paging = Paging.of(visit.fields["page"], _SUSPECTS, len(doubts))
    found = await model.read(Survey(doubts=list(paging.cut(doubts))).open_suspects)
    job = visit.services.surveys(visit.question).current()[1]
    return visit.page("suspects.html", suspects=found, paging=paging, job=job)


@post("/suspects/keep")
async def keep_label(visit: NamedDependency[Visit]) -> Redirect:
    for each in await visit.examples_as_seen():
        await visit.teaching.keep(each.id)
    return visit.go(visit.back, visit.say("Kept its label."), visit.origin.token)
