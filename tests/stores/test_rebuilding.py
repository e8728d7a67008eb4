"""A new index is built once, beside the work, and no other version stops a replica."""

import json
import logging
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from msgspec import structs

from knnstream.errors import IndexMissing, StateError
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations import rebuilding
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.operations.rebuilding import Rebuilder, keep_index_current
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores import sqlite as sqlite_store
from knnstream_daemon.stores.interface import LEASE_SECONDS
from tests.pipeline.streams import TAUGHT, feed, labelled, mixed
from tests.servers import wait_until

NEW_WORD = ModelSettings(user_words=("极速退款",))


@contextmanager
def another_version():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("knnstream.engine.fingerprint.ALGORITHM", -1)
        yield


class Builds:
    """Counts the rebuilds of models that have examples. Each waits until `allowed` is set."""

    def __init__(self):
        self.count, self.allowed = 0, threading.Event()
        self.allowed.set()


@pytest.fixture
def builds(monkeypatch):
    builds, rebuild = Builds(), Model.rebuild

    def counted(model, progress=None):
        if model.examples:
            builds.count += 1
            assert builds.allowed.wait(60)
        return rebuild(model, progress)

    monkeypatch.setattr(Model, "rebuild", counted)
    return builds


@pytest.fixture
def rebuilder(request):
    def start(replica):
        rebuilder = Rebuilder(replica.journal, replica)
        request.addfinalizer(rebuilder.close)
        return rebuilder

    return start


def settle(replicas, rebuilders):
    def done():
        for replica, rebuilder in zip(replicas, rebuilders, strict=True):
            replica.catch_up()
            rebuilder.poll()
        return not any(replica.needs_rebuild for replica in replicas)

    wait_until(done, "the rebuild")


def save(replica, config):
    snapshotter = Snapshotter(replica.journal, replica, config)
    snapshotter.save()
    return snapshotter.written


def test_one_replica_rebuilds_while_both_go_on(join, config, builds, rebuilder, caplog):
    caplog.set_level(logging.INFO, "knnstream")
    first, second = replicas = [join(config), join(config)]
    feed(first, [*labelled(100), {"id": "x", "text": "极速退款到账了", "label": "权益"}])
    builds.allowed.clear()
    first.configure(NEW_WORD)
    second.catch_up()
    rebuilders = [rebuilder(each) for each in replicas]
    for each in rebuilders:
        each.poll()
    wait_until(lambda: builds.count, "the rebuild to begin")

    rows = [*TAUGHT, {"id": "e0", "forget": True}, {"text": "快递三天没有更新"}]
    assert feed(second, rows, partition="topic:1").results[-1].label == "物流/延误"
    assert save(second, config) == 0
    builds.allowed.set()
    settle(replicas, rebuilders)

    assert first.model.digest() == second.model.digest() == join(config).model.digest()
    assert (builds.count, len(second.model.examples)) == (1, 103)
    assert "极速退款" in second.model.engine.analyzer.words("极速退款到账了")
    shown = [each.indexed for each in caplog.records if each.msg == "rebuilding the index"]
    assert (shown[0], shown[-1]) == (0, 101)


def test_a_change_during_a_rebuild_is_not_lost(join, config, builds, rebuilder):
    replica = join(config)
    feed(replica, TAUGHT)
    builds.allowed.clear()
    replica.configure(ModelSettings(title_weight=1))
    working = rebuilder(replica)
    working.poll()
    wait_until(lambda: builds.count, "the rebuild to begin")
    replica.configure(NEW_WORD)
    builds.allowed.set()
    settle([replica], [working])
    assert "极速退款" in join(config).model.engine.analyzer.words("极速退款到账了")


def test_another_replica_takes_over_from_one_that_stops(join, config, builds, rebuilder):
    leaving, staying = join(config), join(config)
    feed(leaving, TAUGHT)
    builds.allowed.clear()
    leaving.configure(NEW_WORD)
    with closing(rebuilder(leaving)) as abandoned:
        abandoned.poll()
        wait_until(lambda: builds.count, "the rebuild to begin")
        threading.Timer(0.2, builds.allowed.set).start()
    assert join(config).needs_rebuild
    settle([staying], [rebuilder(staying)])
    assert not join(config).needs_rebuild


def test_a_rebuild_keeps_the_lease_for_as_long_as_it_takes(connect, tmp_path, monkeypatch):
    now, renewals = 0, []

    def expiry():
        renewals.append(now)
        return renewals[-1] + LEASE_SECONDS

    monkeypatch.setattr(sqlite_store, "time", SimpleNamespace(time=lambda: now))
    monkeypatch.setattr(sqlite_store, "_expiry", expiry)
    monkeypatch.setattr("knnstream_daemon.stores.store.LEASE_SECONDS", 0.5)  # to renew often
    mine, other = (connect(StateConfig(url=str(tmp_path / "state.db"))) for _ in range(2))
    with mine.lease() as token, mine.renewing(token):
        now = 10 * LEASE_SECONDS
        wait_until(lambda: now in renewals, "the lease to be renewed")
        with other.lease() as theirs:
            assert theirs is None


def test_an_upgrade_rebuilds_once_while_the_old_version_goes_on(join, config, builds, rebuilder):
    with another_version():
        old = join(config)
        feed(old, TAUGHT)
    first, second = join(config), join(config)
    with pytest.raises(IndexMissing):
        feed(first, TAUGHT, partition="topic:1")
    rebuilder(first).ensure_index()

    with another_version():
        assert feed(old, labelled(4), start=3).taught == [0, 1, 2, 3]
        assert save(old, config) == 0  # It would cost the next new replica a rebuild.
    rebuilder(second).ensure_index()
    first.catch_up()
    assert (builds.count, len(second.model.examples)) == (1, 7)
    assert first.model.digest() == second.model.digest()


def test_following_another_versions_journal_needs_no_index(join, config, builds):
    with another_version():
        old = join(config)
        feed(old, [*labelled(40), *mixed(200, seed=0)])
    follower = join(config)
    assert follower.model.examples == old.model.examples
    assert (follower.model.has_engine, builds.count) == (False, 0)


def test_replicas_write_snapshots_again_after_a_canary_has_gone(join, config, rebuilder):
    replica = join(config)
    feed(replica, TAUGHT)
    with another_version():
        rebuilder(join(config)).ensure_index()
    feed(replica, labelled(1), start=3)
    assert save(replica, structs.replace(config, snapshot_seconds=1e-6)) == 1


def test_replicas_agree_again_after_a_rollback(join, config, rebuilder, monkeypatch):
    monkeypatch.setattr(rebuilding, "MANIFEST_SECONDS", 0)
    staying = join(config)
    feed(staying, [*labelled(40), {"id": "e3", "forget": True}])
    watching = rebuilder(staying)
    with another_version():
        rebuilder(join(config)).ensure_index()
    watching.poll()
    rolled_back = join(config)
    rebuilder(rolled_back).ensure_index()
    assert staying.model.digest() != rolled_back.model.digest()
    settle([staying], [watching])
    assert staying.model.digest() == rolled_back.model.digest()


@pytest.mark.parametrize("config", ["redis"], indirect=True)
def test_a_command_of_another_version_leaves_the_daemons_alone(join, connect, config, builds):
    daemon = join(config)
    feed(daemon, TAUGHT)
    with another_version():
        laptop = open_replica(connect(config), write=True)
        laptop.append([laptop.model.rename("售后/退款", "财务/退款", "token")])
        assert save(laptop, config) == 0
    assert feed(daemon, [{"text": "退款什么时候到账"}], start=3).results[0].label == "财务/退款"
    assert (builds.count, daemon.needs_rebuild, join(config).needs_rebuild) == (0, False, False)


@pytest.mark.parametrize("config", ["redis"], indirect=True)
def test_a_command_does_not_write_under_daemons_of_an_earlier_format(
    join, connect, config, redis_server
):
    daemon, stopped = join(config), threading.Event()
    client, head = redis_server.client(), f"{config.prefix}:{{state}}:head"
    manifest = json.loads(client.hget(head, "manifest"))
    del manifest["format"]
    client.hset(head, "manifest", json.dumps(manifest))

    def follow():
        while not stopped.wait(0.1):
            daemon.catch_up()

    threading.Thread(target=follow).start()
    try:
        with pytest.raises(StateError, match="upgrade them first"):
            open_replica(connect(config), write=True)
    finally:
        stopped.set()
    assert open_replica(connect(config), write=True).position == daemon.position


def test_a_long_command_follows_a_rebuild(join, connect, config, builds, rebuilder):
    daemon, command = join(config), open_replica(connect(config), write=True)
    feed(daemon, TAUGHT)
    daemon.configure(NEW_WORD)
    settle([daemon], [rebuilder(daemon)])
    command.catch_up()
    keep_index_current(command.journal, command)
    assert (command.model.digest(), builds.count) == (daemon.model.digest(), 1)


def test_a_command_upgrades_a_state_that_has_no_daemons(connect, config):
    with another_version():
        open_replica(connect(config), ModelSettings())
    assert open_replica(connect(config)).needs_rebuild
    open_replica(connect(config), write=True)
    assert not open_replica(connect(config)).needs_rebuild
