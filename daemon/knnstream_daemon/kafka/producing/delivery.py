"""One batch's records, from being sent until the brokers have acknowledged them all."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from kafka.errors import KafkaError

from knnstream_daemon.kafka.producing.records import Outgoing


class Delivery:
    """`pending` pairs each record that is not known to have arrived with the client's future."""

    def __init__(
        self, records: Sequence[Outgoing], on_delivered: Callable[[float], None], timeout: float
    ) -> None:
        self.count = len(records)
        self.size = sum([len(record.value or b"") for record in records])
        self.on_delivered = on_delivered
        self.pending: deque[tuple[Outgoing, Any]] = deque()
        self.acknowledged_at = time.time()
        self._timeout = timeout
        self.restart_clock()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + self._timeout

    def note_acknowledgement(self, _: object) -> None:
        self.acknowledged_at = time.time()

    def drop_acknowledged(self) -> None:
        """Afterwards the first of `pending`, if any, has failed or is still on its way."""
        while self.pending and self.pending[0][1].succeeded():
            self.pending.popleft()

    def wait(self, count: int | None = None) -> None:
        """Block until the first `count` of `pending`, or all, have an answer or are overdue."""
        # Not the client's `flush`, which raises if a batch that was too large is split.
        for _, future in islice(self.pending, count):
            with suppress(KafkaError):
                if not future.is_done:
                    future.get(max(0.0, self._deadline - time.monotonic()))
