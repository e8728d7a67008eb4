"""Look into the engine, for review and explanations: raw scores, left-out examples, neighbours."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels import judging
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.events import Document, Learn
from knnstream.results import CANDIDATES, Neighbor, Result
from knnstream.text.characters import PART_END, split_words

_SHOWN_NEIGHBORS, _SHOWN_TERMS = 5, 8


class Assessment(NamedTuple):
    best: str  # Empty if no category has any evidence.
    lead: float  # Of the best score over the next. About 2 for a text that was taught.
    is_taught: bool  # Whether an example has the very same words.


def assess(scorer: Scorer, read: Sequence[Document]) -> list[Assessment]:
    """How sure the engine is of texts, in its raw scores, which need no calibration."""
    labels, found = scorer.slots.labels, []
    for start in range(0, len(read), CHUNK):
        part = read[start : start + CHUNK]
        verdicts = scorer.judge(part)
        summaries = verdicts.summaries[["ranked", "top", "lead", "copy"]][: len(part)].tolist()
        firsts = verdicts.categories[: len(part), 0].tolist()
        found += [
            Assessment(labels[first] if ranked else "", top * lead, copy != NO_SLOT)
            for (ranked, top, lead, copy), first in zip(summaries, firsts, strict=True)
        ]
    return found


class HeldOut(NamedTuple):
    """What the model would say of a stored example if it had never learned it."""

    labels: list[str]  # The best categories, best first.
    scores: list[float]
    confidence: float  # In the best one.
    own: float  # The score of the best of the example's own labels.
    neighbors: list[tuple[str, float]]  # Ids and similarities, nearest first.


def held_out(scorer: Scorer, example: Learn) -> HeldOut | None:
    """None for an example with no words, or with a later copy in front of it."""
    slots, scratch = scorer.slots, scorer.arrays.scratch
    slot = slots.slot_of.get(example.id)
    if slot is None or not scorer.arrays.state.index.examples[slot]["words"]:
        return None
    judging.judge_left_out(scorer.arrays.state, scratch, slot, verdicts := scorer.verdicts)
    summary = verdicts.summaries[0]
    best = scratch.best[: min(summary["ranked"], CANDIDATES)].tolist()
    return HeldOut(
        labels=[slots.labels[number] for number, _ in best],
        scores=[score for _, score in best],
        confidence=float(verdicts.confidences[0, 0]) if best else 0.0,
        own=max(float(scratch.scores[slots.number_of[label]]) for label in example.labels),
        neighbors=scorer.found_neighbors(summary["neighbors"]),
    )


def latest_copy(scorer: Scorer, example: Learn) -> str:
    """The id of the latest example with the very same words. Empty if there are no words."""
    text = scorer.slots.shortened.get(example.id, example.text)
    verdicts = scorer.judge([Document(example.id, text, example.title)])
    slot = int(verdicts.summaries[0]["copy"])
    return "" if slot == NO_SLOT else scorer.slots.ids[slot]


def explain(
    result: Result, document: Document, vector: bytes, scorer: Scorer, examples: Mapping[str, Learn]
) -> None:
    """Add the nearest examples and the words shared with them. `vector` may be empty."""
    nearest = [(examples[id], similarity) for id, similarity in scorer.neighbors(document)]
    best = result.candidates[0].label if result.candidates else None
    shown = Counter({example.id: similarity for example, similarity in nearest})
    if vector and best and scorer.meaning:  # A paraphrase may share no word with its examples.
        alike = scorer.meaning.nearest(vector, scorer.slots.number_of[best])
        shown |= Counter(dict(scorer.named(alike)))
    result.neighbors = [
        Neighbor(id, examples[id].labels[0], round(min(similarity, 1.0), 4))
        for id, similarity in shown.most_common(_SHOWN_NEIGHBORS)
    ]
    # The kernel leaves the text's words and codes in the order in which they first occur.
    words = dict.fromkeys(_words(scorer, document))
    weights = dict(zip(words, scorer.arrays.scratch.bag.features["weight"].tolist(), strict=False))
    supporters = [each for each in nearest if best in each[0].labels] or nearest
    shared: Counter[str] = Counter()
    for example, similarity in supporters[:_SHOWN_NEIGHBORS]:
        for word in dict.fromkeys(_words(scorer, example)):
            if word in weights:
                shared[word] += weights[word] ** 2 * similarity
    result.terms = [word for word, _ in shared.most_common(_SHOWN_TERMS)]


def _words(scorer: Scorer, document: Document | Learn) -> list[str]:
    return split_words(scorer.analyzer.read(document).rsplit(PART_END, 1)[0])
