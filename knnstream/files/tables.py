"""CSV and TSV, as spreadsheets and databases write them."""

from collections.abc import Iterator
from itertools import chain

from knnstream.errors import InputError
from knnstream.files.cells import table_row
from knnstream.files.header import find_header, given_header, trimmed
from knnstream.files.lines import Lines
from knnstream.files.mapping import FieldMapping, list_names, unique_names
from knnstream.files.quoting import RowSplitter
from knnstream.files.rows import BadRow, FileOptions, Row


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
            yield table_row(file, number, dict(zip(keys, cells, strict=False)), mapping)
        except InputError as error:
            yield BadRow(f"{file}:{number}", str(error))
