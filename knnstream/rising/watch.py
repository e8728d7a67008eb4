"""Watch the messages that a pipeline has tagged, and tell the topics what surges among them."""

import hashlib
import math
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from knnstream.events import Document
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.results import RisingTopic, TopicMessage
from knnstream.rising import MIN_MESSAGES
from knnstream.rising.lasting import LastingLabels
from knnstream.rising.probation import Probation
from knnstream.rising.rates import ALARMING, ROWS, WINDOW, Baseline, Hit, TermRates
from knnstream.rising.topics import Sighting, Surge, Topics
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text

_WORD_LIFT = 3  # Less is no news for a word, though it is for a whole category.
_FIRST_MESSAGES = 400  # Fewer do not show what is usual.
_LOOK_AGAIN = 50  # Messages, before a surge that started no topic is looked at again.


class Seen(NamedTuple):
    """A tagged message. `best` is its best candidate, which an `unknown` one has too."""

    document: Document
    segmented: str
    best: str
    in_doubt: bool
    label: str | None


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
        self._count(window)
        self.doubt_baseline()

    def start_from_texts(self, segmented: Sequence[str]) -> None:
        """Take these for the usual traffic, until there is enough of the real."""
        self._start(TermRates(), _FIRST_MESSAGES)
        self._rates.take_as_usual(segmented)
        self.doubt_baseline()

    def doubt_baseline(self) -> None:
        """Call it when the messages to come may be of another kind than those so far."""
        self._probation: Probation | None = Probation(self._rates)

    def baseline(self) -> Baseline:
        return self._rates.baseline()

    def window(self) -> list[Seen]:
        held = [self._ring[position % ROWS] for position in self._rates.window]
        return [seen for seen in held if seen is not _BLANK]

    def erase(self, ids: Container[str] = ()) -> None:
        """Drop the texts that are gone, and those with these ids."""

        def is_gone(id: str) -> bool:
            return id in ids or self._is_gone(id)

        for row, seen in enumerate(self._ring):
            if seen is not _BLANK and is_gone(seen.document.id):
                self._ring[row] = _BLANK
        self.topics.erase(is_gone, self.analyzer)

    def add(self, batch: Sequence[Seen], now: float, sent_at: float) -> list[Announcement]:
        """Return the topics that these messages start, each as it was at its start."""
        found, done = [], 0
        while done < len(batch):
            part, first = batch[done : done + ROWS - WINDOW], self._rates.window.stop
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
        self._rates, self._ring = rates, [_BLANK] * ROWS
        self._probation = None
        self._lasting = LastingLabels()
        self._looked_at: dict[int, int] = {}

    def _count(self, batch: Sequence[Seen]) -> range:
        for position, seen in enumerate(batch, self._rates.window.stop):
            self._ring[position % ROWS] = seen
        _, segmented, labels, doubts, _ = zip(*batch, strict=True) if batch else [()] * 5
        return self._rates.add(segmented, labels, doubts)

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
        )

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
        for hit in sorted(
            hits, key=lambda each: (each.is_label, each.is_of_answer, -each.surprise)
        ):
            if hit.term in known or not self._is_surge(hit):
                continue
            if position < self._looked_at.get(hit.term, -_LOOK_AGAIN) + _LOOK_AGAIN:
                continue
            self._note_look(hit)
            holders, window = self._rates.holders(hit), self._rates.window_at(position)
            if len(holders) < 0.8 * hit.recent:  # Another term has the same place in the table.
                continue
            sightings = [self._sighting(each, position) for each in holders]
            surge = Surge(hit.term, hit.is_label, hit.expected, len(window), sightings, sent_at)
            if topics.absorb(surge, now):
                return None
            if hit.is_of_answer and not self._rates.words_rose(holders):
                continue
            others = sorted(set(window).difference(holders))
            if self._probation and self._fails(self._probation, position, others):
                latest = [
                    self._ring[each % ROWS] for each in window if each in self._probation.span
                ]
                self._start(TermRates())
                self._count(latest)
                return None
            if self._name(surge, hit, others) and (topic := topics.start(surge, now)):
                return topic.view(topics.clock)
        return None

    def _note_look(self, hit: Hit) -> None:
        if len(self._looked_at) > ROWS:
            since = hit.position - _LOOK_AGAIN
            self._looked_at = {term: at for term, at in self._looked_at.items() if at > since}
        self._looked_at[hit.term] = hit.position

    def _fails(self, probation: Probation, position: int, others: list[int]) -> bool:
        if position not in probation.span:
            return False
        # One topic may well take over the traffic, as an outage does. Several hardly at once.
        topics = self.topics
        largest = max(
            topics.rising.values(), key=lambda x: x.recent_rate(topics.clock), default=None
        )
        terms = largest.terms if largest else []
        outside = [each for each in others if self._rates.terms(each).isdisjoint(terms)]
        return probation.is_failed_by(outside)

    def _sighting(self, position: int, latest: int, with_terms: bool = True) -> Sighting:
        seen, message = self._ring[position % ROWS], None
        id, text, title = seen.document.id, seen.document.text, seen.document.title
        if seen is not _BLANK and not self._is_gone(id):
            message = TopicMessage(id, text[:MAX_NOVEL_CHARS], title[:MAX_NOVEL_CHARS], seen.label)
        terms = self._rates.terms(position) if with_terms else frozenset()
        return Sighting(message, terms, latest - position)

    def _name(self, surge: Surge, hit: Hit, others: list[int]) -> bool:
        """Return whether it got a name: it gets none if all its texts are gone."""
        messages = [each.message for each in surge.sightings if each.message]
        around = " ".join([self._ring[each % ROWS].segmented[:200] for each in others[-150:]])

        def weigh(holders: Mapping[str, int]) -> dict[str, float]:
            """By how many of its messages hold a word, and how few of the window's others."""
            return {
                word: count * math.log(1 + 20 / (1 + around.count(word)))
                for word, count in holders.items()
            }

        ring = [self._ring[(hit.position - each.age) % ROWS] for each in surge.sightings]
        if hit.is_label and 2 * sum(seen.in_doubt for seen in ring) < len(ring):
            surge.name = ring[-1].best  # It is the category itself that rises.
        else:
            texts = [whole_text(each) for each in messages]
            surge.name, source = phrase(texts, self.analyzer, weigh)
            surge.named_from = messages[source].id if surge.name else ""
        digest = hashlib.sha256(
            f"{ring[-1].document.id}\n{surge.term}\n{self.topics.clock}".encode()
        )
        surge.id = f"rise-{digest.hexdigest()[:6]}"
        return bool(surge.name)


_BLANK = Seen(Document("", ""), "", "", False, None)
