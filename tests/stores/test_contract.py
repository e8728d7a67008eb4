"""The `Journal` protocol, on both stores."""

import pytest

from knnstream.errors import StateMissing
from knnstream.events import Forget, Learn
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.state.journal import JournalEntry, Mark, Position, PositionLost
from knnstream_daemon.operations.opening import open_replica
from tests.stores.faults import stored_bytes


@pytest.fixture
def store(connect, config):
    store = connect(config)
    assert store.create(Model(), {})
    return store


@pytest.fixture
def start(store):
    return store.load()[1].position


def entry(id, **marks):
    return JournalEntry(id, [Forget(id)], marks)


def test_an_absent_state_is_reported_and_nothing_is_created(connect, config, tmp_path):
    store = connect(config)
    assert not store.exists()
    for attempt in [
        lambda: open_replica(store),
        lambda: open_replica(store, write=True),
        lambda: store.exchange(Position(0, "x"), entry("a"), {}),
        store.drop_marks,
    ]:
        with pytest.raises(StateMissing, match="no state at"):
            attempt()
    assert stored_bytes(config) == b""
    assert list(tmp_path.iterdir()) == []


def test_the_first_creator_decides_the_settings(connect, config):
    open_replica(connect(config), ModelSettings(separator=">"))
    assert open_replica(connect(config), ModelSettings()).model.settings.separator == ">"


def test_entries_come_back_in_order_and_unchanged(store, start):
    awkward = JournalEntry(
        "a", [Learn("\0", "a b\n\0😀", ("标签",), "'\"")], {'退/"款': Mark(2**62, 1)}
    )
    assert store.exchange(start, awkward, {}).entries == [awkward]
    reply = store.exchange(start, entry("b"), {})
    assert (reply.accepted, reply.entries) == (True, [awkward, entry("b")])
    assert (reply.head, reply.saved, reply.marks) == (2, 0, awkward.marks)
    assert store.exchange(Position(1, "a"), None, {}).entries == [entry("b")]
    assert store.exchange(Position(2, "b"), None, {}).entries == []


def test_a_repeated_entry_is_stored_once(store, start):
    for _ in range(2):
        reply = store.exchange(start, entry("a"), {})
        assert (reply.accepted, reply.entries, reply.head) == (True, [entry("a")], 1)


@pytest.mark.parametrize("expected", [{}, {"p": Mark(5, 4)}, {"p": Mark(5, 5), "q": Mark(0, 0)}])
def test_an_entry_that_expects_other_marks_changes_nothing(store, start, expected):
    store.exchange(start, JournalEntry("a", [], {"p": Mark(5, 5)}), {})
    reply = store.exchange(start, entry("b", q=Mark(1, 1), p=Mark(9, 9)), expected)
    assert (reply.accepted, reply.head, reply.marks) == (False, 0, {"p": Mark(5, 5)})


def test_writers_of_different_partitions_do_not_conflict(store, start):
    store.exchange(start, entry("a", p=Mark(1, 1)), {})
    reply = store.exchange(start, entry("b", q=Mark(2, 2)), {})
    assert (reply.accepted, reply.marks) == (True, {"p": Mark(1, 1), "q": Mark(2, 2)})


@pytest.mark.parametrize("position", [Position(0, "x"), Position(1, "x"), Position(2, "a")])
def test_a_position_of_another_history_is_refused_before_writing(store, start, position):
    store.exchange(start, entry("a"), {})
    with pytest.raises(PositionLost):
        store.exchange(position, entry("b"), {})
    assert store.exchange(start, None, {}).head == 1


def test_an_entry_of_many_events_is_written_whole(store, start):
    marks = {f"topic:{number}": Mark(1, 1) for number in range(5000)}
    large = JournalEntry("a", [Forget(str(number)) for number in range(20_000)], marks)
    store.exchange(start, large, {})
    reply = store.exchange(start, None, {})
    assert (reply.entries, reply.marks) == ([large], marks)


def test_a_long_backlog_comes_in_pages_and_is_read_before_writing(store, start):
    behind, position = open_replica(store), start
    for number in range(1, 21):
        blank = Learn("blank", " " * 600_000, ("skipped",))
        store.exchange(position, JournalEntry(str(number), [blank], {}), {})
        position = Position(number, str(number))
    reply = store.exchange(start, entry("late"), {})
    assert not reply.accepted
    assert 0 < len(reply.entries) < reply.head == 20

    behind.append([Forget("x")])
    assert behind.position.sequence == 21
