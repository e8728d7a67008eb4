"""A table's cells are all text. Give them the values that they would have had in JSON."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.decoding import decode_record
from knnstream.messages.files.lines import with_plain_ends
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.row_fields import to_row
from knnstream.messages.files.rows import Row
from knnstream.messages.files.tool_columns import split_doccano_labels
from knnstream.messages.files.values import MAX_EXACT_NUMBER
from knnstream.messages.label_values import NULL_MARKS, NULL_VALUES, is_plain
from knnstream.messages.numerals import is_float_like, lost_digits, respell

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_NULL_FIELDS = NULL_VALUES | {"N/A", "n/a"}  # for an id, a title or `forget`
# A missing value to R, Python, a person or a localised spreadsheet, or else a category.
_PERHAPS_NULL = re.compile(r"NA|None|(?i:null|nan|#?n/a)|[-–—?？]+|#NV|#N/[A-Z]|#[A-Z/0]+[!?]")


def table_row(file: str, line: int, cells: dict[str, str], mapping: FieldMapping) -> Row:
    options, exact = mapping.options, mapping.exact_columns(cells)
    record: dict[str, Any] = dict(cells)
    for name, *_ in mapping.text:
        if cells[name] in NULL_MARKS:
            record[name] = ""
    for name, *_ in (*mapping.title, *mapping.id, *mapping.forget):
        if cells[name] in _NULL_FIELDS or cells[name] in options.null_values:
            record[name] = ""
    for name, *_ in (*mapping.id, *mapping.forget):
        if name not in exact:
            record[name] = _respell(name, record[name])
    for name in exact:  # A tab in front only keeps a spreadsheet from changing the cell.
        record[name] = cells[name].removeprefix("\t")
    for name, *_ in mapping.forget:
        record[name] = _TRUTH.get(record[name].casefold(), record[name])
    if not options.ignore_labels:
        for name, *_ in mapping.all_labels:
            record[name] = _label(name, cells[name], mapping)
    for name, *inner in mapping.used:
        if inner:  # A dotted path reaches into a cell of JSON.
            with suppress(InputError):
                record[name] = decode_record(cells[name])

    row = to_row(file, line, record, mapping)
    row.record = cells
    # An empty cell is the only way for a table to leave the text out of a correction.
    fields = row.fields
    teaches = "label" in fields or "labels" in fields or fields.get("forget")
    if options.ignore_labels:
        teaches = teaches or any(cells[name] for name, *_ in mapping.all_labels)
    if teaches and "id" in fields and fields.get("text") == "" and "title" not in fields:
        del fields["text"]
    return row


def trim(cell: str) -> str:
    return with_plain_ends(cell.strip())


def reads_as_written(cell: str) -> bool:
    """Whether a table's id, title or text is sure to be read as just this."""
    return cell == trim(cell) and cell not in _NULL_FIELDS and not is_float_like(cell)


def check_id_is_exact(record: dict[str, Any], mapping: FieldMapping) -> None:
    """In a table with types, refuse an id that was stored as a float with too few digits."""
    for name, *_ in mapping.id:
        if isinstance(value := record[name], float) and abs(value) >= MAX_EXACT_NUMBER:
            raise InputError(f"{name!r}: {lost_digits(f'{value:.15g}')}")


def doubtful_labels(labels: Iterable[str]) -> list[str]:
    """Those that a cell holds only if it is known that they are categories."""
    return [each for each in labels if _PERHAPS_NULL.fullmatch(each) and each not in NULL_VALUES]


def _label(column: str, cell: str, mapping: FieldMapping) -> str | list[str]:
    if cell in NULL_VALUES or cell in mapping.options.null_values + mapping.options.kept_labels:
        return cell
    if _PERHAPS_NULL.fullmatch(cell):
        raise InputError(
            f"{column!r}: {cell!r} may be a category or stand for no label: "
            f"pass --keep-label={cell!r} or --null-value={cell!r}"
        )
    if mapping.is_doccano and is_plain(cell) and not mapping.options.label_delimiters:
        labels = split_doccano_labels(cell)
        if labels[1:]:
            return labels
    return _respell(column, cell)


def _respell(column: str, cell: str) -> str:
    try:
        return respell(cell)
    except InputError as error:
        raise InputError(f"{column!r}: {error}") from None
