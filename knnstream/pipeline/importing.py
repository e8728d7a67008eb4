"""Import examples in bulk: work out what each id should end up as, and in which order to teach."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from knnstream.errors import Detail, InputError
from knnstream.events import (
    FIRST,
    Forget,
    Learn,
    Relabel,
    Source,
    Teaching,
    addressed,
    labels_by_question,
)
from knnstream.messages.message import Message
from knnstream.model.pauses import pause
from knnstream.pipeline.plan import with_clustered_text
from knnstream.state.steps import Steps, finish

if TYPE_CHECKING:
    from knnstream.model.model import Model

Change = Literal["added", "relabelled", "replaced", "forgotten", "unchanged", "superseded"]

# Is called with each message that cannot be taught, and the reason.
OnRefusal = Callable[[Message, str], None]

_STEP = 50  # Events.
_NOT_WORDING = re.compile(r"[\W_]+")


class _Planned(NamedTuple):
    """The event for one id, and the last message with that id."""

    event: Teaching
    source: Message
    forget: Forget | None = None  # of an earlier row, if this one teaches the id anew
    before: _Planned | None = None  # another file's row, if this one only gave it a new label


class ImportPlan:
    """An import's messages, as one event an id and question. Of several labels, the last counts.

    `by` and `source`, if given, take the place of what the messages say of their labels.

    >>> from knnstream.messages.parser import Parser
    >>> from knnstream.model.model import Model
    >>> rows = [{"id": 1, "text": "退款什么时候到账", "label": "物流"}, {"id": 1, "label": "售后"}]
    >>> events, counts = ImportPlan(map(Parser().parse_fields, rows), print).changes(Model())
    >>> [event.labels for event in events], counts["added"]
    ([('售后',)], 1)
    """

    def __init__(
        self,
        messages: Iterable[Message],
        on_refusal: OnRefusal,
        *,
        replace_texts: bool = False,
        by: str = "",
        source: Source | None = None,
    ) -> None:
        # By question, the ids that `changes` found to be stored as they are.
        self.unchanged: defaultdict[str, list[str]] = defaultdict(list)
        self._author = {name: value for name, value in [("by", by), ("source", source)] if value}
        self._hash = hashlib.blake2b(digest_size=12)
        self._clashing_files: set[str] = set()  # Their ids are those of other texts.
        self.unlabelled = 0
        self.repeated = 0
        self._on_refusal = on_refusal
        self._refused: dict[int, Message] = {}  # By identity: one row may label several questions.
        self._replace_texts = replace_texts
        # By question and id. Each event is written as if its question were the first.
        self._entries: dict[str, dict[str, _Planned]] = {FIRST: {}}
        self._forgets: dict[str, _Planned] = {}
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if (event := message.teaching) is None:
                self.unlabelled += 1
                continue
            self._hash.update(msgpack.encode((event.id, given := labels_by_question(event))))
            if isinstance(event, Forget):
                for question in self._entries.keys() - {FIRST}:
                    self._entries[question].pop(event.id, None)
                self._add(event, message, FIRST)
                self._forgets[event.id] = _Planned(event, message)
                continue
            for question, labels in given.items():
                old = message.unedited
                own = old if old and question in labels_by_question(old) else event
                origin = replace(own.origin, **self._author)
                self._add(replace(own, labels=labels, answers=(), origin=origin), message, question)

    @property
    def content(self) -> str:
        """A hash of the ids and labels, which is the same when a file is imported again."""
        return self._hash.hexdigest()

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def shuffled(self) -> list[Message]:
        """The events as messages with no text to tag, in the order for teaching an empty model."""
        return [
            replace(source, document=None, teaching=addressed(event, question))
            for question, entries in self._entries.items()
            for group in _in_order(finish(self._grouping(entries, {})))
            for event, source, *_ in group
        ]

    def changes(
        self, model: Model, recent_ids: Container[str] = ()
    ) -> tuple[list[Teaching], Counter[Change]]:
        """Return the events that would change this model, and how many there are of each kind.

        A forget is also a change if its id is among the state's `recent_ids`.
        """
        return finish(self.comparing(model, recent_ids))

    def comparing(
        self, model: Model, recent_ids: Container[str] = ()
    ) -> Steps[tuple[list[Teaching], Counter[Change]]]:
        """`changes`, in steps."""
        events: list[Teaching] = []
        counts: Counter[Change] = Counter()
        for question in self._entries:
            yield from self._comparing(model, question, recent_ids, events, counts)
        return events, counts

    def _comparing(
        self,
        model: Model,
        question: str,
        recent_ids: Container[str],
        events: list[Teaching],
        counts: Counter[Change],
    ) -> Steps[None]:
        """Add one question's events and counts to those of the earlier ones."""
        own, pending = model.of(question), set[str]()
        erased = {each.id for each in events if isinstance(each, Forget)}
        groups = yield from self._grouping(self._entries[question], own.examples)
        for done, group in enumerate(_in_order(groups)):
            if done % _STEP == 0:
                yield len(groups) + done, 2 * len(groups)
            latest: tuple[str, ...] | None = None  # the labels that this text was just taught
            for event, source, forget, _ in filter(None, (self._usable(e, own) for e in group)):
                change = "added" if event.id in erased else _compare(event, own, recent_ids)
                is_due = change != "unchanged" or _has_new_forget(event, forget, model)
                labels = () if isinstance(event, Forget) else event.labels
                is_decision = not (isinstance(event, Forget) or _is_exported(event))
                event = addressed(event, question)
                try:
                    if not forget and change != "unchanged" and model.is_superseded(event):
                        change = "superseded"
                    # Teach a stored row again if an earlier row's label would overrule it.
                    elif is_due or (is_decision and latest and latest != labels):
                        model.check(event, pending)
                        events += [forget] if forget and question == FIRST else []
                        events.append(event if forget else with_clustered_text(model, event))
                        pending.update(labels)
                        latest = labels
                    elif is_decision:
                        self.unchanged[question].append(event.id)
                except InputError as error:
                    self._refuse(source, error.detail)
                else:
                    counts[change] += 1

    def _refuse(self, message: Message, problem: str) -> None:
        if id(message) not in self._refused:
            self._refused[id(message)] = message
            self._on_refusal(message, problem)

    def _usable(self, entry: _Planned, model: Model) -> _Planned | None:
        """Refuse a row whose id belongs to another text, or seems to."""
        event, source = entry.event, entry.source
        is_by_id = source.document is None and not isinstance(event, Forget)
        is_taken = entry.before or (isinstance(event, Relabel) and event.id in model.examples)
        if is_by_id and is_taken and source.partition in self._clashing_files:
            self._refuse(source, _other_text(event.id, "has no text here, and may belong to"))
            return entry.before and self._usable(entry.before, model)
        if self._clashes(entry, model.examples):
            self._refuse(source, _other_text(event.id, "is stored with"))
            return None
        return entry

    def _clashes(self, entry: _Planned, stored: Mapping[str, Learn]) -> bool:
        event = entry.event
        is_recalled = isinstance(event, Learn) and event.keeps_unrelated
        may_replace = self._replace_texts or entry.forget or is_recalled
        return not may_replace and _texts_differ(stored.get(event.id), event)

    def look_alikes(self, categories: Iterable[str]) -> list[list[str]]:
        """Groups of labels that differ only in case, width or a final stop, and so may be typos.

        Each group holds a label of this plan, and perhaps some of the existing `categories`.
        """
        events = (entry.event for entry in self._entries[FIRST].values())
        own = {label for event in events for label in getattr(event, "labels", ())}
        groups = defaultdict(list)
        for label in sorted(own.union(categories)):
            groups[unicodedata.normalize("NFKC", label).casefold().rstrip(".。")].append(label)
        return [group for group in groups.values() if group[1:] and own.intersection(group)]

    def _add(self, event: Teaching, message: Message, question: str) -> None:
        entries, before = self._entries.setdefault(question, {}), None
        entry = entries.get(event.id) or self._forgets.get(event.id)
        if isinstance(event, Relabel):  # Its text may have come with another question's label.
            found = (entry, *(each.get(event.id) for each in self._entries.values()))
            entry = next((each for each in found if each and type(each.event) is Learn), entry)
        earlier, source, forget, _ = entry or (None, message, None, None)
        if isinstance(earlier, Learn) and isinstance(event, Relabel):
            event = replace(earlier, labels=event.labels, origin=event.origin)
            before = entries.get(event.id) if source.partition != message.partition else None
        elif isinstance(earlier, Forget) and isinstance(event, Relabel):
            self._refuse(message, f"id {event.id!r} was forgotten: send the text too")
            return
        elif _texts_differ(earlier, event) and not self._replace_texts:
            place = f"stands at {source.partition}:{source.offset} with"
            self._refuse(message, _other_text(event.id, place))
            self._clashing_files.add(message.partition)
            return
        elif _is_exported(event) and isinstance(earlier, Learn) and not _is_exported(earlier):
            return  # An export has a row for each question's label, and another has been edited.
        self.repeated += entries.pop(event.id, None) is not None
        forget = earlier if isinstance(earlier, Forget) else forget
        entries[event.id] = _Planned(
            event, message, None if isinstance(event, Forget) else forget, before
        )

    def _grouping(
        self, entries: Mapping[str, _Planned], stored: Mapping[str, Learn]
    ) -> Steps[dict[bytes, list[_Planned]]]:
        """The entries of each text, by its hash. It notes which files clash with `stored`."""
        groups: defaultdict[bytes, list[_Planned]] = defaultdict(list)
        for done, entry in enumerate(entries.values()):
            if done % _STEP == 0:
                yield done, 2 * len(entries)
            if self._clashes(entry, stored):
                self._clashing_files.add(entry.source.partition)
            event = entry.event
            example = stored.get(event.id) if isinstance(event, Relabel) else event
            groups[_text_hash(example) if isinstance(example, Learn) else b""].append(entry)
        return groups


def _in_order(groups: Mapping[bytes, list[_Planned]]) -> Iterator[list[_Planned]]:
    """The texts in an order that comes from their hashes.

    A file sorted by label would teach badly. But the latest label of a text decides it, so
    rows of one text that disagree keep their order.
    """

    def rank(key: bytes) -> bytes:
        # Corrections come first, before max_examples can evict what they correct.
        return bytes([all(isinstance(event, Learn) for event, *_ in groups[key])]) + key

    with pause():
        keys = sorted(groups, key=rank)
    for key in keys:
        group = groups[key]
        agree = len({getattr(event, "labels", ()) for event, *_ in group}) == 1
        yield sorted(group, key=lambda entry: entry.event.id) if agree else group


def _compare(event: Teaching, model: Model, recent_ids: Container[str]) -> Change:
    stored = model.examples.get(event.id)
    if isinstance(event, Forget):
        return "forgotten" if model.holds(event.id) or event.id in recent_ids else "unchanged"
    if stored is None:
        return "added"
    if isinstance(event, Learn) and _texts_differ(stored, event):
        return "added" if event.keeps_unrelated and model.is_taken(event) else "replaced"
    same = set(map(model.resolve, event.labels)) == set(stored.labels)
    is_confirmed = (stored.origin.source, event.origin.source) == ("machine", "person")
    return "unchanged" if same and not is_confirmed else "relabelled"


def _is_exported(event: Teaching) -> bool:
    """An export's untouched row repeats an old decision, and makes no new one."""
    return event.origin.is_delayed


def _has_new_forget(event: Teaching, earlier: Forget | None, model: Model) -> bool:
    """A forget counts even where it removes nothing: its text may be in Kafka or in a backup."""
    was_forgotten = event.id in model.forget_times
    if isinstance(event, Forget):
        return not (was_forgotten and model.is_forgotten(event.id))
    return earlier is not None and (not was_forgotten or bool(model.taxonomy.displaced(event.id)))


def _texts_differ(first: Teaching | None, second: Teaching) -> bool:
    if not (isinstance(first, Learn) and isinstance(second, Learn)):
        return False
    pairs = (first.title, second.title), (first.text, second.text)
    return any(one != other and _lines(one) != _lines(other) for one, other in pairs)


def _lines(text: str) -> list[str]:
    """Without what spreadsheets and editors change unasked: line ends, and spaces before them."""
    return [line.rstrip() for line in text.strip().splitlines()]


def _other_text(example_id: str, place: str) -> str:
    return Detail(
        f"id {example_id!r} {place} another text: keep the two apart with --id-prefix '{{file}}-', "
        "or '{sheet}-' for the sheets of a workbook, or let `learn --replace` take the new one",
        "id_taken",
    )


def _text_hash(example: Learn) -> bytes:
    """Equal for texts that differ only in case, script, punctuation, spaces or markup."""
    # These are slow to import, which --help must not pay.
    from knnstream.text.cleaning import clean
    from knnstream.text.normalizing import normalize

    wording = _NOT_WORDING.sub("", normalize(f"{example.title} {clean(example.text)}"))
    return hashlib.blake2b(wording.encode(), digest_size=8).digest()
