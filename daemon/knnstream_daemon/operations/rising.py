"""A state's rising topics: watching for them with other processes, listing and adopting them."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec import Struct, msgpack

from knnstream.engine.fingerprint import fingerprint
from knnstream.errors import KnnstreamError
from knnstream.events import Learn
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Outcome, Pipeline
from knnstream.results import RisingTopic
from knnstream.rising.rates import Baseline
from knnstream.rising.topics import QUIET_SECONDS, DraftTopics, Sampler, SavedTopics, Topics
from knnstream.rising.watch import (
    TaggedMessage,
    Watch,
    observe,
    opening,
    shortened,
    start_from_examples,
)
from knnstream.state.replica import Replica
from knnstream.text import Analyzer
from knnstream_daemon.config.schema import RisingConfig, StateConfig
from knnstream_daemon.operations.opening import open_state
from knnstream_daemon.stores import Store

log = logging.getLogger("knnstream")

SHARE_SECONDS = 1.0
BASELINE_SECONDS = 60.0
PATIENCE_SECONDS = 5.0  # A topic ends only after the other processes have had time to share.


class _SavedWatch(Struct):
    """The window is stored as ids. Its texts are found among the examples and recent texts."""

    fingerprint: str
    baseline: Baseline
    window: list[tuple[str, str, bool, str | None]]  # An id, and the rest of a `TaggedMessage`.
    load: float
    load_at: float


class SharedWatch:
    """Call `observe` after each batch, `poll` between batches, and `close` at the end.

    A `live` one takes a fair sample of heavy traffic. A failure of the store is logged and not
    raised, since tagging does not depend on this.
    """

    def __init__(self, store: Store, replica: Replica, config: RisingConfig, *, live: bool) -> None:
        self.enabled = config.enabled
        self.is_failing = False
        self.sampler = Sampler()
        self.topics = DraftTopics(SavedTopics(), PATIENCE_SECONDS if live else 0)
        self._store, self._replica, self._config, self._live = store, replica, config, live
        self._version, self._stored = "", b""
        self._ends: dict[str, int] = {}  # How far each partition has been watched.
        self._settings, self._fingerprint = replica.model.settings, ""
        self._next_share = self._next_baseline = 0.0
        self._watched = self._saved_at = 0  # Messages watched: now, and at the last save.
        if self.enabled:
            self._begin()
            self.share()

    def observe(
        self,
        messages: Sequence[Message],
        outcome: Outcome,
        ends: Mapping[str, int] | None = None,
        sent_at: float | None = None,
    ) -> list[RisingTopic]:
        """Return the topics that these messages start.

        With `ends`, the next offsets of partitions, only those are watched, and no record twice.
        `sent_at` is when the latest message was produced.
        """
        if not self.enabled:
            return []
        now = time.time()
        positions = range(len(messages)) if ends is None else self._unwatched(messages, ends)
        if self._live:
            positions = self.sampler.pick(positions, now)
        self._watched += len(positions)
        found = observe(self._watch, messages, outcome, now, positions, sent_at)
        return [each.topic for each in found]

    def poll(self) -> None:
        """A live one's new topics are in the store when this returns, unless the store fails."""
        if not self.enabled:
            return
        now, settings = time.monotonic(), self._replica.model.settings
        if settings is not self._settings and fingerprint(settings) != self._fingerprint:
            self._begin()  # With another segmentation, every word would seem new.
        self._settings = settings
        is_eager = self._live and not self.is_failing
        if now >= self._next_share or (is_eager and self.topics.has_new_topic):
            self.share()
        if now >= self._next_baseline or (is_eager and self._watched > 2 * self._saved_at + 100):
            self._save_baseline()

    def close(self) -> None:
        if self.enabled:
            self.share()
            self._save_baseline()

    def share(self) -> bool:
        """Merge this process's changes with those in the store. Return whether that worked."""
        self._next_share = time.monotonic() + SHARE_SECONDS
        return self._attempt(self._share)

    def _share(self) -> None:
        while True:
            version, saved = self._store.rising.read_topics(self._version)
            if not version:  # The store has none, so this process's topics are written.
                self._stored = _content(saved)
            elif version != self._version:
                self._stored = _content(saved)
                self.topics = self._watch.topics = self.topics.rebased_on(saved)
            self._version = version
            self.topics.advance(0, time.time())
            self.topics.drop_expired(time.time())
            self._watch.erase()
            saved = self.topics.saved()
            if (content := _content(saved)) == self._stored:
                break
            if written := self._store.rising.write_topics(saved, replaces=version):
                self._version, self._stored = written, content
                break
        self.topics.mark_stored()

    def _begin(self) -> None:
        replica = self._replica
        self._settings = replica.model.settings
        self._fingerprint = fingerprint(self._settings)
        self._watch = Watch(
            Analyzer(self._settings),
            self.topics,
            lambda id: replica.model.was_forgotten(id),
            self._config.min_messages,
        )
        self._is_restored = False
        self._attempt(self._restore)
        if not self._is_restored:
            start_from_examples(self._watch, replica.model)

    def _restore(self) -> None:
        try:
            saved = msgpack.decode(self._store.rising.read_baseline(), type=_SavedWatch)
        except msgspec.DecodeError:  # There is none, or it is another release's.
            return
        if saved.fingerprint != self._fingerprint:
            return
        examples, window = self._replica.model.examples, []
        recent = self._store.recent.recall({id for id, *_ in saved.window})
        for id, best, in_doubt, label in saved.window:
            if text := recent.get(id) or examples.get(id):
                document = shortened(text)
                segmented = opening(document, self._watch.analyzer)
                window.append(TaggedMessage(document, segmented, best, in_doubt, label))
        self._watch.start_from(saved.baseline, window)
        self.sampler, self._is_restored = Sampler(saved.load, saved.load_at), True

    def _save_baseline(self) -> None:
        if self._watched == self._saved_at:
            return
        self._next_baseline = time.monotonic() + BASELINE_SECONDS
        window = [(s.document.id, s.best, s.in_doubt, s.label) for s in self._watch.window()]
        load = self.sampler.load, self.sampler.at
        body = msgpack.encode(_SavedWatch(self._fingerprint, self._watch.baseline(), window, *load))
        if self._attempt(lambda: self._store.rising.write_baseline(body)):
            self._saved_at = self._watched

    def _unwatched(self, messages: Sequence[Message], ends: Mapping[str, int]) -> Sequence[int]:
        if not ends.keys() <= self._ends.keys():
            self._watch.check_baseline()
            self.topics.restart_quiet_time(time.time())
        firsts = {key: self._ends.get(key, 0) for key in ends}
        self._ends |= {key: max(end, firsts[key]) for key, end in ends.items()}
        return [
            position
            for position, message in enumerate(messages)
            if message.offset >= firsts.get(message.partition, math.inf)
        ]

    def _attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except KnnstreamError as error:
            if not self.is_failing:
                log.warning("rising topics are not being stored: %s", error)
            self.is_failing = True
        else:
            self.is_failing = False
        return not self.is_failing


def _content(saved: SavedTopics) -> bytes:
    """What is compared to skip a write. The clock counts only while a topic is rising."""
    is_rising = any(topic.ended_at is None for topic in saved.topics)
    return msgpack.encode(saved if is_rising else saved.topics)


def list_topics(store: Store, model: Model) -> list[RisingTopic]:
    """Those that are rising, and then those that ended in the last week; the latest first."""
    topics = Topics(store.rising.read_topics()[1], patience=QUIET_SECONDS)
    topics.advance(0, time.time())
    topics.drop_expired(time.time())
    topics.erase(model.was_forgotten, Analyzer(model.settings))  # The store may be a minute behind.
    return topics.views(model.resolve)


def read_with_topics(config: StateConfig) -> tuple[Model, list[RisingTopic]]:
    """A copy of a state or backup as it is now, to look at. A backup holds no topics."""
    with open_state(config) as (store, replica):
        return replica.model, list_topics(store, replica.model) if replica.journal is store else []


def find_topic(store: Store, model: Model, id: str) -> RisingTopic | None:
    return next((topic for topic in list_topics(store, model) if topic.id == id), None)


def adopt_topic(store: Store, pipeline: Pipeline, id: str, events: Sequence[Learn]) -> None:
    """Teach the events of an `adoption`, and note that on the topic."""
    pipeline.teach(events)
    store.rising.change_topics(lambda topics: topics.note_adoption(id, events))
