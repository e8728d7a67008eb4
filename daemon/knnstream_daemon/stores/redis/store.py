"""The state in Redis. Every step is one script of `scripts.py`."""

import time
from typing import Any

import msgspec
from redis.exceptions import ResponseError

from knnstream.errors import StateDamaged, StateMissing, TryLater
from knnstream.events import Erasure
from knnstream.state.journal import Checkpoint, Entry, Mark, Marks, Position, PositionLost, Reply
from knnstream.state.migrations import encode_entry
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import Manifest, SaveMode
from knnstream_daemon.stores.redis import scripts
from knnstream_daemon.stores.redis.client import RedisClient, RedisPersistence
from knnstream_daemon.stores.redis.tables import RedisTables
from knnstream_daemon.stores.store import Store, new_token

# A daemon reads the state several times a second, and Redis counts idle time in whole seconds.
QUIET_SECONDS = 2

_decode_marks = msgspec.json.Decoder(Marks, strict=False).decode
_encode = msgspec.json.Encoder().encode


class RedisStore(Store):
    serves_daemons = True

    def __init__(self, config: StateConfig) -> None:
        self._client = RedisClient(config)
        self._persistence = RedisPersistence(self._client, config.accept_loss)
        self._tables = RedisTables(self._client)
        super().__init__(f"{self._client.address} (prefix {config.prefix})", self._tables, config)

    def manifest(self) -> Manifest | None:
        try:
            return msgspec.json.decode(self._run(scripts.MANIFEST)[0], type=Manifest)
        except StateMissing:
            return None

    def exchange(self, position: Position, entry: Entry | None, expected: Marks) -> Reply:
        write: tuple[str | bytes | int, ...] = ()
        if entry:
            moves = {
                partition: (_as_strings(expected.get(partition)), _as_strings(mark))
                for partition, mark in entry.marks.items()
            }
            body = encode_entry(entry) if entry.events else b""
            only_erases = body and all(isinstance(each, Erasure) for each in entry.events)
            write = (entry.id, body, _encode(moves), 1 if only_erases else 0)
            if entry.marks:
                write += self._tables.last_appended or ()
        accepted, marks, head, saved, epoch, bodies = self._run(scripts.EXCHANGE, *position, *write)
        entries = self._decode_entries(body for body in bodies if body)
        if entry and bodies and not bodies[-1]:  # The new entry's body is not sent back.
            entries.append(entry)
        return Reply(bool(accepted), entries, _decode_marks(marks), head, saved, epoch.decode())

    def drop_marks(self) -> None:
        self._run(scripts.DROP_MARKS, new_token())

    def check_keeps_data(self) -> None:
        self._persistence.check()

    def is_in_use(self) -> bool:
        time.sleep(QUIET_SECONDS + 0.2)
        with self._client.failures():
            try:
                idle: Any = self._client.redis.object("idletime", self._client.key("head"))
            except ResponseError:  # This Redis keeps no idle times, or does not tell them.
                return True
        return idle is not None and idle < QUIET_SECONDS

    def is_nearly_full(self) -> bool:
        return self._persistence.is_nearly_full()

    def purge_files(self, min_interval: float) -> None:
        (erased_by,) = self._run(scripts.PURGE_DUE, min_interval)
        if erased_by and self._persistence.rewrite_files():
            self._run(scripts.PURGED, erased_by)

    def close(self) -> None:
        self._client.close()

    def _take_lease(self, token: str, steal: bool, erases: bool) -> bool:
        return bool(self._run(scripts.TAKE_LEASE, token, int(steal), int(erases))[0])

    def _release_lease(self, token: str) -> None:
        self._run(scripts.RELEASE_LEASE, token)

    def _put_chunk(self, token: str, number: int, chunk: bytes) -> bool:
        return bool(self._run(scripts.PUT_CHUNK, token, number, chunk)[0])

    def _commit_snapshot(self, manifest: Manifest, checkpoint: Checkpoint, mode: SaveMode) -> bool:
        marks = _encode({key: _as_strings(mark) for key, mark in checkpoint.marks.items()})
        position = checkpoint.position
        return bool(
            self._run(scripts.COMMIT_SNAPSHOT, mode, *position, marks, _encode(manifest))[0]
        )

    def _get_chunk(self, manifest: Manifest, number: int) -> bytes | None:
        chunk: bytes | None = self._run(scripts.GET_CHUNK, manifest.id, number)[0]
        return chunk

    def _run(self, script: str, *arguments: Any) -> list[Any]:
        reply: list[Any] = self._client.run(script, scripts.KEYS, *arguments)
        status, *values = reply
        match status:
            case b"lost":
                raise PositionLost
            case b"lost ids":
                self._tables.last_appended = None
                raise TryLater(f"Redis at {self._client.address} has lost its last writes")
            case b"empty":
                raise self._missing()
            case b"format":
                raise self._other_format(int(values[0]))
            case b"damaged":
                raise StateDamaged(
                    f"Redis at {self._client.address} has lost all or part of the key "
                    f"{values[0].decode()}: import a backup, or delete the state's other keys "
                    "so that a running daemon writes it again"
                )
        return values


def _as_strings(mark: Mark | None) -> list[str]:
    return [str(offset) for offset in mark or ()]
