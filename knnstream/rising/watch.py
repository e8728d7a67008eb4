"""Watch the messages that a pipeline has tagged, and tell the topics what surges among them."""

import hashlib
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import Document
from knnstream.results import RisingTopic, TopicMessage
from knnstream.rising import MIN_MESSAGES
from knnstream.rising.rates import (
    ALARMING,
    ROWS,
    WINDOW,
    Baseline,
    Hit,
    LastingLabels,
    Probation,
    TermRates,
)
from knnstream.rising.topics import Sighting, Surge, Topics
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text

_WORD_LIFT = 3  # Less is no news for a word, though it is for a whole category.
_FIRST_MESSAGES = 400  # Fewer do not show what is usual.
# Examples are older than the traffic, and lack its everyday names. So they are dropped after this
# many messages, and until then a word must be this surprising against the traffic alone too,
_OWN_BASELINE, _ALSO_RISEN = 10_000, 10.5
_LITTLE_TRAFFIC, _LARGE = 1500, 9  # or, while there is little of that, be in this many messages.
_LOOK_AGAIN = 50  # Messages, before a surge that started no topic is looked at again.

_TYPICAL = 0.4  # A phrase must stand for this share of a label's messages to name them.
_OTHERS, _OTHERS_CHARS = 150, 200  # What is read of the messages outside the surge.


class Seen(Struct, gc=False):
    """A tagged message. `best` is its best candidate, which an `unknown` one has too."""

    document: Document
    segmented: str
    best: str
    in_doubt: bool
    label: str | None


_ERASED = Seen(Document("", ""), "", "", False, None)


class Window:
    """A ring. `is_gone` says whether an id has been forgotten."""

    def __init__(self, is_gone: Callable[[str], bool]) -> None:
        self._is_gone = is_gone
        self._rows = [_ERASED] * ROWS

    def put(self, position: int, batch: Sequence[Seen]) -> None:
        row = position % ROWS
        fitting = min(len(batch), ROWS - row)
        self._rows[row : row + fitting] = batch[:fitting]
        self._rows[: len(batch) - fitting] = batch[fitting:]

    def at(self, positions: Iterable[int]) -> list[Seen]:
        """Those that have not been erased."""
        return [seen for each in positions if (seen := self._rows[each % ROWS]) is not _ERASED]

    def message(self, position: int) -> TopicMessage | None:
        seen = self._rows[position % ROWS]
        if seen is _ERASED or self._is_gone(seen.document.id):
            return None
        return TopicMessage(seen.document.id, seen.document.text, seen.document.title, seen.label)

    def erase(self, is_gone: Callable[[str], bool]) -> None:
        self._rows = [_ERASED if is_gone(seen.document.id) else seen for seen in self._rows]


class Announcement(NamedTuple):
    position: int  # Of the message that started the topic, among those given.
    topic: RisingTopic


class Watch:
    """How messages are divided between calls of `add` changes nothing that it finds.

    `is_gone` says whether an id has been forgotten. Its message counts, but the text is dropped.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        topics: Topics,
        is_gone: Callable[[str], bool],
        min_messages: int = MIN_MESSAGES,
    ) -> None:
        self._is_gone = is_gone
        self.topics = topics
        self.analyzer = analyzer
        self._min_messages = min_messages
        self._start(TermRates())

    def start_from(self, baseline: Baseline, window: Sequence[Seen]) -> None:
        """Go on where another watch was."""
        self._start(TermRates(baseline), int(baseline.messages))
        if baseline.traffic:
            self._count_traffic_too(TermRates(baseline.traffic))
        self._count(window)
        self.doubt_baseline()

    def start_from_texts(self, segmented: Sequence[str]) -> None:
        """Take these for the usual traffic, until there is enough of the real."""
        self._start(TermRates(), _FIRST_MESSAGES)
        self._rates.take_as_usual(segmented)
        self._count_traffic_too(TermRates())
        self.doubt_baseline()

    def doubt_baseline(self) -> None:
        """Call it when the messages to come may be of another kind than those so far."""
        self._probation: Probation | None = Probation(self._rates)

    def baseline(self) -> Baseline:
        return replace(self._rates.baseline(), traffic=self._traffic and self._traffic.baseline())

    def window(self) -> list[Seen]:
        return self._window.at(self._rates.window)

    def erase(self, ids: Container[str] = ()) -> None:
        """Drop the texts that are gone, and those with these ids."""

        def is_gone(id: str) -> bool:
            return id in ids or self._is_gone(id)

        self._window.erase(is_gone)
        self.topics.erase(is_gone, self.analyzer)

    def add(self, batch: Sequence[Seen], now: float, sent_at: float) -> list[Announcement]:
        """Return the topics that these messages start, each as it was at its start."""
        found, done = [], 0
        while done < len(batch):
            self._drop_examples_when_due()
            first = self._rates.window.stop
            room = (
                min(ROWS - WINDOW, self._examples_until - first) if self._traffic else ROWS - WINDOW
            )
            part = batch[done : done + room]
            taken = 0
            all_hits = self._rates.hits(self._count(part), self.topics.by_term)
            for position, hits in groupby(all_hits, attrgetter("position")):
                if not (notable := self._notable(list(hits))):
                    continue
                self.topics.advance(position + 1 - first - taken, now)
                taken = position + 1 - first
                rates = self._rates
                if topic := self._follow(position, notable, now, sent_at):
                    found.append(Announcement(done + taken - 1, topic))
                if self._rates is not rates:  # The rest was counted against a baseline now gone.
                    part = part[:taken]
                    break
            self.topics.advance(len(part) - taken, now)
            done += len(part)
        return found

    def _start(self, rates: TermRates, counted: int = 0) -> None:
        self._ready_at = _FIRST_MESSAGES - counted
        self._rates, self._window = rates, Window(self._is_gone)
        self._probation = None
        self._traffic: TermRates | None = None
        self._lasting = LastingLabels()
        self._looked_at: dict[int, int] = {}

    def _count_traffic_too(self, traffic: TermRates) -> None:
        self._traffic = traffic
        self._examples_until = self._rates.window.stop + _OWN_BASELINE - int(traffic.usual_messages)

    def _drop_examples_when_due(self) -> None:
        if self._traffic and self._rates.window.stop >= self._examples_until:
            baseline, window = self._traffic.baseline(), self.window()
            self._start(TermRates(baseline), _FIRST_MESSAGES)
            self._count(window)

    def _count(self, batch: Sequence[Seen]) -> range:
        self._window.put(self._rates.window.stop, batch)
        texts, labels = [seen.segmented for seen in batch], [seen.best for seen in batch]
        doubts = [seen.in_doubt for seen in batch]
        if self._traffic:
            self._traffic.add(texts, labels, doubts)
        return self._rates.add(texts, labels, doubts)

    def _notable(self, hits: list[Hit]) -> list[Hit]:
        hits = [self._lasting.strengthened(hit) if hit.is_label else hit for hit in hits]
        return [hit for hit in hits if hit.term in self.topics.by_term or self._is_surge(hit)]

    def _is_surge(self, hit: Hit) -> bool:
        return (
            hit.surprise >= ALARMING
            and hit.recent >= self._min_messages
            and hit.position >= self._ready_at
            # A label that was never given before has only just been taught, or renamed.
            and (hit.expected > 0 or hit.term != self._rates.label_term(hit.position))
            and (hit.is_label or hit.recent >= _WORD_LIFT * hit.expected)
            and (hit.is_of_answer or self._rose_in_traffic(hit))
        )

    def _rose_in_traffic(self, hit: Hit) -> bool:
        if self._traffic is None:
            return True
        watched = hit.position + _OWN_BASELINE - self._examples_until
        if watched < _LITTLE_TRAFFIC and hit.recent >= _LARGE:
            return True
        age = self._rates.window.stop - 1 - hit.position
        return self._traffic.latest_surprise(hit.term, age) >= _ALSO_RISEN

    def _follow(
        self, position: int, hits: list[Hit], now: float, sent_at: float
    ) -> RisingTopic | None:
        """Give one message to its topics. If it has none, it may start one."""
        topics = self.topics
        if known := [hit.term for hit in hits if hit.term in topics.by_term]:
            # Only a repeated text is compared with each message.
            with_terms = any(topics.by_term[term].pattern for term in known)
            topics.see(self._sighting(position, position, with_terms), known, now)
            if not all(topics.by_term[term].is_category for term in known):
                return None
        surging = [hit for hit in hits if hit.term not in known and self._is_surge(hit)]
        # Words come first, since they say the most exactly what the messages are about.
        for hit in sorted(surging, key=lambda x: (x.is_label, x.is_of_answer, -x.surprise)):
            if (surge := self._surge(hit, sent_at)) is None:
                continue
            if topics.absorb(surge, now):
                return None
            holders = [position - each.age for each in surge.sightings]
            if hit.is_of_answer and not self._rates.words_rose(holders):
                continue
            others = sorted(set(self._rates.window_at(position)).difference(holders))
            if self._drops_baseline(position, others):
                return None
            own, around = self._window.at(holders), self._window.at(others)
            name_surge(surge, own, around, self.analyzer, topics.clock)
            if surge.name and (topic := topics.start(surge, now)):
                return topic.view(topics.clock)
        return None

    def _surge(self, hit: Hit, sent_at: float) -> Surge | None:
        if hit.position < self._looked_at.get(hit.term, -_LOOK_AGAIN) + _LOOK_AGAIN:
            return None
        self._note_look(hit)
        holders, window = self._rates.holders(hit), self._rates.window_at(hit.position)
        if len(holders) < 0.8 * hit.recent:  # Another term has the same place in the table.
            return None
        sightings = [self._sighting(each, hit.position) for each in holders]
        return Surge(hit.term, hit.is_label, hit.expected, len(window), sightings, sent_at)

    def _note_look(self, hit: Hit) -> None:
        if len(self._looked_at) > ROWS:
            since = hit.position - _LOOK_AGAIN
            self._looked_at = {term: at for term, at in self._looked_at.items() if at > since}
        self._looked_at[hit.term] = hit.position

    def _drops_baseline(self, position: int, others: list[int]) -> bool:
        """If it is on probation and does not fit these messages, start again from the latest."""
        if self._probation is None or position not in self._probation.span:
            return False
        # One topic may well take over the traffic, as an outage does. Several hardly at once.
        rising, clock = self.topics.rising.values(), self.topics.clock
        largest = max(rising, key=lambda topic: topic.recent_rate(clock), default=None)
        terms = largest.terms if largest else []
        outside = [each for each in others if self._rates.terms(each).isdisjoint(terms)]
        if not self._probation.is_failed_by(outside):
            return False
        first = max(self._rates.window_at(position).start, self._probation.span.start)
        latest = self._window.at(range(first, position + 1))
        self._start(TermRates())
        self._count(latest)
        return True

    def _sighting(self, position: int, latest: int, with_terms: bool = True) -> Sighting:
        terms = self._rates.terms(position) if with_terms else frozenset()
        return Sighting(self._window.message(position), terms, latest - position)


def name_surge(
    surge: Surge, own: Sequence[Seen], others: Sequence[Seen], analyzer: Analyzer, clock: int
) -> None:
    """Fill in its id and name. It gets no name if all its texts have been forgotten."""
    if not (messages := [each.message for each in surge.sightings if each.message]):
        return
    around = " ".join([seen.segmented[:_OTHERS_CHARS] for seen in others[-_OTHERS:]])

    def weigh(holders: Mapping[str, int]) -> dict[str, float]:
        """By how many of its messages hold a word, and how few of the others."""
        return {w: count * math.log(1 + 20 / (1 + around.count(w))) for w, count in holders.items()}

    name, source, support = phrase([whole_text(each) for each in messages], analyzer, weigh)
    is_sure = 2 * sum(seen.in_doubt for seen in own) < len(own)
    if surge.is_label and own[-1].best and (is_sure or support < _TYPICAL):
        surge.name = own[-1].best  # It is the category itself that rises.
    else:
        surge.name, surge.named_from = name, messages[source].id
    digest = hashlib.sha256(f"{messages[-1].id}\n{surge.term}\n{clock}".encode())
    surge.id = f"rise-{digest.hexdigest()[:6]}"
