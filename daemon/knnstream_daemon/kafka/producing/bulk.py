"""Hands many records to kafka-python at once. This uses its private parts.

`KafkaProducer.send` checks its arguments, reads the metadata, takes locks and makes a future with
callbacks for every record, which together take longer than tagging a headline. Here that is done
once for each of the client's batches. Sending, retrying and splitting those stay the client's job.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaTimeoutError, MessageSizeTooLargeError
from kafka.future import Future
from kafka.partitioner import murmur2
from msgspec import Struct

from knnstream_daemon.kafka.producing.records import Outgoing

# A record with its `Receipt`, or with the client's own future, which answers the same questions.
Sent = tuple[Outgoing, Any]


class Receipt(Struct, eq=False):
    """What became of one record, as the future of its whole batch tells."""

    _batch: Any
    _index: int

    @property
    def is_done(self) -> bool:
        return bool(self._batch.is_done)

    @property
    def exception(self) -> Exception | None:
        _, _, error_at = self._batch.value or (None, None, None)
        return error_at(self._index) if error_at else None

    def succeeded(self) -> bool:
        return self._batch.is_done and self._batch.value[2] is None

    def failed(self) -> bool:
        return self.is_done and not self.succeeded()

    def get(self, timeout: float) -> None:
        """Wait for an answer, good or bad."""
        deadline = time.monotonic() + timeout
        while not self.is_done:
            left = deadline - time.monotonic()
            if left <= 0 or not self._batch.wait(left):
                raise KafkaTimeoutError

    def rebind(self, batch: Any, index: int) -> None:
        """The client calls this when it splits a batch that was too large."""
        earlier, self._batch, self._index = self._batch, batch, index
        earlier._latch.set()


def send_many(
    producer: KafkaProducer, records: Iterable[Outgoing], on_acknowledged: Callable[[Any], None]
) -> list[Sent]:
    """Send each partition's records in their order. `on_acknowledged` is called for each batch."""
    sent: list[Sent] = []
    try:
        for partition, waiting in _by_partition(producer, records).items():
            while waiting:
                record = waiting.popleft()
                future = _append(producer, partition, record)
                sent.append((record, future.add_callback(on_acknowledged)))
                sent += _fill_open_batch(producer, partition, waiting)
    finally:
        producer._sender.wakeup()
    return sent


def _by_partition(
    producer: KafkaProducer, records: Iterable[Outgoing]
) -> dict[TopicPartition, deque[Outgoing]]:
    """A key chooses as it does in Java's client. Records without one stay together."""

    @cache
    def partitions_of(topic: str) -> list[int]:
        return sorted(producer.partitions_for(topic))

    @cache
    def any_partition_of(topic: str) -> int:
        partitions_of(topic)  # It waits for the metadata.
        partitioner, cluster = producer.config["partitioner"], producer._metadata
        return int(partitioner.partition(topic, None, None, None, None, cluster))

    groups = defaultdict[tuple[str, int], deque[Outgoing]](deque)
    for record in records:
        topic, key = record.topic, record.key
        if key is None:
            number = any_partition_of(topic)
        else:
            numbers = partitions_of(topic)
            number = numbers[(murmur2(key) & 0x7FFFFFFF) % len(numbers)]
        groups[topic, number].append(record)
    return {TopicPartition(*place): group for place, group in groups.items()}


def _append(producer: KafkaProducer, partition: TopicPartition, record: Outgoing) -> Any:
    """Add a record as `send` does, in a new batch if need be, but let the sender sleep on."""
    content = record.key, record.value, record.headers
    try:
        producer._ensure_valid_record_size(producer._estimate_size_in_bytes(*content))
    except MessageSizeTooLargeError as error:  # for the client's own max_request_size
        return Future().failure(error)
    return producer._accumulator.append(partition, None, *content)[0]


def _fill_open_batch(
    producer: KafkaProducer, partition: TopicPartition, waiting: deque[Outgoing]
) -> list[Sent]:
    """Move as many records as fit into the partition's last batch, unless that has left."""
    sent: list[Sent] = []
    if producer.config["batch_size"] > producer.config["max_request_size"]:
        return sent  # A record may fit, and yet be too large.
    accumulator, now = producer._accumulator, int(time.time() * 1000)
    with accumulator._tp_lock(partition):
        if not (batches := accumulator._batches[partition]):
            return sent
        batch = batches[-1]
        while waiting:
            record = waiting[0]
            placed = batch.records.append(now, record.key, record.value, record.headers)
            if placed is None:
                break
            receipt = Receipt(batch.produce_future, placed.offset)
            batch._record_futures.append(receipt)
            sent.append((waiting.popleft(), receipt))
    return sent
