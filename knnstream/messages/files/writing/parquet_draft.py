"""Parquet. Columns from Parquet are copied; any other gets the type that its values share."""

import datetime as dt
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from msgspec import Raw

from knnstream.errors import needs_extra
from knnstream.messages.files.writing.draft import Draft
from knnstream.messages.values import as_number, cell_text

with needs_extra("parquet", "writing Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROW_GROUP_BYTES = 32 << 20
_READ_BYTES = 1 << 20
# The type of a column by the kinds of its values. Any other mixture is text.
_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({"long"}): pa.int64(),
    frozenset({int, "long"}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bytes}): pa.binary(),
    frozenset({list}): pa.list_(pa.string()),
    frozenset({dt.date}): pa.date32(),
    frozenset({dt.time}): pa.time64("us"),
    frozenset({dt.timedelta}): pa.duration("us"),
    frozenset({dt.datetime}): pa.timestamp("us"),
    frozenset({dt.date, dt.datetime}): pa.timestamp("us"),
    frozenset({"zoned"}): pa.timestamp("us", "UTC"),
}


class ParquetDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        added = self._added.fields.values() if self._added else ()
        sources = self._added.sources if self._added else ()
        copied = _shared_schema(sources)
        if copied and copied.names != list(self.columns):
            copied = None
        types = copied.types if copied else self._infer_types()
        types += [_TYPES.get(frozenset({kind}), pa.string()) for kind in added]
        fields = list(map(pa.field, self.header, types))
        own = len(copied) if copied else 0
        schema = pa.schema([*(copied or ()), *fields[own:]], copied.metadata if copied else None)
        originals = _Originals(sources)

        with pq.ParquetWriter(file, schema) as writer:
            group: list[Any] = []
            size = 0
            for rows in filter(None, self._table()):
                columns = list(zip(*rows, strict=True))[own:]
                arrays = originals.take(len(rows)).columns if copied else []
                arrays.extend(map(_array, columns, types[own:]))
                group.append(pa.table(arrays, schema=schema))
                if (size := size + group[-1].nbytes) > _ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.concat_tables(group))

    def _infer_types(self) -> list[Any]:
        kinds: list[set[Any]] = [set() for _ in self.columns]
        for rows in self._table():
            for seen, column in zip(kinds, zip(*rows, strict=True), strict=False):
                seen.update(_kind(value) for value in column if value is not None)
        return [_TYPES.get(frozenset(seen), pa.string()) for seen in kinds]


class _Originals:
    """The rows of Parquet files in turn, as Arrow holds them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._batches = self._read(paths)
        self._left: list[Any] = []

    def take(self, count: int) -> Any:
        while sum(map(len, self._left)) < count:
            self._left.append(next(self._batches))
        table = pa.Table.from_batches(self._left)
        self._left = table.slice(count).to_batches()
        return table.slice(0, count)

    def _read(self, paths: Sequence[Path]) -> Iterator[Any]:
        for path in paths:
            with pq.ParquetFile(path, buffer_size=_READ_BYTES, pre_buffer=False) as file:
                yield from file.iter_batches(500, use_threads=False)


def _shared_schema(paths: Sequence[Path]) -> Any:
    """The schema of these files, or None unless all are Parquet and have the same."""
    try:
        first, *others = [pq.read_schema(path) for path in paths] or [None]
    except (pa.ArrowInvalid, OSError):
        return None
    return first if all(first.equals(other) for other in others) else None


def _kind(value: Any) -> Any:
    match value:
        case bool():
            return bool
        case int():  # A float holds integers up to 2**53.
            return int if abs(value) < 2**53 else "long" if abs(value) < 2**63 else str
        case Raw() | Decimal():
            return type(as_number(value))
        case dt.datetime():
            return "zoned" if value.tzinfo else dt.datetime
        case list() if not all(isinstance(item, str) for item in value):
            return str
    return type(value)


def _array(values: Sequence[Any], kind: Any) -> Any:
    if kind == pa.string():
        values = [None if value is None else cell_text(value) for value in values]
    elif kind == pa.float64():
        values = [as_number(each) if isinstance(each, Raw | Decimal) else each for each in values]
    elif pa.types.is_timestamp(kind):
        values = [
            dt.datetime.combine(each, dt.time()) if type(each) is dt.date else each
            for each in values
        ]
    return pa.array(values, kind)
