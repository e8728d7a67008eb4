"""Everything that can change a model. A model is a function of its events, in their order.

Events are stored in journals, so they are part of the format that `records.py` describes. Each
carries all that it teaches: a later version, which may cluster otherwise, learns the same from it.
"""

from typing import Any

from msgspec import Struct

SHARE_SCALE = 10_000

SettingsRecord = dict[str, Any]  # The config's `model` section, with every default filled in.


class Document(Struct, frozen=True, gc=False):
    id: str
    text: str
    title: str = ""


class EncoderRecord(Struct, frozen=True):
    """Which encoder a state's vectors come from. Without one, the identity is empty."""

    identity: str = ""
    dimensions: int = 0
    descriptions: dict[str, bytes] = {}  # The vector of each text that describes a category.


class _Event(Struct, frozen=True, gc=False, omit_defaults=True, tag=str.lower):
    pass


class Learn(_Event, frozen=True):
    """Store an example, in place of any other with this id."""

    id: str
    text: str
    labels: tuple[str, ...]
    title: str = ""
    sent_at: int = 0  # When its message was produced, in ms since 1970. 0 is after any forget.
    keeps_unrelated: bool = False  # Displace another text with this id: see reused_ids.py.
    from_row: bool = False  # The label is a column of a table's row: see pipeline/rows.py.
    imported: str = ""  # The id of the `Import` that it is part of.
    vector: bytes = b""  # The text's meaning: see model/encoding.py.
    row_key: str = ""  # The primary key of its row, where the id is another column.
    column_sizes: tuple[int, ...] = ()  # In characters, where several columns make the text.


class Relabel(_Event, frozen=True):
    """Give new labels to a stored example or to a member of a novel cluster.

    `text` and `title` are those of the member, for a version in which no cluster holds it.
    """

    id: str
    labels: tuple[str, ...]
    text: str = ""
    title: str = ""
    imported: str = ""
    vector: bytes = b""


class Forget(_Event, frozen=True):
    """Drop an example or a novel text, and keep out the copies that were sent before this."""

    id: str
    sent_at: int = 0
    keeps_displaced: bool = False  # Spare the examples that had this id earlier.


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


class Sample(_Event, frozen=True):
    """Add an unlabelled message to the sample of the traffic, as hashes of terms and clauses."""

    id: str
    buckets: bytes
    clauses: tuple[int, ...] = ()


class Move(_Event, frozen=True):
    """Rename a taught subtree, merging it with whatever is at `target` already.

    Between two discovered categories, merge the first into the second.
    Like each curation event it has a token, so that a retry is applied once.
    """

    token: str
    source: str
    target: str


class Adopt(_Event, frozen=True):
    """End a discovered category and teach the listed members as `target`."""

    token: str
    source: str
    target: str
    members: tuple[Document, ...]
    vectors: tuple[bytes, ...] = ()  # One for each member, or none.


class Delete(_Event, frozen=True):
    """Drop a taught subtree with its examples, or a discovered category."""

    token: str
    label: str
    most: int = 0  # If set, only so many examples go. A large subtree is deleted in such parts.


class Import(_Event, frozen=True):
    """Begin to note what the events that name this id change, so that it can be undone."""

    id: str
    name: str
    at: int  # In ms since 1970.


class UndoImport(_Event, frozen=True):
    """Make these examples what they were before an import, unless they have changed since."""

    id: str
    ids: tuple[str, ...]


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
Curation = Move | Adopt | Delete
Bookkeeping = Import | UndoImport | SpotCheck
Upkeep = Configure | Vectors | Compact | Refit
Event = Teaching | Observe | Sample | Curation | Upkeep | Bookkeeping
Erasure = Forget | Delete | UndoImport | Compact  # The store shrinks with the snapshot after one.
