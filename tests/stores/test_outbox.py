"""The outbox, and the announcer that empties it."""

import json
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from knnstream.events import Forget
from knnstream_daemon.config.schema import RisingConfig
from knnstream_daemon.monitoring.metrics import Registry, RisingMetrics
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.service.announcing import Announcer
from knnstream_daemon.stores import outbox
from knnstream_daemon.stores.interface import Versioned
from tests.pipeline.streams import TAUGHT, feed, novel


def test_a_key_is_one_daemons_until_its_claim_runs_out(monkeypatch, connect, config):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr(outbox, "time", clock)
    first, second, now = connect(config).outbox, connect(config).outbox, 1000.0
    first.add(["a", "b"])
    assert first.claim() == ["a", "b"]
    now += 10
    second.add(["b", "c"])
    assert second.claim() == ["c"]
    first.remove(["a"])
    now += 1
    assert first.claim() == ["b"]  # which renews it
    now += 10
    assert second.claim() == ["c"]
    now += 10
    assert second.claim() == ["b", "c"]
    now += 1
    assert first.claim(take=["c"]) == ["c"]


class Producer:
    def __init__(self):
        self.events, self.waiting = [], []

    def send(self, records, on_delivered):
        self.events += [json.loads(record.value) for record in records]
        self.waiting.append(on_delivered)


@pytest.fixture
def daemon(join, config):
    """An announcer, on a state that has discovered a category."""
    replica, producer = join(config), Producer()
    [born] = feed(replica, TAUGHT + novel(15)).births
    store, metrics = replica.journal, RisingMetrics(Registry())
    watch = SharedWatch(store, replica, RisingConfig(enabled=False), live=True)
    announcer = Announcer(store, replica, watch, "events", producer, metrics)
    return announcer, producer, store, born


def test_an_event_is_sent_until_it_is_acknowledged(daemon):
    announcer, producer, store, born = daemon
    announcer.announce([born.label])
    announcer.poll()
    assert len(producer.events) == 1
    announcer.start_over()
    announcer.poll()
    producer.waiting[-1](0.0)
    announcer.start_over()
    announcer.poll()
    assert [event["label"] for event in producer.events] == [born.label] * 2
    assert store.outbox.claim() == []


def test_a_text_that_is_forgotten_while_its_event_waits_is_not_sent(daemon, join, config):
    announcer, producer, store, born = daemon
    store.outbox.add([born.label])
    other = join(config)
    sample = other.model.category(born.label).samples[0]
    other.append([Forget(m.id) for m in other.model.members(born.label) if m.text == sample])
    announcer.poll()
    [event] = producer.events
    assert event["samples"]
    assert sample not in event["samples"]


def test_what_the_last_release_left_pending_is_announced(daemon):
    announcer, producer, store, born = daemon
    store.records.write("births", Versioned("1", msgpack.encode({born.label: 0.0})), None)
    announcer.poll()
    assert [event["label"] for event in producer.events] == [born.label]
