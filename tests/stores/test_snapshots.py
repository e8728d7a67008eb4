"""Snapshots, on both stores."""

import threading

import pytest
from msgspec.structs import replace

from knnstream.errors import TryLater
from knnstream.model.model import Model
from knnstream_daemon import connect
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import read_state
from knnstream_daemon.operations.snapshotter import SnapshotPolicy, Snapshotter
from tests.pipeline.streams import TAUGHT, feed, labelled, novel
from tests.servers import wait_until
from tests.stores.faults import remember, snapshot, stored_bytes


@pytest.fixture(autouse=True)
def _many_chunks(monkeypatch):
    monkeypatch.setattr("knnstream_daemon.stores.store.CHUNK_BYTES", 4096)


def begin(replica):
    return replica.journal.begin_save(replica.model, replica.checkpoint())


def test_entries_written_during_an_upload_stay_in_the_journal(join, config):
    replica = join(config)
    feed(replica, labelled(30))
    upload = begin(replica)
    feed(replica, TAUGHT, 30)
    assert upload()
    assert replica.journal.manifest().chunks > 1
    restarted = join(config)
    assert (restarted.saved, restarted.position.sequence) == (1, 2)
    assert (restarted.model.digest(), restarted.marks) == (replica.model.digest(), replica.marks)


def test_one_writer_at_a_time(join, config):
    first, second = join(config), join(config)
    upload = begin(first)
    assert begin(second) is None
    assert upload()
    assert begin(second)()


def test_an_old_snapshot_does_not_replace_a_newer_one(join, config):
    old, new = join(config), join(config)
    feed(old, TAUGHT)
    feed(new, labelled(5), 3)
    snapshot(new, config)
    assert not begin(old)()
    assert join(config).model.digest() == new.model.digest()


def test_a_snapshot_of_lost_writes_is_refused(join, config):
    replica = join(config)
    lose_writes = remember(config)
    feed(replica, TAUGHT)
    lose_writes()
    feed(join(config), labelled(1), partition="topic:1")
    assert not begin(replica)()
    assert list(join(config).model.examples) == ["e0"]


def test_an_import_takes_over_from_an_upload_under_way(join, connect, config):
    replica = join(config)
    feed(replica, TAUGHT)
    upload = begin(replica)
    connect(config).replace(Model(), {})
    assert not upload()
    replica.catch_up()
    assert (replica.model.examples, replica.marks) == ({}, {})


def test_seeding_leaves_a_present_state_alone(join, config):
    replica = join(config)
    feed(replica, TAUGHT)
    replica.journal.seed(Model(), replica.checkpoint())
    assert len(join(config).model.examples) == 3


def test_a_reader_starts_again_when_the_snapshot_is_replaced_under_it(join, connect, config):
    writer, store = join(config), connect(config)
    feed(writer, labelled(30))
    snapshot(writer, config)
    get_chunk = store._get_chunk

    def replace_after_the_first(manifest, number):
        if number == 1 and "a" not in writer.model.examples:
            feed(writer, TAUGHT, 30)
            snapshot(writer, config)
        return get_chunk(manifest, number)

    store._get_chunk = replace_after_the_first
    assert len(store.load()[0].examples) == 33


def test_a_failed_upload_is_counted_and_harms_nothing(join, config):
    replica = join(config)
    feed(replica, labelled(30))
    put_chunk = replica.journal._put_chunk

    def fail_at_the_second(token, number, chunk):
        if number == 1:
            raise TryLater("gone")
        return put_chunk(token, number, chunk)

    replica.journal._put_chunk = fail_at_the_second
    snapshotter = Snapshotter(replica.journal, replica, config)
    snapshotter.save()
    assert (snapshotter.written, snapshotter.failed) == (0, 1)
    other = join(config)
    assert other.model.digest() == replica.model.digest()
    snapshot(other, config)


def test_a_large_model_is_copied_as_it_is_once_memory_is_reserved(join, config, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.operations.snapshotter.RESERVE_FROM_BYTES", 0)
    replica = join(config)
    snapshotter = Snapshotter(replica.journal, replica, replace(config, snapshot_events=1))
    feed(replica, TAUGHT)
    snapshotter.poll()
    feed(replica, labelled(30), 3)
    wait_until(lambda: snapshotter.poll() or snapshotter.written, "the snapshot")
    restarted = join(config)
    assert (restarted.saved, restarted.model.digest()) == (2, replica.model.digest())


def test_an_upload_rests_between_its_steps_unless_a_stop_waits_for_it(join, config, monkeypatch):
    for name in ("_REST_PER_WORK", "_LONGEST_REST_SECONDS"):
        monkeypatch.setattr(f"knnstream_daemon.operations.pacing.{name}", 10**6)
    replica, config = join(config), replace(config, snapshot_events=1)
    snapshotter = Snapshotter(replica.journal, replica, config)
    feed(replica, TAUGHT)
    snapshotter.poll()
    snapshotter._thread.join(0.5)
    assert snapshotter.written == 0
    snapshotter.save()
    assert snapshotter.written == 1
    assert join(config).saved == replica.position.sequence


def test_batches_go_on_while_a_due_snapshot_is_uploaded(join, config):
    replica, config = join(config), replace(config, snapshot_events=10)
    snapshotter, go_on = Snapshotter(replica.journal, replica, config), threading.Event()
    switch = replica.journal._commit_snapshot
    replica.journal._commit_snapshot = lambda *arguments: go_on.wait(30) and switch(*arguments)

    feed(replica, TAUGHT)
    snapshotter.poll()
    feed(replica, labelled(7), 3)
    snapshotter.poll()
    feed(replica, labelled(1, prefix="late"), 10)
    assert snapshotter.written == 0
    go_on.set()
    wait_until(lambda: snapshotter.written, "the upload")
    assert join(config).saved == 2

    snapshotter.save()
    snapshotter.save()
    assert (snapshotter.written, join(config).saved) == (2, 3)


@pytest.mark.parametrize("labels", [{"label": "account"}, {}], ids=["example", "novel text"])
@pytest.mark.parametrize("in_snapshot", [False, True])
def test_forgotten_text_is_gone_after_the_next_snapshot(join, config, labels, in_snapshot):
    replica = join(config)
    rows = [*labelled(20), {"id": "s", "text": "zhangwei passport qx4471", **labels}, *novel(3)]
    feed(replica, rows)
    if in_snapshot:
        snapshot(replica, config)
    held = stored_bytes(config)  # The end of a chunk may cut one of the words.
    assert b"qx4471" in held or b"zhangwei" in held
    feed(replica, [{"id": "s", "forget": True}], len(rows))
    upload = begin(replica)
    feed(replica, TAUGHT, len(rows) + 1)
    assert upload()
    left = stored_bytes(config)
    assert b"qx4471" not in left
    assert b"zhangwei" not in left


def test_age_makes_a_snapshot_due_only_after_a_change(join, config):
    replica, policy = join(config), SnapshotPolicy(config)
    assert not policy.is_due(replica, age=9999, now=0)
    feed(replica, TAUGHT)
    assert [policy.is_due(replica, age, now=0) for age in (599, 600)] == [False, True]


def test_long_texts_make_a_snapshot_due(join, config, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.operations.snapshotter.JOURNAL_CHARS", 1000)
    replica, policy = join(config), SnapshotPolicy(config)
    feed(replica, [{"text": "long " * 200, "label": "a"}])
    assert policy.is_due(replica, age=0, now=0)
    snapshot(replica, config)
    feed(replica, TAUGHT, 1)
    assert not policy.is_due(replica, age=0, now=0)


def test_a_model_that_was_interrupted_in_an_entry_is_not_saved(join, config):
    writer, follower = join(config), join(config)
    feed(writer, TAUGHT)
    apply = follower.model.apply

    def stop_halfway(events):
        apply(events[:1])
        raise KeyboardInterrupt

    follower.model.apply = stop_halfway
    with pytest.raises(KeyboardInterrupt):
        follower.catch_up()
    snapshot(follower, config)
    assert join(config).model.digest() == writer.model.digest()


def test_a_forget_brings_the_next_snapshot_forward(join, config):
    replica, policy = join(config), SnapshotPolicy(config)
    feed(replica, [*TAUGHT, {"id": "a", "forget": True}])
    assert [policy.is_due(replica, 0, now) for now in (100, 159, 160)] == [False, False, True]
    snapshot(replica, config)
    feed(replica, labelled(1), 4)
    assert not policy.is_due(replica, 0, now=300)


def test_a_trickle_of_forgets_makes_one_snapshot_a_minute(join, config):
    replica, policy = join(config), SnapshotPolicy(config)
    feed(replica, labelled(40))
    upload, started = None, []
    for step in range(40):
        feed(replica, [{"id": f"e{step}", "forget": True}], 40 + step)
        if upload:  # That forget came during the upload.
            assert upload()
            upload = None
        elif policy.is_due(replica, age=0, now=5 * step):
            upload = begin(replica)
            started.append(5 * step)
    assert started == [60, 130]


def test_failures_double_the_wait_until_a_snapshot_is_written(join, config):
    replica, policy = join(config), SnapshotPolicy(config)
    feed(replica, TAUGHT)
    attempts = []
    for now in range(1200):
        if policy.is_due(replica, age=9999, now=now):
            attempts.append(now)
            policy.note_failure(now)
    assert attempts == [0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110]
    snapshot(replica, config)
    feed(replica, labelled(1), 3)
    assert policy.is_due(replica, age=9999, now=1200)


def test_a_snapshot_that_another_replica_just_wrote_is_not_written_again(join, config):
    first, second, config = join(config), join(config), replace(config, snapshot_events=10)
    feed(first, labelled(10))
    second.catch_up()
    snapshot(first, config)
    feed(first, TAUGHT, 10)
    snapshotter = Snapshotter(second.journal, second, config)
    snapshotter.poll()
    assert begin(first) is not None  # The lease is free,
    assert snapshotter.written == 0  # and not because the upload is over.


def test_closing_writes_a_large_model_anew_only_for_a_forget_or_many_events(tmp_path):
    def closes_with_snapshot(change):
        with connect(tmp_path / "state.db") as live:
            change(live)
        replica = read_state(StateConfig(url=str(tmp_path / "state.db")))
        assert replica.model.digest() == live.model.digest()
        return replica.saved == replica.position.sequence

    def learning(numbers):
        texts = [f"word{number} kind{number % 2}" for number in numbers]
        return lambda live: live.learn_many(texts, [text[-5:] for text in texts], numbers)

    assert closes_with_snapshot(learning(range(200)))
    assert not closes_with_snapshot(learning(range(200, 215)))
    assert closes_with_snapshot(learning(range(215, 230)))  # With those that were left.
    assert closes_with_snapshot(lambda live: live.forget(7))
