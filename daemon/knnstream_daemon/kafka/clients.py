"""Connects Kafka clients by the config, and turns their failures into a line with the cause."""

import logging
import ssl
from collections.abc import Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaConfigurationError,
    KafkaError,
    KafkaTimeoutError,
)
from kafka.net.compat import KafkaNetClient

from knnstream.errors import KnnstreamError, SettingsError
from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.config.security import KafkaSecurity
from knnstream_daemon.kafka.client_internals import accept_any_header_name
from knnstream_daemon.kafka.sasl import sasl_options
from knnstream_daemon.threads import in_background

ISOLATION = "read_committed"

# A client may pick a hung broker several times in a row, and no public option shortens that wait.
_HANDSHAKE_MS = 5000

Options = dict[str, Any]

# The longest wait for one broker. It leaves time to ask another within kafka.timeout_seconds.
_MAX_ATTEMPT_MS = 10_000

# The delivery guarantees rest on these, or the config has a key of its own for them.
_RESERVED = {
    "acks",
    "bootstrap_servers",
    "enable_auto_commit",
    "group_id",
    "key_deserializer",
    "key_serializer",
    "transactional_id",
    "value_deserializer",
    "value_serializer",
}


class KafkaUnavailable(KnnstreamError):
    """Kafka cannot be reached, or refuses what it was asked."""


def connect_admin(config: KafkaConfig) -> KafkaAdminClient:
    # The client cannot reach a new or moved broker until it refreshes its metadata.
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

    def probe(server: str) -> list[str]:
        with closing(KafkaNetClient(**options | {"bootstrap_servers": [server]})) as network:
            network.check_version(timeout_ms=options["bootstrap_timeout_ms"])
        return [server]

    probes = [in_background(partial(probe, server)) for server in servers]
    return next((p for p in as_completed(probes) if not p.exception()), probes[0]).result()


class _ConnectionFailures(logging.Handler):
    """Remembers the first reason, other than time running out, for which an attempt failed."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not isinstance(error, KafkaTimeoutError):
                self.cause = self.cause or error


def admin_options(config: KafkaConfig) -> Options:
    """The options that all three kinds of client share."""
    return {
        "bootstrap_servers": config.servers,
        "client_id": "knnstream",
        "bootstrap_timeout_ms": min(int(config.timeout_seconds * 1000), _MAX_ATTEMPT_MS),
        "request_timeout_ms": _MAX_ATTEMPT_MS,
        "reconnect_backoff_max_ms": 2000,
        **_security_options(config.security),
        **_checked("client_options", config.client_options, KafkaAdminClient.DEFAULT_CONFIG),
    }


def consumer_options(config: KafkaConfig) -> Options:
    """Options for a consumer that is in no group, and reads committed records from the start."""
    return {
        **admin_options(config),
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": ISOLATION,
        # A dead replica's partitions wait this long for another. The client's default is 45 s.
        "session_timeout_ms": 15_000,
        "heartbeat_interval_ms": 1000,
        "metadata_max_age_ms": 30_000,  # how soon added partitions are read
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        **_checked("consumer_options", config.consumer_options, KafkaConsumer.DEFAULT_CONFIG),
    }


def producer_options(config: KafkaConfig) -> Options:
    return {
        **admin_options(config),
        "acks": "all",
        "batch_size": 256 * 1024,
        "max_block_ms": int(config.timeout_seconds * 1000),
        # The topic's own limit should decide what is too large, not the client's.
        "max_request_size": 64 * 1024 * 1024,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        **_checked("producer_options", config.producer_options, KafkaProducer.DEFAULT_CONFIG),
    }


def _security_options(security: KafkaSecurity) -> Options:
    options: Options = {"security_protocol": security.protocol}
    if security.protocol.startswith("SASL"):
        options |= sasl_options(security)
    if security.ca_file or security.cert_file:
        _check_certificates(security)
        options["ssl_cafile"] = security.ca_file
        options["ssl_certfile"] = security.cert_file
        options["ssl_keyfile"] = security.key_file
    return options


def _check_certificates(security: KafkaSecurity) -> None:
    """The client loads them on its own thread, where a bad file looks like a dead broker."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    key = "ca_file"
    try:
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
        key = "cert_file or key_file"
        if security.cert_file:
            context.load_cert_chain(security.cert_file, security.key_file, password="")
    except OSError as error:
        raise SettingsError(f"kafka.security.{key}: {error.strerror}") from None


def _checked(section: str, given: Options, defaults: Mapping[str, Any]) -> Options:
    """Give each passed-through option the type of the client's default for it."""
    options = {}
    for key, value in given.items():
        if key not in defaults:
            raise SettingsError(f"kafka.{section}.{key}: unknown key")
        if key in _RESERVED:
            raise SettingsError(f"kafka.{section}.{key}: knnstream sets this option itself")
        kind = int if key.endswith("_bytes") else type(defaults[key])
        try:
            typed = kind in (bool, int, float)
            options[key] = msgspec.convert(value, kind, strict=False) if typed else value
        except msgspec.ValidationError as error:
            raise SettingsError(f"kafka.{section}.{key}: {error}") from None
    return options
