"""JSON Lines, a JSON array, and objects that are spread over several lines."""

import re
from collections.abc import Iterator
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.decoding import decode_record
from knnstream.messages.files.annotations.fasttext import line_record
from knnstream.messages.files.annotations.tasks import Tasks, as_task
from knnstream.messages.files.json_items import item_as_json, read_items
from knnstream.messages.files.lines import Lines, check_decoded, check_length
from knnstream.messages.files.mapping import FieldMapping, list_names
from knnstream.messages.files.row_fields import to_row
from knnstream.messages.files.rows import BadRow, FileOptions, Row, unread

OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
OPENS_DOCUMENT = re.compile(r"\s*(\[\s*(\{|$)|\{\s*$)")
GOES_ON = re.compile(r"\s*\{\s*\".*[,\[{]\s*$")

_MAX_MAPPINGS = 1000


class JsonRows:
    """Reads one JSON file. Its objects need not all have the same keys."""

    def __init__(self, file: str, options: FileOptions) -> None:
        self._file = file
        self._options = options
        self._mappings: dict[tuple[str, ...], FieldMapping] = {}
        self._never_seen = set(options.named_fields)
        self._tasks = Tasks(options)

    def from_lines(self, lines: Lines, *, or_text: bool = False) -> Iterator[Row | BadRow]:
        """Read an object a line. With `or_text`, any other line is a message's text."""
        for number, line in lines:
            if not line.strip():
                continue
            try:
                check_length(number, line, lines)
                check_decoded(line, self._options.encoding)
                is_text = or_text and not OPENS_OBJECT.match(line)
                yield self._row(number, line_record(line) if is_text else decode_record(line))
            except InputError as error:
                yield BadRow(f"{self._file}:{number}", str(error), unread(line))
        self._check_named_fields()

    def from_document(self, lines: Lines) -> Iterator[Row | BadRow]:
        for number, item in read_items(lines, self._file, self._options.encoding):
            try:
                yield self._row(number, decode_record(item_as_json(item)))
            except InputError as error:
                yield BadRow(f"{self._file}:{number}", str(error), unread(repr(item)))
        self._check_named_fields()

    def _row(self, number: int, record: dict[str, Any]) -> Row | BadRow:
        try:
            if ("data" in record or "task" in record) and (task := as_task(record)):
                record = self._tasks.flatten(task)
            return to_row(self._file, number, record, self._mapping(tuple(record)))
        except InputError as error:
            return BadRow(f"{self._file}:{number}", str(error), record)

    def _mapping(self, keys: tuple[str, ...]) -> FieldMapping:
        mapping = self._mappings.get(keys)
        if mapping is None:
            if len(self._mappings) == _MAX_MAPPINGS:
                self._mappings.clear()
            mapping = self._mappings[keys] = FieldMapping(keys, self._options)
            self._never_seen &= mapping.missing
        return mapping

    def _check_named_fields(self) -> None:
        if self._never_seen and self._mappings:
            raise InputError(
                f"{self._file}: no row has the field {list_names(sorted(self._never_seen))}; "
                f"the fields are {list_names(next(iter(self._mappings)))}"
            )
