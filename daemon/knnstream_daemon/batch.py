"""Steps 1 to 4 for Kafka's records: parses them, runs the pipeline and says what to produce."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from knnstream.events import Document, Forget, Learn
from knnstream.fields import encode_result
from knnstream.messages import BadMessage, Message, Parser, TeachingMode
from knnstream.pipeline import Outcome, Pipeline, Span
from knnstream.replica import Replica
from knnstream.results import Category, Source
from knnstream_daemon.config import Config
from knnstream_daemon.corrections import CorrectionResolver
from knnstream_daemon.kafka.consumer import PartitionBatch
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.kafka.records import (
    MAX_KEY_AND_HEADER_BYTES,
    Outgoing,
    dead_letter,
    envelope_size,
    reply,
)
from knnstream_daemon.monitoring.alarms import DeadLetterAlarm
from knnstream_daemon.monitoring.grading import Grading
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.stores.recent import RecentMessages

_ENVELOPE_TOO_LARGE = f"the key and headers are larger than {MAX_KEY_AND_HEADER_BYTES} bytes"


class ProcessedBatch(NamedTuple):
    done: list[PartitionBatch]
    waiting: list[PartitionBatch]  # each begins with a label by id whose text is yet to be found
    outgoing: list[Outgoing]  # results and dead letters
    births: list[Category]


class BatchProcessor:
    def __init__(
        self,
        config: Config,
        replica: Replica,
        recent: RecentMessages,
        monitor: ClusterMonitor,
        metrics: Metrics,
        alarm: DeadLetterAlarm,
    ) -> None:
        self._topics = config.kafka.topics
        self._messages = config.messages
        self._replica = replica
        self._pipeline = Pipeline(replica, explain=config.messages.explain)
        self.corrections = CorrectionResolver(config.kafka, replica, recent, monitor, self._parse)
        self._metrics = metrics
        self._alarm = alarm

    def process(self, batch: Sequence[PartitionBatch]) -> ProcessedBatch:
        started = time.perf_counter()
        by_partition = [self._parse(part.records, part.progress.key) for part in batch]
        parse_seconds = time.perf_counter() - started
        done, parsed, waiting = self.corrections.resolve(batch, by_partition)
        if not done:
            return ProcessedBatch([], waiting, [], [])

        records = [record for part in done for record in part.records]
        messages = [message for message in parsed if isinstance(message, Message)]
        spans = {part.progress.key: Span(part.start, part.end) for part in done}
        grading = Grading(self._replica.model, messages)
        outcome = self._pipeline.process(messages, spans)

        self._metrics.count_batch(outcome, parse_seconds)
        if outcome.taught:
            self._metrics.count_grades(grading.grades(self._replica.model, outcome))
        return ProcessedBatch(done, waiting, self._answer(records, parsed, outcome), outcome.births)

    def _parse(self, records: Sequence[Any], partition_key: str) -> list[Message | BadMessage]:
        if not records:
            return []
        teaching = self._teaching(records[0].topic)
        separator = self._replica.model.settings.separator
        parse = Parser(self._messages.fields, separator, teaching, self._messages.copy).parse
        parsed: list[Message | BadMessage] = []
        for record in records:
            try:
                if envelope_size(record) > MAX_KEY_AND_HEADER_BYTES:
                    raise BadMessage("too_large", _ENVELOPE_TOO_LARGE)
                message = parse(record.value, partition_key, record.offset)
            except BadMessage as problem:
                parsed.append(problem)
                continue
            if isinstance(message.teaching, Learn | Forget):
                message.teaching = _dated(message.teaching, record.timestamp)
            if teaching == "feedback" and isinstance(learn := message.teaching, Learn):
                # Tagged only to measure accuracy: its result is not sent.
                message.document = Document(learn.id, learn.text, learn.title)
            parsed.append(message)
        return parsed

    def _teaching(self, topic: str) -> TeachingMode:
        if topic == self._topics.feedback:
            return "feedback"
        return "on" if self._messages.teach and not self._topics.feedback else "off"

    def _answer(
        self, records: Sequence[Any], parsed: Sequence[Message | BadMessage], outcome: Outcome
    ) -> list[Outgoing]:
        topics = self._topics
        outgoing, results = [], []
        reasons: list[str | None] = []
        outcomes = enumerate(outcome.results)
        for record, message in zip(records, parsed, strict=True):
            if isinstance(message, Message):
                index, result = next(outcomes)
                problem = outcome.refused.get(index)
                if result is not None and record.topic == topics.input:
                    result.source = Source(record.topic, record.partition, record.offset)
                    value = encode_result(result, message.copied)
                    outgoing.append(reply(topics.output, record, value))
                    results.append(result)
            else:
                problem = message
            if problem is not None:
                outgoing.append(dead_letter(topics.dead_letter, record, problem))
            reasons.append(None if problem is None else problem.reason)
        self._metrics.count_results(results)
        self._alarm.count(reasons)
        return outgoing


def _dated(event: Learn | Forget, timestamp: int) -> Learn | Forget:
    """A forget was dated when it was parsed. A later date, from a wrong clock, would bar its id."""
    if timestamp <= 0 or 0 < event.sent_at < timestamp:
        return event
    return replace(event, sent_at=timestamp)
