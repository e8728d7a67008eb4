"""Processes that share their rising topics through either store."""

import pytest
from msgspec.structs import replace

from knnstream.errors import TryLater
from knnstream.events import Forget
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.rising.adoption import adoption
from knnstream.rising.topics import SavedTopics
from knnstream.state.steps import finish
from knnstream_daemon.config.schema import RisingConfig
from knnstream_daemon.operations.live import open_pipeline
from knnstream_daemon.operations.rising import SharedWatch, adopt_topic, list_topics
from knnstream_daemon.operations.snapshotter import Snapshotter
from tests.rising.traffic import LABELS, OUTAGE, about, messages, mixed, outage, taught, usual
from tests.texts import topic_texts


class Process:
    def __init__(self, replica, live=False, **settings):
        self.replica, self.store = replica, replica.journal
        self.watch = SharedWatch(self.store, replica, RisingConfig(**settings), live=live)

    def take(self, rows, labelled=False, partition=None, start=0, **options):
        batch = messages(rows, labelled)
        outcome = Pipeline(self.replica, memory=self.store.recent).process(batch)
        if partition:
            batch = [replace(m, partition=partition, offset=n) for n, m in enumerate(batch, start)]
            options["ends"] = {partition: start + len(batch)}
        return self.watch.observe(batch, outcome, **options)

    def stored(self):
        return self.store.rising.read_topics()[1].topics


@pytest.fixture
def start(config, connect, join):
    connect(config).create(taught().model, {})
    return lambda **settings: Process(join(config), **settings)


def test_a_write_needs_the_present_version(start):
    records = start().store.rising
    assert records.read_topics() == ("", SavedTopics())
    first = records.write_topics(SavedTopics(clock=1), replaces="")
    assert records.write_topics(SavedTopics(clock=2), replaces="") is None
    assert records.read_topics() == (first, SavedTopics(clock=1))
    assert records.read_topics(known=first) == (first, SavedTopics())
    assert records.write_topics(SavedTopics(clock=3), replaces=first) not in (None, first)


def test_processes_that_find_a_topic_at_once_store_one_with_the_messages_of_all(start, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.operations.rising.PATIENCE_SECONDS", 3600)
    processes, subject = [start(live=True) for _ in range(3)], about(OUTAGE, 45)
    for number, process in enumerate(processes):
        assert process.take(usual(600, number) + mixed(subject[number::3], usual(100, 9)))
    for process in processes:
        process.watch.poll()
    [topic] = list_topics(process.store, process.replica.model)
    assert {message.id for message in topic.messages} == {row["id"] for row in subject}
    assert topic.size == 45


def test_one_that_lags_does_not_start_a_topic_again_after_its_end(start):
    ahead, behind = start(), start()
    ahead.take(outage() + usual(600, seed=3))
    ahead.watch.share()
    behind.watch.share()
    [topic] = ahead.stored()
    assert behind.take(outage(), sent_at=topic.ended_at - 1) == []


def test_messages_that_are_read_again_after_a_crash_end_no_topic(
    start, monkeypatch, connect, config
):
    monkeypatch.setattr("knnstream_daemon.operations.rising.PATIENCE_SECONDS", 3600)
    killed = start(live=True)
    killed.take(outage(), partition="in:0")

    def long_ago(topics):
        for topic in topics.rising.values():
            topic.seen_at -= 7200

    killed.watch.share()
    connect(config).rising.change_topics(long_ago)
    successor = start(live=True)
    successor.take(outage()[:1000], partition="in:0")
    successor.watch.share()
    killed.watch.share()  # Nor does another replica end it, by the clock that they share.
    assert [topic.status for topic in successor.stored()] == ["rising"]


def test_a_new_process_goes_on_from_the_last_ones_baseline_window_and_topics(start):
    rows, found = outage(), []
    for first, last in ((0, 1000), (1000, 1080), (1080, 1160), (1160, 1240), (1240, 1400)):
        process = start()
        found += process.take(rows[first:last])
        process.watch.close()
    assert [topic.name for topic in found] == [OUTAGE]
    assert list_topics(process.store, process.replica.model)[0].size == 20


def test_records_that_are_read_again_count_once(start):
    process, few = start(), about(OUTAGE, 3)
    process.take(usual(1000), partition="p")
    for _ in range(10):
        assert process.take(few, partition="p", start=1000) == []
    assert process.take(about(OUTAGE, 10), partition="p", start=1003)


def test_a_partition_of_another_kind_raises_no_flood(start):
    process = start()
    process.take(usual(1500), partition="ours")
    texts = [text for n in range(12) for text in topic_texts(f"foreign{n}", 60)]
    foreign = mixed([{"id": text, "text": text} for text in texts], [])
    assert len(process.take(foreign, partition="theirs")) <= 2
    later = mixed(about(OUTAGE, 20, "foreign0"), foreign[:100])
    assert [t.name for t in process.take(later, partition="theirs", start=720)] == [OUTAGE]


def test_a_topic_waits_out_a_failure_of_the_store(start, monkeypatch):
    process = start()
    process.take(outage())

    def fail(*_, **__):
        raise TryLater("down")

    with monkeypatch.context() as patch:
        patch.setattr(process.store.rising, "write_topics", fail)
        process.watch.poll()
    assert process.stored() == []
    process.watch.close()
    assert [topic.name for topic in process.stored()] == [OUTAGE]


def test_a_forget_elsewhere_and_a_delete_reach_the_stored_texts(start, config):
    process, other = start(), start(enabled=False)
    process.take(outage(), labelled=True)
    process.watch.share()
    first, second, *_ = process.stored()[0].messages

    other.replica.append([Forget(first)])
    assert list_topics(other.store, other.replica.model)[0].messages[0].id == second
    Snapshotter(other.store, other.replica, config).save()
    assert first not in other.stored()[0].messages
    process.take(about(OUTAGE, 21)[20:], labelled=True)
    process.watch.close()
    assert len(process.stored()[0].messages) == 20

    with open_pipeline(config) as pipeline:
        finish(pipeline.curating(pipeline.model.delete(LABELS[0], "token")))
    assert [(topic.name, topic.messages) for topic in process.stored()] == [("", {})]


def test_adopting_moves_an_example_with_all_its_text(start):
    process, rows = start(), outage()
    long = about(OUTAGE, 21)[20]
    long["text"] += " and so on" * 500
    [topic] = process.take([*rows, long], labelled=True)
    process.watch.share()
    events = adoption(process.replica.model, list_topics(process.store, Model())[0], "outage")
    adopt_topic(process.store, Pipeline(process.replica), topic.id, events)
    assert len(events) == 21
    example = start().replica.model.examples[long["id"]]
    assert (example.labels, example.text) == (("outage",), long["text"])
