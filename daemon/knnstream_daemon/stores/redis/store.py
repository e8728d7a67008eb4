"""The state in Redis, whose steps are the scripts of `scripts.py`, and the tables beside it:

ids         a list of the id log's blocks
ids-head    a hash: how many blocks have been dropped from the list, and how many records it holds
texts       a hash of texts by id
text-order  a sorted set of those ids, scored by the room taken so far
records     a hash with two fields for each named record: its body and its version

The other tables of texts have their name in front: `uploaded-texts`, `uploaded-text-order`.
"""

import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
from redis.exceptions import ResponseError

from knnstream.errors import StateDamaged, StateError, StateMissing, TryLater
from knnstream.events import Erasure
from knnstream.state.journal import (
    Checkpoint,
    JournalEntry,
    Mark,
    Marks,
    Position,
    PositionLost,
    Reply,
)
from knnstream.state.migrations import encode_entry
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import (
    PAGE_BYTES,
    RECORD_BYTES,
    TOKEN_BYTES,
    BlockPage,
    Bookmark,
    Manifest,
    SaveMode,
    TextRow,
    TextTable,
    Versioned,
)
from knnstream_daemon.stores.redis import scripts
from knnstream_daemon.stores.redis.client import RedisClient
from knnstream_daemon.stores.store import Store, new_token

# A daemon reads the state several times a second, and Redis counts idle time in whole seconds.
QUIET_SECONDS = 2
_NEARLY_FULL = 0.75  # Of maxmemory.

_decode_marks = msgspec.json.Decoder(Marks, strict=False).decode
_encode = msgspec.json.Encoder().encode

_PRELUDE = f"""
local IDS, HEAD, TEXTS, ORDER, RECORDS = unpack(KEYS)
local TOKEN_BYTES, RECORD_BYTES, PAGE_BYTES = {TOKEN_BYTES}, {RECORD_BYTES}, {PAGE_BYTES}
local function head(field) return tonumber(redis.call('HGET', HEAD, field)) or 0 end
local function records(block) return (#block - TOKEN_BYTES) / RECORD_BYTES end
local function delete_text(id)
  redis.call('HDEL', TEXTS, id)
  redis.call('ZREM', ORDER, id)
end
"""

_APPEND_BLOCK = """
local block, limit = ARGV[1], tonumber(ARGV[2])
-- A full Redis checks only a script's first write, and must not refuse a command's forget.
if not limit then redis.call('HDEL', HEAD, '') end
local dropped, held = head('dropped'), head('records')
if redis.call('RPUSH', IDS, block) == 1 then held = 0 end
held = held + records(block)
while limit and held > limit do
  local oldest = records(redis.call('LINDEX', IDS, 0))
  if held - oldest < limit then break end
  redis.call('LPOP', IDS)
  dropped, held = dropped + 1, held - oldest
end
redis.call('HSET', HEAD, 'dropped', dropped, 'records', held)
return dropped + redis.call('LLEN', IDS) - 1
"""

_READ_BLOCKS = """
local dropped, token = head('dropped'), ARGV[2]
local index = tonumber(ARGV[1]) - dropped
local known = index >= 0 and redis.call('LINDEX', IDS, index)
local continues = known and known:sub(1, TOKEN_BYTES) == token
index = continues and index + 1 or 0
local blocks, size = {}, 0
repeat
  local some = redis.call('LRANGE', IDS, index, index + 63)
  for _, block in ipairs(some) do
    blocks[#blocks + 1], size = block, size + #block
  end
  index = index + #some
until #some == 0 or size >= PAGE_BYTES
return {blocks, dropped + index - 1, continues and 1 or 0, head('records')}
"""

_WRITE_TEXTS = """
local taken = tonumber(redis.call('ZRANGE', ORDER, -1, -1, 'WITHSCORES')[2]) or 0
for at = 2, #ARGV, 3 do
  taken = taken + ARGV[at + 1]
  redis.call('HSET', TEXTS, ARGV[at], ARGV[at + 2])
  redis.call('ZADD', ORDER, taken, ARGV[at])
end
for _, id in ipairs(redis.call('ZRANGEBYSCORE', ORDER, '-inf', taken - ARGV[1])) do
  delete_text(id)
end
"""

_TEXT_IDS = "return redis.call('HKEYS', TEXTS)"

_READ_TEXTS = """
local bodies = {}
for at, id in ipairs(ARGV) do bodies[at] = redis.call('HGET', TEXTS, id) end
return bodies
"""

_DELETE_TEXTS = """
if redis.call('EXISTS', TEXTS) == 0 then return end
for _, id in ipairs(ARGV) do delete_text(id) end
"""

_READ_RECORD = """
local name, known = ARGV[1], ARGV[2]
local version = redis.call('HGET', RECORDS, name .. '-version') or ''
return {version, version ~= known and redis.call('HGET', RECORDS, name) or ''}
"""

_WRITE_RECORD = """
local name, version, body, replaces = unpack(ARGV)
local present = redis.call('HGET', RECORDS, name .. '-version') or ''
if replaces and present ~= replaces and present ~= version then return 0 end
-- A full Redis checks only a script's first write, and must not refuse to erase a text.
if #body < redis.call('HSTRLEN', RECORDS, name) then redis.call('HDEL', RECORDS, '') end
redis.call('HSET', RECORDS, name, body, name .. '-version', version)
return 1
"""


class RedisStore(Store):
    serves_daemons = True

    def __init__(self, config: StateConfig) -> None:
        self._client = RedisClient(config)
        self._accept_loss = config.accept_loss
        self._tables = RedisTables(self._client)
        super().__init__(f"{self._client.address} (prefix {config.prefix})", self._tables, config)

    def manifest(self) -> Manifest | None:
        try:
            return msgspec.json.decode(self._run(scripts.MANIFEST)[0], type=Manifest)
        except StateMissing:
            return None

    def exchange(self, position: Position, entry: JournalEntry | None, expected: Marks) -> Reply:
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
        # The volatile policies only evict keys that expire, and a state's keys do not.
        if (policy := self._info("memory").get("maxmemory_policy", "")).startswith("allkeys"):
            raise StateError(
                f"Redis at {self._client.address} may evict the state "
                f"(maxmemory-policy is {policy}): set it to noeviction"
            )
        if self._info("persistence").get("aof_enabled") == 0 and not self._accept_loss:
            raise StateError(
                f"Redis at {self._client.address} has `appendonly no`, so its restart would lose "
                "imports and curation: set `appendonly yes` in its config, "
                "or accept that with state.accept_loss: true"
            )

    def is_in_use(self) -> bool:
        time.sleep(QUIET_SECONDS + 0.2)
        with self._client.failures():
            try:
                idle: Any = self._client.redis.object("idletime", self._client.key("head"))
            except ResponseError:  # This Redis keeps no idle times, or does not tell them.
                return True
        return idle is not None and idle < QUIET_SECONDS

    def is_nearly_full(self) -> bool:
        memory = self._info("memory")
        return bool(0 < _NEARLY_FULL * memory.get("maxmemory", 0) <= memory.get("used_memory", 0))

    def purge_files(self, min_interval: float) -> None:
        (erased_by,) = self._run(scripts.PURGE_DUE, min_interval)
        if not erased_by:
            return
        info, otherwise = self._info("persistence"), "erased text stays in its files for longer"
        if info.get("aof_rewrite_in_progress") or info.get("rdb_bgsave_in_progress"):
            return  # That one may hold older data, so another must follow.
        # Each command would create its file where Redis keeps none.
        if info.get("aof_enabled", not self._accept_loss):
            self._client.try_command(otherwise, "BGREWRITEAOF")
        if info.get("rdb_saves") or info.get("rdb_last_bgsave_time_sec", -1) >= 0:
            self._client.try_command(otherwise, "BGSAVE", "SCHEDULE")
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

    def _info(self, section: str) -> dict[str, Any]:
        otherwise = "its persistence and eviction are not checked"
        return self._client.try_command(otherwise, "INFO", section) or {}

    def _run(self, script: str, *arguments: Any) -> list[Any]:
        reply: list[Any] = self._client.run(scripts.PRELUDE + script, scripts.KEYS, *arguments)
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


class RedisTables:
    """Recent messages and named records. Every step is one of the scripts above."""

    def __init__(self, client: RedisClient) -> None:
        self.last_appended: Bookmark | None = None
        self._client = client

    def append_block(self, block: bytes, limit: int | None) -> None:
        number = self._run(_APPEND_BLOCK, block, limit or "")
        self.last_appended = Bookmark(number, block[:TOKEN_BYTES])

    def read_blocks(self, after: Bookmark | None) -> BlockPage:
        blocks, last, continues, held = self._run(_READ_BLOCKS, *(after or (-1, b"")))
        return BlockPage(blocks, last, bool(continues), held)

    def write_texts(self, table: TextTable, rows: Sequence[TextRow], limit: int) -> None:
        self._run(_WRITE_TEXTS, limit, *chain.from_iterable(rows), table=table)

    def text_ids(self, table: TextTable) -> list[str]:
        return [id.decode() for id in self._run(_TEXT_IDS, table=table)]

    def read_texts(self, table: TextTable, ids: Sequence[str]) -> dict[str, bytes]:
        bodies = self._run(_READ_TEXTS, *ids, table=table)
        return {id: body for id, body in zip(ids, bodies, strict=True) if body}

    def delete_texts(self, table: TextTable, ids: Sequence[str]) -> None:
        self._run(_DELETE_TEXTS, *ids, table=table)

    def read(self, name: str, known: str) -> Versioned:
        version, body = self._run(_READ_RECORD, name, known)
        return Versioned(version.decode(), body)

    def write(self, name: str, record: Versioned, replaces: str | None) -> bool:
        condition = [] if replaces is None else [replaces]
        return bool(self._run(_WRITE_RECORD, name, *record, *condition))

    def _run(self, script: str, *arguments: Any, table: TextTable = "recent") -> Any:
        start = "" if table == "recent" else f"{table}-"
        keys = "ids", "ids-head", f"{start}texts", f"{start}text-order", "records"
        return self._client.run(_PRELUDE + script, keys, *arguments)
