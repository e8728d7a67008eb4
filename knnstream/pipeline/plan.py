"""Decides where to cut a batch and what to refuse. It reads the model and changes nothing."""

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Curation, Document, Event, Forget, Learn, Relabel, Teaching
from knnstream.messages.message import BadMessage, Message, TableRow, erases_text
from knnstream.messages.origins import now
from knnstream.pipeline.rows import example_of_row, news_of_row

if TYPE_CHECKING:  # It loads the compiler, which --help should not wait for.
    from knnstream.model.model import Model

Decision = TypeVar("Decision", bound=Teaching | Curation)


class SubBatch(Struct):
    """The messages from `start` up to `stop`, whose events can be journalled before any is tagged.

    The mappings are keyed by position in the batch. `samples` holds the events that add unlabelled
    texts to the model's sample of the traffic. `refused` messages lie just before `start`.
    """

    start: int
    stop: int
    teaching: dict[int, Teaching] = {}
    samples: dict[int, Event] = {}
    refused: dict[int, BadMessage] = {}
    unlabelled_ids: set[str] = set()


def plan_sub_batch(model: "Model", messages: Sequence[Message], start: int) -> SubBatch:
    """The longest sub-batch from `start` on. The next is planned once this one has been run."""
    plan = SubBatch(start, len(messages))
    latest: dict[str, Teaching] = {}  # the last event so far of each id and row key
    labels: set[str] = set()
    sampled: dict[int, Document] = {}
    wants, until_step = model.traffic.wants, model.traffic.until_step
    for index in range(start, len(messages)):
        document, event = messages[index].document, messages[index].teaching
        if row := messages[index].table_row:
            # The row is compared with its example, which no earlier event may yet change.
            if latest and _may_change(model, row, latest):
                plan.stop = index
                break
            event = news_of_row(model, row, event)
        if event is None:
            if document is not None:
                plan.unlabelled_ids.add(document.id)
                if wants(document.id):
                    sampled[index] = document
                    if len(sampled) == until_step:  # They take effect, for the messages after it.
                        plan.stop = index + 1
                        break
            continue
        refusal = refusal_of(model, event, labels)
        # Refuse only a sub-batch's first event: an earlier one may create what a later one needs.
        if index > plan.start and (
            refusal or _must_wait(model, event, plan.unlabelled_ids, latest)
        ):
            plan.stop = index
            break
        if refusal:
            plan.refused[index], plan.start = refusal, index + 1
        else:
            plan.teaching[index] = latest[event.id] = as_journalled(model, event)
            if not isinstance(event, Forget):
                labels.update(event.labels)
            if isinstance(event, Learn) and event.row_key:
                latest[event.row_key] = event
    if sampled:
        plan.samples = dict(zip(sampled, model.engine.sketches([*sampled.values()]), strict=True))
    return plan


def _may_change(model: "Model", row: TableRow, latest: Mapping[str, Teaching]) -> bool:
    example = example_of_row(model, row)
    if example and (example.id in latest or model.settings.max_examples is not None):
        return True
    return row.id in latest or row.key in latest or row.earlier_name in latest


def _must_wait(
    model: "Model", event: Teaching, unlabelled_ids: Set[str], latest: Mapping[str, Teaching]
) -> bool:
    """Whether the messages before this event must be run before it is journalled."""
    evicting = model.settings.max_examples is not None
    if not isinstance(event, Learn):
        # A relabel is checked now, so its example must not vanish before it is applied.
        return bool(unlabelled_ids) or (
            isinstance(event, Relabel) and (evicting or isinstance(latest.get(event.id), Forget))
        )
    # Labels are journalled before the novel texts ahead of them, so must not affect those.
    return bool(unlabelled_ids) and (
        event.id in unlabelled_ids
        or model.is_clustered(event.id)
        or (evicting and any(id in model.examples or id in latest for id in unlabelled_ids))
    )


def as_journalled(model: "Model", event: Teaching) -> Teaching:
    """The event with all that the model needs to decide on it."""
    if isinstance(event, Learn):  # Two producers may number their messages alike, unlike a table.
        event = replace(event, keeps_unrelated=not event.from_row)
    return dated(with_clustered_text(model, event))


def dated(event: Decision) -> Decision:
    """A decision that does not say when it was made is made now."""
    if isinstance(event, Forget):
        return replace(event, sent_at=now()) if erases_text(event) and not event.sent_at else event
    if event.origin.at or event.origin.is_delayed:
        return event
    return replace(event, origin=replace(event.origin, at=now()))


def with_clustered_text(model: "Model", event: Teaching) -> Teaching:
    """A label for a clustered text carries that text, since another version may not cluster it."""
    if isinstance(event, Relabel) and model.is_clustered(event.id):
        member = model.discovery.member(event.id)
        return replace(event, text=member.text, title=member.title)
    return event


def refusal_of(model: "Model", event: Teaching, pending_labels: Set[str]) -> BadMessage | None:
    """Why the event cannot be taught, if it cannot."""
    if isinstance(event, Forget) and not event.id:
        return BadMessage(
            "missing_id",
            "a deleted row has only its primary key, which no example or recent record has: "
            "forget it by id, and make the primary key the id or set REPLICA IDENTITY FULL",
        )
    try:
        model.check(event, pending_labels)
    except InputError as error:
        stored = event.id in model.examples or model.is_clustered(event.id)
        absent = isinstance(event, Relabel) and not stored
        return BadMessage("unknown_id" if absent else "not_teachable", str(error))
    return None
