"""The outbox: what is still to be announced on the events topic, and who has claimed it.

It holds only keys, such as a category's label or a topic's id. An event is made from the state at
the moment it is sent, so no text waits here for a forget to miss.
"""

import time
from collections.abc import Callable, Collection

from knnstream_daemon.stores.interface import Tables
from knnstream_daemon.stores.records import SharedRecord

CLAIM_SECONDS = 15.0
_RECORD_NAME = "births"  # Format 2 kept only discovered categories in it.
_MAX_KEYS = 1000  # There may never be a daemon to empty it.

# When each key was last claimed, or 0. The oldest key comes first.
_Claims = dict[str, float]


class Outbox:
    """Any process adds keys. A daemon claims them, and removes them once Kafka has their events."""

    def __init__(self, table: Tables) -> None:
        self._claims = SharedRecord(table, _RECORD_NAME, _Claims, {})
        self._ours: _Claims = {}  # A claim is still ours while the store has this time for it.

    def add(self, keys: Collection[str]) -> None:
        """A key that is there already keeps its claim."""
        self._change(lambda old: old | {key: 0.0 for key in keys if key not in old})

    def claim(self, take: Collection[str] = ()) -> list[str]:
        """Claim the free keys, renew this process's claims, and return all that it now holds.

        A claim runs out unless it is renewed. The keys in `take` are claimed whoever holds them.
        """
        now = time.time()

        def claimed(old: _Claims) -> _Claims:
            free = [key for key, at in old.items() if now - at > CLAIM_SECONDS]
            aging = [key for key, at in self._ours.items() if now - at > CLAIM_SECONDS / 3]
            renewed = [key for key in aging if old.get(key) == self._ours[key]]
            return old | dict.fromkeys([*free, *renewed, *take], now)

        claims = self._change(claimed)
        self._ours = {key: at for key, at in claims.items() if at in (now, self._ours.get(key))}
        return list(self._ours)

    def remove(self, keys: Collection[str]) -> None:
        self._change(lambda old: {key: at for key, at in old.items() if key not in keys})

    def _change(self, changed: Callable[[_Claims], _Claims]) -> _Claims:
        return self._claims.change(lambda old: dict([*changed(old).items()][-_MAX_KEYS:]))
