"""The one format of saved models, stored snapshots and backups.

After the magic bytes and a format number come named sections, as `sections.py` writes them:
the attachment (the store's own data), `data` (the `ModelRecord`, as MessagePack), one section for
each saved part of the engine, and an empty `end`.
"""

import struct
from itertools import islice

import msgspec

from knnstream.errors import SnapshotError
from knnstream.model.model import Model
from knnstream.model.saved import Rest, SavedModel, has_usable_engine, no_rest
from knnstream.state.migrations import FORMAT, RecordDecoder, check_format
from knnstream.state.sections import Reader, Writer, read_exactly, read_section, write_section

_MAGIC = b"knnstream\0"
_VERSION = struct.Struct("<H")


def is_snapshot(file: Reader) -> bool:
    """Whether a snapshot starts here. It reads the first few bytes."""
    return file.read(len(_MAGIC)) == _MAGIC


def write_snapshot(
    saved: SavedModel, file: Writer, attachment: bytes = b"", rest: Rest = no_rest
) -> None:
    file.write(_MAGIC + _VERSION.pack(FORMAT))
    first = _attachment_name(FORMAT), attachment
    for name, content in [first, *saved.sections(rest), ("end", b"")]:
        write_section(file, name, content, rest)


def read_snapshot(file: Reader, records: RecordDecoder | None = None) -> tuple[Model, bytes]:
    """Return the model and the attachment. `records` is the reader of the journal that follows."""
    if not is_snapshot(file):
        raise SnapshotError("this is not a knnstream snapshot")
    (format,) = _VERSION.unpack(read_exactly(file, _VERSION.size))
    check_format(format)
    sections = iter(lambda: read_section(file), ("end", memoryview(b"")))
    durable = dict(islice(sections, 2))
    try:
        attachment = bytes(durable[_attachment_name(format)])
        record = (records or RecordDecoder()).model(durable.pop("data"), format)
        usable = has_usable_engine(record)
    except (KeyError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None
    return Model.from_saved(SavedModel(record, dict(sections) if usable else {})), attachment


def _attachment_name(format: int) -> str:
    """From format 3 on it repeats the format's number, which a checksum then covers."""
    return "attachment" if format < 3 else f"attachment{format}"
