"""Decides where to cut a batch, what to refuse, and what a table's row teaches.

It reads the model and changes nothing.
"""

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import (
    FIRST,
    Curation,
    Document,
    Event,
    Forget,
    Labelling,
    Learn,
    Relabel,
    Teaching,
    addressed,
    labels_by_question,
    with_labels,
)
from knnstream.messages.message import BadMessage, Message, TableRow, erases_text, withdrawal
from knnstream.messages.origins import now

if TYPE_CHECKING:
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
    # A smaller model takes shorter steps, and each of these messages may forget an example.
    until_step = model.traffic.until_step(model.fewest_examples - len(messages))
    for index in range(start, len(messages)):
        document, event = messages[index].document, messages[index].teaching
        if row := messages[index].table_row:
            # The row is compared with its example, which no earlier event may yet change.
            own = model.by_question.get(row.question)
            if own and latest and _may_change(own, row, latest):
                plan.stop = index
                break
            event = news_of_row(model, row, event)
        if event is None:
            if document is not None:
                plan.unlabelled_ids.add(document.id)
                if model.traffic.wants(document.id):
                    sampled[index] = document
                    if len(sampled) >= until_step:  # They take effect, for the messages after it.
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
                if document is not None and not event.labels:  # It may found a category.
                    plan.unlabelled_ids.add(document.id)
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
    evicting = any(each.settings.max_examples for each in (model, *model.questions.values()))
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
        absent = isinstance(event, Relabel) and not model.has_text(event.id)
        return BadMessage("unknown_id" if absent else "not_teachable", str(error))
    return None


def example_of_row(model: "Model", row: TableRow) -> Learn | None:
    """The key comes first, since the id's column may have changed."""
    name = row.earlier_name or row.key
    return model.examples.get(model.taxonomy.by_row_key.get(name, row.earlier_name or row.id))


def news_of_row(model: "Model", row: TableRow, event: Teaching | None) -> Teaching | None:
    """The event that makes the row's example agree with the row, or None if it does.

    A change stream repeats a row's label with every update and every snapshot, often does not say
    what the row held before, and may leave out its id or a long text. So the row is compared with
    its example, and completed from it.
    """
    if (own := model.by_question.get(row.question)) is None:
        return None
    if isinstance(event, Labelling):
        event = with_labels(event, {FIRST: labels_by_question(event)[row.question]})
    news = _news_of_row(own, row, event)
    if row.question and isinstance(news, Forget) and not own.holds(news.id):
        return None  # The first question's reading of the row does the forgetting.
    return news and addressed(news, row.question)


def _news_of_row(model: "Model", row: TableRow, event: Teaching | None) -> Teaching | None:
    example = example_of_row(model, row)
    if example and not (isinstance(event, Labelling) or row.earlier_name):
        # Keys are in different partitions, so a row can be read after one that took over its id.
        is_same_table = example.row_key.partition(":")[0] == row.key.partition(":")[0]
        if is_same_table and example.row_key != row.key:
            return None
    if isinstance(event, Forget):
        event = replace(event, id=example.id) if example else event
        return event if row.is_news or model.holds(event.id) else None
    if example is None and row.id in model.forgotten.barred_rows and not row.is_news:
        return None
    if event is not None and (news := _news_of_label(model, row, event, example)):
        return news
    if example is None:
        return None
    if row.earlier_name:  # The insert under the new key may lack the text, so the example moves.
        if example_of_row(model, TableRow(row.id, row.key)) not in (None, example):
            return withdrawal(example.id)
        return _moved(example, row.id or example.id, row.key)
    # A label that came another way was never in the row, so is not missing from it.
    if event is None and row.gives_label and example.from_row:
        return withdrawal(example.id)
    is_named_so = example.id == row.id and row.key in ("", example.row_key)
    return None if is_named_so else _moved(example, row.id, row.key)


def _moved(example: Learn, id: str, row_key: str) -> Learn:
    """The label keeps its author and time, though the move itself happens now."""
    origin = replace(example.origin, is_delayed=False, token="")
    return replace(example, id=id, row_key=row_key, origin=origin)


def _news_of_label(
    model: "Model", row: TableRow, event: Labelling, example: Learn | None
) -> Labelling | None:
    # A row's own example has had every change of its columns, so it is the best to complete it.
    earlier, sent_at = example, 0
    if isinstance(event, Learn):
        earlier, sent_at = example if example and example.from_row else event, event.sent_at
    elif example is None and model.is_clustered(row.id):
        member = model.clustered_text(row.id)
        earlier = Learn(member.id, member.text, (), member.title)
    if earlier is None:
        return event
    taught = row.example(event, sent_at, earlier)
    labels, overruled = set(map(model.resolve, event.labels)), model.overruled.get(event.id, ())
    if example and (example.text, example.title) == (taught.text, taught.title):
        # A row goes on repeating its label after that has been corrected another way.
        is_repeat = not row.is_news and labels == set(map(model.resolve, overruled))
        # If it has come to agree with the correction, its old label must be news again.
        if is_repeat or (labels == set(example.labels) and not overruled):
            return None
    return taught
