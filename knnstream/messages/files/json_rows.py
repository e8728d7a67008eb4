"""Records that are not a table: one a line, in a JSON array, or spread over several lines."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import ijson
import msgspec

from knnstream.errors import InputError
from knnstream.limits import MAX_JSON_DEPTH
from knnstream.messages.files.label_studio import Tasks, as_task
from knnstream.messages.files.lines import MAX_LINE_CHARS, Lines, check_decoded, check_length
from knnstream.messages.files.mapping import FieldMapping, list_names, to_row
from knnstream.messages.files.rows import BadRow, FileOptions, Row, unread
from knnstream.messages.parser import TOO_DEEP, decode_record, explain_json_error

OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
OPENS_DOCUMENT = re.compile(r"\s*(\[\s*(\{|$)|\{\s*$)")
GOES_ON = re.compile(r"\s*\{\s*\".*[,\[{]\s*$")

_MAX_MAPPINGS = 1000
# The C backend silently turns half of a surrogate pair into "?", and breaks on a huge integer.
_BACKEND = ijson.get_backend("python")
_PIECE_CHARS = 65_536
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class JsonRows:
    """Reads one file. Its records need not all have the same keys."""

    def __init__(self, file: str, options: FileOptions) -> None:
        self._file = file
        self._options = options
        self._mappings: dict[tuple[str, ...], FieldMapping] = {}
        self._never_seen = set(options.named_fields)
        self._tasks = Tasks(options)

    def from_lines(
        self, lines: Lines, to_record: Callable[[str], dict[str, Any]] = decode_record
    ) -> Iterator[Row | BadRow]:
        for number, line in lines:
            if not line.strip():
                continue
            try:
                check_length(number, line, lines)
                check_decoded(line, self._options.encoding)
                yield self._row(number, to_record(line))
            except InputError as error:
                yield BadRow(f"{self._file}:{number}", error.detail, unread(line))
        self._check_named_fields()

    def from_document(self, lines: Lines) -> Iterator[Row | BadRow]:
        for number, item in read_items(lines, self._file, self._options.encoding):
            try:
                yield self._row(number, decode_record(item_as_json(item)))
            except InputError as error:
                yield BadRow(f"{self._file}:{number}", error.detail, unread(repr(item)))
        self._check_named_fields()

    def _row(self, number: int, record: dict[str, Any]) -> Row | BadRow:
        try:
            if ("data" in record or "task" in record) and (task := as_task(record)):
                record = self._tasks.flatten(task)
            if columns := self._options.folder_columns:
                record = dict(columns) | record
            return to_row(self._file, number, record, self._mapping(tuple(record)))
        except InputError as error:
            return BadRow(f"{self._file}:{number}", error.detail, record)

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


def read_items(lines: Lines, file: str, encoding: str) -> Iterator[tuple[int, Any]]:
    """Yield each item with the number of its first line, holding little more than one item.

    Unlike JSON Lines, a document has no place to resume after an error, so an error ends it.
    """
    builder, depth, first_line, first_char = None, 0, 0, 0
    in_array = False
    for number, chars, events in _parse(lines, file, encoding):
        for event, value in events:
            if builder is None:
                if event == ("end_array" if in_array else "start_array"):
                    in_array = not in_array
                    continue
                builder, first_line, first_char = ijson.ObjectBuilder(), number, chars
            builder.event(event, value)
            depth += _DEPTH_CHANGE.get(event, 0)
            if depth > MAX_JSON_DEPTH:
                raise InputError(f"{file}:{number}: {TOO_DEEP}")
            if not depth:
                yield first_line, builder.value
                builder, first_char = None, chars
        if chars - first_char > MAX_LINE_CHARS:
            raise InputError(
                f"{file}:{first_line if builder else number}: "
                f"the item is longer than {MAX_LINE_CHARS:,} characters"
            )


_encode = msgspec.json.Encoder(decimal_format="number").encode


def item_as_json(item: Any) -> str:
    """The item as a line of JSON Lines would give it, to be decoded as any message is."""
    try:
        return _encode(item).decode()
    except UnicodeEncodeError:
        raise InputError("a string holds half of a surrogate pair") from None


def _parse(lines: Lines, file: str, encoding: str) -> Iterator[tuple[int, int, list[Any]]]:
    """For each piece of a line: its line number, the characters read so far, and its events."""
    events = ijson.sendable_list()
    parser = _BACKEND.basic_parse_coro(events, multiple_values=True)
    number = chars = 0
    try:
        for number, line in lines:
            for start in range(0, len(line), _PIECE_CHARS):
                piece = line[start : start + _PIECE_CHARS]
                chars += len(piece)
                try:
                    check_decoded(piece, encoding)
                    parser.send(piece.encode())
                except InputError as error:
                    raise InputError(f"{file}:{number}: {error}") from None
                except (ijson.JSONError, ValueError) as error:
                    problem = _explain(str(error), piece, chars - len(piece))
                    raise InputError(
                        f"{file}:{number}: not valid JSON: {problem}", "not_json"
                    ) from None
                yield number, chars, events
                events.clear()
        try:
            parser.close()
        except (ijson.JSONError, ValueError):
            raise InputError(f"{file}:{number}: the JSON is cut off", "cut_off") from None
    finally:
        with suppress(ijson.JSONError, ValueError):  # It has been left in the middle of a value.
            parser.close()


def _explain(error: str, piece: str, chars_before: int) -> str:
    """ijson counts characters from the start of the file, which helps nobody to find the place."""
    place = re.search(r" at (\d+)$", error)
    if place is None:
        return error[:80]
    rest = piece[max(int(place[1]) - chars_before, 0) :][:20]
    return explain_json_error(f"unexpected {rest.rstrip()!r}", rest)
