"""Label by hand: one queued message after another in Review, or a text of one's own in Try."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.results import Result
from knnstream.review.accuracy import accuracy
from knnstream.review.items import ReviewItem, SimilarExample
from knnstream_daemon.web.console.visit import LabelNames, Notice, Visit

_KEYS = 9
_RECENT = 3  # More would push the search off a small screen.

_Choice = tuple[str, float | None]  # A label, and the confidence of a candidate.


@get("/review")
async def review(visit: NamedDependency[Visit]) -> Response[str]:
    queue, visitor = visit.services.review, visit.visitor
    item = next(iter(await queue.take(visit.who, 1)), None)

    def facts(model: Model) -> dict[str, object]:
        names = LabelNames.of(model)
        choices = _choices(item, names.labels, visitor.recent_labels) if item else []
        return {"choices": choices, "names": names, "accuracy": accuracy(model)}

    return visit.page(
        "review.html",
        item=item,
        waiting=len(queue),
        labelled=len(visitor.labelled),
        can_undo=queue.can_undo(visit.who),
        reads_topic=queue.reads_topic,
        **await visit.services.model.read(facts),
    )


@post("/review/label")
async def label_message(visit: NamedDependency[Visit]) -> Redirect:
    id, labels, visitor = visit.fields["id"], visit.fields.labels(), visit.visitor
    await visit.services.review.label(visit.who, id, labels, visit.person.name)
    visitor.labelled.add(id)
    visitor.recent_labels = list(dict.fromkeys(labels + visitor.recent_labels))[:_RECENT]
    shown = await visit.taught_as(labels)
    return visit.go("/review", visit.say("Labelled “{label}”.", label=shown))


@post("/review/skip")
async def skip_message(visit: NamedDependency[Visit]) -> Redirect:
    await visit.services.review.skip(visit.who, visit.fields["id"])
    return visit.go("/review", visit.say("Skipped."))


@post("/review/undo")
async def undo_label(visit: NamedDependency[Visit]) -> Redirect:
    item = await visit.services.review.undo(visit.who)
    visit.visitor.labelled.discard(item.id)
    return visit.go("/review", visit.say("Undone. Here is the message again."))


@post("/review/clear")
async def clear_queue(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    queue = visit.services.review
    if not visit.confirms():
        return visit.page("confirm_clear.html", count=len(queue), fields={}, back="/review")
    await queue.clear()
    return visit.go("/review")


def _choices(item: ReviewItem, labels: list[str], recent: list[str]) -> list[_Choice]:
    """The model's candidates, then all labels if each can have a key, else those just used."""
    choices: dict[str, float | None] = {each.label: each.confidence for each in item.candidates}
    for label in labels if len(labels) <= _KEYS else [each for each in recent if each in labels]:
        choices.setdefault(label, None)
    return list(choices.items())[:_KEYS]


@get("/try")
async def try_page(visit: NamedDependency[Visit]) -> Response[str]:
    return visit.page("try.html", text="", result=None)


@post("/try")  # Not a GET: the text would stay in the browser's history and a proxy's log.
async def try_text(visit: NamedDependency[Visit]) -> Response[str]:
    return await _answer(visit)


@post("/try/teach")
async def teach_text(visit: NamedDependency[Visit]) -> Response[str]:
    labels = visit.fields.labels()
    await visit.teaching.teach(_text(visit), labels)
    notice = visit.say("Labelled “{label}”.", label=await visit.taught_as(labels))
    return await _answer(visit, notice=Notice(notice))


def _text(visit: Visit) -> str:
    return visit.fields["text"].replace("\r\n", "\n")  # A browser's spelling of a line break.


async def _answer(visit: Visit, **context: object) -> Response[str]:
    model, text = visit.services.model, _text(visit)
    [result] = await visit.services.messages.tag([Document("try", text)], explain=True)
    neighbors = await model.read(lambda model: _neighbors(model, result))
    names = await model.read(LabelNames.of)
    context |= {"text": text, "result": result, "neighbors": neighbors, "names": names}
    return visit.page("try.html", **context)


def _neighbors(model: Model, result: Result) -> list[SimilarExample]:
    return [
        SimilarExample.near(model.examples[each.id], each.similarity)
        for each in result.neighbors or ()
        if each.id in model.examples
    ]
