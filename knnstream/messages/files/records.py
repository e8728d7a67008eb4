"""Tell the format of a file of text, and read those that are no table: JSON, and plain lines."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.label_studio import Tasks, as_task
from knnstream.messages.files.lines import (
    BOM,
    MAX_LINE_CHARS,
    Lines,
    check_decoded,
    check_length,
    plain_lines,
    undecoded,
    wrong_encoding,
)
from knnstream.messages.files.mapping import FieldMapping, to_row
from knnstream.messages.files.rows import AnyRow, BadRow, Format, Row, SourceFile, unread
from knnstream.messages.files.tables import is_header, read_table, split_header
from knnstream.messages.parser import TOO_DEEP, decode_record, explain_json_error
from knnstream.messages.values import is_plain, list_names

_SUFFIXES = {".json": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL}
_SUFFIXES |= {".csv": Format.CSV, ".tsv": Format.TSV, ".tab": Format.TSV}
# Web sites give these names to CSV and to web pages, since a spreadsheet opens those too.
_BINARY_SUFFIXES = (".xls", ".xlsx", ".parquet")

_OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
_OPENS_DOCUMENT = re.compile(r"\s*(\[\s*(\{|$)|\{\s*$)")
_OPENS_LONG_OBJECT = re.compile(r"\s*\{\s*\".*[,\[{]\s*$")  # one that goes on in the next line

_BETWEEN_ITEMS = re.compile(r"[ \t\n,\[\]]*")
# It only finds where an item ends, so numbers are left as they are written.
_scan_item = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode

_PREFIX = "__label__"
_OPENS_FASTTEXT = re.compile(f'"?{_PREFIX}')
# fastText's own samples put a comma between the label and the text.
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S+?),?(?:\s+,)?(?:\s+|\Z)")
_COMMENT = re.compile(r"(?<!\S)__comment__")  # doccano puts its comments after the text.
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"\s*')


def read_text(lines: Lines, source: SourceFile) -> Iterator[AnyRow]:
    """The format comes from the option, else from the file's name, else from its first line."""
    options = source.options
    opening = next(filter(str.strip, (line.removeprefix(BOM) for line in lines)), None)
    if opening is None:
        return iter(())
    if "\0" in opening[:4]:
        raise wrong_encoding(options.encoding)
    lines = chain([opening], lines)
    suffix = Path(source.name.lower().removesuffix(".gz")).suffix
    chosen = options.format or _SUFFIXES.get(suffix)
    if _OPENS_FASTTEXT.match(opening) and not (options.format or options.columns):
        chosen = Format.FASTTEXT
    if suffix in _BINARY_SUFFIXES and not chosen and not opening.lstrip().startswith(("{", "[")):
        if opening.lstrip().startswith(("<", "MIME-Version")):
            advice = "open it in a spreadsheet and save it as .xlsx"
            raise InputError(f"it is HTML or XML despite its name: {advice}", "not_a_workbook")
        chosen = Format.CSV
    plain = plain_lines(lines)
    if chosen is Format.TEXT:
        return read_records(plain, source, lambda line: {"text": line.strip()})
    if chosen is Format.FASTTEXT:
        return read_records(fasttext_lines(plain, source), source, fasttext_record)
    if chosen in (Format.CSV, Format.TSV) or (options.columns and not chosen):
        source.options = replace(options, format=chosen)
        return read_table(lines, source)
    is_json = chosen is Format.JSON and (
        opening.strip() == "[]" or _OPENS_LONG_OBJECT.match(opening)
    )
    if is_json or _OPENS_DOCUMENT.match(opening):
        return read_records(json_items(plain, source), source)
    if chosen or _OPENS_OBJECT.match(opening):
        return read_records(plain, source)
    names = [] if undecoded(opening) else split_header(opening, options.encoding).names
    if options.text_fields or options.label_fields or (names[1:] and is_header(names, options)):
        return read_table(lines, source)
    return read_records(fasttext_lines(plain, source), source, object_or_text)


def read_records(
    lines: Lines, source: SourceFile, to_record: Callable[[str], dict[str, Any]] = decode_record
) -> Iterator[Row | BadRow]:
    """A row for each line that is not blank. The records need not all have the same keys."""
    options, tasks = source.options, Tasks(source.options)
    first_keys: tuple[str, ...] | None = None
    never_seen = set(options.named_fields)

    @lru_cache(maxsize=1000)
    def mapping_of(keys: tuple[str, ...]) -> FieldMapping:
        nonlocal first_keys
        mapping = FieldMapping(keys, options)
        first_keys = first_keys or keys
        never_seen.intersection_update(mapping.missing)
        return mapping

    for line in filter(str.strip, lines):
        record = None
        try:
            check_length(line, lines)
            check_decoded(line, options.encoding)
            record = to_record(line)
            if ("data" in record or "task" in record) and (task := as_task(record)):
                record = tasks.flatten(task)
            if source.path_columns:
                record = source.path_columns | record
            yield to_row(source, record, mapping_of(tuple(record)))
        except InputError as error:
            yield source.bad_row(error, unread(line) if record is None else record)
    if never_seen and first_keys is not None:
        source.line = 0
        raise InputError(
            f"no row has the field {list_names(sorted(never_seen))}; "
            f"the fields are {list_names(first_keys)}",
            "no_column",
        )


def json_items(lines: Lines, source: SourceFile) -> Lines:
    """The JSON of each item of an array, or of each of several objects that take many lines.

    Unlike JSON Lines, such a document has no place to resume after an error, so an error ends it.
    """
    held, number = "", source.line  # what has not been yielded yet, and the line where it begins
    open_arrays = retry_chars = last_line = 0
    for line in chain(lines, [""]):  # The empty one marks the end.
        check_decoded(line, source.options.encoding)
        held += line or "\n"
        last_line = source.line if line else last_line
        # Scanning a long item again after each of its lines would take quadratic time.
        if line and len(held) < retry_chars and not line.startswith("}"):
            continue
        start = 0
        while gap := _BETWEEN_ITEMS.match(held, start):
            open_arrays += gap[0].count("[") - gap[0].count("]")
            source.line = number = number + gap[0].count("\n")
            start = gap.end()
            if (item := _item_at(held, start, source)) is None:
                break
            yield item
            start, number = start + len(item), number + item.count("\n")
        held = held[start:]
        retry_chars = min(2 * len(held), MAX_LINE_CHARS)
    if held or open_arrays:
        source.line = number if held else last_line
        raise InputError("the JSON is cut off", "cut_off")


def _item_at(text: str, start: int, source: SourceFile) -> str | None:
    """The item that begins here, or None if the text ends before it does."""
    try:
        end = _scan_item(text, start)[1]
    except RecursionError:
        raise InputError(TOO_DEEP, "too_deep") from None
    except json.JSONDecodeError as error:
        end, rest = len(text) + 1, text[error.pos :]
        # No token of JSON goes on past the end of a line, so more lines cannot mend this.
        if "\n" in rest and rest.strip():
            source.line += text.count("\n", start, error.pos)
            found = rest[:20].partition("\n")[0] or "\n"
            problem = explain_json_error(f"unexpected {found!r}", found)
            raise InputError(f"not valid JSON: {problem}", "not_json") from None
    if end - start >= MAX_LINE_CHARS - 1:
        raise InputError(f"the item is longer than {MAX_LINE_CHARS:,} characters", "row_too_long")
    return text[start:end] if end <= len(text) else None


def fasttext_lines(lines: Lines, source: SourceFile) -> Lines:
    """doccano writes fastText's lines as a CSV of one column, so a quoted text may take several.

    One without labels begins with a space. Lines that turn out not to be quoted stay as they are.
    """
    is_labelled = False
    for line in lines:
        is_labelled = is_labelled or bool(_OPENS_FASTTEXT.match(line))
        if not line.startswith(f'"{_PREFIX}' if _PREFIX in line else '" '):
            yield line
            continue
        first, taken, quotes, chars = source.line, [line], line.count('"'), len(line)
        while is_labelled and quotes % 2 and chars < MAX_LINE_CHARS and (more := next(lines, "")):
            taken.append(more)
            quotes, chars = quotes + more.count('"'), chars + len(more)
        quoted = _QUOTED.fullmatch("".join(taken))
        for number, each in enumerate([quoted[1].replace('""', '"')] if quoted else taken, first):
            source.line = number
            yield each


def fasttext_record(line: str) -> dict[str, Any]:
    """The fields of a line of plain text, in which each word that starts with __label__ is a label.

    >>> fasttext_record("__label__物流 __label__投诉 快递 太 慢")
    {'text': '快递 太 慢', 'label': ['物流', '投诉']}
    """
    if line.startswith(f'"{_PREFIX}'):
        raise InputError(
            "a quote is not closed at the end of its text: double those inside it", "open_quote"
        )
    line = _COMMENT.split(line, 1)[0]
    labels = _LABEL.findall(line) if _PREFIX in line else None
    if not labels:
        return {"text": line.strip()}
    if not (text := _LABEL.sub("", line).strip()):
        raise InputError(f"the line has no text: put a space after each {_PREFIX} word", "no_text")
    is_single = len(labels) == 1 and is_plain(labels[0])
    return {"text": text, "label": labels[0] if is_single else labels}


def object_or_text(line: str) -> dict[str, Any]:
    return decode_record(line) if _OPENS_OBJECT.match(line) else fasttext_record(line)
