"""Read an .xlsx workbook row by row.

The libraries for this either hold a sheet as a full grid, which one far-off cell makes huge, or
stream it without merged cells and without telling an uncalculated formula from an empty cell.
"""

import datetime as dt
import re
from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import IO, Any
from xml.etree.ElementTree import Element

from knnstream.errors import InputError
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.files.expansion import HARMLESS_REPEATS, check_expansion
from knnstream.messages.files.workbooks.number_formats import (
    NumberReader,
    number_reader,
    plain_number,
)
from knnstream.messages.files.workbooks.package import (
    MAX_SHARED_TEXT_BYTES,
    MAX_SHEET_BYTES,
    Package,
)
from knnstream.messages.files.workbooks.sheet import Merge, Sheet, SheetRow, Uncalculated

MAX_ROWS = 1_048_576

_TRUE = ("1", "true")
_MERGE = re.compile(rb"""mergeCell\s[^<>]*?ref\s*=\s*["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)["']""")
_MERGE_BYTES = 256
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")


class XlsxBook:
    def __init__(self, stream: IO[bytes]) -> None:
        self._package = package = Package(stream)
        main = dict(package.links("").values()).get("officeDocument", "xl/workbook.xml")
        if main not in package or not main.endswith("workbook.xml"):
            raise InputError(
                "this is an archive, or a document other than an .xlsx workbook: "
                "unpack it, or save it as .xlsx or CSV"
            )
        book, links = package.tree(main), package.links(main)
        self._parts = dict(links.values())
        self._is_1904 = _flag(book.find("{*}workbookPr"), "date1904")
        # Programs that cannot calculate store 0 for a formula, and ask for this.
        self._recalculates = _flag(book.find("{*}calcPr"), "fullCalcOnLoad")
        namespace = book.tag.removesuffix("workbook")
        self._v, self._f, self._t, self._r, self._is = (
            namespace + name for name in ("v", "f", "t", "r", "is")
        )
        self.sheets: list[Sheet] = []
        for entry in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in entry.items() if key.endswith("}id")), "")
            kind, part = links.get(link, ("", ""))
            if kind == "worksheet":  # and not a chart
                is_hidden = entry.get("state", "visible") != "visible"
                rows, merges = partial(self._rows, part), partial(self._merges, part)
                self.sheets.append(Sheet(entry.attrib["name"], is_hidden, rows, merges))

    @cached_property
    def _shared_texts(self) -> list[str]:
        part = self._parts.get("sharedStrings", "")
        if part not in self._package:
            return []
        return list(map(self._text, self._package.children(part, "*", MAX_SHARED_TEXT_BYTES)))

    @cached_property
    def _number_readers(self) -> dict[str | None, NumberReader]:
        """By the number of a cell's style."""
        if self._parts.get("styles", "") not in self._package:
            return {}
        styles = self._package.tree(self._parts["styles"])
        codes = {
            int(each.attrib["numFmtId"]): each.get("formatCode")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        ids = [int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf")]
        return {
            str(style): number_reader(id, codes.get(id), self._is_1904)
            for style, id in enumerate(ids)
        }

    def _merges(self, part: str) -> list[Merge]:
        """They stand after the last row, so a quick pass comes first. It also checks the size."""
        merges, rows, tail = set(), 0, b""
        for chunk in self._package.chunks(part, MAX_SHEET_BYTES):
            for letters, top, bottom in _MERGE.findall(tail + chunk):
                if top != bottom:
                    merges.add(Merge(int(top), int(bottom), _column(letters.decode())))
            tail = chunk[-_MERGE_BYTES:]
            rows += chunk.count(b"</row>")
            _check_row_number(rows)
        texts = self._shared_texts
        repeated = rows * sum(map(len, texts)) // max(len(texts), 1)
        check_expansion(self._package.packed_bytes, repeated, HARMLESS_REPEATS)
        return list(merges)

    def _rows(self, part: str) -> Iterator[SheetRow]:
        number = 0
        for row in self._package.children(part, "*/{*}sheetData", MAX_SHEET_BYTES):
            number = int(row.get("r", number + 1))
            _check_row_number(number)
            column, cells = -1, {}
            for cell in row:
                place = cell.get("r")
                column = _column(place.rstrip("0123456789")) if place else column + 1
                if len(cell) and (value := self._value(cell)) != "":
                    cells[column] = value
            if cells:
                yield number, cells

    def _value(self, cell: Element) -> Any:
        kind, stored = cell.get("t"), cell.findtext(self._v)
        if kind == "inlineStr" and (inline := cell.find(self._is)) is not None:
            return self._text(inline)
        if not stored or (stored == "0" and self._recalculates):
            formula = cell.findtext(self._f)
            if formula is not None and not (kind == "str" and stored == ""):
                return Uncalculated(f"={formula}")
        if not stored:
            return ""
        match kind:
            case "s":
                return self._shared_texts[int(stored)]
            case "n" | None:
                return self._number_readers.get(cell.get("s"), plain_number)(float(stored))
            case "b":
                return stored in _TRUE
            case "d":
                return (dt.datetime if "-" in stored else dt.time).fromisoformat(stored)
        return _unescaped(stored)  # a formula's text, or an error such as #N/A

    def _text(self, item: Element) -> str:
        """A text may be in several runs. The guides to its pronunciation are no part of it."""
        text = item.findtext(self._t) or ""
        for run in item.findall(self._r):
            text += run.findtext(self._t) or ""
        if len(text) > MAX_MESSAGE_BYTES:
            raise InputError(f"a cell is longer than {MAX_MESSAGE_BYTES:,} characters")
        return _unescaped(text) if "_x" in text else text


def _flag(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in _TRUE


def _check_row_number(number: int) -> None:
    if number > MAX_ROWS:
        raise InputError(f"a sheet has more than {MAX_ROWS:,} rows: save it as CSV or Parquet")


@cache
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError("a cell has no place")
    return sum((ord(each) - 64) * 26**power for power, each in enumerate(letters[::-1])) - 1


def _unescaped(text: str) -> str:
    """What XML cannot hold is written as _x000D_, in units of UTF-16."""
    return _ESCAPES.sub(
        lambda found: bytes.fromhex(re.sub("[_x]", "", found[0])).decode("utf-16-be", "replace"),
        text,
    )
