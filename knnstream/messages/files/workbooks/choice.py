"""Choose which sheets of a workbook to read."""

from collections.abc import Sequence

from knnstream.errors import InputError
from knnstream.messages.files.mapping import list_names, plain_name
from knnstream.messages.files.rows import FileOptions
from knnstream.messages.files.workbooks.sheet import Sheet
from knnstream.messages.files.workbooks.sheet_table import has_header

ALL_SHEETS = "*"  # No sheet can have this name.


def choose_sheets(sheets: Sequence[Sheet], options: FileOptions) -> tuple[list[Sheet], list[Sheet]]:
    """The sheets to read, and those with cells that are left out though the user named none.

    Without a name, the sheet is the only visible one that has the columns of a message.
    """
    if options.sheets and ALL_SHEETS not in options.sheets:
        return list(dict.fromkeys(_named(sheets, name) for name in options.sheets)), []
    used = [sheet for sheet in sheets if next(sheet.rows(), None)]
    visible = [sheet for sheet in used if not sheet.is_hidden]
    chosen = visible
    if len(visible) > 1 and not options.columns:
        # If none has a header, reading the first will say which column is missing.
        chosen = [sheet for sheet in visible if has_header(sheet, options)] or visible[:1]
    if len(chosen) > 1 and not options.sheets:
        raise InputError(
            f"the sheets {_names(chosen)} could each be meant: "
            f"name one with --sheet, or pass --sheet '{ALL_SHEETS}' for all"
        )
    if used and not visible:
        raise InputError(f"only hidden sheets have cells: name one of {_names(used)} with --sheet")
    return chosen, [sheet for sheet in used if sheet not in chosen]


def _named(sheets: Sequence[Sheet], name: str) -> Sheet:
    """By its name, however that is spelled, or else by its place among the visible sheets."""
    places = dict(enumerate((sheet for sheet in sheets if not sheet.is_hidden), 1))
    found = (
        [sheet for sheet in sheets if sheet.name == name]
        or [sheet for sheet in sheets if plain_name(sheet.name) == plain_name(name)]
        or [sheet for place, sheet in places.items() if str(place) == name]
    )
    if len(found) != 1:
        raise InputError(f"no sheet {name!r}; the sheets are {_names(sheets)}")
    return found[0]


def _names(sheets: Sequence[Sheet]) -> str:
    return list_names(sheet.name for sheet in sheets)
