"""What only Redis can do wrong."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from msgspec.structs import replace

from knnstream.errors import SettingsError, StateDamaged, StateError, StateMissing, TryLater
from knnstream.events import Learn
from knnstream.state.journal import Mark
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import TAUGHT, feed, labelled
from tests.servers import free_port, wait_until
from tests.servers.certificates import make_certificate
from tests.stores.faults import keys_of, snapshot

SECRET = "s3cr3t-word"


@pytest.fixture
def config(redis_server, unique_name):
    return StateConfig(url=redis_server.url, prefix=unique_name)


def key(config, name):
    return f"{config.prefix}:{{state}}:{name}"


def empty(config):
    client, keys = keys_of(config)
    client.delete(*keys)


def test_keys_share_the_prefix_and_a_hash_tag_and_never_expire(join, config):
    feed(join(config), TAUGHT)
    client, keys = keys_of(config)
    assert sorted(keys) == [key(config, name).encode() for name in ("head", "journal", "snapshot")]
    assert {client.ttl(each) for each in keys} == {-1}
    assert not join(replace(config, prefix=f"other-{config.prefix}")).model.examples


def test_a_redis_that_evicts_is_refused_but_can_be_read(start_redis, join, connect):
    server = start_redis()
    config = StateConfig(url=server.url)
    feed(join(config), TAUGHT)
    server.client().config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(StateError, match="maxmemory-policy is allkeys-lru"):
        join(config)
    assert len(open_replica(connect(config)).model.examples) == 3


@pytest.mark.parametrize("name", ["head", "journal", "snapshot"])
def test_a_state_that_lacks_a_key_is_never_loaded(join, config, redis_server, name):
    feed(join(config), TAUGHT)
    redis_server.client().delete(key(config, name))
    with pytest.raises(StateDamaged) as caught:
        join(config)
    assert key(config, name) in str(caught.value)


@pytest.mark.parametrize("name", ["head", "journal"])
def test_a_live_replica_keeps_its_model_and_can_write_it_again(join, config, redis_server, name):
    replica = join(config)
    feed(replica, TAUGHT)
    redis_server.client().delete(key(config, name))
    with pytest.raises(StateDamaged, match=name):
        feed(replica, labelled(1), 3)
    empty(config)
    feed(replica, labelled(1), 3)
    assert len(join(config).model.examples) == 4


def test_a_live_replica_replaces_a_lost_snapshot(join, config, redis_server, caplog):
    replica = join(config)
    redis_server.client().delete(key(config, "snapshot"))
    feed(replica, TAUGHT)
    snapshotter = Snapshotter(replica.journal, replica, config)
    snapshotter.poll()
    wait_until(lambda: snapshotter.written, "the upload")
    assert "'snapshot'" in caplog.text
    assert len(join(config).model.examples) == 3


@pytest.mark.parametrize(("name", "named"), [("snapshot", "snapshot"), ("journal", "entry")])
def test_damaged_bytes_are_noticed(join, config, redis_server, name, named):
    feed(join(config), TAUGHT)
    client = redis_server.client()
    client.lset(key(config, name), 0, client.lindex(key(config, name), 0)[:-9] + b"\xc1" * 9)
    with pytest.raises(StateDamaged, match=named):
        join(config)


def test_a_state_of_a_newer_format_is_refused(join, config, redis_server):
    join(config)
    redis_server.client().hset(key(config, "head"), "format", 99)
    with pytest.raises(StateError, match="format 99"):
        join(config)


def test_a_live_replica_fills_an_emptied_redis_marks_included(join, connect, config):
    behind, ahead, command = join(config), join(config), open_replica(connect(config))
    feed(ahead, TAUGHT)
    behind.catch_up()
    feed(ahead, labelled(4), 3)
    empty(config)
    with pytest.raises(StateMissing):
        command.append([Learn("x", "text", ("label",))])
    assert keys_of(config)[1] == []

    behind.catch_up()
    assert (behind.reloads, join(config).marks) == (0, {"topic:0": Mark(3, 3)})
    assert ahead.resume({"topic:0": 7}) == {"topic:0": 3}
    feed(ahead, labelled(4), 3)
    assert (ahead.model.version, ahead.model.digest()) == (7, join(config).model.digest())


def test_a_writer_whose_lease_expired_cannot_disturb_the_next(join, config, redis_server):
    stalled, other = join(config), join(config)
    feed(stalled, TAUGHT)
    upload = stalled.journal.begin_save(stalled.model, stalled.checkpoint())
    assert redis_server.client().ttl(key(config, "lease")) > 0
    redis_server.client().delete(key(config, "lease"))
    other.catch_up()
    next_upload = other.journal.begin_save(other.model, other.checkpoint())
    assert (upload(), next_upload()) == (False, True)


def test_an_outage_is_a_bounded_wait_and_then_the_example_exists_once(start_redis, join):
    server = start_redis("--appendfsync", "always")
    config = StateConfig(url=server.url, timeout_seconds=2)
    replica = join(config)
    for start, (stop, go_on) in enumerate(
        [(server.pause, server.resume), (server.kill, server.start)]
    ):
        stop()
        with pytest.raises(TryLater, match=f"127.0.0.1:{server.port}"):
            feed(replica, [TAUGHT[start]], start)
        go_on()
        feed(replica, [TAUGHT[start]], start)
    assert (replica.model.version, replica.model.digest()) == (2, join(config).model.digest())


def test_a_full_redis_takes_no_half_entry(start_redis, join):
    server = start_redis()
    replica = join(StateConfig(url=server.url))
    server.client().config_set("maxmemory", 1)
    with pytest.raises(TryLater, match="maxmemory"):
        feed(replica, TAUGHT)
    replica.catch_up()
    assert replica.marks == {}
    server.client().config_set("maxmemory", 0)
    assert feed(replica, TAUGHT).taught == [0, 1, 2]


@contextmanager
def dropping_each_first_reply(port):
    """A proxy that lets each script run, but hangs up instead of answering its first call."""
    seen = set()

    def serve(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            requests, replies = client.makefile("rb"), server.makefile("rb")
            while request := read_value(requests):
                server.sendall(request)
                reply = read_value(replies)
                if b"EVALSHA" in request and not reply.startswith(b"-") and request not in seen:
                    seen.add(request)
                    client.shutdown(socket.SHUT_RDWR)
                    return
                client.sendall(reply)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}", seen
        listener.shutdown(socket.SHUT_RDWR)


def read_value(stream):
    line = stream.readline()
    if line.startswith(b"*"):
        return line + b"".join(read_value(stream) for _ in range(int(line[1:])))
    if line.startswith(b"$") and int(line[1:]) >= 0:
        return line + stream.read(int(line[1:]) + 2)
    return line


def test_every_write_is_safe_to_repeat(join, config, redis_server):
    with dropping_each_first_reply(redis_server.port) as (url, dropped):
        replica = join(replace(config, url=url))
        feed(replica, TAUGHT)
        replica.append([Learn("bulk", "no marks guard this one", ("label",))])
        snapshot(replica, config)
    assert len(dropped) > 10
    assert (replica.model.version, replica.model.digest()) == (4, join(config).model.digest())


def test_passwords_and_acl_users(start_redis, join, tmp_path):
    user = ["--user", "tagger", "on", f">{SECRET}", "~knnstream:*", "+@all", "-@dangerous", "+info"]
    user += ["+bgrewriteaof", "+bgsave"]
    server = start_redis("--requirepass", SECRET, *user)
    (tmp_path / "password").write_text(SECRET + "\n")
    feed(join(StateConfig(url=server.url, username="tagger", password=SECRET)), TAUGHT)
    for config in [
        StateConfig(url=server.url, password_file=str(tmp_path / "password")),
        StateConfig(url=server.url.replace("//", f"//tagger:{SECRET}@")),
    ]:
        replica = join(config)
        assert len(replica.model.examples) == 3
        assert SECRET not in replica.journal.name

    for config, cause in [
        (StateConfig(url=server.url), "password"),
        (StateConfig(url=server.url.replace("//", f"//:not-{SECRET}@")), "password"),
        (
            StateConfig(url=server.url, prefix="x", username="tagger", password=SECRET),
            "permissions",
        ),
    ]:
        with pytest.raises(StateError, match=cause) as caught:
            join(config)
        assert SECRET not in str(caught.value)


def test_tls_checks_both_sides(start_redis, join, tmp_path):
    (cert, key_file), port = map(str, make_certificate(tmp_path)), free_port()
    files = ["--tls-cert-file", cert, "--tls-key-file", key_file, "--tls-ca-cert-file", cert]
    start_redis("--tls-port", port, *files)
    url = f"rediss://127.0.0.1:{port}"
    config = StateConfig(url=url, ca_file=cert, cert_file=cert, key_file=key_file)
    assert feed(join(config), TAUGHT).taught == [0, 1, 2]
    with pytest.raises(TryLater, match="certificate verify failed"):
        join(replace(config, ca_file=None))
    with pytest.raises(TryLater):
        join(replace(config, cert_file=None, key_file=None))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"url": f"redis://user:{SECRET}/x@127.0.0.1"}, "percent-encode"),
        ({"url": f"redis://user:12#{SECRET}@127.0.0.1"}, "percent-encode"),
        ({"url": "redis://127.0.0.1/first"}, "valid Redis URL"),
        ({"url": f"http://:{SECRET}@127.0.0.1"}, "redis://"),
        ({"url": "localhost:6379"}, "begin it with redis://"),
        ({"url": f":{SECRET}@127.0.0.1:6379/0"}, "begin it with redis://"),
        ({"url": "redis://127.0.0.1", "ca_file": "ca.pem"}, "rediss://"),
        ({"url": "rediss://127.0.0.1", "ca_file": "absent.pem"}, "absent.pem"),
        ({"url": "redis://127.0.0.1", "client_options": {"colour": SECRET}}, "colour"),
    ],
)
def test_wrong_settings_are_refused_before_connecting(options, named):
    with pytest.raises(SettingsError, match=named) as caught:
        open_store(StateConfig(**options))
    assert SECRET not in str(caught.value)


def test_client_options_are_passed_on(join, config, redis_server):
    join(replace(config, client_options={"client_name": config.prefix}))
    assert config.prefix in [client["name"] for client in redis_server.client().client_list()]
