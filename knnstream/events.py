"""Everything that can change a model. A model is a function of its events, in their order.

Events are stored in journals, so they are part of the format that `records.py` describes. Each
carries all that it teaches: a later version, which may cluster otherwise, learns the same from it.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

SHARE_SCALE = 10_000
FIRST = ""  # The name of the question that every model answers. `model.questions` adds others.

Labels = tuple[str, ...]
SettingsRecord = dict[str, Any]  # The config's `model` section, with every default filled in.


class Document(Struct, frozen=True, gc=False):
    id: str
    text: str
    title: str = ""


# Some messages of a discovered category or a rising topic, or None for all. An id must still be
# among its latest, while a whole message is taught even if newer ones have pushed it out.
Chosen = Collection[str | Document] | None


class EncoderRecord(Struct, frozen=True):
    """Which encoder a state's vectors come from. Without one, the identity is empty."""

    identity: str = ""
    dimensions: int = 0
    descriptions: dict[str, bytes] = {}  # The vector of each text that describes a category.


Source = Literal["person", "machine"]
Door = Literal["", "kafka", "api", "console", "review", "command", "file", "library"]


class Origin(Struct, frozen=True, gc=False, omit_defaults=True, array_like=True):
    """Who gave a label, when and how. The default is a person of unknown name and time."""

    at: int = 0  # When it was decided, in ms since 1970.
    # It was decided some time before it was journalled, as a Kafka record or an export's row was.
    is_delayed: bool = False
    partition: int = 0  # From Kafka: a hash of the partition's name, and the row's number in it.
    position: int = 0
    token: str = ""  # The change that it is part of. Without one, a label is a change of its own.
    by: str = ""
    source: Source = "person"
    drawn: Literal["", "random", "doubt"] = ""  # Why its message was picked, if that is known.
    via: Door = ""
    given: "Origin | None" = None  # Where a split chooses the label: the origin of the old one.

    def outranks(self, arriving: "Origin") -> bool:
        """Whether this label stands when another one for the same id or text is journalled.

        >>> Origin(at=1).outranks(Origin(at=2, source="machine"))
        True
        >>> Origin(at=2).outranks(Origin(at=1, is_delayed=True))
        True
        """
        if self.source != arriving.source:
            return self.source == "person"
        return self.is_later_than(arriving)

    def is_later_than(self, arriving: "Origin") -> bool:
        """Clocks differ, so they decide only where the journal's order and a partition's cannot."""
        if not arriving.is_delayed:
            return False
        if self.partition and self.partition == arriving.partition:
            # The time is checked too, since a topic that is created again starts at offset 0.
            return self.position > arriving.position and self.at >= arriving.at
        return self.at > arriving.at


NOBODY = Origin()


class Selection(Struct, frozen=True, omit_defaults=True):
    """Some changes: those with these tokens, or else all that fit the other fields."""

    changes: tuple[str, ...] = ()
    by: str | None = None
    source: Source | None = None
    since: int = 0  # In ms since 1970.
    until: int | None = None
    question: str | None = None  # None is all of them.

    def covers(self, origin: Origin) -> bool:
        origin = origin.given or origin
        return self.fits(origin.by, origin.source, origin.at)

    def fits(self, by: str, source: Source, at: int) -> bool:
        is_theirs = self.by in (None, by) and self.source in (None, source)
        return is_theirs and at >= self.since and (self.until is None or at <= self.until)


class _Event(Struct, frozen=True, gc=False, omit_defaults=True, tag=str.lower, kw_only=True):
    question: str = FIRST  # Whose model it changes. A label names its questions in `answers`.


class Learn(_Event, frozen=True):
    """Store an example, in place of any other with this id that does not outrank it."""

    id: str
    text: str
    labels: tuple[str, ...]
    title: str = ""
    sent_at: int = 0  # When its text was sent, in ms since 1970. 0 is after any forget.
    keeps_unrelated: bool = False  # Displace another text with this id: see reused_ids.py.
    from_row: bool = False  # The label is a column of a table's row: see pipeline/plan.py.
    vector: bytes = b""  # The text's meaning: see model/encoding.py.
    row_key: str = ""  # The primary key of its row, where the id is another column.
    column_sizes: tuple[int, ...] = ()  # In characters, where several columns make the text.
    origin: Origin = Origin()
    answers: tuple[tuple[str, Labels], ...] = ()  # For further questions. `labels` may be empty.

    @property
    def document(self) -> Document:
        return Document(self.id, self.text, self.title)


class Relabel(_Event, frozen=True):
    """Give new labels to a stored example or to a member of a novel cluster.

    `text` and `title` are those of the member, for a version in which no cluster holds it.
    """

    id: str
    labels: tuple[str, ...]
    text: str = ""
    title: str = ""
    vector: bytes = b""
    origin: Origin = Origin()
    answers: tuple[tuple[str, Labels], ...] = ()


class Forget(_Event, frozen=True):
    """Drop an example or a novel text, and keep out the copies that were sent before this."""

    id: str
    sent_at: int = 0
    keeps_displaced: bool = False  # Spare the examples that had this id earlier.
    from_row: bool = False  # A change stream says that the row is gone.
    origin: Origin = Origin()


class Observe(_Event, frozen=True):
    """Cluster a text that fits no taught category.

    It carries its words and what the taught model made of it, so that applying it needs neither
    the segmenter nor that model and gives the same categories after either has changed.
    """

    id: str
    text: str
    words: tuple[str, ...]
    parent: str = ""
    title: str = ""
    shares: dict[str, int] = {}  # Of SHARE_SCALE taught examples, how many hold each word.
    vector: bytes = b""


class Sample(_Event, frozen=True):
    """Add an unlabelled message to the sample of the traffic, as hashes of terms and clauses."""

    id: str
    terms: bytes = field(name="buckets")
    clauses: tuple[int, ...] = ()


class Placed(Struct, frozen=True, gc=False, array_like=True):
    """The terms that a message shares with others, then its signature; and its position."""

    terms: bytes
    position: bytes


class TermVectors(_Event, frozen=True):
    """Switch to new term vectors. A term's is the mean position of the messages that hold it.

    Floats differ between machines, so one process computes the positions for all replicas. Of two
    events of one generation the first counts.
    """

    generation: int
    terms: int = 0  # How many distinct ones there are, at most.
    messages: dict[str, Placed] = {}


class TrafficRecord(Struct):
    """The sample of the traffic, which engine/traffic/sample.py explains. Mappings are by id."""

    offered: int = 0
    pending: list[Sample] = []  # They take effect with the next step.
    window: dict[str, Sample] = {}
    pool: dict[str, bytes] = {}
    is_eager: bool = True  # Whether every message is sampled.
    filled: int = 0  # Distinct messages so far. It is set back when the traffic moves.
    familiar: float = 0.0  # The usual share of a message's terms that the window holds.
    fresh: int = 0  # Messages since the vectors were made.
    vectors: TermVectors = TermVectors(0)


class Move(_Event, frozen=True):
    """Rename a taught subtree, merging it with whatever is at `target` already.

    Between two discovered categories, merge the first into the second.
    Like each curation event it has a token, so that a retry is applied once.
    """

    token: str
    source: str
    target: str
    origin: Origin = Origin()


class Adopt(_Event, frozen=True):
    """End a discovered category and teach the listed members as `target`."""

    token: str
    source: str
    target: str
    members: tuple[Document, ...]
    vectors: tuple[bytes, ...] = ()  # One for each member, or none.
    origin: Origin = Origin()


class Split(_Event, frozen=True):
    """Replace a category by several: see model/splitting.py."""

    token: str
    source: str
    into: tuple[str, ...]
    origin: Origin = Origin()


class Assign(_Event, frozen=True):
    """Move placings of a split to these halves. With none, it ends a round of such events.

    Floats differ between machines, so one process chooses for all replicas.
    """

    split: str  # Its token.
    halves: dict[str, str]  # By id.
    due_at: int  # The next round is due when the halves have had so many labels.


class Delete(_Event, frozen=True):
    """Drop a taught subtree with its examples, or a discovered category."""

    token: str
    label: str
    most: int = 0  # If set, only so many examples go. A large subtree is deleted in such parts.
    origin: Origin = Origin()


class Import(_Event, frozen=True):
    """Begin an import. Its labels have this id as their origin's token."""

    id: str
    name: str
    at: int  # In ms since 1970.
    content: str = ""  # A hash of its rows. With one, it is unfinished until its `Finish`.
    origin: Origin = Origin()  # Who imports it. Its rows may name others.


class Confirm(_Event, frozen=True):
    """Note that an import has these examples too, so that undoing an earlier one leaves them."""

    id: str
    ids: tuple[str, ...]


class Finish(_Event, frozen=True):
    """Note that an import or a request has been carried out in full, so that a retry is known."""

    id: str
    at: int = 0
    content: str = ""  # A hash of the request.


class Undo(_Event, frozen=True):
    """Take these examples out of the change `id`, or out of all the changes of a selection.

    Each becomes what it would have been without them. With no ids, it ends the undo of a change.
    """

    id: str
    ids: tuple[str, ...]
    selection: Selection | None = None


class Undone(_Event, frozen=True):
    """Note in the history that someone has undone changes, and how many examples that changed."""

    id: str
    origin: Origin
    whose: str
    examples: int


class SpotCheck(_Event, frozen=True):
    """Note that an example was picked at random, and whether the model had it right before."""

    id: str
    right: bool


class Configure(_Event, frozen=True):
    """Change the settings. Those that shape the index take effect once it has been rebuilt."""

    settings: SettingsRecord
    encoder: EncoderRecord = EncoderRecord()


class Vectors(_Event, frozen=True):
    """Give vectors to examples that were stored before the encoder was turned on or changed."""

    by_id: dict[str, tuple[bytes, bytes]]  # A checksum of the text, and its vector.


class Compact(_Event, frozen=True):
    """Have the index rebuilt, which gives up the space that removed examples left in it."""


class Refit(_Event, frozen=True):
    """Do one slice of the fitting that earlier events left unfinished."""


Labelling = Learn | Relabel
Teaching = Labelling | Forget
Curation = Move | Adopt | Split | Delete
Bookkeeping = Import | Confirm | Finish | Undo | Undone | SpotCheck
Upkeep = Configure | Vectors | TermVectors | Assign | Compact | Refit
Event = Teaching | Observe | Sample | Curation | Upkeep | Bookkeeping
Erasure = Forget | Delete | Undo | Compact  # The store shrinks with the snapshot after one.

AnyEvent = TypeVar("AnyEvent", bound=Event)


def labels_by_question(event: Teaching | None) -> dict[str, Labels]:
    """The labels that an event gives, for each question that it answers."""
    if not isinstance(event, Labelling):
        return {}
    return dict([(FIRST, event.labels), *event.answers] if event.labels else event.answers)


def with_labels(event: AnyEvent, labels: Mapping[str, Labels]) -> AnyEvent:
    """The reverse of `labels_by_question`."""
    answers = tuple(each for each in labels.items() if each[0] != FIRST)
    return replace(event, labels=labels.get(FIRST, ()), answers=answers)


def addressed(event: AnyEvent, question: str) -> AnyEvent:
    """An event that was written for the first question, made to change this one instead.

    >>> labels_by_question(addressed(Learn("1", "thanks", ("glad",)), "mood"))
    {'mood': ('glad',)}
    """
    if question == FIRST:
        return event
    if isinstance(event, Labelling):
        return with_labels(event, {question: event.labels})
    return replace(event, question=question)
