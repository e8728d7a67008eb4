"""Step 5: produces a batch's records, and checks every acknowledgement.

The loop does not wait for them. It goes on to the next batch, and batches are taken off here,
oldest first, as their records turn out to be delivered.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from knnstream_daemon.config import Config
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_producer, kafka_errors
from knnstream_daemon.kafka.records import Outgoing

# The client's buffer has no limit, so reading pauses when this much is on its way.
BATCHES_IN_FLIGHT = 4
BYTES_IN_FLIGHT = 32 * 1024 * 1024


class _Delivery:
    """One batch's records on their way."""

    def __init__(
        self, records: Sequence[Outgoing], delivered: Callable[[float], None], timeout: float
    ) -> None:
        self.count = len(records)
        self.size = sum(len(record.value or b"") for record in records)
        self.delivered = delivered
        self.awaited: deque[tuple[str, Any]] = deque()  # topic and future
        self.acknowledged_at = time.time()
        self._deadline = time.monotonic() + timeout

    def note_acknowledgement(self, _: object) -> None:
        self.acknowledged_at = time.time()

    def is_delivered(self) -> bool:
        """Raises KafkaUnavailable if a record was refused or is overdue."""
        while self.awaited:
            topic, future = self.awaited[0]
            if not future.is_done:
                if time.monotonic() >= self._deadline:
                    raise KafkaUnavailable(f"topic {topic} did not acknowledge a record in time")
                return False
            if future.failed():
                raise KafkaUnavailable(f"cannot deliver to topic {topic}: {future.exception}")
            self.awaited.popleft()
        return True

    def wait(self) -> None:
        _, future = self.awaited[0]
        with suppress(KafkaError):
            future.get(max(0.0, self._deadline - time.monotonic()))


class Producer:
    def __init__(self, config: Config) -> None:
        self._kafka = config.kafka
        self._most_records = BATCHES_IN_FLIGHT * config.daemon.batch_size
        self._producer: KafkaProducer = connect_producer(config.kafka)
        self._deliveries: deque[_Delivery] = deque()
        self._records = self._bytes = 0

    def send(self, records: Sequence[Outgoing], delivered: Callable[[float], None]) -> None:
        """Once these and all earlier records are acknowledged, `delivered` is told the time."""
        self._producer = self._producer or connect_producer(self._kafka)
        delivery = _Delivery(records, delivered, self._kafka.timeout_seconds)
        send, note = self._producer.send, delivery.note_acknowledgement
        with kafka_errors("produce to Kafka"):
            delivery.awaited.extend((r.topic, send(*r).add_callback(note)) for r in records)
        self._deliveries.append(delivery)
        self._records += delivery.count
        self._bytes += delivery.size

    def make_room(self) -> None:
        """Take off what is delivered, waiting only if too much is not. Raises KafkaUnavailable."""
        self._collect()
        while self._records >= self._most_records or self._bytes >= BYTES_IN_FLIGHT:
            self._wait()

    def finish(self) -> None:
        """Wait for all that is on its way. A failure stays, for `make_room` to report."""
        with suppress(KafkaUnavailable):
            self._collect()
            while self._deliveries:
                self._wait()

    def abandon(self) -> None:
        """Give up what is undelivered, and the producer, which a failure can leave unusable."""
        if self._producer is not None:
            # Closing blocks until the undelivered records have expired.
            threading.Thread(target=self._producer.close, daemon=True).start()
        self._producer = None
        self._deliveries.clear()
        self._records = self._bytes = 0

    def _collect(self) -> None:
        while self._deliveries and self._deliveries[0].is_delivered():
            delivery = self._deliveries.popleft()
            self._records -= delivery.count
            self._bytes -= delivery.size
            delivery.delivered(delivery.acknowledged_at)

    def _wait(self) -> None:
        self._deliveries[0].wait()
        self._collect()
