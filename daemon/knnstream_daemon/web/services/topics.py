"""What the server reads from Kafka: the texts of ids that daemons saw, and messages to review."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from knnstream.errors import KnnstreamError
from knnstream.events import Relabel
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.state.journal import Marks
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.corrections.sightings import SeenMessages
from knnstream_daemon.kafka.reading import read_recent
from knnstream_daemon.threads import in_background
from knnstream_daemon.web.services.review import Review
from knnstream_daemon.web.services.shared_model import SharedModel

log = logging.getLogger("knnstream")

T = TypeVar("T")

FILL_RECORDS, TOP_UP_RECORDS = 5000, 500
_LOW = 1000  # A queue with fewer messages is filled, and any other topped up.
# Between two readings: at the least, while people review, and at the most.
_LEAST_SECONDS, _REVIEWING_SECONDS, _IDLE_SECONDS = 1.0, 10.0, 600.0


def names_kafka(config: Config) -> bool:
    """Without that, or a state that daemons have used, the server leaves Kafka alone."""
    return config.kafka != KafkaConfig()


class LabelsById:
    def __init__(self, config: Config, model: SharedModel) -> None:
        self._model = model
        self._may_scan = names_kafka(config) or model.store.serves_daemons
        self._seen = SeenMessages(config, lambda: model.settings)

    async def complete(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Give a label by id the text that a daemon saw, unless one with its id was sent here."""
        wanted: set[str] = set()
        earlier: set[str] = set()
        for message in messages:
            if isinstance(message.teaching, Relabel) and message.teaching.id not in earlier:
                wanted.add(message.teaching.id)
            earlier.update(each.id for each in (message.document, message.teaching) if each)
        if not (wanted and self._model.has_marks):
            return messages

        def narrow(pipeline: Pipeline) -> tuple[set[str], set[str], Marks]:
            ids, model = wanted - self._model.store.recent.recall(wanted).keys(), pipeline.model
            new = {id for id in ids if not (model.holds(id) or model.is_forgotten(id))}
            return ids, new if self._may_scan else set(), pipeline.replica.marks

        ids, unheard_of, marks = await self._model.write(narrow)
        found = await _aside(lambda: self._seen.find(ids, unheard_of, marks)) if ids else {}
        forgotten_at = await self._model.read(
            lambda model: {id: model.forget_times.get(id, 0) for id in found}
        )
        completed = []
        for message in messages:
            if isinstance(label := message.teaching, Relabel) and label.id in found:
                text, sent_at = found[label.id]
                if sent_at >= forgotten_at[label.id]:
                    message = replace(message, teaching=whole_example(label, text, sent_at))
            elif each := message.document or message.teaching:
                found.pop(each.id, None)  # From here on, the id means this.
            completed.append(message)
        return completed

    def close(self) -> None:
        self._seen.close()


class ReviewFeed:
    """Puts the input topic's latest messages in the review queue, often while people review."""

    def __init__(self, config: Config, model: SharedModel, review: Review) -> None:
        self._config = config
        self._model = model
        self._review = review

    async def run(self) -> None:
        review = self._review
        while not (names_kafka(self._config) or self._model.has_marks):
            await asyncio.sleep(_LEAST_SECONDS)
        review.reads_topic, idle_seconds = True, _LEAST_SECONDS
        while True:
            await self._read()
            review.topic_read_at = time.monotonic()
            review.starved.clear()
            review.fed.set()
            # A topic that gives nothing at first may soon, but is not worth reading for ever.
            idle_seconds = _IDLE_SECONDS if len(review) else min(2 * idle_seconds, _IDLE_SECONDS)
            await asyncio.sleep(_LEAST_SECONDS)
            while not self._is_due(idle_seconds):
                with suppress(TimeoutError):
                    await asyncio.wait_for(review.starved.wait(), _LEAST_SECONDS)

    def _is_due(self, idle_seconds: float) -> bool:
        review = self._review
        age = time.monotonic() - review.topic_read_at
        is_wanted = review.taken_at > review.topic_read_at and age > _REVIEWING_SECONDS
        return review.starved.is_set() or is_wanted or age > idle_seconds

    async def _read(self) -> None:
        review, settings = self._review, self._model.settings
        count = FILL_RECORDS if len(review) < _LOW else TOP_UP_RECORDS
        try:
            await review.add(await _aside(lambda: read_recent(self._config, settings, count)))
            review.topic_problem = None
        except KnnstreamError as error:
            if review.topic_problem is None:
                log.warning("the input topic cannot be read for review: %s", error)
            review.topic_problem = str(error)


async def _aside(work: Callable[[], T]) -> T:
    """Kafka may be slow to fail, which must not hold up the end of the process."""
    return await asyncio.wrap_future(in_background(work))
