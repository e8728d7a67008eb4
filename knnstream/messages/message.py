"""What the parser makes of a record: a message, or the reason why it is a dead letter."""

from typing import Any, Literal

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Teaching

MAX_ROWS = 2**20  # of one record

Reason = Literal[
    "empty",
    "too_large",
    "too_deep",
    "not_utf8",
    "not_json",
    "not_object",
    "not_avro",
    "not_protobuf",
    "unknown_schema",
    "not_change",
    "other_table",
    "table_truncated",
    "bad_field",
    "bad_label",
    "missing_text",
    "missing_id",
    "missing_label",
    "teaching_off",
    "unknown_id",
    "not_teachable",
    "result_refused",
]


class BadMessage(InputError):
    """A message that cannot be used. `reason` is a stable code; the text names the field."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self))


class Message(Struct, gc=False):
    """A `document` to tag, an event to teach, or both.

    `partition` and `offset` say where in a stream it stood. One from a file has no partition.
    `record` is all that it was decoded to, and `copied` the part that its result repeats.

    `row` says which row it is of a record that holds several. `row_id` is set if it gives the
    present label of a table's row, or its lack of one, which may be no news to the model.
    `row_changed` says that the database has told of a change to that label alone.
    """

    document: Document | None
    teaching: Teaching | None = None
    partition: str = ""
    offset: int = 0
    copied: dict[str, Any] | None = None
    record: dict[str, Any] | None = None
    row: int | None = None
    row_id: str = ""
    row_changed: bool = False


def withdrawal(id: str) -> Forget:
    """Takes back the id's label. Unlike a forget, it lets the text be labelled again by its id."""
    return Forget(id, keeps_displaced=True)


def erases_text(event: Teaching | None) -> bool:
    """Whether the event is a forget, and not just the withdrawal of a label."""
    return isinstance(event, Forget) and not event.keeps_displaced
