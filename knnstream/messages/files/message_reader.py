"""Read the messages of files, and report the rows that cannot be used."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files.batches import full_batches, ready_batches
from knnstream.messages.files.file_reader import FileReader
from knnstream.messages.files.joined_labels import JoinedLabels
from knnstream.messages.files.mapping import list_names
from knnstream.messages.files.row_fields import name_of_text
from knnstream.messages.files.rows import AnyRow, BadRow, FileOptions, Row, SpareRow
from knnstream.messages.files.tables import doubtful_labels
from knnstream.messages.message import Message
from knnstream.messages.origins import as_exported
from knnstream.messages.parser import Parser

Batch = list[tuple[Row, Message]]
# Every row of the files, with its message if it has one.
WholeBatch = list[tuple[AnyRow, Message | None]]


class MessageReader:
    """The messages of several files, whose `partition` and `offset` are their file and line.

    `on_bad_row` is called with the place and the problem of each row that is left out.
    """

    def __init__(
        self, paths: Sequence[Path], on_bad_row: Callable[[str, str], None], batch_size: int = 500
    ) -> None:
        self.files = FileReader(paths)
        self.corrections_left_out = 0  # by `ignore_labels`
        self._paths = paths
        self._batch_size = batch_size
        self._on_bad_row = on_bad_row
        # For each file, a note that names its fields, until one of its rows has a text.
        self.textless: dict[str, str] = {}

    @property
    def is_pipe(self) -> bool:
        return self.files.total_bytes is None

    def batches(
        self, options: FileOptions, categories: Collection[str] = (), *, wait: bool = False
    ) -> Iterator[Batch]:
        """`categories` are the labels taught so far. With `wait`, a pipe is read whole first."""
        return map(messages_only, self.whole_batches(options, categories, wait=wait))

    def whole_batches(
        self, options: FileOptions, categories: Collection[str] = (), *, wait: bool = False
    ) -> Iterator[WholeBatch]:
        """As `batches`, but the rows without a message stay in their places."""
        taught = [
            label for label in doubtful_labels(categories) if label not in options.null_values
        ]
        options = replace(options, kept_labels=(*options.kept_labels, *taught))
        held = list(self.files.all_rows(options)) if wait and self.is_pipe else None

        def all_rows() -> Iterable[AnyRow]:
            return (held or ()) if self.is_pipe else FileReader(self._paths).rows(options)

        joined = JoinedLabels(options.separator, categories, all_rows)
        parser = Parser(separator=options.separator)
        self.corrections_left_out = 0
        rows = self.files.all_rows(options) if held is None else held
        for batch in (ready_batches if self.is_pipe else full_batches)(rows, self._batch_size):
            yield [self._parse(row, options, parser, joined) for row in batch]

    def _parse(
        self, row: AnyRow, options: FileOptions, parser: Parser, joined: JoinedLabels
    ) -> tuple[AnyRow, Message | None]:
        if isinstance(row, SpareRow):
            return row, None
        if isinstance(row, BadRow):
            self._on_bad_row(row.where, row.problem)
            return row, None
        if row.has_text:
            self.textless[row.file] = ""
        elif row.file not in self.textless:
            self.textless[row.file] = f"no {name_of_text(options)} among {list_names(row.record)}"
        if options.ignore_labels and (not row.has_text or row.fields.get("forget") is True):
            self.corrections_left_out += 1
            return row, None
        try:
            message = parser.parse_fields(row.fields, id=row.fields.get("id", ""))
            if "" not in options.label_delimiters:
                joined.check(row)
        except InputError as error:
            self._on_bad_row(row.where, error.detail)
            return BadRow(row.where, error.detail, row.record), None
        if isinstance(message.teaching, Learn):
            message.teaching = as_exported(message.teaching, row.fields)
        message.partition, message.offset, message.copied = row.file, row.line, row.copied
        return row, message


def messages_only(batch: WholeBatch) -> Batch:
    return [(row, message) for row, message in batch if message and isinstance(row, Row)]
