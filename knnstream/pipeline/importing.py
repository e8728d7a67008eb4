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
from knnstream.events import Forget, Learn, Relabel, Source, Teaching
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
    """An import's messages, reduced to one event an id. Of several labels, the last counts.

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
        self.unchanged: list[str] = []  # The ids that `changes` found to be stored as they are.
        self._author = {name: value for name, value in [("by", by), ("source", source)] if value}
        self._hash = hashlib.blake2b(digest_size=12)
        self._clashing_files: set[str] = set()  # Their ids are those of other texts.
        self.unlabelled = 0
        self.repeated = 0
        self._on_refusal = on_refusal
        self._replace_texts = replace_texts
        self._entries: dict[str, _Planned] = {}
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if (event := message.teaching) is None:
                self.unlabelled += 1
                continue
            self._hash.update(msgpack.encode((event.id, getattr(event, "labels", ()))))
            if self._author and not isinstance(event, Forget):
                event = replace(event, origin=replace(event.origin, **self._author))
            self._add(event, message)

    @property
    def content(self) -> str:
        """A hash of the ids and labels, which is the same when a file is imported again."""
        return self._hash.hexdigest()

    def __len__(self) -> int:
        return len(self._entries)

    def shuffled(self) -> list[Message]:
        """One message an id, without a text to tag, in the order for teaching an empty model."""
        return [
            replace(source, document=None, teaching=event)
            for group in _in_order(finish(self._grouping({})))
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
        pending: set[str] = set()
        groups = yield from self._grouping(model.examples)
        for done, group in enumerate(_in_order(groups)):
            if done % _STEP == 0:
                yield len(groups) + done, 2 * len(groups)
            latest: tuple[str, ...] | None = None  # the labels that this text was just taught
            for event, source, forget, _ in filter(None, (self._usable(e, model) for e in group)):
                change = _compare(event, model, recent_ids)
                is_due = change != "unchanged" or _has_new_forget(event, forget, model)
                labels = () if isinstance(event, Forget) else event.labels
                # An export's untouched row repeats an old decision, and makes no new one.
                is_decision = not (isinstance(event, Forget) or event.origin.is_delayed)
                try:
                    if not forget and change != "unchanged" and model.is_superseded(event):
                        change = "superseded"
                    # Teach a stored row again if an earlier row's label would overrule it.
                    elif is_due or (is_decision and latest and latest != labels):
                        model.check(event, pending)
                        events += [forget, event] if forget else [with_clustered_text(model, event)]
                        pending.update(labels)
                        latest = labels
                    elif is_decision:
                        self.unchanged.append(event.id)
                except InputError as error:
                    self._on_refusal(source, error.detail)
                else:
                    counts[change] += 1
        return events, counts

    def _usable(self, entry: _Planned, model: Model) -> _Planned | None:
        """Refuse a row whose id belongs to another text, or seems to."""
        event, source = entry.event, entry.source
        is_by_id = source.document is None and not isinstance(event, Forget)
        is_taken = entry.before or (isinstance(event, Relabel) and event.id in model.examples)
        if is_by_id and is_taken and source.partition in self._clashing_files:
            self._on_refusal(source, _other_text(event.id, "has no text here, and may belong to"))
            return entry.before and self._usable(entry.before, model)
        if self._clashes(entry, model.examples):
            self._on_refusal(source, _other_text(event.id, "is stored with"))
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
        own = {
            label for event, *_ in self._entries.values() for label in getattr(event, "labels", ())
        }
        groups = defaultdict(list)
        for label in sorted(own.union(categories)):
            groups[unicodedata.normalize("NFKC", label).casefold().rstrip(".。")].append(label)
        return [group for group in groups.values() if group[1:] and own.intersection(group)]

    def _add(self, event: Teaching, message: Message) -> None:
        entry, before = self._entries.get(event.id), None
        earlier, source, forget, _ = entry or (None, message, None, None)
        if isinstance(earlier, Learn) and isinstance(event, Relabel):
            event = replace(earlier, labels=event.labels, origin=event.origin)
            before = entry if source.partition != message.partition else None
        elif isinstance(earlier, Forget) and isinstance(event, Relabel):
            self._on_refusal(message, f"id {event.id!r} was forgotten: send the text too")
            return
        elif _texts_differ(earlier, event) and not self._replace_texts:
            place = f"stands at {source.partition}:{source.offset} with"
            self._on_refusal(message, _other_text(event.id, place))
            self._clashing_files.add(message.partition)
            return
        self.repeated += self._entries.pop(event.id, None) is not None
        forget = earlier if isinstance(earlier, Forget) else forget
        self._entries[event.id] = _Planned(
            event, message, None if isinstance(event, Forget) else forget, before
        )

    def _grouping(self, stored: Mapping[str, Learn]) -> Steps[dict[bytes, list[_Planned]]]:
        """The entries of each text, by its hash. It notes which files clash with `stored`."""
        groups: defaultdict[bytes, list[_Planned]] = defaultdict(list)
        for done, entry in enumerate(self._entries.values()):
            if done % _STEP == 0:
                yield done, 2 * len(self)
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
