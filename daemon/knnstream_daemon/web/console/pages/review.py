"""Review: label one message after another."""

from litestar import Response, get, post
from litestar.response import Redirect

from knnstream.model.model import Model
from knnstream.review.accuracy import accuracy
from knnstream.review.items import ReviewItem
from knnstream_daemon.web.console.lists import LabelNames
from knnstream_daemon.web.console.visit import Visit

_KEYS = 9


@get("/review")
async def review(visit: Visit) -> Response[str]:
    queue, visitor = visit.services.review, visit.visitor
    item = next(iter(await queue.take(visit.who, 1)), None)

    def facts(model: Model) -> dict[str, object]:
        choices = _choices(model, item, visitor.recent_labels) if item else []
        return {"choices": choices, "names": LabelNames.of(model), "accuracy": accuracy(model)}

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
async def label_message(visit: Visit) -> Redirect:
    id, labels, visitor = visit.fields["id"], visit.fields.labels(), visit.visitor
    await visit.services.review.label(visit.who, id, labels)
    visitor.labelled.add(id)
    visitor.recent_labels = list(dict.fromkeys(labels + visitor.recent_labels))[:_KEYS]
    shown = " + ".join(dict.fromkeys(labels))
    return visit.go("/review", visit.say("Labelled “{label}”.", label=shown))


@post("/review/skip")
async def skip_message(visit: Visit) -> Redirect:
    await visit.services.review.skip(visit.who, visit.fields["id"])
    return visit.go("/review", visit.say("Skipped."))


@post("/review/undo")
async def undo_label(visit: Visit) -> Redirect:
    item = await visit.services.review.undo(visit.who)
    visit.visitor.labelled.discard(item.id)
    return visit.go("/review", visit.say("Undone. Here is the message again."))


def _choices(model: Model, item: ReviewItem, recent: list[str]) -> list[tuple[str, float | None]]:
    """The model's candidates, then the labels just used, and all others if each can have a key."""
    taught = model.taxonomy.members
    choices: dict[str, float | None] = {each.label: each.confidence for each in item.candidates}
    every = sorted({*taught, *(model.settings.categories or ())})
    for label in every if len(every) <= _KEYS else filter(taught.__contains__, recent):
        choices.setdefault(label, None)
    return list(choices.items())[:_KEYS]


HANDLERS = [review, label_message, skip_message, undo_label]
