"""CSV that a spreadsheet opens without changing it."""

import codecs
import re
from typing import IO, Any

from knnstream.messages.files.values import cell_text
from knnstream.messages.files.writing.draft import Draft

# What a spreadsheet would not leave as it is.
_WOULD_CHANGE = re.compile(
    r"""\s*(?:
        (?! -+\Z | -\d{1,11} (?:,\d{3})* (?:\.\d+)? (?:[eE]-\d+|%)? \Z )
        [=+\-@＝＋－＠]                            # a formula, but not a dash or a negative number
      | (?: \d{12,} | 0\d+                         # an id that loses digits or zeros
          | \d+[eE]\d+ | \d\d?[-/]\d\d?            # a code that is taken for a power or a date
        ) \s*\Z
    )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile('[,;|"\t\r\n]|^[ \ufeff]')


class CsvDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        # Without the mark, Excel reads the system's own encoding.
        file.write(codecs.BOM_UTF8 + _lines(self._prepared([self.header])))
        file.writelines(map(_lines, self._table(empty="")))

    def _prepared(self, rows: list[list[Any]]) -> list[list[Any]]:
        return [list(map(_cell, row)) for row in rows]


def _lines(rows: list[list[str]]) -> bytes:
    return "".join(",".join(row) + "\r\n" for row in rows).encode()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = cell_text(value)
    if _WOULD_CHANGE.match(text) and not isinstance(value, float) and text[0] != "\t":
        # A tab keeps a cell text. Unlike an apostrophe it is not seen, and readers strip it.
        text = "\t" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
