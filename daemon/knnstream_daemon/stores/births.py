"""The categories that a process without Kafka has discovered, until a daemon announces them."""

import secrets
import time
from collections.abc import Callable, Collection

from msgspec import msgpack

from knnstream_daemon.stores.interface import RecordTable, Versioned

CLAIM_SECONDS = 15.0
_NAME = "births"
_MOST = 1000  # There may never be a daemon.

_Claims = dict[str, float]  # When each label was last claimed. The oldest label comes first.


class PendingBirths:
    def __init__(self, table: RecordTable) -> None:
        self._table = table

    def add(self, labels: Collection[str]) -> None:
        self._change(lambda old: dict([*(old | dict.fromkeys(labels, 0.0)).items()][-_MOST:]))

    def claim(self) -> list[str]:
        """The labels that are now the caller's to announce. A claim runs out, as it may die."""
        now = time.time()

        def due(claims: _Claims) -> list[str]:
            return [label for label, at in claims.items() if now - at > CLAIM_SECONDS]

        return due(self._change(lambda old: old | dict.fromkeys(due(old), now)))

    def remove(self, labels: Collection[str]) -> None:
        self._change(lambda old: {label: at for label, at in old.items() if label not in labels})

    def _change(self, changed: Callable[[_Claims], _Claims]) -> _Claims:
        """Return what was replaced."""
        while True:
            version, body = self._table.read(_NAME, known="")
            old = msgpack.decode(body, type=_Claims) if body else {}
            if (new := changed(old)) == old:
                return old
            if self._table.write(
                _NAME, Versioned(secrets.token_hex(8), msgpack.encode(new)), version
            ):
                return old
