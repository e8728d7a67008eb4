"""Turns the `kafka` section of the config into kafka-python's keyword arguments."""

import ssl
from collections.abc import Mapping
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from knnstream.errors import SettingsError
from knnstream_daemon.config.kafka_security import KafkaSecurity
from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.sasl import sasl_options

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
        "isolation_level": "read_committed",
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
