"""Read and write Parquet, a batch of rows at a time."""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from itertools import islice, repeat
from pathlib import Path
from types import NoneType
from typing import IO, Any

import msgspec
from msgspec import Raw

from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.lines import MAX_LINE_CHARS
from knnstream.messages.files.rows import AnyRow, SourceFile, SpareRow
from knnstream.messages.files.tables import HARMLESS_REPEATS, Table, check_expansion, find_header
from knnstream.messages.values import as_number, cell_text

with needs_extra("parquet", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

MAX_ROWS = 100_000_000

_BATCH_ROWS = 500
_BUFFER_BYTES = 1 << 20

_ROW_GROUP_BYTES = 32 << 20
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


def read_parquet(stream: IO[bytes], source: SourceFile) -> Iterator[AnyRow]:
    """A row's place is its number."""
    try:
        file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        _check_size(stream, file.metadata)
        names = find_header([file.schema_arrow.names], list, source)
        table, features = Table(source, names), _features(file.schema_arrow)
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            columns = map(_values, batch.columns, map(features.get, names))
            for values in zip(*columns, strict=True):
                source.line += 1
                record = dict(zip(table.keys, values, strict=False))
                yield _row(source, record | table.of_path, table)
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"the Parquet file is cut off or damaged: {cause}", "cut_off") from None


def _row(source: SourceFile, record: dict[str, Any], table: Table) -> AnyRow:
    if all(value is None for value in record.values()):
        return SpareRow(record)
    cells = dict(record)
    try:
        for name, *_ in table.mapping.used:
            value = record[name]
            cells[name] = value.decode() if isinstance(value, bytes) else cell_text(value)
        return table.message(cells, record)
    except UnicodeDecodeError:
        problem = InputError(f"{name!r} holds bytes that are not UTF-8", "not_utf8")
        return source.bad_row(problem, record)
    except InputError as error:
        return source.bad_row(error, record)


def _check_size(stream: IO[bytes], metadata: Any) -> None:
    """Look at the stated sizes, and then at the dictionaries, whose values rows only point to."""
    if metadata.num_rows > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} rows: split it", "file_too_large")
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    packed = sum(chunk.total_compressed_size for chunk in chunks)
    check_expansion(packed, sum(chunk.total_uncompressed_size for chunk in chunks))
    repeated = 8 * sum(chunk.num_values for chunk in chunks)
    check_expansion(packed, repeated, HARMLESS_REPEATS)

    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    file = pq.ParquetFile(
        stream, read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False
    )
    for index, group in enumerate(groups):
        first = next(file.iter_batches(1, [index], use_threads=False), None)
        for column in first.columns if first else ():
            if pa.types.is_dictionary(column.type) and len(values := column.dictionary):
                mean = values.nbytes // len(values)
                if mean > MAX_LINE_CHARS:
                    raise InputError(
                        f"a value is longer than {MAX_LINE_CHARS:,} bytes", "row_too_long"
                    )
                repeated += mean * group.num_rows
    check_expansion(packed, repeated, HARMLESS_REPEATS)


def _features(schema: Any) -> dict[str, Any]:
    """Hugging Face's `datasets` stores a label as a number, and the names in the file's notes."""
    try:
        return dict(msgspec.json.decode(schema.metadata[b"huggingface"])["info"]["features"])
    except (ValueError, KeyError, TypeError):
        return {}


def _values(column: Any, feature: Any) -> list[Any]:
    try:
        if pa.types.is_timestamp(column.type):  # Python has no nanoseconds.
            column = column.cast(pa.timestamp("us", column.type.tz))
        elif pa.types.is_float32(column.type):  # 0.1, and not 0.10000000149
            column = column.cast(pa.string()).cast(pa.float64())
        values: list[Any] = column.to_pylist()
        if "[ns" in str(column.type):  # Arrow gives these as objects of pandas.
            values = msgspec.to_builtins(values, enc_hook=str)
    except (ValueError, OverflowError):
        values = column.cast(pa.string()).to_pylist()
    return _with_class_names(values, feature) if "names" in str(feature) else values


def _with_class_names(value: Any, feature: Any) -> Any:
    match value, feature:
        case list(), _:
            return [_with_class_names(each, feature) for each in value]
        case (_, [inner]) | (_, {"feature": inner}):  # two ways to describe a list
            return _with_class_names(value, inner)
        case dict(), dict():
            return {key: _with_class_names(each, feature.get(key)) for key, each in value.items()}
        case int(), {"names": list(names)} if value < len(names):
            return names[value] if value >= 0 else None  # -1 is a row without a label.
    return value


def write_parquet(
    file: IO[bytes],
    header: list[str],
    table: Callable[[], Iterator[list[Any]]],
    added: Collection[type],
    sources: Sequence[Path],
) -> None:
    """The last columns have the `added` types. Those before them are copied if they are just the
    columns of Parquet `sources`, and otherwise each gets the type that its values share.
    """
    width, copied = len(header) - len(added), _shared_schema(sources)
    if copied and copied.names != header[:width]:
        copied = None
    kinds: list[set[Any]] = [set() for _ in range(0 if copied else width)]
    for row in table() if kinds else ():
        for seen, value in zip(kinds, row, strict=False):
            seen.add(_kind(value))
    kinds += [{kind} for kind in added]
    types = [_TYPES.get(frozenset(seen - {NoneType}), pa.string()) for seen in kinds]
    start = len(header) - len(types)
    fields = [*(copied or ()), *map(pa.field, header[start:], types)]
    schema, rows = pa.schema(fields, copied.metadata if copied else None), table()

    with pq.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for original in _batches(sources) if copied else repeat(None):
            if not (part := list(islice(rows, len(original) if original else _BATCH_ROWS))):
                break
            arrays = map(_array, list(zip(*part, strict=True))[start:], types)
            group.append(
                pa.table([*(original.columns if original else ()), *arrays], schema=schema)
            )
            if (size := size + group[-1].nbytes) > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _batches(paths: Sequence[Path]) -> Iterator[Any]:
    for path in paths:
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield from filter(len, file.iter_batches(_BATCH_ROWS, use_threads=False))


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
