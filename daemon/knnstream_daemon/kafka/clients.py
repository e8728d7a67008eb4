"""Connects Kafka clients, and turns their failures into one line that names the cause."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, KafkaTimeoutError

from knnstream.errors import KnnstreamError, SettingsError
from knnstream_daemon.config import KafkaConfig
from knnstream_daemon.kafka.options import (
    Options,
    admin_options,
    consumer_options,
    producer_options,
)


class KafkaUnavailable(KnnstreamError):
    """Kafka cannot be reached, or refuses what it was asked."""


def connect_admin(config: KafkaConfig) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, admin_options(config))


def connect_consumer(config: KafkaConfig, **overrides: Any) -> KafkaConsumer:
    return _connect(KafkaConsumer, consumer_options(config) | overrides)


def connect_producer(config: KafkaConfig) -> KafkaProducer:
    return _connect(KafkaProducer, producer_options(config))


@contextmanager
def kafka_errors(what: str) -> Iterator[None]:
    """Raise KafkaUnavailable("cannot <what>: ...") in place of the client's errors."""
    try:
        yield
    except KafkaError as error:
        raise KafkaUnavailable(f"cannot {what}: {error}") from None


def _connect(client: Any, options: Options) -> Any:
    # Whatever went wrong, the client raises a timeout. The cause is only in its log.
    failures = _ConnectionFailures()
    logger = logging.getLogger("kafka.net.manager")
    logger.addHandler(failures)
    try:
        return client(**options)
    except (KafkaConfigurationError, ValueError, TypeError) as error:
        raise SettingsError(f"kafka: {error}") from None
    except KafkaError as error:
        servers = ",".join(options["bootstrap_servers"])
        cause = str(failures.cause or error)
        if "disconnected" in cause:
            cause = "the broker hung up, as it does on a wrong password or security protocol"
        raise KafkaUnavailable(
            f"cannot connect to Kafka at {servers} with {options['security_protocol']}: {cause}"
        ) from None
    finally:
        logger.removeHandler(failures)


class _ConnectionFailures(logging.Handler):
    """Remembers the first reason, other than time running out, for which an attempt failed."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not isinstance(error, KafkaTimeoutError):
                self.cause = self.cause or error
