"""Connects Kafka clients, and turns their failures into one line that names the cause."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaConfigurationError,
    KafkaError,
    KafkaTimeoutError,
    UnknownBrokerIdError,
)
from kafka.net.compat import KafkaNetClient

from knnstream.errors import KnnstreamError, SettingsError
from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.client_internals import accept_any_header_name
from knnstream_daemon.kafka.options import (
    Options,
    admin_options,
    consumer_options,
    producer_options,
)

T = TypeVar("T")

# A client may pick a hung broker several times in a row, and no public option shortens that wait.
_HANDSHAKE_MS = 5000


class KafkaUnavailable(KnnstreamError):
    """Kafka cannot be reached, or refuses what it was asked."""


def connect_admin(config: KafkaConfig) -> KafkaAdminClient:
    # It cannot ask a broker that has joined or moved until its own list of them is refreshed.
    return _connect(KafkaAdminClient, {"metadata_max_age_ms": 2000} | admin_options(config))


def connect_consumer(config: KafkaConfig, **overrides: Any) -> KafkaConsumer:
    accept_any_header_name()
    return _connect(KafkaConsumer, consumer_options(config) | overrides)


def connect_producer(config: KafkaConfig, **overrides: Any) -> KafkaProducer:
    return _connect(KafkaProducer, producer_options(config) | overrides)


@contextmanager
def kafka_errors(what: str) -> Iterator[None]:
    """Raise KafkaUnavailable("cannot <what>: ...") in place of the client's errors."""
    try:
        yield
    except KafkaError as error:
        raise KafkaUnavailable(f"cannot {what}: {explain(error)}") from None


def explain(error: Exception) -> str:
    """The client's message, or a better one where that hides what to do."""
    # The client wraps this error in a plain KafkaError. Only a producer asks for cluster rights.
    if ClusterAuthorizationFailedError.__name__ in str(error):
        return (
            "the principal lacks IdempotentWrite on the cluster, which brokers before 2.8 ask for "
            "(later ones ask for Write on a topic)"
        )
    return str(error)


def with_retries(request: Callable[[], T], seconds: float) -> T:
    """Repeat a request that fails in passing, as it does when it meets a broker that is down."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return request()
        except KafkaError as error:
            is_passing = error.retriable or isinstance(error, UnknownBrokerIdError)
            if not is_passing or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _connect(client_class: Any, options: Options) -> Any:
    # Whatever went wrong, the client raises a timeout. The cause is only in its log.
    failures = _ConnectionFailures()
    logger = logging.getLogger("kafka.net.manager")
    logger.addHandler(failures)
    try:
        if provider := options.get("sasl_oauth_token_provider"):
            provider.token()  # Without one, the client would go on trying until its time is up.
        return _construct(client_class, options | {"bootstrap_servers": _first_to_answer(options)})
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


def _construct(client_class: Any, options: Options) -> Any:
    """Open the client's network here: a constructor that fails would leave its thread running."""
    networks = []

    def open_network(**config: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**config, socket_connection_setup_timeout_ms=_HANDSHAKE_MS))
        return networks[-1]

    try:
        return client_class(**options | {"kafka_client": open_network})
    except Exception:
        for network in networks:
            network.close()
        raise


def _first_to_answer(options: Options) -> Any:
    """Try all bootstrap servers at once. The client would spend its whole time on a hung one."""
    servers = options["bootstrap_servers"]
    if len(servers) == 1:
        return servers
    outcomes: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

    def probe(server: str) -> None:
        try:
            with closing(KafkaNetClient(**options | {"bootstrap_servers": [server]})) as network:
                network.check_version(timeout_ms=options["bootstrap_timeout_ms"])
            outcomes.put(server)
        except Exception as error:
            outcomes.put(error)

    for server in servers:
        threading.Thread(target=probe, args=[server], daemon=True).start()
    errors = []
    for _ in servers:
        if isinstance(outcome := outcomes.get(), str):
            return [outcome]
        errors.append(outcome)
    raise errors[0]


class _ConnectionFailures(logging.Handler):
    """Remembers the first reason, other than time running out, for which an attempt failed."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not isinstance(error, KafkaTimeoutError):
                self.cause = self.cause or error
