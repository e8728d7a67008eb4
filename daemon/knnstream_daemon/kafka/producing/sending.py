"""Produces many records in order, and checks that each has arrived."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaError

from knnstream_daemon.kafka.clients import KafkaUnavailable, explain

# The producer's own buffer has no bound.
MAX_UNACKNOWLEDGED_BYTES = 4_000_000


class EncodedRow(NamedTuple):
    where: str
    id: str
    key: bytes
    value: bytes | None
    may_follow: bool  # It labels or forgets an id that another client may have produced.


def send_all(
    producer: KafkaProducer,
    topic: str,
    records: Iterable[EncodedRow],
    partitions: Mapping[str, int],
) -> int:
    """Send in order and return how many. The key places an id that is not in `partitions`."""
    waiting: deque[tuple[str, int, Any]] = deque()
    acknowledged = waiting_bytes = 0

    def failure(place: str, error: KafkaError) -> KafkaUnavailable:
        return KafkaUnavailable(
            f"{place} did not reach {topic} ({explain(error)}); the first {acknowledged:,} "
            "messages did, and later ones may have"
        )

    def wait_for_oldest() -> None:
        nonlocal acknowledged, waiting_bytes
        place, size, delivery = waiting.popleft()
        try:
            delivery.get()
        except KafkaError as error:
            raise failure(place, error) from None
        acknowledged += 1
        waiting_bytes -= size

    for place, id, key, value, _ in records:
        while waiting and (waiting_bytes > MAX_UNACKNOWLEDGED_BYTES or waiting[0][2].is_done):
            wait_for_oldest()
        size = len(value or key)
        try:
            delivery = producer.send(topic, value, key=key, partition=partitions.get(id))
        except KafkaError as error:
            raise failure(place, error) from None
        waiting.append((place, size, delivery))
        waiting_bytes += size
    while waiting:
        wait_for_oldest()
    return acknowledged
