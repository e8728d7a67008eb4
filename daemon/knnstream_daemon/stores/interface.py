"""What a kind of store must provide: the steps of a state, and a few small tables.

Each step is atomic. `Store` builds the rest on them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from knnstream.state.journal import Checkpoint, JournalEntry, Marks, Position, Reply

# A block of the id log is a random token, followed by one record for each of a batch's messages.
TOKEN_BYTES = 4
RECORD_BYTES = 24
PAGE_BYTES = 1 << 20

# Each chunk renews the lease, so this only bounds how long a dead writer blocks the next one.
LEASE_SECONDS = 15
# `exchange` returns no more journal entries once its reply has this size.
REPLY_BYTES = 8 << 20

# When a new snapshot may take effect: "advance" if the journal continues from its position,
# "seed" if the store is empty, "replace" always. The last two start a new journal.
SaveMode = Literal["advance", "seed", "replace"]


# The tables of texts: the latest messages, and the traffic and the uploads that wait for review.
TextTable = Literal["recent", "waiting", "uploaded"]


class Versioned(NamedTuple):
    version: str  # Empty if there is no record.
    body: bytes


class Bookmark(NamedTuple):
    """The last block that a reader has. Its token shows if the store lost and rewrote it."""

    number: int
    token: bytes


class BlockPage(NamedTuple):
    """Blocks in order, up to block `last`. Unless it `continues`, it starts at the oldest.

    `held` is the number of records in the whole log.
    """

    blocks: list[bytes]
    last: int
    continues: bool
    held: int


class TextRow(NamedTuple):
    id: str
    room: int  # How much of its table's limit it takes up: a long text counts as several.
    body: bytes


class Tables(Protocol):
    """What a store keeps beside its journal: named records, the id log, and tables of texts.

    Each method is one atomic step, and may be repeated after a lost reply.
    """

    def read(self, name: str, known: str) -> Versioned:
        """A named record. The body may be left out if the version is the `known` one."""

    def write(self, name: str, record: Versioned, replaces: str | None) -> bool:
        """Write a named record, unless `replaces` is given and is not the present version."""

    def append_block(self, block: bytes, limit: int | None) -> None:
        """Also drop the old blocks that hold none of the last `limit` records."""

    def read_blocks(self, after: Bookmark | None) -> BlockPage:
        """The blocks after the bookmark, or if that is gone from the oldest, up to PAGE_BYTES."""

    def write_texts(self, table: TextTable, rows: Sequence[TextRow], limit: int) -> None:
        """Add or replace these, then drop the oldest texts until the rest take `limit` room."""

    def text_ids(self, table: TextTable) -> list[str]: ...

    def read_texts(self, table: TextTable, ids: Sequence[str]) -> dict[str, bytes]: ...

    def delete_texts(self, table: TextTable, ids: Sequence[str]) -> None: ...


class Manifest(Struct, frozen=True):
    """Describes the stored snapshot."""

    id: str
    chunks: int
    size: int
    written_at: float
    fingerprint: str | None = None  # Of the index in it. Format 1 names none.
    format: int = 0  # Formats 1 and 2 do not name it.


class StoreInterface(ABC):
    """A snapshot is uploaded in chunks, by the one writer that holds the lease, then committed."""

    serves_daemons = False  # whether daemons on other machines can share it

    @abstractmethod
    def manifest(self) -> Manifest | None:
        """The description of the snapshot, or None if the store is empty."""

    @abstractmethod
    def exchange(self, position: Position, entry: JournalEntry | None, expected: Marks) -> Reply:
        """Read the journal from `position`, and append `entry`: see `Journal.exchange`."""

    @abstractmethod
    def drop_marks(self) -> None:
        """Forget how far each partition was read, so that the group's offsets alone decide."""

    @abstractmethod
    def check_keeps_data(self) -> None:
        """Raise StateError if the store is set up to throw data away."""

    @abstractmethod
    def purge_files(self, min_interval: float) -> None:
        """Get text that a snapshot has erased out of the store's own files, if any is left.

        A store for which that is costly does it at most once in `min_interval` seconds.
        """

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _take_lease(self, token: str, steal: bool, erases: bool) -> bool:
        """Become the one writer of a snapshot, and drop what earlier ones left unfinished."""

    @abstractmethod
    def _release_lease(self, token: str) -> None: ...

    @abstractmethod
    def _put_chunk(self, token: str, number: int, chunk: bytes) -> bool:
        """Store a chunk and renew the lease, if it is still held."""

    @abstractmethod
    def _commit_snapshot(self, manifest: Manifest, checkpoint: Checkpoint, mode: SaveMode) -> bool:
        """Make the upload the snapshot, drop the old one and trim the journal."""

    @abstractmethod
    def _get_chunk(self, manifest: Manifest, number: int) -> bytes | None:
        """None if this is no longer the snapshot."""

    def is_nearly_full(self) -> bool:
        """Whether it is close to a limit of its own on its size."""
        return False

    def is_in_use(self) -> bool:
        """Whether a daemon is known to be reading the state. Finding out may take seconds."""
        return False
