"""What knnstream needs of kafka-python's private parts, besides `producing/bulk.py`."""

from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.record.default_records import DefaultRecordBatch


def may_produce(producer: KafkaProducer) -> bool:
    """Whether the brokers have given an idempotent producer its id. Raises their refusal."""
    idempotence = producer._transaction_manager
    if idempotence is None:
        return True
    if idempotence.has_fatal_error():
        raise idempotence.last_error
    return bool(idempotence.has_producer_id())


def close_producer(producer: KafkaProducer) -> None:
    """Drop what is unsent. `close` would go on sending it, after the records that replace it."""
    producer._sender.force_close()
    producer._sender.join()
    with suppress(KafkaError):
        producer.close(0)


def forget_controller(admin: KafkaAdminClient) -> None:
    """The client would go on asking the broker that it first asked, even if that has died."""
    admin._controller_id = None


def request_rejoin(consumer: KafkaConsumer) -> None:
    """kafka-python 3.0 drops a rejoin that new metadata began, if `poll` times out during it."""
    consumer._coordinator.request_rejoin()


def accept_any_header_name() -> None:
    """Read a header name that is not UTF-8 with U+FFFD in it, as Kafka's own client does.

    Brokers store such a record, and kafka-python would raise on it at every poll.
    """
    DefaultRecordBatch._read_msg = _read_record


class _LenientBytes(bytes):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(part, bytes) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


_read_record_strictly = DefaultRecordBatch._read_msg


def _read_record(batch: DefaultRecordBatch) -> Any:
    try:
        return _read_record_strictly(batch)
    except UnicodeDecodeError:
        batch._buffer = _LenientBytes(batch._buffer)
        return _read_record_strictly(batch)
