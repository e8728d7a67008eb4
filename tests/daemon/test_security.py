"""Secured Kafka and Redis, and what is said when they cannot be reached."""

import socket
from contextlib import closing

import pytest
from msgspec.structs import replace

from knnstream_daemon.config.schema import KafkaConfig, KafkaSecurity
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_admin
from tests.daemon.deployment import LESSONS, questions
from tests.servers import free_port
from tests.servers.certificates import make_certificate
from tests.servers.kafka_server import PASSWORD, USERNAME

REDIS_PASSWORD = "redis-s3cret"
# What docs/state.md tells operators to grant.
REDIS_RIGHTS = "+@all -@dangerous +info"


@pytest.fixture
def secured_redis(deployment, start_redis, tmp_path):
    """Settings for a Redis that wants TLS, a client certificate and an ACL user."""
    certificate, port = make_certificate(tmp_path / "tls"), free_port()
    start_redis(
        *("--tls-port", port, "--tls-ca-cert-file", certificate.cert_file),
        *("--tls-cert-file", certificate.cert_file, "--tls-key-file", certificate.key_file),
        *("--user", "default", "off"),
        *("--user", "tagger", "on", f">{REDIS_PASSWORD}", f"~{deployment.name}:*"),
        *REDIS_RIGHTS.split(),
    )
    return {
        "state__url": f"rediss://127.0.0.1:{port}",
        "state__username": "tagger",
        "state__password": REDIS_PASSWORD,
        "state__ca_file": certificate.cert_file,
        "state__cert_file": certificate.cert_file,
        "state__key_file": certificate.key_file,
    }


def kafka_config(kafka, protocol, **security):
    if protocol.startswith("SASL"):
        security = {"username": USERNAME, "password": PASSWORD} | security
    if protocol.endswith("SSL"):
        security = {"ca_file": str(kafka.certificate.cert_file)} | security
    return KafkaConfig(
        bootstrap_servers=kafka.addresses[protocol],
        security=KafkaSecurity(protocol=protocol, **security),
    )


def test_it_works_over_tls_with_passwords_and_logs_none(deployment, secured_redis, tmp_path):
    password_file = tmp_path / "password"
    password_file.write_text(PASSWORD + "\n")
    daemon = deployment.start(
        **secured_redis,
        kafka__bootstrap_servers=deployment.kafka.addresses["SASL_SSL"],
        kafka__security__protocol="SASL_SSL",
        kafka__security__sasl_mechanism="SCRAM-SHA-512",
        kafka__security__username=USERNAME,
        kafka__security__password_file=password_file,
        kafka__security__ca_file=deployment.kafka.certificate.cert_file,
        kafka__producer_options__compression_type="zstd",
        log__level="debug",
    )
    deployment.process([*LESSONS, *questions(1)])
    assert deployment.results()[-1]["label"] == "售后/退款"
    assert daemon.terminate() == 0
    assert daemon.logged("wrote a snapshot")
    assert "s3cret" not in daemon.log


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_each_sasl_mechanism_connects(kafka_server, protocol, mechanism):
    topic = kafka_server.create_topic()
    with closing(
        connect_admin(kafka_config(kafka_server, protocol, sasl_mechanism=mechanism))
    ) as admin:
        assert topic in admin.list_topics()


def test_a_client_certificate_connects(kafka_server):
    files = {name: str(path) for name, path in kafka_server.certificate._asdict().items()}
    topic = kafka_server.create_topic()
    with closing(connect_admin(kafka_config(kafka_server, "SSL", **files))) as admin:
        assert topic in admin.list_topics()


def test_a_broker_that_is_not_trusted_is_refused(kafka_server):
    config = replace(kafka_config(kafka_server, "SASL_SSL", ca_file=None), timeout_seconds=5)
    with pytest.raises(KafkaUnavailable, match="certificate verify failed"):
        connect_admin(config)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_a_wrong_kafka_password_is_one_line(deployment, mechanism):
    line = deployment.refusal(
        kafka__bootstrap_servers=deployment.kafka.addresses["SASL_PLAINTEXT"],
        kafka__timeout_seconds=5,
        kafka__security__protocol="SASL_PLAINTEXT",
        kafka__security__sasl_mechanism=mechanism,
        kafka__security__username=USERNAME,
        kafka__security__password="wrong-s3cret",
    )
    assert "Authentication failed" in line or "wrong password" in line
    assert "s3cret" not in line


def test_a_wrong_redis_password_is_one_line(deployment, start_redis):
    server = start_redis("--requirepass", REDIS_PASSWORD)
    line = deployment.refusal(state__url=f"redis://:wrong-s3cret@127.0.0.1:{server.port}")
    assert "refused the username and password" in line
    assert "s3cret" not in line


def test_a_redis_that_is_not_trusted_is_refused(deployment, secured_redis):
    del secured_redis["state__ca_file"]
    assert "certificate verify failed" in deployment.refusal(**secured_redis)


def test_an_address_that_does_not_answer_is_one_line(deployment):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        port = unused.getsockname()[1]
        address = f"127.0.0.1:{port}"
        line = deployment.refusal(kafka__bootstrap_servers=address, kafka__timeout_seconds=0.5)
        assert f"cannot connect to Kafka at {address}" in line
        assert f"Redis at redis://{address}" in deployment.refusal(state__url=f"redis://{address}")
        unused.listen()
        assert "metrics.port" in deployment.refusal(metrics__port=port)


def test_a_missing_topic_is_named_when_it_may_not_be_created(deployment):
    line = deployment.refusal(kafka__new_topics__create=False)
    assert f"topic {deployment.name}." in line
    assert "does not exist" in line
