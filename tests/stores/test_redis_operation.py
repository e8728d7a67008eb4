"""Redis as operators meet it: without persistence, locked down, full, or failing over."""

import pytest
from msgspec.structs import replace

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.operations.rebuilding import rebuild_now
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import TAUGHT, feed, labelled
from tests.servers import wait_until
from tests.servers.proxy import Proxy
from tests.stores.faults import snapshot

PRIVATE = {"id": "p", "text": "my passport is qx4471", "label": "account"}
UNCOMPRESSED = ("--rdbcompression", "no")


def test_a_redis_that_forgets_on_restart_is_refused_unless_that_is_accepted(
    start_redis, join, connect, cli
):
    config = StateConfig(url=start_redis("--appendonly", "no").url)
    with pytest.raises(StateError, match=r"appendonly no.*state\.accept_loss"):
        join(config)
    assert not connect(config).exists()

    feed(join(replace(config, accept_loss=True)), TAUGHT)
    assert len(open_replica(connect(config)).model.examples) == 3
    for command in (["categories", "delete", "售后", "--yes"], ["tag", "--learn"]):
        refused = cli(*command, "--state", config.url)
        assert (refused.code, "appendonly no" in refused.err) == (1, True)


def test_renamed_commands_cost_only_a_warning(start_redis, join, caplog):
    server = start_redis("--rename-command", "INFO", "", "--rename-command", "BGREWRITEAOF", "")
    config = StateConfig(url=server.url)
    replica = join(config)
    feed(replica, [*TAUGHT, {"id": "a", "forget": True}])
    snapshot(replica, config)
    assert len(join(config).model.examples) == 2
    assert "denies INFO" in caplog.text
    assert "denies BGREWRITEAOF, so erased text stays" in caplog.text


def test_client_options_from_a_file_get_their_types(redis_server, unique_name, join, tmp_path):
    path = tmp_path / "config.yaml"
    options = "socket_timeout: 3, health_check_interval: 30, socket_keepalive: false"
    path.write_text(f"state: {{prefix: {unique_name}, client_options: {{{options}}}}}")
    replica = join(load_config(path, redis_server.url).state)
    assert feed(replica, TAUGHT).taught == [0, 1, 2]
    assert replica.journal._client.redis.get_connection_kwargs()["socket_keepalive"] is False

    path.write_text("state: {client_options: {socket_timeout: soon}}")
    with pytest.raises(SettingsError, match=r"state\.client_options\.socket_timeout"):
        open_store(load_config(path, redis_server.url).state)


def test_a_replica_follows_a_failover(start_redis, join):
    old = start_redis("--repl-diskless-sync-delay", 0)
    new = start_redis("--replicaof", "127.0.0.1", old.port)
    with Proxy(old) as address:
        replica = join(StateConfig(url=address.url))
        feed(replica, TAUGHT)
        head = "knnstream:{state}:head"
        wait_until(lambda: new.client().hgetall(head) == old.client().hgetall(head), "replication")
        new.client().replicaof("NO", "ONE")
        old.client().replicaof("127.0.0.1", new.port)
        address.target = ("127.0.0.1", new.port)  # Open connections stay with the old primary.
        with pytest.raises(TryLater, match="read only"):
            feed(replica, labelled(2), 3)
        assert feed(replica, labelled(2), 3).taught == [0, 1]
    assert len(join(StateConfig(url=new.url)).model.examples) == 5


@pytest.mark.parametrize(
    "command",
    [
        ("categories", "delete", "shop", "--yes"),
        ("state", "prune", "--keep", 500, "--by", "random", "--apply"),
    ],
    ids=["delete", "prune"],
)
def test_room_can_be_made_in_a_full_redis(start_redis, join, cli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the backup that a prune writes
    server = start_redis()
    config, client = StateConfig(url=server.url), server.client()
    replica = join(config)
    feed(replica, labelled(4000))
    snapshot(replica, config)
    wait_until(lambda: not client.info()["lazyfree_pending_objects"], "the old keys to be freed")
    # Left out: the buffers of clients and of the append-only file, which shrink by themselves.
    client.client_kill_filter(_type="normal", skipme=True)
    memory = client.info("memory")
    data = memory["used_memory"] - memory["mem_not_counted_for_evict"]
    client.config_set("maxmemory", data - 400_000)
    with pytest.raises(TryLater, match=r"is full.*categories delete"):
        feed(replica, TAUGHT, 4000)

    done = cli(*command, "--state", server.url)
    assert done.code == 0, done.err
    wait_until(lambda: (info := client.info())["used_memory"] < info["maxmemory"], "room")
    feed(replica, TAUGHT, 4000)
    assert len(join(config).model.examples) == 2003
    rebuild_now(replica.journal, replica)  # as a daemon does, in the background
    assert replica.model.digest() == join(config).model.digest()


def is_in_files(server, text):
    """True also while Redis is rewriting them."""
    info = server.client().info("persistence")
    try:
        files = [*server.folder.glob("*.rdb"), *server.folder.glob("appendonlydir/*")]
        found = any(text in file.read_bytes() for file in files)
    except FileNotFoundError:
        return True
    return found or info["aof_rewrite_in_progress"] or info["rdb_bgsave_in_progress"]


@pytest.mark.parametrize("dumps", [False, True])
def test_forgotten_text_leaves_the_files_of_redis(start_redis, join, dumps):
    server = start_redis(*UNCOMPRESSED)
    config = StateConfig(url=server.url, snapshot_after_forget_seconds=0.01)
    replica = join(config)
    feed(replica, [*TAUGHT, PRIVATE])
    if dumps:
        server.client().save()
    assert is_in_files(server, b"qx4471")

    feed(replica, [{"id": "p", "forget": True}], 4)
    snapshotter = Snapshotter(replica.journal, replica, config)
    wait_until(lambda: snapshotter.poll() or not is_in_files(server, b"qx4471"), "the rewrite")
    assert (server.folder / "dump.rdb").exists() == dumps


def test_files_are_rewritten_only_after_an_erasure_and_not_too_often(start_redis, join):
    server = start_redis()
    replica = join(StateConfig(url=server.url))
    store = replica.journal

    def rewrites_after(erases, min_interval):
        assert store.begin_save(replica.model, replica.checkpoint(), erases=erases)()
        store.purge_files(min_interval)
        wait_until(lambda: not server.client().info()["aof_rewrite_in_progress"], "the rewrite")
        return server.client().info()["aof_rewrites"]

    assert rewrites_after(erases=False, min_interval=0) == 0
    assert rewrites_after(erases=True, min_interval=600) == 1
    assert rewrites_after(erases=True, min_interval=600) == 1
    assert rewrites_after(erases=False, min_interval=0) == 2
