"""Recent messages and named records in Redis. Every step is one script.

ids         a list of the id log's blocks
ids-head    a hash: how many blocks have been dropped from the list, and how many records it holds
texts       a hash of texts by id
text-order  a sorted set of those ids, scored by the room taken so far
records     a hash with two fields for each named record: its body and its version

The other tables of texts have their name in front: `uploaded-texts`, `uploaded-text-order`.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from knnstream_daemon.stores.interface import (
    PAGE_BYTES,
    RECORD_BYTES,
    TOKEN_BYTES,
    BlockPage,
    Bookmark,
    TextRow,
    TextTable,
    Versioned,
)
from knnstream_daemon.stores.redis.client import RedisClient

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


class RedisTables:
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
