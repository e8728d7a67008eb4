"""OAUTHBEARER against the real broker, and the settings for MSK's IAM and for Kerberos."""

import base64
import os
import sys
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest

from knnstream.errors import MissingExtra, SettingsError
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.kafka.clients import KafkaUnavailable, admin_options, connect_admin
from knnstream_daemon.kafka.sasl import Token, TokenProvider, TokenUnavailable
from tests.daemon.deployment import LESSONS, questions
from tests.servers import wait_until
from tests.servers.token_server import CLIENT_ID, CLIENT_SECRET, TokenServer, unsigned_token


def kafka_config(**settings):
    environment = {f"KNNSTREAM_{key.upper()}": str(value) for key, value in settings.items()}
    return load_config(environment=environment).kafka


def security(mechanism, **keys):
    keys = {"protocol": "SASL_SSL", "sasl_mechanism": mechanism, **keys}
    return {f"kafka__security__{key}": value for key, value in keys.items()}


def oauth(kafka, endpoint=None, **keys):
    trusted = kafka.certificate.cert_file
    if endpoint:
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        keys = {"token_url": endpoint.url, "ca_file": trusted, **client, **keys}
    own = {f"oauth__{key}": value for key, value in keys.items()}
    address = {"kafka__bootstrap_servers": kafka.addresses["SASL_SSL"]}
    return address | security("OAUTHBEARER", ca_file=trusted, **own)


def test_the_daemon_outlives_its_tokens_and_an_outage_of_their_endpoint(deployment):
    with TokenServer(deployment.kafka.certificate, lifetime=3) as endpoint:
        settings = oauth(deployment.kafka, endpoint, scope="kafka")
        daemon = deployment.start(**settings, log__level="debug")
        deployment.process(LESSONS)
        before = len(endpoint.granted)
        wait_until(lambda: len(endpoint.granted) >= before + 2, "tokens to be renewed")
        deployment.process(questions(1))

        endpoint.is_down = True
        daemon.wait_for(lambda: "Connection lost: no token" in daemon.log, "them to expire")
        deployment.send(questions(1, start=1))
        endpoint.is_down = False
        deployment.wait_for_commit(5)
        assert daemon.terminate() == 0
    assert {"q0", "q1"} <= set(deployment.result_ids())
    assert endpoint.granted[0][0] == {"grant_type": "client_credentials", "scope": "kafka"}
    assert "answered 503" in daemon.logged("cannot renew the token")[0]["cause"]
    secrets = ["s3cret", *(token for _, token in endpoint.granted)]
    assert not [secret for secret in secrets if secret in daemon.log]


def test_a_token_file_is_read_afresh(kafka_server, tmp_path):
    file, topic = tmp_path / "token", kafka_server.create_topic()
    config = kafka_config(**oauth(kafka_server, token_file=file), kafka__timeout_seconds=3)
    file.write_text(expired := unsigned_token(-100))
    with pytest.raises(KafkaUnavailable, match=r"invalid_token|hung up") as caught:
        connect_admin(config)
    assert expired not in str(caught.value)
    file.write_text(unsigned_token(600) + "\r\n", encoding="utf-8-sig")
    with closing(connect_admin(config)) as admin:
        assert topic in admin.list_topics()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"client_secret": "wrong-s3cret"}, "answered 401 invalid_client$"),
        ({"ca_file": ""}, "certificate verify failed"),
        ({"client_secret": "", "client_secret_file": "absent"}, "client_secret_file absent"),
    ],
)
def test_a_token_that_cannot_be_had_is_one_line(kafka_server, keys, cause):
    with TokenServer(kafka_server.certificate) as endpoint:
        config = kafka_config(**oauth(kafka_server, endpoint, **keys))
        with pytest.raises(KafkaUnavailable, match=cause) as caught:
            connect_admin(config)
    assert "s3cret" not in str(caught.value) + repr(config)


def test_a_token_is_renewed_at_half_its_life_and_kept_while_that_fails():
    now, supply = 0, [Token("second", 100), Token("first", 100)]

    def source():
        if not supply:
            raise TokenUnavailable("down")
        return supply.pop()

    provider = TokenProvider(source, {}, lambda: now)
    for now, expected in [(0, "first"), (49, "first"), (50, "second"), (149, "second")]:
        assert provider.token() == expected, now
    now = 150
    with pytest.raises(TokenUnavailable, match="down"):
        provider.token()


@pytest.fixture
def aws(monkeypatch):
    """An environment in which AWS's SDK finds no credentials, and asks no server for them."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    return monkeypatch


def test_msks_token_is_a_request_signed_for_its_region(aws):
    def provider(region):
        options = admin_options(kafka_config(**security("AWS_MSK_IAM", aws_region=region)))
        assert options["sasl_mechanism"] == "OAUTHBEARER"
        return options["sasl_oauth_token_provider"]

    with pytest.raises(TokenUnavailable, match="no AWS credentials"):
        provider("us-east-1").token()
    aws.setenv("AWS_ACCESS_KEY_ID", "made-up")
    aws.setenv("AWS_SECRET_ACCESS_KEY", "made-up too")
    signed = base64.urlsafe_b64decode(provider("eu-west-1").token() + "==").decode()
    query = dict(parse_qsl(urlsplit(signed).query))
    assert query["Action"] == "kafka-cluster:Connect"
    assert query["X-Amz-Credential"].endswith("/eu-west-1/kafka-cluster/aws4_request")


def test_kerberos_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(MissingExtra, match="'kerberos'"):
        admin_options(kafka_config(**security("GSSAPI")))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (security("OAUTHBEARER"), "needs oauth.token_url or"),
        (security("PLAIN", oauth__token_file="a"), "oauth needs sasl_mechanism OAUTHBEARER"),
        (security("OAUTHBEARER", oauth__token_file="a", protocol="SSL"), "needs protocol SASL"),
        (security("OAUTHBEARER", oauth__token_file="a", username="b"), "takes no username"),
        (security("OAUTHBEARER", oauth__token_url="https://127.0.0.1"), "needs client_id"),
        (security("AWS_MSK_IAM"), "needs aws_region"),
        (security("PLAIN", kerberos__keytab="a"), "kerberos needs sasl_mechanism GSSAPI"),
    ],
)
def test_settings_that_would_be_ignored_or_cannot_work_are_refused(settings, problem):
    with pytest.raises(SettingsError, match=problem):
        kafka_config(**settings)
