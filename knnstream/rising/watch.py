"""Watch the messages that a pipeline has tagged, and tell the topics what surges among them."""

import hashlib
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import Document, Learn
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.messages.message import Message, erases_text
from knnstream.model.model import Model
from knnstream.pipeline import Outcome
from knnstream.results import RisingTopic, TopicMessage
from knnstream.rising import MIN_MESSAGES
from knnstream.rising.rates import (
    ALARMING,
    ROWS,
    WINDOW,
    Baseline,
    BaselineCheck,
    Hit,
    LastingLabels,
    TermRates,
)
from knnstream.rising.topics import Occurrence, Surge, Topics
from knnstream.side_fields import own_title
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text

_WORD_LIFT = 3  # A word must be this many times as frequent as usual. A label needs less.
_FIRST_MESSAGES = 400  # No topic starts until the baseline has this many messages.
# Examples lack the traffic's everyday names, so they leave the baseline after this many messages.
_OWN_BASELINE = 10_000
# Until then a word must also reach this surprise against the traffic alone.
_ALSO_RISEN = 10.5
# In the first _LITTLE_TRAFFIC messages it is enough that _LARGE of the window hold the word.
_LITTLE_TRAFFIC, _LARGE = 1500, 9
_LOOK_AGAIN = 50  # A surge that started no topic is tested again after this many messages.

_TYPICAL = 0.4  # A phrase must stand for this share of a label's messages to name them.
_OTHERS, _OTHERS_CHARS = 150, 200  # The sample of other messages that a name is set against.

_SURE = 0.9  # Below this confidence, the model is in doubt.
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 300, 10_000
_OPENING_CHARS = 250  # Enough to hold all the words of a message that are counted.


class TaggedMessage(Struct, gc=False):
    """A tagged message. `best` is its best candidate, which an `unknown` one has too."""

    document: Document
    segmented: str
    best: str
    in_doubt: bool
    label: str | None


class StartedTopic(NamedTuple):
    position: int  # Of the message that started the topic, among those given.
    topic: RisingTopic


class Watch:
    """How messages are divided between calls of `add` changes nothing that it finds.

    A message whose id `is_forgotten` still counts, but its text is dropped.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        topics: Topics,
        is_forgotten: Callable[[str], bool],
        min_messages: int = MIN_MESSAGES,
    ) -> None:
        self._is_forgotten = is_forgotten
        self.topics = topics
        self.analyzer = analyzer
        self._min_messages = min_messages
        self._latest: list[TaggedMessage | None] = []  # A ring, by position. None is erased.
        self._start(TermRates())

    def start_from(self, baseline: Baseline, window: Sequence[TaggedMessage]) -> None:
        """Resume from a stored baseline and window."""
        self._start(TermRates(baseline), int(baseline.messages))
        if baseline.traffic:
            self._count_traffic_too(TermRates(baseline.traffic))
        self._count(window)
        self.check_baseline()

    def start_from_texts(self, segmented: Sequence[str]) -> None:
        """Use these texts as the baseline, until there is enough real traffic."""
        self._start(TermRates(), _FIRST_MESSAGES)
        self._rates.take_as_usual(segmented)
        self._count_traffic_too(TermRates())
        self.check_baseline()

    def check_baseline(self) -> None:
        """Test the baseline against the next messages, which may be of another kind."""
        self._baseline_check: BaselineCheck | None = BaselineCheck(self._rates)

    def baseline(self) -> Baseline:
        return replace(self._rates.baseline(), traffic=self._traffic and self._traffic.baseline())

    def window(self) -> list[TaggedMessage]:
        return self._at(self._rates.window)

    def erase(self, ids: Container[str] = ()) -> None:
        """Drop the forgotten texts, and those with these ids."""

        def is_forgotten(id: str) -> bool:
            return id in ids or self._is_forgotten(id)

        self._latest = [None if x and is_forgotten(x.document.id) else x for x in self._latest]
        self.topics.erase(is_forgotten, self.analyzer)

    def add(self, batch: Sequence[TaggedMessage], now: float, sent_at: float) -> list[StartedTopic]:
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
                if not (notable := self._notable(hits)):
                    continue
                self.topics.advance(position + 1 - first - taken, now)
                taken = position + 1 - first
                rates = self._rates
                if topic := self._follow(position, notable, now, sent_at):
                    found.append(StartedTopic(done + taken - 1, topic))
                if self._rates is not rates:  # The baseline was reset: count the rest again.
                    part = part[:taken]
                    break
            self.topics.advance(len(part) - taken, now)
            done += len(part)
        return found

    def _start(self, rates: TermRates, counted: int = 0) -> None:
        self._ready_at = _FIRST_MESSAGES - counted
        self._rates = rates
        self._latest = [None] * ROWS
        self._baseline_check = None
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

    def _count(self, batch: Sequence[TaggedMessage]) -> range:
        for position, seen in enumerate(batch, self._rates.window.stop):
            self._latest[position % ROWS] = seen
        texts, labels = [seen.segmented for seen in batch], [seen.best for seen in batch]
        doubts = [seen.in_doubt for seen in batch]
        if self._traffic:
            self._traffic.add(texts, labels, doubts)
        return self._rates.add(texts, labels, doubts)

    def _at(self, positions: Iterable[int]) -> list[TaggedMessage]:
        return [seen for each in positions if (seen := self._latest[each % ROWS])]

    def _notable(self, hits: Iterable[Hit]) -> list[Hit]:
        notable = []
        for found in hits:
            hit = self._lasting.strengthened(found) if found.is_label else found
            if hit.term in self.topics.by_term or self._is_surge(hit):
                notable.append(hit)
        return notable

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
            topics.see(self._occurrence(position, position, with_terms), known, now)
            if len(known) == len(hits) or not all(topics.by_term[x].is_category for x in known):
                return None
        surging = [hit for hit in hits if hit.term not in known and self._is_surge(hit)]
        # Words come first, since they say the most exactly what the messages are about.
        for hit in sorted(surging, key=lambda x: (x.is_label, x.is_of_answer, -x.surprise)):
            if (surge := self._surge(hit, sent_at)) is None:
                continue
            if topics.absorb(surge, now):
                return None
            holders = [position - each.age for each in surge.occurrences]
            if hit.is_of_answer and not self._rates.words_rose(holders):
                continue
            others = sorted(set(self._rates.window_at(position)).difference(holders))
            if self._drops_baseline(position, others):
                return None
            own, around = self._at(holders), self._at(others[-_OTHERS:])
            name_surge(surge, own, around, self.analyzer, topics.clock)
            if surge.name and (topic := topics.start(surge, now)):
                return topic.view(topics.clock)
        return None

    def _surge(self, hit: Hit, sent_at: float) -> Surge | None:
        since = hit.position - _LOOK_AGAIN
        if self._looked_at.get(hit.term, since) > since:
            return None
        self._looked_at = {term: at for term, at in self._looked_at.items() if at > since}
        self._looked_at[hit.term] = hit.position
        holders, window = self._rates.holders(hit), self._rates.window_at(hit.position)
        if len(holders) < 0.8 * hit.recent:  # A hash collision with another term.
            return None
        occurrences = [self._occurrence(each, hit.position) for each in holders]
        return Surge(hit.term, hit.is_label, hit.expected, len(window), occurrences, sent_at)

    def _drops_baseline(self, position: int, others: list[int]) -> bool:
        """If the baseline is being checked and fails, start a new one from the window."""
        if self._baseline_check is None or position not in self._baseline_check.span:
            return False
        # One topic may well take over the traffic, as an outage does. Several hardly at once.
        rising, clock = self.topics.rising.values(), self.topics.clock
        largest = max(rising, key=lambda topic: topic.recent_rate(clock), default=None)
        terms = largest.terms if largest else []
        outside = [each for each in others if self._rates.terms(each).isdisjoint(terms)]
        if not self._baseline_check.is_failed_by(outside):
            return False
        first = max(self._rates.window_at(position).start, self._baseline_check.span.start)
        latest = self._at(range(first, position + 1))
        self._start(TermRates())
        self._count(latest)
        return True

    def _occurrence(self, position: int, latest: int, with_terms: bool = True) -> Occurrence:
        terms = self._rates.terms(position) if with_terms else frozenset()
        seen, message = self._latest[position % ROWS], None
        if seen and not self._is_forgotten((document := seen.document).id):
            message = TopicMessage(document.id, document.text, document.title, seen.label)
        return Occurrence(message, terms, latest - position)


def name_surge(
    surge: Surge,
    own: Sequence[TaggedMessage],
    others: Sequence[TaggedMessage],
    analyzer: Analyzer,
    clock: int,
) -> None:
    """Fill in the surge's id and name. It gets no name if all its texts have been forgotten."""
    if not (messages := [each.message for each in surge.occurrences if each.message]):
        return
    around = " ".join([seen.segmented[:_OTHERS_CHARS] for seen in others])

    def weigh(holders: Mapping[str, int]) -> dict[str, float]:
        """TF-IDF: a word weighs more if the surge's messages hold it and others do not."""
        return {w: count * math.log(1 + 20 / (1 + around.count(w))) for w, count in holders.items()}

    name, source, support = phrase([whole_text(each) for each in messages], analyzer, weigh)
    is_sure = 2 * sum(seen.in_doubt for seen in own) < len(own)
    if surge.is_label and own[-1].best and (is_sure or support < _TYPICAL):
        surge.name = own[-1].best  # It is the category itself that rises.
    else:
        surge.name, surge.named_from = name, messages[source].id
    digest = hashlib.sha256(f"{messages[-1].id}\n{surge.term}\n{clock}".encode())
    surge.id = f"rise-{digest.hexdigest()[:6]}"


def new_watch(model: Model, min_messages: int = MIN_MESSAGES) -> Watch:
    """A watch that is stored nowhere."""
    watch = Watch(Analyzer(model.settings), Topics(), model.was_forgotten, min_messages)
    start_from_examples(watch, model)
    return watch


def start_from_examples(watch: Watch, model: Model) -> None:
    """What was taught stands in for the usual traffic, so that the first messages count too."""
    examples = list(model.examples.values())
    if len(examples) >= _FEWEST_EXAMPLES:
        spread = examples[:: -(-len(examples) // _MOST_EXAMPLES)]
        watch.start_from_texts([opening(each, watch.analyzer) for each in spread])


def shortened(text: Document | Learn) -> Document:
    if type(text) is Document and len(text.text) + len(text.title) <= MAX_NOVEL_CHARS:
        return text
    return Document(text.id, text.text[:MAX_NOVEL_CHARS], text.title[:MAX_NOVEL_CHARS])


def opening(document: Document | Learn, analyzer: Analyzer) -> str:
    title = document.title and analyzer.segment(own_title(document.title)[:_OPENING_CHARS])
    return f"{title} {analyzer.segment(document.text[:_OPENING_CHARS])}"


def observe(
    watch: Watch,
    messages: Sequence[Message],
    outcome: Outcome,
    now: float,
    only: Iterable[int] | None = None,
    sent_at: float | None = None,
) -> list[StartedTopic]:
    """Watch a batch's tagged messages, or `only` those at these positions.

    Each new topic comes with the position in the batch of the message that started its topic.
    """
    positions, batch = [], []
    for position in outcome.segmented if only is None else only:
        message, result = messages[position], outcome.results[position]
        if result is None or message.document is None or position not in outcome.segmented:
            continue
        best, in_doubt = "", False
        if result.candidates:
            best, in_doubt = result.candidates[0].label, result.candidates[0].confidence < _SURE
        label = next(iter(getattr(message.teaching, "labels", ())), result.label)
        words = outcome.segmented[position][: 2 * _OPENING_CHARS]
        batch.append(TaggedMessage(shortened(message.document), words, best, in_doubt, label))
        positions.append(position)
    found = watch.add(batch, now, now if sent_at is None else sent_at)
    if any(erases_text(messages[position].teaching) for position in outcome.taught):
        watch.erase()
    return [StartedTopic(positions[each.position], each.topic) for each in found]
