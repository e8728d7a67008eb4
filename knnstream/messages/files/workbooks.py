"""The cells of .xlsx and .xls workbooks, as `Sheet`s. `sheets.py` reads one as a table.

An .xlsx is read row by row, from the XML parts of its zip archive and within limits. No library
does that rightly: calamine holds a full grid and has no number formats, and openpyxl streams
without merged cells, alters texts with escapes in them, and reads Chinese dates as numbers.
"""

import datetime as dt
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import IO, Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, fromstring

from knnstream.errors import InputError, needs_extra
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.files.tables import HARMLESS_REPEATS, check_expansion
from knnstream.messages.values import MAX_EXACT_NUMBER

# The number of a row, from 1, and the values of its cells that are not empty, by column from 0.
SheetRow = tuple[int, dict[int, Any]]

# Gives the value that a stored number stands for.
NumberReader = Callable[[float], Any]

# Formats that a file names only by their number. Those from 27 are Chinese, Japanese and Korean.
_BUILT_IN = {
    **dict.fromkeys([*range(14, 18), *range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47], "hh:mm:ss"),
    22: "yyyy-mm-dd hh:mm",
    46: "[h]:mm:ss",
}
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[(?![hms]+\])[^\]]*\]|General', re.IGNORECASE)
_CODE_PART = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]|(.)')
_DIGIT_PATTERN = re.compile(r"[^#?.,%@E]*0[^#?.,%@E]*0[^#?.,%@E]*")
_DAY_MS = 86_400_000
_LEAP_DAY_1900 = 60  # Excel counts a 29 February 1900, which never was.

XLSX_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    LookupError,
    NotImplementedError,
    ValueError,
)

MAX_XLS_BYTES = 200_000_000  # It is read whole.

_PASSWORD = "the workbook has a password: save a copy without one"
# An .xlsx workbook with a password is a container like that of .xls, with this stream in it.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")

MAX_ROWS = 1_048_576
MAX_SHEET_BYTES = 4_000_000_000
MAX_SHARED_TEXT_BYTES = 1_000_000_000  # These texts are held in memory.
MAX_ELEMENT_BYTES = 32_000_000  # So are one row, and each small part such as the styles.

_CHUNK_BYTES = 1 << 16
_TRUE = ("1", "true")
_MERGE = re.compile(rb"""mergeCell\s[^<>]*?ref\s*=\s*["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)["']""")
_MERGE_BYTES = 256
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")


class Uncalculated(str):
    """The text of a formula whose value the file does not hold."""


class Merge(NamedTuple):
    """Merged cells. Only the one at the top left has a value."""

    top: int
    bottom: int
    column: int


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    rows: Callable[[], Iterator[SheetRow]]  # those that have a value, in order
    merges: Callable[[], list[Merge]]


def sheet_names(stream: IO[bytes]) -> list[str]:
    """Empty for anything but a sound workbook: reading it will say what is wrong."""
    try:
        return [sheet.name for sheet in open_sheets(stream)]
    except DAMAGE:
        return []


def open_sheets(stream: IO[bytes]) -> Sequence[Sheet]:
    is_xls = stream.read(len(XLS_START)) == XLS_START
    stream.seek(0)
    return _xls_sheets(stream) if is_xls else XlsxBook(stream).sheets


def _xls_sheets(stream: IO[bytes]) -> list[Sheet]:
    """Those of Excel 97 to 2003, which hold at most 65,536 rows of 256 cells."""
    content = stream.read(MAX_XLS_BYTES + 1)
    if len(content) > MAX_XLS_BYTES:
        raise InputError(
            f"it is larger than {MAX_XLS_BYTES:,} bytes: save it as .xlsx", "not_a_workbook"
        )
    if _ENCRYPTED in content:
        raise InputError(_PASSWORD, "password")
    with needs_extra("excel", "reading an .xls workbook"):
        import xlrd
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except Exception as error:  # xlrd meets damage with errors of any kind.
        raise (
            InputError(_PASSWORD, "password") if "encrypted" in str(error) else ValueError(error)
        ) from None
    codes = {id: each.format_str for id, each in book.format_map.items()}
    number_readers = [
        number_reader(style.format_key, codes.get(style.format_key), book.datemode == 1)
        for style in book.xf_list
    ]

    def value(cell: Any) -> Any:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return number_readers[cell.xf_index](cell.value)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(sheet: Any) -> Iterator[SheetRow]:
        for number, row in enumerate(sheet.get_rows(), 1):
            if cells := {at: value(cell) for at, cell in enumerate(row) if cell.value != ""}:
                yield number, cells

    return [
        Sheet(each.name, each.visibility > 0, partial(rows, each), partial(_xls_merges, each))
        for each in book.sheets()
    ]


def _xls_merges(sheet: Any) -> list[Merge]:
    return [Merge(top + 1, end, column) for top, end, column, _ in sheet.merged_cells]


class XlsxBook:
    def __init__(self, stream: IO[bytes]) -> None:
        self._package = package = Package(stream)
        main = dict(package.links("").values()).get("officeDocument", "xl/workbook.xml")
        if main not in package or not main.endswith("workbook.xml"):
            raise InputError(
                "this is an archive, or a document other than an .xlsx workbook: "
                "unpack it, or save it as .xlsx or CSV",
                "not_a_table",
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
        """Merged cells are listed after the last row, so need a pass, which also checks sizes."""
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
            raise InputError(
                f"a cell is longer than {MAX_MESSAGE_BYTES:,} characters", "row_too_long"
            )
        return _unescaped(text) if "_x" in text else text


def _flag(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in _TRUE


def _check_row_number(number: int) -> None:
    if number > MAX_ROWS:
        raise InputError(
            f"a sheet has more than {MAX_ROWS:,} rows: save it as CSV or Parquet", "file_too_large"
        )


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
            raise InputError(
                f"{part} unpacks to more than {limit:,} bytes: save it as CSV", "file_too_large"
            )
        if info.flag_bits & 1:
            raise InputError("the archive has a password: unpack it", "password")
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
                raise InputError(
                    f"{part} declares entities, which no spreadsheet does", "not_a_workbook"
                )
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
                raise InputError(
                    f"a row or a text is larger than {MAX_ELEMENT_BYTES:,} bytes", "row_too_long"
                )
        else:
            parser.feed(b"")
            parser.close()
        yield from top.findall(f"{parent}/*")


def number_reader(format_id: int, code: str | None, is_1904: bool) -> NumberReader:
    """A workbook stores dates and codes such as 007 as numbers. A cell's format says which it is.

    `is_1904` says that the workbook counts days from 1904, as old Macs did.

    >>> [number_reader(164, code, False)(46082.0) for code in ("0.00", '"No."000000', "d/m/yy")]
    [46082, 'No.046082', datetime.date(2026, 3, 1)]
    """
    code = code or _BUILT_IN.get(format_id, "")
    symbols = _LITERAL.sub("", code).partition(";")[0].lower()
    if re.search(r"\[[hms]", symbols):
        return _duration
    if re.search("[ymdhs]", symbols):
        return partial(_moment, is_1904=is_1904, shows_time=bool(re.search("[hs]", symbols)))
    if _DIGIT_PATTERN.fullmatch(symbols.upper()):
        return partial(_code, _CODE_PART.findall(code.partition(";")[0]))
    return plain_number


def plain_number(number: float) -> int | float:
    """A whole number is an int, unless it is so long that digits may have been lost."""
    return int(number) if number.is_integer() and abs(number) < MAX_EXACT_NUMBER else number


def _duration(days: float) -> dt.timedelta | float:
    try:
        return dt.timedelta(milliseconds=round(days * _DAY_MS))
    except (OverflowError, ValueError):
        return days


def _moment(days: float, is_1904: bool, shows_time: bool) -> Any:
    start = dt.datetime(1904, 1, 1) if is_1904 else dt.datetime(1899, 12, 30)
    missed = not is_1904 and days < _LEAP_DAY_1900
    try:
        moment = start + dt.timedelta(missed, milliseconds=round(days * _DAY_MS))
    except (OverflowError, ValueError):  # A spreadsheet shows ####.
        return plain_number(days)
    if days < 1:
        return moment.time() if days >= 0 else plain_number(days)
    return moment if shows_time or not days.is_integer() else moment.date()


def _code(parts: list[tuple[str, str, str]], number: float) -> Any:
    """The number as a format such as 000-0000 shows it."""
    value = plain_number(number)
    if not isinstance(value, int) or value < 0:
        return value
    places = sum(symbol == "0" for *_, symbol in parts)
    digits = str(value).zfill(places)
    first = len(digits) - places + 1  # The first place takes all the digits that are over.
    pieces = iter([digits[:first], *digits[first:]])
    return "".join(
        next(pieces) if symbol == "0" else quoted + escaped + symbol
        for quoted, escaped, symbol in parts
    )
