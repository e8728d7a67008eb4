"""What the parser makes of a record: a message, or the reason why it is a dead letter."""

from typing import Any, Literal

from msgspec import Struct

from knnstream.errors import Detail, InputError
from knnstream.events import FIRST, Document, Forget, Labelling, Learn, Teaching, labels_by_question
from knnstream.settings import ModelSettings
from knnstream.side_fields import own_title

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

    def __init__(self, reason: Reason, detail: str, **fields: object) -> None:
        super().__init__(detail)
        if not self.detail.code:  # That of an error which it quotes says more.
            self.detail = Detail(detail, reason, **fields)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self))


class TableRow(Struct, gc=False):
    """What a change stream's record says of a row, besides its label."""

    id: str  # Empty if the record gives only the key.
    key: str = ""  # As in `shop.tickets{"pk":7}`. Empty if the id is part of the primary key.
    columns: list[str | None] = []  # Those of the title and the text. None is one that is left out.
    titles: int = 0  # How many of them make the title.
    side_fields: str = ""  # As they stand in front of a title.
    gives_label: bool = False  # The message has the row's present label, or the row has none.
    is_news: bool = False  # The record shows that the row changed. Otherwise it may be a repeat.
    # A change of key is two records. The first has the old name, and the second is `is_rekeyed`.
    earlier_name: str = ""
    is_rekeyed: bool = False
    question: str = FIRST  # A row is read once for each, and its label is that question's.

    @property
    def name(self) -> str:
        return self.key or self.id

    def example(self, label: Labelling, sent_at: int, earlier: Learn | None = None) -> Learn:
        """The row's example. The columns that are left out are those of an `earlier` one."""
        earlier = earlier or Learn("", "", ())
        title, text, sizes = earlier.title, earlier.text, earlier.column_sizes
        known = _split(earlier)
        if None not in self.columns or len(known) == len(self.columns):
            columns = [known[n] if new is None else new for n, new in enumerate(self.columns)]
            title, text = _lines(columns[: self.titles]), _lines(columns[self.titles :])
            sizes = tuple(map(len, columns)) if len(columns) > 2 else ()
        return Learn(
            self.id,
            text,
            label.labels,
            self.side_fields + own_title(title),
            sent_at,
            from_row=True,
            row_key=self.key,
            column_sizes=sizes,
            origin=label.origin,
            answers=label.answers,
        )


def _lines(columns: list[str]) -> str:
    return "\n".join(filter(None, columns))


def _split(example: Learn) -> list[str]:
    title = own_title(example.title)
    rest, columns = _lines([title, example.text]), []
    for size in example.column_sizes:
        columns.append(rest[:size])
        rest = rest[size + bool(size) :]
    return columns or [title, example.text]


class Message(Struct, gc=False):
    """A `document` to tag, an event to teach, or both.

    `partition` and `offset` say where in a stream it stood. One from a file has no partition.
    `record` is all that it was decoded to, and `copied` the part that its result repeats.

    `row` says which row it is of a record that holds several.
    """

    document: Document | None
    teaching: Teaching | None = None
    partition: str = ""
    offset: int = 0
    copied: dict[str, Any] | None = None
    record: dict[str, Any] | None = None
    row: int | None = None
    table_row: TableRow | None = None
    unedited: Learn | None = None  # Of an export's edited row: the labels that were left alone.


def is_partly_labelled(message: Message, model: ModelSettings) -> bool:
    """Whether it answers some of the model's questions, and leaves others open."""
    return 0 < len(labels_by_question(message.teaching)) <= len(model.questions)


def withdrawal(id: str) -> Forget:
    """Takes back the id's label. Unlike a forget, it lets the text be labelled again by its id."""
    return Forget(id, keeps_displaced=True)


def erases_text(event: Teaching | None) -> bool:
    """Whether the event is a forget, and not just the withdrawal of a label."""
    return isinstance(event, Forget) and not event.keeps_displaced
