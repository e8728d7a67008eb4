"""A table's cells are all text. Give them the types that they would have had in JSON."""

import ast
import re
from typing import Any

from knnstream.errors import InputError
from knnstream.files.fields import Layout

_ROUNDED_NUMBER = re.compile(r"\d(\.\d+)?E\+\d\d")
# Data frames write 7 as 7.0 when its column has a gap.
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_WRITTEN_LIST = re.compile(r"""\[\s*(['"].*['"]|[\d\s,]*)\s*\]""", re.DOTALL)
_LIST_MARK = re.compile("[|;,；，]")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def message_fields(record: dict[str, str], layout: Layout) -> dict[str, Any]:
    given_id = record.get(layout.id[0], "") if layout.id else ""
    if _ROUNDED_NUMBER.fullmatch(given_id):
        raise InputError(
            f"id {given_id} is a number that a spreadsheet has rounded: export the column as text"
        )
    names = [path[0] for path in (layout.id, layout.labels, *layout.levels) if path]
    numbers = {name: whole[1] for name in names if (whole := _WHOLE_NUMBER.fullmatch(record[name]))}
    fields = layout.fields(record | numbers)
    if isinstance(forget := fields.get("forget"), str):
        fields["forget"] = _TRUTH.get(forget.casefold(), forget)
    if isinstance(label := fields.get("label"), str) and _WRITTEN_LIST.fullmatch(label):
        fields["labels"] = fields.pop("label")
    if isinstance(labels := fields.get("labels"), str):
        fields["labels"] = _label_list(labels)
    # An empty cell is the only way for a table to leave the text out of a correction.
    teaches = fields.get("label") or fields.get("labels") or fields.get("forget")
    if teaches and given_id and fields.get("text") == "" and "title" not in fields:
        del fields["text"]
    return fields


def _label_list(cell: str) -> list[Any]:
    if _WRITTEN_LIST.fullmatch(cell):
        try:
            return [str(item) if type(item) is int else item for item in ast.literal_eval(cell)]
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            raise InputError(f"labels {cell[:60]!r} is not a list") from None
    if mark := _LIST_MARK.search(cell):
        raise InputError(
            f"labels {cell[:60]!r} may be one label or several: "
            f"pass --label-delimiter {mark[0]!r}, or --label-field for a single label"
        )
    return [cell]
