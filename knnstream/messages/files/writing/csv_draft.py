"""CSV that a spreadsheet opens without changing it."""

import codecs
import re
from collections.abc import Iterable
from typing import IO, Any

from knnstream.messages.files.values import cell_text
from knnstream.messages.files.writing.draft import Draft

# What a spreadsheet would not leave as it is.
_WOULD_CHANGE = re.compile(
    r"""\s*(?:
        (?!-\d{1,11}(?:\.\d+)?\Z) [=+\-@＝＋－＠]  # a formula, but not a negative number
      | (?: \d{12,} | 0\d+                         # an id that loses digits or zeros
          | \d+[eE]\d+ | \d\d?[-/]\d\d?            # a code that is taken for a power or a date
        ) \s*\Z
    )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile('[,;|"\t\r\n]')


class CsvDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        # Without the mark, Excel reads the system's own encoding.
        file.write(codecs.BOM_UTF8 + _line(self.header).encode())
        for rows in self._table():
            file.write("".join(map(_line, rows)).encode())


def _line(values: Iterable[Any]) -> str:
    return ",".join(map(_cell, values)) + "\r\n"


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = cell_text(value)
    if _WOULD_CHANGE.match(text) and not isinstance(value, float):
        # A tab keeps a cell text. Unlike an apostrophe it is not seen, and readers strip it.
        text = "\t" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
