"""Score each example as if it had never been learned, to find wrong labels and weak categories."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from knnstream.engine.engine import VARIANT_SIMILARITY, HeldOut
from knnstream.errors import InputError
from knnstream.evaluation.intervals import wilson
from knnstream.events import FIRST, NOBODY, Learn, Origin, Relabel, addressed
from knnstream.labels import lineage
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.review.search import Example, SimilarExample, stored_example
from knnstream.state.steps import Steps

_STEP = 32  # Examples.
SuspectReason = Literal["overruled", "outvoted"]
Neighbors = list[tuple[str, float]]  # Ids and similarities.

# A slip puts a text far from its label, while a hard case has some neighbours of its own kind.
_OWN_WEIGHT, _NEAREST_OWN_WEIGHT, _RIVAL_WEIGHT = 3.0, 2.0, 2.0
_ABSTAINERS = 0.05  # So that a few distant neighbours do not count as a whole vote.
_LEAST_SUSPICION = 0.75
_SHOWN = 3


class Doubt(NamedTuple):
    """What speaks against a label. It holds no text, so it may outlive a forget."""

    suspicion: float
    id: str
    labels: tuple[str, ...]
    suggested: tuple[str, ...]
    reason: SuspectReason
    confidence: float
    evidence: Neighbors


def outvoted(example: Learn, held: HeldOut, examples: Mapping[str, Learn]) -> Doubt | None:
    """The others clearly prefer another label."""
    if not held.labels or (rival := held.labels[0]) in example.labels:
        return None
    labelled = [(id, similarity, examples[id].labels) for id, similarity in held.neighbors]
    against = [(id, similarity) for id, similarity, labels in labelled if rival in labels]
    own = set(example.labels)
    backing = [similarity for _, similarity, labels in labelled if not own.isdisjoint(labels)]
    turnout = _ABSTAINERS + sum(similarity for _, similarity in held.neighbors)
    lead = held.scores[0] - held.own
    suspicion = (
        lead
        + _RIVAL_WEIGHT * sum(similarity for _, similarity in against) / turnout
        - _OWN_WEIGHT * math.sqrt(sum(backing) / turnout)
        - _NEAREST_OWN_WEIGHT * max(backing, default=0.0)
    )
    if suspicion < _LEAST_SUSPICION:
        return None
    facts = example.id, example.labels, (rival,)
    return Doubt(suspicion, *facts, "outvoted", held.confidence, against[:_SHOWN])


def overruled(
    example: Learn, neighbors: Neighbors, later: Container[str], examples: Mapping[str, Learn]
) -> Doubt | None:
    """A `later` example with nearly the same text has other labels, and so decides that text."""
    for id, similarity in neighbors:
        if similarity < VARIANT_SIMILARITY:
            break
        if id in later:
            if set(labels := examples[id].labels) == set(example.labels):
                break
            alike = round(min(similarity, 1.0), 4)
            # It does little harm where it is, so it is listed after those that are outvoted.
            facts = example.id, example.labels, labels
            return Doubt(alike * _LEAST_SUSPICION, *facts, "overruled", alike, [(id, alike)])
    return None


class Suspect(Example):
    """An example whose label may be wrong.

    `outvoted`: the other examples would give this text another label.
    `overruled`: a later example with the same text, or nearly so, has other labels.
    """

    suggested: tuple[str, ...]
    reason: SuspectReason
    confidence: float  # In the suggestion; if `overruled`, how alike the two texts are.
    evidence: list[SimilarExample]  # The nearest examples that have the suggested label.


class Quality(Struct):
    """How well a category, with all below it, is told from the others. None is not known."""

    examples: int
    precision: float | None
    recall: float | None
    confused_with: str | None  # The label that its examples most often get instead.


class Tally:
    """Counts an example for each node above its labels.

    >>> tally = Tally("/")
    >>> tally.add(("a/x",), ["a/y"])
    >>> tally.quality()["a"].recall, tally.quality()["a/x"]
    (1.0, Quality(examples=1, precision=None, recall=0.0, confused_with='a/y'))
    """

    def __init__(self, separator: str) -> None:
        self._lineage = functools.cache(lambda label: lineage(label, separator))
        self._given, self._predicted, self._both = Counter[str](), Counter[str](), Counter[str]()
        self._instead: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.examples = self._right = 0

    def add(self, given: Sequence[str], ranking: Sequence[str]) -> None:
        """An example is taken to get as many of its best labels as it was given."""
        wanted, got = self._nodes(given), self._nodes(ranking[: len(given)])
        self.examples += 1
        self._right += bool(ranking) and ranking[0] in given
        for node in got:
            self._predicted[node] += 1
        for node in wanted:
            self._given[node] += 1
            if node in got:
                self._both[node] += 1
            elif ranking and ranking[0] not in given:
                self._instead[node][ranking[0]] += 1

    def accuracy(self) -> float | None:
        return _share(self._right, self.examples)

    def quality(self) -> dict[str, Quality]:
        return {
            node: Quality(
                examples=count,
                precision=_share(self._both[node], self._predicted[node]),
                recall=_share(self._both[node], count),
                confused_with=next(
                    (label for label, _ in self._instead[node].most_common(1)), None
                ),
            )
            for node, count in sorted(self._given.items())
        }

    def _nodes(self, labels: Sequence[str]) -> set[str]:
        return {node for label in labels for node in self._lineage(label)}


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


class Survey(Struct):
    """The findings. They hold no text, so they can be kept while the model goes on."""

    examples: int = 0  # Those that were scored.
    accuracy: float | None = None
    quality: dict[str, Quality] = {}  # For each node of the taxonomy.
    doubts: list[Doubt] = []  # The gravest first.

    @property
    def interval(self) -> tuple[float, float]:
        """Of the accuracy, at 95%."""
        return wilson(round((self.accuracy or 0) * self.examples), self.examples)

    def without_gone(self, model: Model) -> Self:
        """A copy in which no category is taken for one that has gone since."""
        quality = {
            node: each
            if each.confused_with in model.taxonomy.members
            else replace(each, confused_with=None)
            for node, each in self.quality.items()
        }
        return replace(self, quality=quality)

    def open_doubts(self, model: Model) -> list[Doubt]:
        """The gravest first, but for those that have been dealt with since the survey."""
        resolve = functools.cache(lambda labels: tuple(map(model.resolve, labels)))

        def is_open(doubt: Doubt) -> bool:
            example, suggested = model.examples.get(doubt.id), resolve(doubt.suggested)
            if example is None or set(example.labels) != set(resolve(doubt.labels)):
                return False
            if doubt.reason == "outvoted" and doubt.id in model.checks.kept:
                return False
            if suggested[0] not in model.taxonomy.members or set(suggested) == set(example.labels):
                return False
            return not doubt.evidence or any(_evidence(model, doubt, suggested[0]))

        return list(filter(is_open, self.doubts))

    def open_suspects(self, model: Model, limit: int | None = 1000) -> list[Suspect]:
        if limit is not None and limit < 0:
            raise InputError("limit must not be negative")
        return [_suspect(model, doubt) for doubt in self.open_doubts(model)[:limit]]


def _suspect(model: Model, doubt: Doubt) -> Suspect:
    example, suggested = model.examples[doubt.id], tuple(map(model.resolve, doubt.suggested))
    evidence = [SimilarExample.near(*each) for each in _evidence(model, doubt, suggested[0])]
    shown = example.id, example.text, example.title, example.labels
    return Suspect(*shown, suggested, doubt.reason, doubt.confidence, evidence)


def _evidence(model: Model, doubt: Doubt, label: str) -> Iterator[tuple[Learn, float]]:
    for id, similarity in doubt.evidence:
        if (other := model.examples.get(id)) and label in other.labels:
            yield other, similarity


def surveying(model: Model) -> Steps[Survey]:
    ids = list(model.examples)[::-1]
    tally, doubts, later = Tally(model.settings.separator), [], set[str]()
    for start in range(0, len(ids), _STEP):
        yield start, len(ids)
        examples = model.examples
        part = [id for id in ids[start : start + _STEP] if id in examples]
        for id, held in zip(part, model.engine.held_out(part), strict=True):
            example = examples[id]
            if held:
                tally.add(example.labels, held.labels)
                doubt = None if id in model.checks.kept else outvoted(example, held, examples)
                doubt = doubt or overruled(example, held.neighbors, later, examples)
            else:
                latest = model.engine.latest_copy(id)
                doubt = overruled(example, [(latest, 1.0)], examples, examples)
            if doubt:
                doubts.append(doubt)
            later.add(id)
    doubts.sort(key=attrgetter("suspicion"), reverse=True)
    return Survey(tally.examples, tally.accuracy(), tally.quality(), doubts)


def keep(pipeline: Pipeline, *ids: str, origin: Origin = NOBODY, question: str = FIRST) -> None:
    """Say that the labels of suspects are right. They are no longer listed, until they change."""
    pipeline.replica.catch_up()
    examples = [stored_example(pipeline.model.of(question), id) for id in ids]
    pipeline.teach([addressed(Relabel(x.id, x.labels, origin=origin), question) for x in examples])
