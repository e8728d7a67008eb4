"""JSON Lines: each row as an object, with its result under one key."""

from collections.abc import Mapping, Sequence
from typing import IO

from knnstream.messages.files.values import encode_json
from knnstream.messages.files.writing.draft import Draft, Record

# Stands for the result's key until all rows' keys are known. JSON never holds this byte.
_KEY = b"\0"
_CHUNK_BYTES = 1 << 20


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

    def _keep(self, records: Sequence[Record], results: Sequence[bytes]) -> None:
        if not self._added:
            self._spool.writelines(encode_json(record) + b"\n" for record in records)
            return
        self._spool.writelines(
            b"%s%s:%s}\n" % (encode_json(record)[:-1] + b"," if record else b"{", _KEY, result)
            for record, result in zip(records, results, strict=True)
        )
