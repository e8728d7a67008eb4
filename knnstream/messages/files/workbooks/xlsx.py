"""Read an .xlsx workbook row by row, from the XML parts of its zip archive and within limits.

The libraries for this either hold a sheet as a full grid, which one far-off cell makes huge, or
stream it without merged cells and without telling an uncalculated formula from an empty cell.
"""

import datetime as dt
import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import IO, Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring

from knnstream.errors import InputError
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.files.tables import HARMLESS_REPEATS, check_expansion
from knnstream.messages.files.workbooks.sheet import (
    Merge,
    NumberReader,
    Sheet,
    SheetRow,
    Uncalculated,
    number_reader,
    plain_number,
)

MAX_ROWS = 1_048_576
MAX_SHEET_BYTES = 4_000_000_000
MAX_SHARED_TEXT_BYTES = 1_000_000_000  # These texts are held in memory.
MAX_ELEMENT_BYTES = 32_000_000  # So are one row, and each small part such as the styles.

_CHUNK_BYTES = 1 << 16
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


class Package:
    """The zip archive, whose XML parts are read piece by piece."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._parts = {
            info.filename.replace("\\", "/").lower(): info for info in self._zip.filelist
        }
        self.packed_bytes = sum(info.compress_size for info in self._zip.filelist)

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._parts

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """For the id of each link from a part: the kind of its target, and the target."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.tree(listing) if listing in self else ():
            target = posixpath.normpath(posixpath.join(folder, unquote(link.attrib["Target"])))
            links[link.attrib["Id"]] = posixpath.basename(link.attrib["Type"]), target.lstrip("/")
        return links

    def tree(self, part: str) -> Element:
        return fromstring(b"".join(self.chunks(part, MAX_ELEMENT_BYTES)))

    def chunks(self, part: str, limit: int) -> Iterator[bytes]:
        """zipfile gives no more than a part's stated size, so checking that size is enough."""
        info = self._parts[part.lower()]
        check_expansion(info.compress_size, info.file_size)
        if info.file_size > limit:
            raise InputError(f"{part} unpacks to more than {limit:,} bytes: save it as CSV")
        if info.flag_bits & 1:
            raise InputError("the archive has a password: unpack it")
        with self._zip.open(info) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk

    def children(self, part: str, parent: str, limit: int) -> Iterator[Element]:
        """Each child of the element at the path `parent`, which is dropped once it is read."""
        builder = TreeBuilder()
        top = builder.start("top", {})  # Through it, the tree can be reached while it grows.
        parser = XMLParser(target=builder)
        held = 0
        for chunk in self.chunks(part, limit):
            if not len(top) and b"<!DOCTYPE" in chunk:
                raise InputError(f"{part} declares entities, which no spreadsheet does")
            parser.feed(chunk)
            held += len(chunk)
            found = top.find(parent)
            if found is not None and len(found) > 1:
                yield from found[:-1]
                del found[:-1]
                held = 0
            if found is not None and found is not top[0] and found is not top[0][-1]:
                break  # What follows is of no use, and may be large.
            if held > MAX_ELEMENT_BYTES:
                raise InputError(f"a row or a text is larger than {MAX_ELEMENT_BYTES:,} bytes")
        else:
            parser.feed(b"")
            parser.close()
        yield from top.findall(f"{parent}/*")
