"""The file formats, the options for reading a file, the file being read, and its rows."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import FIRST
from knnstream.messages.fields import FieldNames
from knnstream.settings import ModelSettings

# The keys that lead to a value in nested objects. A table's column has one.
KeyPath = tuple[str, ...]


class Format(StrEnum):
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    TSV = "tsv"
    TEXT = "text"
    FASTTEXT = "fasttext"


@dataclass(frozen=True)
class FileOptions:
    """How to read a file: the options of docs/files.md, and the config's keys that bear on it.

    `names` and `copy` are the config's `messages.fields` and `messages.copy`.
    With `ignore_labels` the labels are not read, and so cannot make a row bad.
    """

    format: Format | None = None
    encoding: str = "utf-8"
    sheets: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    quotes: bool | None = None
    text_fields: tuple[str, ...] = ()
    title_fields: tuple[str, ...] = ()
    id_fields: tuple[str, ...] = ()
    id_prefix: str = ""
    label_fields: tuple[str, ...] = ()
    label_delimiters: tuple[str, ...] = ()
    null_values: tuple[str, ...] = ()
    kept_labels: tuple[str, ...] = ()
    # For the columns of further questions, in place of `kept_labels`.
    kept_answers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ignore_labels: bool = False
    ignore_ids: bool = False
    question: str = FIRST  # The only one to read labels for, if it is a further one.
    model: ModelSettings = field(default_factory=ModelSettings)
    names: FieldNames = field(default_factory=FieldNames)
    copy: tuple[str, ...] = ()

    def kept(self, question: str) -> tuple[str, ...]:
        """The cells of a question's column that are one label, just as they are written."""
        return self.kept_answers.get(question, self.kept_labels)

    def for_model(self, model: ModelSettings) -> Self:
        model.of(self.question)  # It refuses one that there is not.
        return replace(self, model=model)

    @property
    def separator(self) -> str:
        return self.model.separator

    @property
    def named_fields(self) -> tuple[str, ...]:
        """The fields that were asked for by name, each of which the file must have."""
        return *self.text_fields, *self.title_fields, *self.id_fields, *self.label_fields


class Row(Struct, gc=False):
    """One message of a file.

    `record` is the row as it was written, and `fields` the message under the default names.
    `used` says which parts of the record became fields, and `copied` is for the result to repeat.
    """

    file: str
    line: int
    fields: dict[str, Any]
    record: dict[str, Any]
    used: list[KeyPath]
    copied: dict[str, Any] | None = None

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def labels(self) -> list[str]:
        return [self.fields["label"]] if "label" in self.fields else self.fields.get("labels", [])

    @property
    def has_text(self) -> bool:
        return "text" in self.fields or "title" in self.fields


class BadRow(Struct, gc=False):
    """A row that cannot be used. The rows after it can still be read."""

    where: str
    problem: str
    record: dict[str, Any] = {}  # as much of it as could be read

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"


class SpareRow(Struct, gc=False):
    """A row of a table that holds no message: an empty one, or one of totals."""

    record: dict[str, Any]


AnyRow = Row | BadRow | SpareRow


class SourceFile(Struct):
    """A file that is being read. The reader of its format keeps `line` at the row in hand.

    An InputError that the reader lets out ends the reading, and is reported at `where`.
    """

    name: str  # with the sheet's, in a workbook
    options: FileOptions
    # What the folders above a table's part say, as label=refund/ does.
    path_columns: dict[str, str] = {}
    columns: dict[str, None] = {}  # The reader adds the names in a table's header,
    notes: dict[str, None] = {}  # and sentences for the user, such as which sheets it left out.
    line: int = 0

    @property
    def where(self) -> str:
        return f"{self.name}:{self.line}" if self.line else self.name

    def bad_row(self, error: InputError, record: dict[str, Any]) -> BadRow:
        return BadRow(self.where, error.detail, record)


def unread(lines: str) -> dict[str, Any]:
    """The record of lines that could not be split into fields. Undecoded bytes are spelled out."""
    raw = lines.rstrip("\r\n").encode(errors="surrogateescape")
    return {"unread": raw.decode(errors="backslashreplace")}
