"""CSV and TSV, as spreadsheets and databases write them."""

import re
from collections.abc import Iterator
from itertools import chain

from knnstream.errors import InputError
from knnstream.messages.files.cells import table_row
from knnstream.messages.files.header import find_header, given_header, trimmed
from knnstream.messages.files.lines import Lines
from knnstream.messages.files.mapping import FieldMapping, list_names, unique_names
from knnstream.messages.files.quoting import RowSplitter
from knnstream.messages.files.rows import BadRow, FileOptions, Row

_TOTAL = re.compile(r"(?:(?:Grand )?Totals?|TOTAL|Sub-?total|Sum|合计|总计|小计|合計|總計)[:：]?")
_AMOUNT = re.compile(r"[-+$€£¥]?\d[\d., ]*%?")


def read_table(lines: Lines, file: str, options: FileOptions) -> Iterator[Row | BadRow]:
    if options.columns:
        number, line = first = next(lines)
        lines = chain([first], lines)
        header = given_header(line, f"{file}:{number}", options)
    else:
        number, header = find_header(lines, file, options)
    names = header.names
    try:
        mapping = FieldMapping(names, options)
        if mapping.missing:
            raise InputError(
                f"no column {list_names(sorted(mapping.missing))}; "
                f"the columns are {list_names(names)}"
            )
    except InputError as error:
        raise InputError(f"{file}:{number}: {error}") from None

    keys = unique_names(names)
    for row in RowSplitter(lines, file, header, options):
        if isinstance(row, BadRow):
            yield row
            continue
        number, cells = row
        if trimmed(cells) in ([], names):
            continue
        try:
            if len(cells) < len(names) or any(cells[len(names) :]):
                found = f"{len(cells)} cells" if cells[1:] else f"only {cells[0][:30]!r}"
                raise InputError(
                    f"{found} under {len(names)} columns: remove a line that is not a row; "
                    f"a text that holds {header.delimiter!r} or a line break needs quotes"
                )
            message = table_row(file, number, dict(zip(keys, cells, strict=False)), mapping)
            if mapping.id and not any(message.fields.values()):
                continue  # Only other columns are filled in, as in a row of units.
            if not _is_total(cells):
                yield message
            elif message.fields.get("text"):
                raise InputError("this looks like a spreadsheet's row of totals: remove it")
        except InputError as error:
            yield BadRow(f"{file}:{number}", str(error))


def _is_total(cells: list[str]) -> bool:
    """Whether the row is a word such as "Total" followed by nothing but amounts."""
    word, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(word) and amounts) and all(map(_AMOUNT.fullmatch, amounts))
