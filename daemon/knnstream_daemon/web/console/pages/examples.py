"""Examples: search, look at one, relabel, forget, and the suspects."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.events import Learn
from knnstream.review.search import Page, searching, show, stored_example
from knnstream_daemon.web.console.visit import LabelNames, Paging, Visit, latest_survey

_ROWS = 50
_SUSPECTS = 20


@get("/examples")
async def examples(visit: NamedDependency[Visit]) -> Response[str]:
    model, query, label = visit.services.model, visit.fields["q"], visit.fields["label"].strip()

    async def search(paging: Paging) -> Page:
        return await model.read_steps(
            lambda model: searching(model, query, label, paging.offset, _ROWS)
        )

    stored = await model.read(lambda model: len(model.examples))
    asked = Paging.of(visit.fields["page"], _ROWS, stored)
    found = await search(asked)
    paging = Paging.of(visit.fields["page"], _ROWS, found.total)
    if paging.number != asked.number:
        found = await search(paging)
    names = await model.read(LabelNames.of)
    return visit.page(
        "examples.html", query=query, label=label, found=found, paging=paging, names=names
    )


@get("/example")
async def example(visit: NamedDependency[Visit]) -> Response[str]:
    model = visit.services.model
    found = await model.read(lambda model: show(model, visit.fields["id"]))
    return visit.page("example.html", example=found, names=await model.read(LabelNames.of))


@post("/examples/relabel")
async def relabel_examples(visit: NamedDependency[Visit]) -> Redirect:
    ids, labels = visit.fields.all("id"), visit.fields.labels()
    former = {example.id: example.labels for example in await _chosen(visit)}
    for id in ids:
        await visit.services.teaching.relabel(id, labels)
    visit.visitor.former_labels = former
    shown = " + ".join(dict.fromkeys(labels))
    notice = visit.say("Taught {count:example|examples} as “{label}”.", count=len(ids), label=shown)
    return visit.go(visit.back, notice, offers_undo=True)


@post("/examples/restore")
async def restore_labels(visit: NamedDependency[Visit]) -> Redirect:
    former = visit.visitor.former_labels
    stored = await visit.services.model.read(lambda model: former.keys() & model.examples.keys())
    for id in filter(stored.__contains__, former):
        await visit.services.teaching.relabel(id, former[id])
    visit.visitor.former_labels = {}
    return visit.go(visit.back, visit.say("The former labels are back."))


@post("/examples/forget")
async def forget_examples(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    ids = visit.fields.all("id")
    if not visit.fields["confirmed"]:
        found, fields = await _chosen(visit), {"id": ids, "back": visit.back}
        return visit.page("confirm_forget.html", examples=found, fields=fields, back=visit.back)
    for id in ids:
        await visit.services.teaching.forget(id)
    path = "/examples" if visit.back.startswith("/example?") else visit.back
    return visit.go(path, visit.say("Forgot {count:example|examples}.", count=len(ids)))


@get("/suspects")
async def suspects(visit: NamedDependency[Visit]) -> Response[str]:
    services = visit.services
    survey = await latest_survey(services)
    found = await services.model.read(survey.open_suspects) if survey else []
    paging = Paging.of(visit.fields["page"], _SUSPECTS, len(found))
    job = services.surveys.current()[1]
    return visit.page("suspects.html", suspects=paging.cut(found), paging=paging, job=job)


@post("/suspects/keep")
async def keep_label(visit: NamedDependency[Visit]) -> Redirect:
    await visit.services.teaching.keep(visit.fields["id"])
    return visit.go(visit.back, visit.say("Kept its label."))


async def _chosen(visit: Visit) -> list[Learn]:
    ids = visit.fields.all("id")
    return await visit.services.model.read(lambda model: [stored_example(model, id) for id in ids])
