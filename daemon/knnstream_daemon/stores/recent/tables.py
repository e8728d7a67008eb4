"""The two tables that each kind of store provides for recent messages: an id log, and texts."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

# A block of the id log is a random token, followed by one record for each of a batch's messages.
TOKEN_BYTES = 4
RECORD_BYTES = 24
PAGE_BYTES = 1 << 20


class Bookmark(NamedTuple):
    """The last block that a reader has. Its token shows if the store lost and rewrote it."""

    number: int
    token: bytes


class Page(NamedTuple):
    """Blocks in order, up to block `last`. Unless it `continues`, it starts at the oldest.

    `held` is the number of records in the whole log.
    """

    blocks: list[bytes]
    last: int
    continues: bool
    held: int


class TextRow(NamedTuple):
    id: str
    places: int  # how many of the limit's units it takes: a long text takes several
    body: bytes


class RecentTables(Protocol):
    """Each method is one atomic step, and may be repeated after a lost reply."""

    def append_block(self, block: bytes, limit: int | None) -> None:
        """Also drop the old blocks that hold none of the last `limit` records."""

    def read_blocks(self, after: Bookmark | None) -> Page:
        """The blocks after the bookmark, or if that is gone from the oldest, up to PAGE_BYTES."""

    def write_texts(self, rows: Sequence[TextRow], limit: int) -> None:
        """Add or replace these, then drop the texts that lie before the last `limit` places."""

    def text_ids(self) -> list[str]: ...

    def read_texts(self, ids: Sequence[str]) -> dict[str, bytes]: ...

    def delete_texts(self, ids: Sequence[str]) -> None: ...
