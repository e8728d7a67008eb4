"""JSON Lines, a JSON array, and objects that are spread over several lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from knnstream.errors import InputError
from knnstream.files.fields import Layout, list_names, named_fields
from knnstream.files.lines import MAX_LINE_CHARS, Lines, check_decoded, check_length
from knnstream.files.rows import BadRow, FileOptions, Row

OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
OPENS_DOCUMENT = re.compile(r"\s*(\[\s*(\{|$)|\{\s*$)")

_MAX_LAYOUTS = 1000
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class JsonRows:
    """Reads one JSON file. Its objects need not all have the same keys."""

    def __init__(self, name: str, options: FileOptions) -> None:
        self._name = name
        self._options = options
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._never_seen = set(named_fields(options))

    def from_lines(self, lines: Lines, *, or_text: bool = False) -> Iterator[Row | BadRow]:
        """Read an object a line. With `or_text`, any other line is a message's text."""
        text_field = self._options.text_field or "text"
        for number, line in lines:
            if not line.strip():
                continue
            try:
                check_length(line, lines)
                check_decoded(line, self._options.encoding)
                is_text = or_text and not OPENS_OBJECT.match(line)
                yield self._row(number, {text_field: line.strip()} if is_text else _decode(line))
            except InputError as error:
                yield BadRow(f"{self._name}:{number}", str(error))
        self._check_named_fields()

    def from_document(self, lines: Lines) -> Iterator[Row | BadRow]:
        for number, text in _items(lines, self._name):
            try:
                check_decoded(text, self._options.encoding)
                yield self._row(number, _decode(text))
            except InputError as error:
                yield BadRow(f"{self._name}:{number}", str(error))
        self._check_named_fields()

    def _row(self, number: int, record: Any) -> Row:
        if not isinstance(record, dict):
            raise InputError("not a JSON object")
        keys = tuple(record)
        layout = self._layouts.get(keys)
        if layout is None:
            if len(self._layouts) == _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[keys] = Layout(keys, self._options)
            self._never_seen &= layout.missing
        return Row(self._name, number, layout.fields(record), record, layout.used)

    def _check_named_fields(self) -> None:
        if self._never_seen and self._layouts:
            raise InputError(
                f"{self._name}: no row has the field {list_names(sorted(self._never_seen))}; "
                f"the fields are {list_names(next(iter(self._layouts)))}"
            )


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not a JSON object: {error}") from None


def _items(lines: Lines, name: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the source of each item, holding little more than one item.

    Unlike JSON Lines, a document has no place to resume after an error, so an error ends it.
    """
    decode = json.JSONDecoder().raw_decode
    number, buffer = next(lines)
    position = 0
    in_array = False
    while True:
        gap = _BETWEEN_VALUES.match(buffer, position)
        assert gap
        number += buffer.count("\n", position, gap.end())
        position = gap.end()
        if position == len(buffer):
            buffer, position = _read_more(lines, 0), 0
            if buffer:
                continue
            if in_array:
                raise InputError(f"{name}:{number}: the JSON array is cut off")
            return
        if buffer[position] == ("]" if in_array else "["):
            in_array = not in_array
            position += 1
            continue
        try:
            _, end = decode(buffer, position)
        except json.JSONDecodeError as error:
            pending = buffer[position:]
            unfinished = error.pos == len(buffer) or not buffer.endswith("\n")
            if unfinished and len(pending) > MAX_LINE_CHARS:
                raise InputError(
                    f"{name}:{number}: the item is longer than {MAX_LINE_CHARS:,} characters"
                ) from None
            # Reading more as the item grows keeps the retries linear in its size.
            if unfinished and (more := _read_more(lines, len(pending) - 4096)):
                buffer, position = pending + more, 0
                continue
            number += buffer.count("\n", position, error.pos)
            raise InputError(f"{name}:{number}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{name}:{number}: the item is too deep or too large") from None
        yield number, buffer[position:end]
        number += buffer.count("\n", position, end)
        position = end


def _read_more(lines: Lines, chars: int) -> str:
    """Join the next lines, at least one, until they hold this many characters."""
    pieces = []
    for _, piece in lines:
        pieces.append(piece)
        chars -= len(piece)
        if chars <= 0:
            break
    return "".join(pieces)
