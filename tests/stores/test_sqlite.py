"""What only a file can do wrong."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from knnstream.errors import StateDamaged, StateError, TryLater
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import TAUGHT, feed
from tests.stores.faults import snapshot


@pytest.fixture
def path(tmp_path):
    return tmp_path / "状态 #1?.db"


@pytest.fixture
def config(path):
    return StateConfig(url=str(path))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_reading_changes_nothing_and_leaves_no_side_files(join, config, path):
    replica = join(config)
    feed(replica, TAUGHT)
    replica.journal.close()
    before = path.read_bytes()
    with open_store(config) as store:
        assert len(open_replica(store).model.examples) == 3
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("id,text\n" * 99),
        lambda path: execute(path, "CREATE TABLE t (a)"),
    ],
    ids=["text", "another database"],
)
def test_another_kind_of_file_is_left_alone(join, config, path, make):
    make(path)
    before = path.read_bytes()
    with pytest.raises(StateError, match="not a knnstream state"):
        join(config)
    assert path.read_bytes() == before


def test_a_blank_file_can_become_a_state(join, config, path):
    path.touch()
    assert feed(join(config), TAUGHT).taught == [0, 1, 2]


def test_a_wrong_path_is_named(join, tmp_path):
    with pytest.raises(StateError, match="is a folder"):
        join(StateConfig(url=str(tmp_path)))
    with pytest.raises(StateError, match="no folder"):
        join(StateConfig(url=str(tmp_path / "absent" / "state.db")))


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM chunks",
        "UPDATE chunks SET data = substr(data, 1, 200)",
        "DELETE FROM journal WHERE sequence = 1",
        "DELETE FROM journal WHERE sequence = 2",
        "DELETE FROM journal WHERE sequence = 3",
    ],
)
def test_a_partial_state_is_never_loaded(join, config, path, damage):
    replica = join(config)
    for offset, row in enumerate(TAUGHT):
        feed(replica, [row], offset)
    execute(path, damage)
    with pytest.raises(StateDamaged):
        join(config)


def test_a_cut_off_file_is_refused(join, config, path):
    join(config).journal.close()
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(StateDamaged):
        join(config)


def test_a_state_of_a_newer_format_is_refused(join, config, path):
    join(config)
    execute(path, "UPDATE head SET format = 99")
    with pytest.raises(StateError, match="format 99"):
        join(config)


def test_a_locked_file_is_a_bounded_wait(join, config, path):
    replica = join(replace(config, timeout_seconds=0.05))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TryLater, match="locked"):
            feed(replica, TAUGHT)
    assert feed(replica, TAUGHT).taught == [0, 1, 2]


def test_a_dead_writers_lease_expires(join, config, path):
    dead, other = join(config), join(config)
    feed(dead, TAUGHT)
    upload = dead.journal.begin_save(dead.model, dead.checkpoint())
    execute(path, "UPDATE lease SET expires = 0")
    snapshot(other, config)
    assert not upload()


def test_a_state_in_a_read_only_folder_is_read_without_side_files(
    join, connect, config, path, monkeypatch
):
    replica = join(config)
    feed(replica, TAUGHT)
    replica.journal.close()
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions would not bind root
    reader = open_replica(connect(config))
    assert (len(reader.model.examples), list(path.parent.iterdir())) == (3, [path])
    with pytest.raises(StateError, match="readonly"):
        feed(reader, TAUGHT, 3)
