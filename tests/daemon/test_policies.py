"""The daemon's decisions that need no server."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from knnstream.errors import TryLater
from knnstream.results import Candidate, Result
from knnstream_daemon.kafka.consumer import PartitionProgress
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.service.loop import Outage


@pytest.fixture
def health():
    return Health(stall_seconds=10)


@pytest.fixture
def metrics(health):
    return Metrics(health, max_labels=200)


def scrape(metrics, name):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(sample.labels.values()): sample.value for sample in samples}


def result(label, confidence=0.9):
    return Result(
        "id", "known", label, [label], confidence, [Candidate(label, confidence)], None, 1
    )


def test_five_thousand_odd_labels_stay_text_and_under_the_cap(metrics):
    labels = ['a "quoted" \\ name', "<script>", *(f"类别/{n}" for n in range(4998))]
    metrics.count_results([result(label) for label in labels])
    series = scrape(metrics, "knnstream_labels_total")
    assert series == {(label,): 1 for label in labels[:200]} | {("(other)",): 4800}


def test_a_bucket_counts_the_values_up_to_its_bound(metrics):
    metrics.count_results([result("a", confidence) for confidence in (0.1, 0.15, 1.0)])
    buckets = scrape(metrics, "knnstream_confidence_bucket")
    assert [buckets[bound,] for bound in ("0.1", "0.2", "0.99", "+Inf")] == [1, 2, 2, 3]
    assert scrape(metrics, "knnstream_confidence_sum") == {(): 1.25}


def test_a_partition_that_moved_away_loses_its_lag(metrics):
    metrics.show_lag({("in", 0): 5, ("in", 1): 7})
    metrics.show_lag({("in", 1): 2})
    assert scrape(metrics, "knnstream_consumer_lag") == {("1", "in"): 2}


def test_a_slow_start_is_alive_but_a_stalled_loop_is_not():
    now = 0
    health = Health(stall_seconds=10, clock=lambda: now)
    now = 1000
    assert (health.why_not_alive(), health.why_not_ready()) == ([], ["starting"])
    health.advance()
    now = 1011
    assert health.why_not_alive() == ["stalled"]


def test_an_outage_backs_off_then_steps_aside_and_is_counted_once(metrics, health):
    outage, failure = Outage(metrics, health), TryLater("Redis is down")
    waits = [outage.note(failure, now) for now in range(9)]
    assert waits == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert [outage.should_leave_group(failure, now) for now in (14, 15)] == [False, True]
    counted = {("state",): 1, ("kafka",): 0, ("registry",): 0, ("encoder",): 0}
    assert scrape(metrics, "knnstream_outages_total") == counted
    outage.end(20)
    assert health.why_not_ready() == []
    assert outage.note(failure, 21) == 0.05


@pytest.mark.parametrize(
    ("committed", "expected"),
    [(10, 20), (15, 20), (30, 30), (5, 5), (None, 3)],
    ids=["commit failed", "commit unconfirmed", "another went on", "rewound", "group deleted"],
)
def test_a_partition_repeats_nothing_unless_the_groups_offset_was_moved(committed, expected):
    progress = PartitionProgress("topic", "topic:0", read=25, acknowledged=20, committed=10)
    progress.restart(committed, fallback=3)
    assert progress.read == expected
