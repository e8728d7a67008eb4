"""Why a text got its label: its nearest examples, and the words it shares with them."""

from collections import Counter
from collections.abc import Mapping

from knnstream.engine.scorer import Scorer
from knnstream.events import Document, Learn
from knnstream.results import Neighbor, Result
from knnstream.text.characters import PART_END, split_words

_NEIGHBORS, _TERMS = 5, 8


def explain(
    result: Result, document: Document, vector: bytes, scorer: Scorer, examples: Mapping[str, Learn]
) -> None:
    """`vector` is the document's, if its answer needed one."""
    nearest = [(examples[id], similarity) for id, similarity in scorer.neighbors(document)]
    best = result.candidates[0].label if result.candidates else None
    shown = Counter({example.id: similarity for example, similarity in nearest})
    if vector and best and scorer.meaning:  # A paraphrase may share no word with its examples.
        alike = scorer.meaning.nearest(vector, scorer.slots.number_of[best])
        shown |= Counter(dict(scorer.named(alike)))
    result.neighbors = [
        Neighbor(id, examples[id].labels[0], round(min(similarity, 1.0), 4))
        for id, similarity in shown.most_common(_NEIGHBORS)
    ]
    # The kernel leaves the text's words and codes in the order in which they first occur.
    words = dict.fromkeys(_words(scorer, document))
    weights = dict(zip(words, scorer.arrays.scratch.bag.features["weight"].tolist(), strict=False))
    supporters = [each for each in nearest if best in each[0].labels] or nearest
    shared: Counter[str] = Counter()
    for example, similarity in supporters[:_NEIGHBORS]:
        for word in dict.fromkeys(_words(scorer, example)):
            if word in weights:
                shared[word] += weights[word] ** 2 * similarity
    result.terms = [word for word, _ in shared.most_common(_TERMS)]


def _words(scorer: Scorer, document: Document | Learn) -> list[str]:
    return split_words(scorer.analyzer.read(document).rsplit(PART_END, 1)[0])
