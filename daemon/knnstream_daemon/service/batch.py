"""Takes a batch of Kafka records through the pipeline, and says what to produce for them."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from knnstream.meaning import encoding_threads
from knnstream.messages.fields import encode_output
from knnstream.messages.message import BadMessage, Message, Reason
from knnstream.model.model import Model
from knnstream.pipeline import Outcome, Pipeline, Span
from knnstream.results import Category, RecordSource, Result
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.corrections.resolver import CorrectionResolver
from knnstream_daemon.corrections.sightings import ConsumedTopics
from knnstream_daemon.kafka.consumer import PartitionBatch
from knnstream_daemon.kafka.parsing import Parsed, RecordParser
from knnstream_daemon.kafka.producing.records import Outgoing, dead_letter, reply
from knnstream_daemon.kafka.topics import ClusterMonitor
from knnstream_daemon.monitoring.alarms import DeadLetterAlarm
from knnstream_daemon.monitoring.grading import Grading
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.service.revising import Tagged
from knnstream_daemon.service.routing import Router
from knnstream_daemon.stores import Store

# An article takes an encoder some 25 ms, so a batch of these is answered within about a second.
_ENCODED_A_THREAD = 32


class Answers:
    """`reasons` has an item for each message: why it is a dead letter, or None."""

    def __init__(self, config: Config, model: Model) -> None:
        self._topics = config.kafka.topics
        self._result_field = config.messages.result_field
        self._router = Router(self._topics, model)
        self.outgoing: list[Outgoing] = []
        self.tagged: list[Tagged] = []
        self.reasons: list[Reason | None] = []

    def add(self, record: Any, message: Message, result: Result | None) -> None:
        """Answer a message of this Kafka record. Only the input topic's results are sent."""
        if result is not None and record.topic == self._topics.input:
            result.source = RecordSource(record.topic, record.partition, record.offset, message.row)
            try:
                value = encode_output(result, message, self._result_field)
            except BadMessage as problem:
                self.refuse(record, problem)
                return
            for topic in self._router.topics(result):
                self.outgoing.append(reply(topic, record, value, result.id))
            self.tagged.append((record, message, result))
        self.reasons.append(None)

    def refuse(self, record: Any, problem: BadMessage) -> None:
        self.outgoing.append(dead_letter(self._topics.dead_letter, record, problem))
        self.reasons.append(problem.reason)


class ProcessedBatch(NamedTuple):
    done: list[PartitionBatch]
    waiting: list[PartitionBatch]  # each begins with a label by id whose text is yet to be found
    outgoing: list[Outgoing]  # results and dead letters
    births: list[Category]
    tagged: list[Tagged]  # the messages that have a result among those


class BatchProcessor:
    def __init__(
        self,
        config: Config,
        store: Store,
        replica: Replica,
        monitor: ClusterMonitor,
        metrics: Metrics,
        alarm: DeadLetterAlarm,
    ) -> None:
        self._config = config
        parser = RecordParser(config, lambda: replica.model.settings)
        self._parse = parser.parse
        self._replica = replica
        self.pipeline = Pipeline(replica, explain=config.messages.explain)
        self.pipeline.renews = False
        self.consumed = ConsumedTopics(config.kafka, monitor, self._parse)
        self.corrections = CorrectionResolver(replica, store.recent, self.consumed)
        self.watch = SharedWatch(store, replica, config.rising, live=True)
        self._metrics = metrics
        self._alarm = alarm

    @property
    def batch_size(self) -> int:
        """The most records to read for the next batch."""
        size = self._config.daemon.batch_size
        if self._replica.model.encoding:
            return min(size, _ENCODED_A_THREAD * encoding_threads())
        return size

    def process(self, batch: Sequence[PartitionBatch]) -> ProcessedBatch:
        started = time.perf_counter()
        by_partition = [self._parse(part.records, part.progress.key) for part in batch]
        parse_seconds = time.perf_counter() - started
        done, parsed, waiting = self.corrections.resolve(batch, by_partition)
        if not done:
            return ProcessedBatch([], waiting, [], [], [])

        messages = [message for _, message in parsed if isinstance(message, Message)]
        has_rows = self._config.messages.envelope == "canal"
        spans = {part.progress.key: Span(part.start, part.end, has_rows) for part in done}
        grading = Grading(self._replica.model, messages)
        outcome = self.pipeline.process(messages, spans)
        self._watch_input(done, messages, outcome)

        self._metrics.count_batch(outcome, parse_seconds)
        if outcome.taught:
            self._metrics.count_grades(grading.grades(self._replica.model, outcome))
        # The replica that first read these messages may have died before announcing anything.
        births = outcome.births + outcome.repeated_births
        answers = self._answer(parsed, outcome)
        return ProcessedBatch(done, waiting, answers.outgoing, births, answers.tagged)

    def _watch_input(
        self, done: Sequence[PartitionBatch], messages: Sequence[Message], outcome: Outcome
    ) -> None:
        """The feedback topic is left out: what people choose to label is not the traffic."""
        topic = self._config.kafka.topics.input
        if parts := [part for part in done if part.records and part.records[0].topic == topic]:
            ends = {part.progress.key: part.end for part in parts}
            sent_at = max(part.records[-1].timestamp for part in parts) / 1000
            self.watch.observe(messages, outcome, ends, sent_at if sent_at > 0 else None)

    def _answer(self, parsed: Sequence[Parsed], outcome: Outcome) -> Answers:
        answers = Answers(self._config, self._replica.model)
        outcomes = enumerate(outcome.results)
        for record, message in parsed:
            if isinstance(message, BadMessage):
                answers.refuse(record, message)
                continue
            index, result = next(outcomes)
            if index in outcome.refused:
                answers.refuse(record, outcome.refused[index])
            else:
                answers.add(record, message, result)
        self._metrics.count_results([each[2] for each in answers.tagged], outcome.encoded)
        self._alarm.count(answers.reasons)
        return answers
