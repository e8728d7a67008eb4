"""What happened to one row, whichever program reported it."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from knnstream.messages.codecs.lookalikes import shape_advice, with_advice
from knnstream.messages.message import BadMessage

Envelope = Literal["debezium", "flattened", "canal"]
Kind = Literal["insert", "update", "delete"]
Row = dict[str, Any]
TableFilter = Callable[[str], bool]  # Given a table's name, says whether its changes are read.

# What Debezium writes for a large value that an update left alone, and the log therefore omits.
UNAVAILABLE = "__debezium_unavailable_value"


class Change(Struct, gc=False):
    """`row` is the row as it is now, or as much as is known of one that was deleted.

    `before` is the whole row before an update, or None if the database does not tell.
    `key_columns` names the primary key. Where it is None, `key` is the record's, or the reason why
    that cannot be read. A change of key is a delete with `new_key` and an insert that `is_rekeyed`.
    """

    kind: Kind
    row: Row
    before: Row | None = None
    key_columns: tuple[str, ...] | None = None
    key: Any = None
    table: str = ""
    new_key: Any = None
    is_rekeyed: bool = False
    is_tombstone: bool = False
    omits_nulls: bool = False  # A column that is absent is null, and not missing from the table.


def not_a_change(record: Row, envelope: Envelope, detail: str) -> BadMessage:
    problem = BadMessage("not_change", f"not a {envelope.title()} change event: {detail}")
    return with_advice(problem, shape_advice(record, envelope))


def table_truncated() -> BadMessage:
    return BadMessage(
        "table_truncated",
        "a truncate names no rows, so the examples stay: forget them by id if they should go too",
    )


def table_name(*names: Any) -> str:
    """A table's name, after those of its database and schema. It is empty if none is given."""
    return ".".join(str(name) for name in names if name) if names[-1] else ""
