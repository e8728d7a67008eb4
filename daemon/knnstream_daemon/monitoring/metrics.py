"""Every metric, declared in one place. docs/metrics.md lists the same."""

import collections
import math
import time
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from operator import attrgetter
from typing import Any, get_args

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from knnstream.messages.message import Reason
from knnstream.model.model import Model
from knnstream.pipeline import STAGES, Outcome
from knnstream.results import AnsweredBy, Result, Status, UnknownReason
from knnstream.rising.topics import Topics
from knnstream.settings import ModelSettings
from knnstream.settings.differences import ANSWER_SETTINGS, flattened, spelled
from knnstream.state.replica import Replica
from knnstream_daemon.monitoring.grading import Grade, PickingTest
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.operations.rebuilding import Rebuilder
from knnstream_daemon.operations.snapshotter import Snapshotter

_STATUS_REASON_RULE = attrgetter("status", "reason", "rule")
WINDOW, LEAST_SCORED = 1000, 100
LATENCIES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
STAGE_TIMES = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
CONFIDENCES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
TOPICS_SHOWN = 10


class BatchHistogram(Collector):
    """Takes a batch of values at once, at a tenth of the cost of `Histogram.observe` for each."""

    def __init__(
        self, name: str, documentation: str, bounds: Sequence[float], registry: CollectorRegistry
    ) -> None:
        self._name = name
        self._documentation = documentation
        self._bounds = [*bounds, math.inf]
        self._counts = [0] * len(self._bounds)  # Cumulative, as Prometheus has them.
        self._sum = 0.0
        registry.register(self)

    def observe_all(self, values: Sequence[float]) -> None:
        ordered = sorted(values)
        # Replaced whole, since a scrape reads them on another thread.
        self._counts = [
            count + bisect_right(ordered, bound)
            for count, bound in zip(self._counts, self._bounds, strict=True)
        ]
        self._sum += sum(values)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = map(floatToGoString, self._bounds)
        buckets = list(zip(bounds, self._counts, strict=True))
        yield HistogramMetricFamily(self._name, self._documentation, buckets, self._sum)


class CappedSeries:
    """Gives the first `most` values of a label a series in each counter. The rest share one.

    The counters have the same series, so that one can be divided by another.
    """

    OTHER = "(other)"

    def __init__(self, counters: Sequence[Counter], most: int) -> None:
        self._counters = counters
        self._most = most
        self._values: set[str] = set()
        self._start(self.OTHER)

    def add(self, counter: Counter, value: str, count: int) -> None:
        if value not in self._values and len(self._values) < self._most:
            self._values.add(value)
            self._start(value)
        counter.labels(value if value in self._values else self.OTHER).inc(count)

    def _start(self, value: str) -> None:
        for counter in self._counters:
            counter.labels(value)


class RollingShare:
    """The share of true among the latest values.

    >>> latest = RollingShare(size=2)
    >>> latest.extend([False, False, True])
    >>> latest.share()
    0.5
    """

    def __init__(self, size: int, least: int = 1) -> None:
        self._least = least  # Of fewer values, the share is NaN.
        self._values: deque[bool] = deque(maxlen=size)

    def extend(self, values: Iterable[bool]) -> None:
        self._values.extend(values)

    def spread(self, true: int, count: int) -> None:
        """Add `count` values, with the true ones at even distances among them."""
        self.extend([at * true % count < true for at in range(count)] if true else [False] * count)

    def share(self) -> float:
        values = self._values.copy()  # this runs on the server's thread
        return sum(values) / len(values) if len(values) >= self._least else math.nan


class Registry(CollectorRegistry):
    """Makes and holds metrics whose names begin with `knnstream_`."""

    def gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"knnstream_{name}", text, labels, registry=self)

    def counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"knnstream_{name}", text, labels, registry=self)

    def histogram(self, name: str, text: str, bounds: Sequence[float], *labels: str) -> Histogram:
        return Histogram(f"knnstream_{name}", text, labels, buckets=bounds, registry=self)


class Metrics:
    def __init__(self, health: Health, max_labels: int) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.health = health
        self.registry = registry = Registry()
        ProcessCollector(registry=registry)
        gauge, counter = registry.gauge, registry.counter

        # The process
        gauge("build_info", "Always 1.", "version").labels(version("knnstream")).set(1)
        gauge("ready", "1 while /readyz passes.").set_function(lambda: not health.why_not_ready())
        gauge("loop_last_advance_timestamp_seconds", "When the loop last came round.").set_function(
            lambda: time.time() - health.seconds_since_advance()
        )
        outages = counter("outages_total", "Times that a service began to fail.", "service")
        self.outages = _series(outages, ("encoder", "kafka", "state", "registry"))

        # The stream
        self._batches = counter("batches_total", "Batches processed.")
        messages = counter("messages_total", "Messages tagged, by status.", "status")
        self._messages = _series(messages, get_args(Status))
        unknown = counter("unknown_total", "Results that are unknown, by reason.", "reason")
        self._unknown_reasons = _series(unknown, get_args(UnknownReason))
        self._labels = counter("labels_total", "Labels given, under a cap on series.", "label")
        self._rules = counter("rule_matches_total", "Results that a rule decided.", "rule")
        self._rule_series = CappedSeries([self._rules], max_labels)
        dead_letters = counter("dead_letters_total", "Dead letters, by reason.", "reason")
        self.dead_letters = _series(dead_letters, get_args(Reason))
        self.dead_letter_run = gauge("dead_letter_run", "Dead letters since the last good message.")
        self._consumer_lag = gauge("consumer_lag", "Records waiting.", "topic", "partition")
        self.offline_partitions = gauge("offline_partitions", "Input partitions without a leader.")
        self.commit_failures = counter("commit_failures_total", "Offset commits that failed.")
        self._lagging: set[tuple[str, int]] = set()
        self._latency = BatchHistogram(
            "knnstream_latency_seconds",
            "From a record's timestamp to the acknowledgement of its batch.",
            LATENCIES,
            registry,
        )
        stages = registry.histogram(
            "stage_seconds", "The time that a batch spends in each stage.", STAGE_TIMES, "stage"
        )
        self._stages = _series(stages, ("parse", *STAGES, "produce", "acknowledge"))

        # How well the model does
        self._confidence = BatchHistogram(
            "knnstream_confidence", "The best candidate's confidence.", CONFIDENCES, registry
        )
        self._corrections = counter("corrections_total", "Labels given and corrected.", "label")
        self._label_series = CappedSeries([self._labels, self._corrections], max_labels)
        self._supplied = counter("supplied_labels_total", "Labels sent where the model had none.")
        self._scored = counter("scored_total", "Fairly drawn labels, tagged before being learned.")
        self._correct = counter("scored_correct_total", "Those whose best candidate was right.")
        self.picking = PickingTest()
        self._accuracy, self._unknown = RollingShare(WINDOW, LEAST_SCORED), RollingShare(WINDOW)
        gauge("rolling_accuracy", f"Share right of the last {WINDOW} scored.").set_function(
            self._accuracy.share
        )
        gauge("rolling_unknown_share", f"Share unknown of the last {WINDOW} results.").set_function(
            self._unknown.share
        )
        self._encoded = counter("encoded_total", "Messages whose answer needed the encoder.")
        self._recently_encoded = RollingShare(WINDOW)
        gauge("rolling_encoded_share", f"Their share of the last {WINDOW} results.").set_function(
            self._recently_encoded.share
        )
        self.births = counter("births_total", "Categories that this replica discovered.")

        # What the model holds
        self._examples = gauge("examples", "Stored examples.")
        self._clusters = gauge("clusters", "Clusters of examples.")
        self._categories = gauge("categories", "Taught categories.")
        self._discovered = gauge("discovered_categories", "Active discovered categories.")
        self._novel_clusters = gauge("novel_clusters", "Clusters of novel texts.")
        self._model_version = gauge("model_version", "Teaching events applied.")
        self._journal_sequence = gauge("journal_sequence", "The last journal entry applied.")
        self._journal_lag = gauge("journal_lag", "Journal entries waiting at the last look.")
        self._snapshot_age = gauge("snapshot_age_seconds", "Age of the store's snapshot.")
        snapshots = counter("snapshots_total", "Snapshots that this replica began.", "outcome")
        self._snapshots = _series(snapshots, ("written", "failed"))
        self._snapshots_counted = dict.fromkeys(self._snapshots, 0)

        self.questions = QuestionMetrics(registry, max_labels)
        self.rising = RisingMetrics(registry)
        self.teacher = TeacherMetrics(registry)
        revisions = counter("revisions_total", "Revisions delivered.", "answered_by")
        self.revisions = _series(revisions, (*get_args(AnsweredBy), "model"))

        # The settings, and the rebuilds that they call for
        self._settings = gauge("setting", "1 for each active model setting.", "key", "value")
        self._differs = gauge("config_differs", "1 if config and state differ in a key.", "key")
        self._rebuilding = gauge("rebuilding", "1 while a new index is built or waited for.")
        self._rebuild_progress = gauge("rebuild_progress", "Share indexed by this replica.")

    def follow(self, replica: Replica, snapshotter: Snapshotter, rebuilder: Rebuilder) -> None:
        """These are read when scraped, since they matter most while the loop is held up."""
        self._journal_lag.set_function(lambda: replica.lag)
        self._snapshot_age.set_function(snapshotter.age)
        self._rebuilding.set_function(lambda: replica.needs_rebuild)
        self._rebuild_progress.set_function(lambda: rebuilder.progress)

    def show_settings(self, active: ModelSettings, differing: Collection[str]) -> None:
        self._settings.clear()
        for rule in active.rules:
            self._rule_series.add(self._rules, rule.name, 0)
        for key, value in flattened(active):
            self._settings.labels(key, _brief(value)).set(1)
            if key.removeprefix("model.") not in ANSWER_SETTINGS:
                self._differs.labels(key).set(key in differing)

    def count_batch(self, outcome: Outcome, parse_seconds: float) -> None:
        self._batches.inc()
        taught = set(outcome.taught)
        self.picking.note_traffic(r for n, r in enumerate(outcome.results) if r and n not in taught)
        self.births.inc(len(outcome.births))
        self.time_stages({"parse": parse_seconds, **outcome.seconds})

    def count_results(self, results: Sequence[Result], encoded: int = 0) -> None:
        """`encoded` is how many of the results needed the sentence encoder."""
        self._encoded.inc(encoded)
        self._recently_encoded.spread(encoded, len(results))
        answers = collections.Counter(map(_STATUS_REASON_RULE, results))
        for (status, reason, rule), count in answers.items():
            self._messages[status].inc(count)
            if reason:
                self._unknown_reasons[reason].inc(count)
            if rule:
                self._rule_series.add(self._rules, rule, count)
        for label, count in collections.Counter([x for r in results for x in r.labels]).items():
            self._label_series.add(self._labels, label, count)
        self._confidence.observe_all([r.candidates[0].confidence for r in results if r.candidates])
        if results and results[0].answers:
            self.questions.count_results(results)
        self._unknown.extend([result.status == "unknown" for result in results])

    def count_grades(self, grades: Sequence[Grade]) -> None:
        self.questions.count_grades([each for each in grades if each.question and each.is_fair])
        grades = [each for each in grades if not each.question]
        for label, count in collections.Counter(x for g in grades for x in g.corrected).items():
            self._label_series.add(self._corrections, label, count)
        self._supplied.inc(sum(not grade.was_answered for grade in grades))
        right = [grade.is_right for grade in self.picking.fair(grades)]
        self._scored.inc(len(right))
        self._correct.inc(sum(right))
        self._accuracy.extend(right)

    def time_stages(self, seconds: Mapping[str, float]) -> None:
        for stage, spent in seconds.items():
            if spent > 0:
                self._stages[stage].observe(spent)

    def time_delivery(self, timestamps_ms: Sequence[int], produced: float, at: float) -> None:
        """A record may have no timestamp, or one from a clock that runs ahead of ours."""
        self._latency.observe_all([max(0.0, at - ms / 1000) for ms in timestamps_ms if ms > 0])
        self.time_stages({"acknowledge": at - produced})

    def show_state(self, replica: Replica, snapshotter: Snapshotter) -> None:
        counts = replica.model.counts()
        self._examples.set(counts.examples)
        self.questions.show(replica.model)
        self._clusters.set(counts.clusters)
        self._categories.set(counts.categories)
        self._discovered.set(counts.discovered)
        self._novel_clusters.set(counts.novel_clusters)
        self._model_version.set(replica.model.version)
        self._journal_sequence.set(replica.position.sequence)
        for outcome, count in (("written", snapshotter.written), ("failed", snapshotter.failed)):
            self._snapshots[outcome].inc(count - self._snapshots_counted[outcome])
            self._snapshots_counted[outcome] = count

    def show_lag(self, lags: Mapping[tuple[str, int], int]) -> None:
        """Partitions that are not listed have gone to another replica, and lose their series."""
        for partition in self._lagging - lags.keys():
            self._consumer_lag.remove(*partition)
        for partition, lag in lags.items():
            self._consumer_lag.labels(*partition).set(lag)
        self._lagging = set(lags)


def _brief(setting: Any) -> str:
    """A list may be a whole dictionary, so its length and checksum stand for it."""
    if isinstance(setting, tuple | dict):
        return f"{len(setting)} ({zlib.crc32(spelled(setting).encode()):08x})" if setting else "0"
    return setting if isinstance(setting, str) else spelled(setting)


def _series(metric: Counter | Histogram, values: Sequence[str]) -> dict[str, Any]:
    """Every series exists from the start, so that `rate` sees its first increase."""
    return {value: metric.labels(value) for value in values}


class QuestionMetrics:
    """Those of the further questions. The other metrics are of the first."""

    def __init__(self, registry: Registry, max_labels: int) -> None:
        counter = registry.counter
        self._answers = counter("answers_total", "Answers, by status.", "question", "status")
        self._labels = counter(
            "answer_labels_total", "Labels given, under a cap.", "question", "label"
        )
        self._scored = counter("answers_scored_total", "Fairly drawn labels.", "question")
        self._correct = counter("answers_correct_total", "Those that it had right.", "question")
        self._examples = registry.gauge("question_examples", "Stored examples.", "question")
        self._max_labels = max_labels
        self._series: dict[str, set[str]] = {}  # The labels that have one, by question.

    def count_results(self, results: Sequence[Result]) -> None:
        answers = (each for result in results for each in (result.answers or {}).items())
        counts = collections.Counter((name, x.status, *x.labels) for name, x in answers)
        for (question, status, *labels), count in counts.items():
            self._answers.labels(question, status).inc(count)
            series = self._series.setdefault(question, set())
            for label in labels:
                if len(series) < self._max_labels:
                    series.add(label)
                self._labels.labels(question, label if label in series else CappedSeries.OTHER).inc(
                    count
                )

    def count_grades(self, grades: Sequence[Grade]) -> None:
        for grade in grades:
            self._scored.labels(grade.question).inc()
            self._correct.labels(grade.question).inc(grade.is_right)

    def show(self, model: Model) -> None:
        for question in self._series.keys() - model.questions.keys():
            del self._series[question]
            self._examples.remove(question)
        for question, own in model.questions.items():
            self._series.setdefault(question, set())
            self._examples.labels(question).set(len(own.examples))


class RisingMetrics:
    """A topic is known by its id here, since its name is users' text."""

    def __init__(self, registry: Registry) -> None:
        gauge, counter = registry.gauge, registry.counter
        self._topics = gauge("rising_topics", "Rising topics, in the whole group.", "repeats")
        self._rate = gauge("rising_topic_rate", "A topic's share of the latest messages.", "topic")
        self._usual = gauge("rising_topic_usual_rate", "Its share before it rose.", "topic")
        self._watched = gauge("rising_watched_share", "The share that this replica watches.")
        events = counter("rising_events_total", "Events that this replica has announced.", "event")
        self.events = _series(events, ("topic_rising", "topic_ended"))
        self._shown: set[str] = set()
        self.show(Topics(), watched_share=0)

    def show(self, topics: Topics, watched_share: float) -> None:
        rising = topics.rising
        repeats = sum(topic.is_repeats for topic in rising.values())
        self._topics.labels("true").set(repeats)
        self._topics.labels("false").set(len(rising) - repeats)
        self._watched.set(watched_share)
        rates = {id: topic.recent_rate(topics.clock) for id, topic in rising.items()}
        largest = set(sorted(rates, key=rates.__getitem__, reverse=True)[:TOPICS_SHOWN])
        for id in self._shown - largest:
            self._rate.remove(id)
            self._usual.remove(id)
        for id in largest:
            self._rate.labels(id).set(rates[id])
            self._usual.labels(id).set(rising[id].usual_rate)
        self._shown = largest


class TeacherMetrics:
    def __init__(self, registry: Registry) -> None:
        gauge, counter = registry.gauge, registry.counter
        calls = counter("teacher_calls_total", "Calls of the teacher, by outcome.", "outcome")
        self._calls = _series(calls, ("answered", "unusable", "rejected", "failed", "unreachable"))
        tokens = counter("teacher_tokens_total", "Tokens that the endpoint reported.", "kind")
        self._tokens = _series(tokens, ("prompt", "completion"))
        self.asked = counter("teacher_asked_total", "Messages queued for the teacher.")
        self.skipped = counter("teacher_skipped_total", "Those past the budget or the backlog.")
        self._checked = counter("teacher_checked_total", "Random asks that were answered.")
        self._agreed = counter("teacher_agreed_total", "Those that the model had answered alike.")
        self.waiting = gauge("teacher_waiting", "Messages in the whole group's queue.")
        self.calls_left = gauge("teacher_calls_left", "What is left of the group's budget today.")

    def count_call(self, outcome: str, tokens: tuple[int, int], checked: int, agreed: int) -> None:
        self._calls[outcome].inc()
        for series, count in zip(self._tokens.values(), tokens, strict=True):
            series.inc(count)
        self._checked.inc(checked)
        self._agreed.inc(agreed)


class WebMetrics:
    """Those that only `serve` has."""

    def __init__(self, registry: Registry) -> None:
        gauge, counter, histogram = registry.gauge, registry.counter, registry.histogram
        self._requests = counter("http_requests_total", "Requests answered.", "route", "status")
        self._seconds = histogram(
            "http_request_seconds", "From the headers to the end of the answer.", LATENCIES, "route"
        )
        self.requests_under_way = gauge("http_requests_under_way", "Requests not answered yet.")
        self.can_teach = gauge("can_teach", "1 while the store is available.")
        self.jobs = gauge("jobs_running", "Imports, exports and surveys under way.")
        self.review_queue = gauge("review_queue", "Messages that wait for review.")

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
