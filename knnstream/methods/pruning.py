"""Sample pruning for a live model: which examples would go, and what that would cost."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from knnstream.events import Document, Forget, Learn
from knnstream.methods.examples import first_classes, rank_within
from knnstream.methods.information import InformationKNN
from knnstream.model import Model
from knnstream.settings import ModelSettings

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000


def surplus(examples: Sequence[Learn], method: InformationKNN) -> list[Learn]:
    """Return the examples that are not among the `method.keep` best of any of their categories."""
    owners = [example for example in examples for _ in example.labels]
    labels = [label for example in examples for label in example.labels]
    if not labels or np.bincount(classes := first_classes(labels)).max() <= method.keep:
        return []
    method.fit(_documents(owners), labels)
    # The method sets aside a text with none of its words. Such a one still fills an empty place.
    ranks = np.full(len(labels), len(labels))
    ranks[method.rows_] = method.ranks_
    kept = np.flatnonzero(rank_within(classes, ranks) < method.keep)
    return _without(examples, (owners[row] for row in kept.tolist()))


class Trial:
    """Holds some examples out, learns the rest, and prunes copies of that model."""

    def __init__(self, examples: Sequence[Learn], settings: ModelSettings) -> None:
        size = min(int(HELD_OUT_SHARE * len(examples)), MAX_HELD_OUT)
        self.held_out = random.Random(0).sample(examples, size)
        self._rest = _without(examples, self.held_out)
        self._model = Model(settings)
        self._model.apply(self._rest)

    def accuracy(self, method: InformationKNN | None = None) -> float:
        """Return how often the best candidate is right after pruning by `method`, if any."""
        model = self._model
        if method:
            model = Model.thaw(model.freeze())
            model.apply(Forget(example.id) for example in surplus(self._rest, method))
        results = model.tag(_documents(self.held_out))
        right = sum(
            best.label in example.labels
            for example, result in zip(self.held_out, results, strict=True)
            for best in result.candidates[:1]
        )
        return right / len(self.held_out)


def _without(examples: Sequence[Learn], unwanted: Iterable[Learn]) -> list[Learn]:
    ids = {example.id for example in unwanted}
    return [example for example in examples if example.id not in ids]


def _documents(examples: Sequence[Learn]) -> list[Document]:
    return [Document(example.id, example.text, example.title) for example in examples]
