"""Named records in Redis: one hash, with a field for each body and one for its version."""

from typing import Any

from knnstream_daemon.stores.records import Record
from knnstream_daemon.stores.redis.client import RedisClient

_READ = """
local name, known = ARGV[1], ARGV[2]
local version = redis.call('HGET', KEYS[1], name .. '-version') or ''
return {version, version ~= known and redis.call('HGET', KEYS[1], name) or ''}
"""

_WRITE = """
local name, version, body, replaces = unpack(ARGV)
local present = redis.call('HGET', KEYS[1], name .. '-version') or ''
if replaces and present ~= replaces and present ~= version then return 0 end
-- A full Redis checks only a script's first write, and must not refuse to erase a text.
if #body < redis.call('HSTRLEN', KEYS[1], name) then redis.call('HDEL', KEYS[1], '') end
redis.call('HSET', KEYS[1], name, body, name .. '-version', version)
return 1
"""


class RedisRecordTable:
    def __init__(self, client: RedisClient, prefix: str) -> None:
        self._client = client
        self._keys = [f"{prefix}:{{state}}:records"]
        self._read, self._write = map(client.redis.register_script, (_READ, _WRITE))

    def read(self, name: str, known: str) -> Record:
        with self._client.failures():
            reply: Any = self._read(self._keys, [name, known])
        return Record(reply[0].decode(), reply[1])

    def write(self, name: str, record: Record, replaces: str | None) -> bool:
        condition = [] if replaces is None else [replaces]
        with self._client.failures():
            return bool(self._write(self._keys, [name, *record, *condition]))
