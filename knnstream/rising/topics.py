"""Make topics of surges, follow them, and end them. It is given the time, and does no I/O.

`DraftTopics` and `Sampler` let several processes watch one stream.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from knnstream.events import Learn
from knnstream.results import RisingTopic, TopicMessage
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text

KEPT_MESSAGES, KEPT_CHARS = 100, 20_000
SERIES_STEP = 100  # Messages per point of the series. It doubles as the series grows.
_SERIES_POINTS = 40
_RATE_OVER = 500  # A topic's rate is its share of this many messages.
_COPY_OVERLAP, _MOSTLY_COPIES = 0.6, 0.7

TopicStatus = Literal["rising", "ended"]

MAX_RISING, MAX_KEPT = 30, 60
QUIET_MESSAGES = 500  # A topic ends after this many that are not about it,
QUIET_SECONDS = 3 * 86_400  # or after this long, should the traffic stop.
KEPT_SECONDS = 7 * 86_400  # after its end
_MAX_TERMS = 16
_SHARP_LIFT = 8  # The messages of a term that rose this much are nearly all about its topic.

HOURLY_MESSAGES = 30_000


class Topic(Struct):
    """Its messages are those that hold one of its `terms`. A clock counts the messages watched."""

    id: str
    name: str
    named_from: str  # The id of the message that the name was cut from.
    terms: list[int]  # The first is the one that started it.
    is_category: bool  # One of the terms is a label.
    pattern: frozenset[int]  # If it began as copies of one text, that text's terms.
    usual_rate: float
    started_at: float
    origin: int  # The clock at which `counts` starts, with a point for each `step` messages.
    step: int = SERIES_STEP
    counts: list[int] = []
    copies: int = 0
    messages: dict[str, TopicMessage] = {}  # The latest, by id.
    chars: int = 0
    seen: int = 0  # The clock, and the time, of its latest message.
    seen_at: float = 0.0
    ended_at: float | None = None
    adopted_as: str | None = None
    announced: TopicStatus | None = None  # The last event that Kafka has acknowledged.

    @property
    def status(self) -> TopicStatus:
        return "rising" if self.ended_at is None else "ended"

    @property
    def is_repeats(self) -> bool:
        return self.copies >= _MOSTLY_COPIES * sum(self.counts)

    def add(self, message: TopicMessage | None, terms: frozenset[int], clock: int) -> None:
        """Count a message. One that has been forgotten is None."""
        if clock - self.origin > self.step * len(self.counts):
            self.extend_to(clock)
        self.counts[max(0, clock - 1 - self.origin) // self.step] += 1
        self.copies += is_copy(terms, self.pattern)
        if message:
            self.drop(message.id)
            self.messages[message.id] = message
            self.chars += len(message.text) + len(message.title)
            while len(self.messages) > KEPT_MESSAGES or self.chars > KEPT_CHARS:
                self.drop(next(iter(self.messages)))

    def drop(self, id: str) -> None:
        if message := self.messages.pop(id, None):
            self.chars -= len(message.text) + len(message.title)

    def extend_to(self, clock: int) -> None:
        while clock - self.origin > self.step * _SERIES_POINTS:
            self.counts = [sum(self.counts[at : at + 2]) for at in range(0, len(self.counts), 2)]
            self.step *= 2
        self.counts += [0] * (-((self.origin - clock) // self.step) - len(self.counts))

    def recent_rate(self, clock: int) -> float:
        self.extend_to(clock)
        first = max(0, clock - _RATE_OVER - self.origin) // self.step
        return sum(self.counts[first:]) / max(1, clock - self.origin - first * self.step)

    def view(self, clock: int, resolve: Callable[[str], str] = str) -> RisingTopic:
        """`resolve` gives the present name of a label."""
        size, points = sum(self.counts), max(1, _RATE_OVER // self.step)
        if self.ended_at is None:
            rate = self.recent_rate(clock)
            series = [count / self.step for count in self.counts[:-1]]
            # The last point is not full yet, so it is given the rate of the latest step's worth.
            missing = self.origin + len(self.counts) * self.step - clock
            series.append((self.counts[-1] + missing * (series or [0])[-1]) / self.step)
        else:
            series = [count / self.step for count in self.counts]
            rate = max(sum(series[at : at + points]) for at in range(len(series))) / points
        given = Counter(message.label for message in self.messages.values())
        labels = Counter[str]()
        for label in filter(None, given):
            labels[resolve(label)] += given[label]
        return RisingTopic(
            id=self.id,
            name=self.name,
            status=self.status,
            repeats=self.is_repeats,
            size=size,
            rate=round(rate, 5),
            usual_rate=round(self.usual_rate, 5),
            labels=dict(labels.most_common()),
            series=[round(each, 5) for each in series],
            started_at=self.started_at,
            ended_at=self.ended_at,
            adopted_as=self.adopted_as and resolve(self.adopted_as),
            messages=list(self.messages.values()),
        )


def is_copy(terms: frozenset[int], pattern: frozenset[int]) -> bool:
    """Whether a message is the pattern's text, but for a number or a name."""
    return bool(pattern) and len(terms & pattern) >= _COPY_OVERLAP * max(len(terms), len(pattern))


class Occurrence(Struct, frozen=True, gc=False):
    """A message with its terms, `age` messages ago. It is None if it has been forgotten."""

    message: TopicMessage | None
    terms: frozenset[int]
    age: int = 0


class Surge(Struct):
    """A term that came far more often than `expected` in the last `window` messages."""

    term: int
    is_label: bool
    expected: float
    window: int
    occurrences: list[Occurrence]
    sent_at: float  # When the latest of them was produced.
    id: str = ""  # `name_surge` fills in these three before it starts a topic.
    name: str = ""
    named_from: str = ""

    @property
    def lift(self) -> float:
        return len(self.occurrences) / max(self.expected, 0.1)


class SavedTopics(Struct):
    clock: int = 0
    topics: list[Topic] = []


class Topics:
    """The rising topics and those that ended lately. `clock` counts the messages watched.

    No topic ends within `patience` seconds of its latest message, since other processes may not
    have stored theirs yet.
    """

    def __init__(self, saved: SavedTopics | None = None, patience: float = 0) -> None:
        saved = saved or SavedTopics()
        self.clock = saved.clock
        self.by_id = {topic.id: topic for topic in saved.topics}
        self._patience = patience
        # Ordered by latest message, so that `advance` need only look at the first.
        by_quiet = sorted(saved.topics, key=lambda topic: topic.seen)
        self.rising = {topic.id: topic for topic in by_quiet if topic.ended_at is None}
        self.by_term = {term: topic for topic in self.rising.values() for term in topic.terms}

    def saved(self) -> SavedTopics:
        return SavedTopics(self.clock, list(self.by_id.values()))

    def views(self, resolve: Callable[[str], str]) -> list[RisingTopic]:
        """Those that are rising, and then the others; of each, the latest first."""
        ordered = sorted(self.by_id.values(), key=lambda each: each.ended_at is None)
        return [topic.view(self.clock, resolve) for topic in reversed(ordered)]

    def advance(self, messages: int, now: float) -> None:
        """Count messages as watched, and end the topics that have been quiet for long enough."""
        self.clock += messages
        while topic := next(iter(self.rising.values()), None):
            waited = now - topic.seen_at
            is_quiet = self.clock - topic.seen > QUIET_MESSAGES
            has_waited = waited >= self._patience or len(self.rising) == MAX_RISING
            if not (is_quiet and has_waited) and waited < QUIET_SECONDS:
                break
            topic.extend_to(min(self.clock, topic.seen + QUIET_MESSAGES))
            topic.ended_at = now
            del self.rising[topic.id]
            for term in topic.terms:
                del self.by_term[term]

    def restart_quiet_time(self, now: float) -> None:
        """Keep topics from ending while redelivered messages, from before them, are read."""
        for topic in self.rising.values():
            topic.seen_at = now

    def drop_expired(self, now: float) -> None:
        for topic in list(self.by_id.values()):
            if topic.ended_at is not None and now - topic.ended_at > KEPT_SECONDS:
                del self.by_id[topic.id]

    def see(self, occurrence: Occurrence, raised: Sequence[int], now: float) -> None:
        """Give a message to the topics of those of its terms that are `raised`."""
        for id in dict.fromkeys(self.by_term[term].id for term in raised if term in self.by_term):
            self._add(self.rising[id], [occurrence], now)

    def absorb(self, surge: Surge, now: float) -> bool:
        """Whether known topics explain a surge. The closest one may add the surge's term."""
        if owner := self.by_term.get(surge.term):  # Another process has found it too.
            self._add(owner, _missing_from(owner, surge), now)
            return True
        shares: dict[str, list[Occurrence]] = {}
        held = frozenset[int]().union(*[each.terms for each in surge.occurrences])
        for topic in self.by_id.values():
            # A replica that lags behind the others comes upon their topic after it has ended.
            is_open = topic.ended_at is None or surge.sent_at < topic.ended_at
            if is_open and not (held.isdisjoint(topic.terms) or self._stands_out(surge, topic)):
                shares[topic.id] = [
                    each for each in surge.occurrences if not each.terms.isdisjoint(topic.terms)
                ]
        covered = {each.age for inside in shares.values() for each in inside}
        if not covered or 2 * len(covered) < len(surge.occurrences) - surge.expected:
            return False
        topic = self.by_id[max(shares, key=lambda id: len(shares[id]))]
        # Only the first term counts here, or a topic would creep from one subject to the next.
        with_first = sum(topic.terms[0] in each.terms for each in surge.occurrences)
        is_alike = 2 * with_first >= len(surge.occurrences) and surge.lift >= _SHARP_LIFT
        # The first word to be noticed may have risen only because its whole category has.
        is_whole = surge.is_label and topic.id in self.rising and not topic.is_category
        is_whole = is_whole and topic.recent_rate(self.clock) < 2 * surge.lift * topic.usual_rate
        if (is_alike or is_whole) and topic.id in self.rising and len(topic.terms) < _MAX_TERMS:
            topic.terms.append(surge.term)
            if is_whole:
                topic.is_category, topic.usual_rate = True, surge.expected / surge.window
            self.by_term[surge.term] = topic
            self._add(topic, _missing_from(topic, surge), now)
        return True

    def start(self, surge: Surge, now: float) -> Topic | None:
        """Make a topic of a surge that none has absorbed, unless there are too many."""
        if len(self.rising) == MAX_RISING:
            return None
        if len(self.by_id) == MAX_KEPT:
            ended = [each for each in self.by_id.values() if each.ended_at is not None]
            del self.by_id[min(ended, key=lambda each: each.announced != "ended").id]
        id = surge.id
        while id in self.by_id:  # Six hex digits collide within some thousands of topics.
            id = f"rise-{hashlib.sha256(id.encode()).hexdigest()[:6]}"
        topic = Topic(
            id=id,
            name=surge.name,
            named_from=surge.named_from,
            terms=[surge.term],
            is_category=surge.is_label,
            pattern=_repeated_terms(surge.occurrences),
            usual_rate=surge.expected / surge.window,
            started_at=now,
            origin=self.clock - -(-surge.window // SERIES_STEP) * SERIES_STEP,
        )
        self.by_id[topic.id] = self.rising[topic.id] = self.by_term[surge.term] = topic
        self._add(topic, surge.occurrences, now)
        return topic

    def note_adoption(self, id: str, examples: Sequence[Learn]) -> None:
        if topic := self.by_id.get(id):
            topic.adopted_as = label = examples[0].labels[0]
            for taught in {example.id for example in examples} & topic.messages.keys():
                topic.messages[taught] = structs.replace(topic.messages[taught], label=label)

    def erase(self, is_forgotten: Callable[[str], bool], analyzer: Analyzer) -> None:
        """Drop these messages, and any name that was cut from one."""
        for topic in self.by_id.values():
            for id in list(filter(is_forgotten, topic.messages)):
                topic.drop(id)
            # Rename it if its name's source is forgotten, or if it has no name but has texts.
            is_nameless = topic.messages and not topic.name
            if is_forgotten(topic.named_from) if topic.named_from else is_nameless:
                left = list(topic.messages.values())
                topic.name, source, _ = phrase([whole_text(each) for each in left], analyzer)
                topic.named_from = left[source].id if topic.name else ""
                topic.pattern = topic.pattern if left else frozenset()

    def _add(self, topic: Topic, occurrences: Iterable[Occurrence], now: float) -> None:
        for each in occurrences:
            topic.add(each.message, each.terms, self.clock - each.age)
        topic.seen, topic.seen_at = self.clock, now
        self.rising[topic.id] = self.rising.pop(topic.id)

    def _stands_out(self, surge: Surge, topic: Topic) -> bool:
        """Whether it is a small, sharp subject of its own inside a category that is rising."""
        if not topic.is_category or topic.ended_at is not None:
            return False
        rate = topic.recent_rate(self.clock)
        is_sharp = surge.lift * topic.usual_rate > 3 * rate
        return is_sharp and 4 * len(surge.occurrences) < rate * surge.window


def _missing_from(topic: Topic, surge: Surge) -> list[Occurrence]:
    return [x for x in surge.occurrences if x.message and x.message.id not in topic.messages]


def _repeated_terms(occurrences: list[Occurrence]) -> frozenset[int]:
    """The terms of the text that most of the messages are copies of, if there is one."""
    holders = Counter(chain.from_iterable(each.terms for each in occurrences))
    pattern = frozenset(term for term, count in holders.items() if 2 * count > len(occurrences))
    copies = sum(is_copy(each.terms, pattern) for each in occurrences)
    return pattern if 2 * copies > len(occurrences) else frozenset()


class DraftTopics(Topics):
    """A process's copy of the shared topics. If another writes first, it redoes its changes."""

    def __init__(self, saved: SavedTopics, patience: float) -> None:
        super().__init__(saved, patience)
        self.has_new_topic = False  # A topic has started since `mark_stored`.
        self._changes: list[Callable[[Topics], object]] = []

    def rebased_on(self, saved: SavedTopics) -> "DraftTopics":
        newer = DraftTopics(saved, self._patience)
        for change in self._changes:
            change(newer)
        return newer

    def mark_stored(self) -> None:
        """Drop the pending changes, once the store has them."""
        self.has_new_topic, self._changes = False, []

    def advance(self, messages: int, now: float) -> None:
        if messages:
            self._changes.append(lambda topics: topics.advance(messages, now))
        super().advance(messages, now)

    def restart_quiet_time(self, now: float) -> None:
        self._changes.append(lambda topics: topics.restart_quiet_time(now))
        super().restart_quiet_time(now)

    def see(self, occurrence: Occurrence, raised: Sequence[int], now: float) -> None:
        self._changes.append(lambda topics: topics.see(occurrence, raised, now))
        super().see(occurrence, raised, now)

    def absorb(self, surge: Surge, now: float) -> bool:
        if absorbed := super().absorb(surge, now):
            self._changes.append(lambda topics: topics.absorb(surge, now))
        return absorbed

    def start(self, surge: Surge, now: float) -> Topic | None:
        # Another process may have started the same topic meanwhile.
        self._changes.append(lambda topics: topics.absorb(surge, now) or topics.start(surge, now))
        self.has_new_topic = True
        return super().start(surge, now)


class Sampler:
    """Picks all messages up to about `HOURLY_MESSAGES` an hour, and a random share of any more.

    So at 5,000 a second the window is a minute long, not a tenth of a second, and chance raises
    no more alarms in an hour than it does at 8 a second.
    """

    def __init__(self, load: float = 0.0, at: float = 0.0) -> None:
        self.load, self.at = load, at  # A count of messages that decays over an hour, as of `at`.
        self._random = np.random.default_rng()

    @property
    def share(self) -> float:
        return HOURLY_MESSAGES / max(self.load, HOURLY_MESSAGES)

    def pick(self, positions: Sequence[int], now: float) -> Sequence[int]:
        self.load = self.load * math.exp(min(0.0, self.at - now) / 3600) + len(positions)
        self.at = now
        if self.share == 1:
            return positions
        picked = np.flatnonzero(self._random.random(len(positions)) < self.share)
        return [positions[each] for each in picked.tolist()]
