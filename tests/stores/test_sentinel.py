"""Finding the primary through Sentinel: addresses, passwords, TLS and a replaced primary."""

import json
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.config.security import Login
from knnstream_daemon.stores import open_store
from tests.conftest import needing_programs
from tests.pipeline.streams import TAUGHT, feed
from tests.servers import free_port, wait_until
from tests.servers.certificates import make_certificate
from tests.servers.sentinel import NAME, SentinelServer

SECRET, SENTINEL_SECRET = "s3cret/of:redis", "s3cret-of-sentinel"


@pytest.fixture
def start_sentinel(tmp_path):
    with ExitStack() as servers, needing_programs():
        yield lambda port, more="": servers.enter_context(SentinelServer(tmp_path, port, more=more))


def test_passwords_and_tls_for_both(start_redis, start_sentinel, join, tmp_path):
    cert, key = map(str, make_certificate(tmp_path / "tls"))
    tls = {"tls-cert-file": cert, "tls-key-file": key, "tls-ca-cert-file": cert}
    redis_port, sentinel_port = free_port(), free_port()
    options = [word for name, value in tls.items() for word in (f"--{name}", value)]
    start_redis("--tls-port", redis_port, "--requirepass", SECRET, *options)
    more = [f"tls-port {sentinel_port}", "tls-replication yes", *map(" ".join, tls.items())]
    more += [f"sentinel auth-pass {NAME} {SECRET}", "user default off"]
    more += [f"user watcher on >{SENTINEL_SECRET} +sentinel|masters"]
    start_sentinel(redis_port, "\n".join(more))
    login = Login("watcher", SENTINEL_SECRET)
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel_port}"  # the first is down
    url = f"rediss+sentinel://127.0.0.1:{sentinel_port}/{NAME}/2"
    files = {"ca_file": cert, "cert_file": cert, "key_file": key}
    config = StateConfig(url=url, password=SECRET, sentinel=login, **files)
    feed(join(config), TAUGHT)
    in_url = f"rediss+sentinel://:s3cret%2Fof%3Aredis@{hosts}/{NAME}/2"
    replica = join(replace(config, url=in_url, password=None))
    assert len(replica.model.examples) == 3
    assert "s3cret" not in replica.journal.name

    for change, kind, cause in [
        ({"sentinel": Login()}, StateError, "state.sentinel"),
        ({"sentinel": Login("watcher", "wrong-s3cret")}, StateError, "state.sentinel"),
        ({"password": "wrong-s3cret"}, StateError, "refused the username and password, or"),
        ({"url": url.replace(NAME, "other")}, StateError, "monitors no 'other'"),
        ({"ca_file": None}, TryLater, "certificate verify failed"),
    ]:
        with pytest.raises(kind, match=cause) as caught:
            join(replace(config, **change))
        assert "s3cret" not in str(caught.value)


def test_it_leaves_a_replaced_primary_that_still_takes_writes(
    start_redis, start_sentinel, connect, cli
):
    old, new = start_redis(), start_redis()
    sentinel = start_sentinel(old.port)
    url = f"redis+sentinel://127.0.0.1:{sentinel.port}/{NAME}"
    lesson = json.dumps({"text": "退款什么时候到账", "label": "退款"})
    assert cli("learn", "-", "--state", url, stdin=lesson).code == 0
    assert json.loads(cli("tag", "--state", url, stdin=lesson).out)["label"] == "退款"
    store = connect(StateConfig(url=url))
    assert store.exists()
    sentinel.client().sentinel_remove(NAME)
    sentinel.client().sentinel_monitor(NAME, "127.0.0.1", new.port, 1)
    wait_until(lambda: not store.exists(), "the store to move to the empty Redis")


def test_a_redis_that_is_taken_for_a_sentinel(redis_server, join):
    with pytest.raises(StateError, match="is no Sentinel"):
        join(StateConfig(url=f"redis+sentinel://127.0.0.1:{redis_server.port}/{NAME}"))


@pytest.mark.parametrize(
    "rest",
    [
        "127.0.0.1:1",
        "127.0.0.1:x/name",
        "127.0.0.1:1,/name",
        "127.0.0.1:1/name/x",
        ":s3/cret@127.0.0.1:1/name",
        ":s3#cret@127.0.0.1:1/name",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(rest):
    with pytest.raises(SettingsError, match="not a valid Redis URL") as caught:
        open_store(StateConfig(url=f"redis+sentinel://{rest}"))
    assert "s3" not in str(caught.value)


def test_a_sentinels_password_needs_a_sentinels_url():
    with pytest.raises(SettingsError, match=r"state\.sentinel needs"):
        open_store(StateConfig(url="redis://127.0.0.1:1", sentinel=Login(password="a")))
