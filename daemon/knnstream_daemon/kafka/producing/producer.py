"""Produces results, dead letters and events, and checks every acknowledgement.

The loop does not wait for them. It goes on to the next batch, and each batch is reported as
delivered, oldest first, once all its records are acknowledged.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.client_internals import close_producer, may_produce
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_producer, explain, kafka_errors
from knnstream_daemon.kafka.producing.bulk import Sent, send_many
from knnstream_daemon.kafka.producing.records import Outgoing, RefusalPolicy, is_refusal

log = logging.getLogger("knnstream")

# The client's buffer has no limit, so reading pauses when this much is on its way.
BATCHES_IN_FLIGHT = 4
BYTES_IN_FLIGHT = 32 * 1024 * 1024

# When one record is refused, an idempotent client fails all the others with the same error.
# With these options it says which record is meant, and still keeps their order.
_NOT_IDEMPOTENT = {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}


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


class Producer:
    """`on_result_refused` is called for each result that has to become a dead letter."""

    def __init__(self, config: Config, on_result_refused: Callable[[], None]) -> None:
        self._kafka = config.kafka
        self._on_result_refused = on_result_refused
        self._max_records = BATCHES_IN_FLIGHT * config.daemon.batch_size
        self._client: KafkaProducer = None
        self._idempotent = True
        # Without a key, a message's answers would go to several partitions and lose their order.
        self._refusals = RefusalPolicy(config.kafka.topics, keyed=config.revised_topics)
        self._failure: KafkaUnavailable | None = None
        self._deliveries: deque[Delivery] = deque()
        self._records = self._bytes = 0
        self._connect()

    def is_ready(self) -> bool:
        """Whether records can be sent. Raises KafkaUnavailable if the brokers forbid it."""
        self._connect()
        with kafka_errors("produce to Kafka"):
            # While records are on their way, their own failures tell.
            return bool(self._deliveries) or may_produce(self._client)

    def send(self, records: Sequence[Outgoing], on_delivered: Callable[[float], None]) -> None:
        """Once these and all earlier records are acknowledged, `on_delivered` is told the time."""
        self._connect()
        delivery = Delivery(records, on_delivered, self._kafka.timeout_seconds)
        with kafka_errors("produce to Kafka"):
            delivery.pending.extend(self._send(records, delivery))
        self._deliveries.append(delivery)
        self._records += delivery.count
        self._bytes += delivery.size

    def wait_for_capacity(self) -> None:
        """Report what is delivered, waiting only if too much is not. Raises KafkaUnavailable."""
        self._collect()
        while self._records >= self._max_records or self._bytes >= BYTES_IN_FLIGHT:
            self._wait()

    def finish(self) -> None:
        """Wait for all that is on its way. A failure stays, for `wait_for_capacity` to raise."""
        try:
            self._collect()
            while self._deliveries:
                self._wait()
        except KafkaUnavailable as failure:
            self._failure = failure

    def abandon(self) -> None:
        """Give up what is undelivered, and the client, which a failure can leave unusable."""
        self._disconnect()
        self._idempotent = True
        self._failure = None
        self._deliveries.clear()
        self._records = self._bytes = 0

    def _connect(self) -> None:
        if self._client is None:
            overrides = {} if self._idempotent else _NOT_IDEMPOTENT
            self._client = connect_producer(self._kafka, **overrides)
            # Otherwise the first record for a topic would block, asking a broker that may hang.
            with kafka_errors("produce to Kafka"):
                for topic in self._kafka.topics.produced:
                    self._client.partitions_for(topic)

    def _disconnect(self) -> None:
        if self._client is not None:
            # Closing can block for as long as a broker hangs.
            threading.Thread(target=close_producer, args=[self._client], daemon=True).start()
        self._client = None

    def _send(self, records: Iterable[Outgoing], delivery: Delivery) -> list[Sent]:
        keyed = map(self._refusals.keyed, records)
        return send_many(self._client, keyed, delivery.note_acknowledgement)

    def _wait(self) -> None:
        self._deliveries[0].wait(1)
        self._collect()

    def _collect(self) -> None:
        if self._failure:
            raise self._failure
        while self._deliveries and self._is_delivered(self._deliveries[0]):
            delivery = self._deliveries.popleft()
            self._records -= delivery.count
            self._bytes -= delivery.size
            delivery.on_delivered(delivery.acknowledged_at)

    def _is_delivered(self, delivery: Delivery) -> bool:
        delivery.drop_acknowledged()
        while delivery.pending and delivery.pending[0][1].failed():
            record, future = delivery.pending[0]
            if not is_refusal(future.exception):
                raise _undeliverable(record, future.exception)
            with kafka_errors("produce to Kafka"):
                self._resend_refused(record.topic, future.exception)
            delivery.drop_acknowledged()
        if delivery.pending and delivery.is_overdue:
            raise _overdue(delivery.pending[0][0])
        return not delivery.pending

    def _resend_refused(self, topic: str, error: Exception) -> None:
        """Try another way of sending if one is left, and otherwise replace the refused records."""
        for delivery in self._deliveries:
            delivery.wait()
        replace = False
        if self._idempotent:
            self._idempotent = False
            self._disconnect()
            self._connect()
        elif self._refusals.try_keys(topic, error):
            log.warning("a topic refused a record: giving each a key", extra={"topic": topic})
        else:
            replace = True

        resent_keys = set()  # later records with these keys go again too, to stay the later ones
        for delivery in self._deliveries:
            delivery.restart_clock()
            for _ in range(len(delivery.pending)):
                record, future = delivery.pending[0]
                if not future.is_done:
                    raise _overdue(record)
                if future.failed():
                    record = self._replacement(record, future.exception) if replace else record
                    resent_keys.add((record.topic, record.key))
                    [delivery.pending[0]] = self._send([record], delivery)
                elif record.key is not None and (record.topic, record.key) in resent_keys:
                    [delivery.pending[0]] = self._send([record], delivery)
                delivery.pending.rotate(-1)

    def _replacement(self, record: Outgoing, error: Exception) -> Outgoing:
        if (replacement := self._refusals.replacement(record, error)) is None:
            raise _undeliverable(record, error)
        if replacement.topic != record.topic:
            self._on_result_refused()
        return replacement


def _overdue(record: Outgoing) -> KafkaUnavailable:
    return KafkaUnavailable(f"topic {record.topic} did not acknowledge a record in time")


def _undeliverable(record: Outgoing, error: Exception) -> KafkaUnavailable:
    return KafkaUnavailable(f"cannot deliver to topic {record.topic}: {explain(error)}")
