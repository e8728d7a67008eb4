"""The steps that a kind of store must provide, each of them atomic. `Store` adds the rest."""

from abc import ABC, abstractmethod
from typing import Literal

from msgspec import Struct

from knnstream.state.journal import Checkpoint, Entry, Marks, Position, Reply

# Each chunk renews the lease, so this is only how long a dead writer holds up the next.
LEASE_SECONDS = 15
# A reply stops growing past this size.
REPLY_BYTES = 8 << 20

# When a new snapshot may take effect: "advance" if the journal leads on from its position,
# "seed" if the store is empty, "replace" always. The last two start a new journal.
SaveMode = Literal["advance", "seed", "replace"]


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
    def exchange(self, position: Position, entry: Entry | None, expected: Marks) -> Reply:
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
