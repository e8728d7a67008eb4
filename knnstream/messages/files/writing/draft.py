"""The rows of an output, kept on disk until all columns are known, and saved as CSV or JSON."""

import codecs
import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import msgspec

from knnstream.messages.files.mapping import plain_name
from knnstream.messages.values import cell_text, encode_json

OutputRow = Mapping[str, Any]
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
# Stands for the result's key until all rows' keys are known. JSON never holds this byte.
_KEY = b"\0"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Added:
    """What is added to each row: a JSON object, under a `name` that no row uses.

    A table has a column for each of its `fields`, which are given with their types.
    """

    name: str
    fields: Mapping[str, type]
    # The files whose rows these are, all of them and in order. Parquet copies their columns.
    sources: Sequence[Path] = ()


class Draft(ABC):
    """A subclass for each format saves it. The `spool` is a temporary file in `folder`."""

    def __init__(self, spool: IO[bytes], folder: Path, added: Added | None) -> None:
        self.columns: dict[str, None] = {}  # in the order in which they first appeared
        self.rows = 0
        self._spool = spool
        self._folder = folder
        self._added = added
        self._batches = 0

    def add(self, records: Sequence[OutputRow], results: Sequence[bytes] = ()) -> None:
        """Add rows, and for each one the JSON object that is `Added` to it."""
        self.columns |= dict.fromkeys(chain.from_iterable(records))
        self._keep(records, results)
        self.rows += len(records)

    @abstractmethod
    def save(self, file: IO[bytes]) -> None: ...

    @property
    def added_name(self) -> str:
        """`result`, or else `result2` and so on: the first that no column could be taken for."""
        assert self._added
        name, fields = self._added.name, self._added.fields
        taken = set(map(plain_name, self.columns))
        candidates = chain([name], (f"{name}{number}" for number in count(2)))
        return next(
            each
            for each in candidates
            if taken.isdisjoint(plain_name(each + key) for key in self._added_keys(fields))
        )

    @property
    def header(self) -> list[str]:
        if not self._added:
            return list(self.columns)
        return [*self.columns, *map(self.name_of, self._added.fields)]

    def name_of(self, field: str) -> str:
        """The name by which an option such as --label-field finds an added field."""
        return f"{self.added_name}_{field}"

    def _added_keys(self, fields: Mapping[str, type]) -> list[str]:
        return list(fields)

    def _keep(self, records: Sequence[OutputRow], results: Sequence[bytes]) -> None:
        rows = [list(map(record.get, self.columns)) for record in records]
        if self._added:
            for row, result in zip(rows, results, strict=True):
                row += map(msgspec.json.decode(result).get, self._added.fields)
        pickle.dump((len(self.columns), self._prepared(rows)), self._spool)
        self._batches += 1

    def _prepared(self, rows: list[list[Any]]) -> list[list[Any]]:
        """Work that is done here overlaps with the making of later rows."""
        return rows

    def _table(self, empty: Any = None) -> Iterator[list[list[Any]]]:
        """Batches of rows, each with a value for each name of the `header`."""
        self._spool.seek(0)
        for _ in range(self._batches):
            width, rows = pickle.load(self._spool)
            if later_columns := [empty] * (len(self.columns) - width):
                for row in rows:
                    row[width:width] = later_columns
            yield rows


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


class JsonDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        key = encode_json(self.added_name) if self._added else b""
        self._spool.seek(0)
        while chunk := self._spool.read(_CHUNK_BYTES):
            file.write(chunk.replace(_KEY, key))

    def name_of(self, field: str) -> str:
        return f"{self.added_name}.{field}"

    def _added_keys(self, fields: Mapping[str, type]) -> list[str]:
        return [""]

    def _keep(self, records: Sequence[OutputRow], results: Sequence[bytes]) -> None:
        if not self._added:
            self._spool.writelines(encode_json(record) + b"\n" for record in records)
            return
        self._spool.writelines(
            b"%s%s:%s}\n" % (encode_json(record)[:-1] + b"," if record else b"{", _KEY, result)
            for record, result in zip(records, results, strict=True)
        )
