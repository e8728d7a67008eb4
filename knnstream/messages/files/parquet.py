"""Read Parquet a batch of rows at a time."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import msgspec

from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.header import is_header, no_header
from knnstream.messages.files.lines import MAX_LINE_CHARS
from knnstream.messages.files.rows import BadRow, FileOptions, Heading, Item, SpareRow
from knnstream.messages.files.tables import (
    HARMLESS_REPEATS,
    Table,
    check_expansion,
    check_id_is_exact,
    table_row,
)
from knnstream.messages.values import cell_text

with needs_extra("parquet", "reading Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

MAX_ROWS = 100_000_000

_BATCH_ROWS = 500
_BUFFER_BYTES = 1 << 20


def read_parquet(
    stream: IO[bytes], name: str, options: FileOptions, advance: Callable[[float], None]
) -> Iterator[Item]:
    """A row's place is its number. `advance` is called with the share that has been read."""
    try:
        file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = file.schema_arrow.names
        try:
            _check_size(stream, file.metadata)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if not is_header(names, options):
            raise no_header(name, names, options)
        table, features = Table(name, 1, names, options), _features(file.schema_arrow)
        yield Heading(table.keys)
        number = 0
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            columns = map(_values, batch.columns, map(features.get, names))
            for values in zip(*columns, strict=True):
                number += 1
                record = dict(zip(table.keys, values, strict=False))
                yield _row(table, number, record | table.of_path)
            advance(number / file.metadata.num_rows)
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{name}: the Parquet file is cut off or damaged: {cause}", "cut_off"
        ) from None


def _row(table: Table, number: int, record: dict[str, Any]) -> Item:
    mapping, cells = table.mapping, dict(record)
    try:
        for name, *_ in mapping.used:
            value = record[name]
            cells[name] = value.decode() if isinstance(value, bytes) else cell_text(value)
        if all(value is None for value in record.values()):
            return SpareRow(record)
        check_id_is_exact(record, mapping)
        row = table_row(table.file, number, cells, mapping)
    except UnicodeDecodeError:
        return BadRow(f"{table.file}:{number}", f"{name!r} holds bytes that are not UTF-8", record)
    except InputError as error:
        return BadRow(f"{table.file}:{number}", error.detail, record)
    row.record = record
    return row


def _check_size(stream: IO[bytes], metadata: Any) -> None:
    """Look at the stated sizes, and then at the dictionaries, whose values rows only point to."""
    if metadata.num_rows > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} rows: split it")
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
                    raise InputError(f"a value is longer than {MAX_LINE_CHARS:,} bytes")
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
