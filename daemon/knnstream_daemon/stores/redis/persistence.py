"""How a Redis keeps data: whether it may lose a state, and getting erased text out of its files."""

import logging
from typing import Any

from redis.exceptions import NoPermissionError, ResponseError

from knnstream.errors import StateError
from knnstream_daemon.stores.redis.client import RedisClient

log = logging.getLogger("knnstream")

_NEARLY_FULL = 0.75  # Of maxmemory.


class RedisPersistence:
    def __init__(self, client: RedisClient, accept_loss: bool) -> None:
        self._client = client
        self._accept_loss = accept_loss
        self._denied: set[str] = set()

    def check(self) -> None:
        """Raise StateError if Redis is set up to throw data away."""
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

    def is_nearly_full(self) -> bool:
        memory = self._info("memory")
        return bool(0 < _NEARLY_FULL * memory.get("maxmemory", 0) <= memory.get("used_memory", 0))

    def rewrite_files(self) -> bool:
        """Have Redis write its files afresh. False if it is at that already, from older data."""
        info = self._info("persistence")
        if info.get("aof_rewrite_in_progress") or info.get("rdb_bgsave_in_progress"):
            return False
        consequence = "erased text stays in its files until it rewrites them"
        # Each command would create its file where Redis keeps none.
        if info.get("aof_enabled", not self._accept_loss):
            self._ask(consequence, "BGREWRITEAOF")
        if info.get("rdb_saves") or info.get("rdb_last_bgsave_time_sec", -1) >= 0:
            self._ask(consequence, "BGSAVE", "SCHEDULE")
        return True

    def _info(self, section: str) -> dict[str, Any]:
        return self._ask("its persistence and eviction are not checked", "INFO", section) or {}

    def _ask(self, consequence: str, command: str, *arguments: str) -> Any:
        """Run a command that an ACL may deny, or the server's config may have renamed."""
        with self._client.failures():
            try:
                return self._client.redis.execute_command(command, *arguments)  # type: ignore[no-untyped-call]
            except ResponseError as error:
                if not isinstance(error, NoPermissionError) and "unknown command" not in str(error):
                    raise
        if command not in self._denied:
            self._denied.add(command)
            log.warning("Redis at %s denies %s, so %s", self._client.address, command, consequence)
        return None
