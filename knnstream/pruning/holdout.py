"""Estimate what pruning would cost in accuracy."""

import random
from collections.abc import Iterable, Sequence

from knnstream.events import Document, Learn
from knnstream.model.model import Model
from knnstream.settings import ModelSettings

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000


class Holdout:
    """Splits examples into `test` and `train`, and scores models of what is left of `train`."""

    def __init__(self, examples: Sequence[Learn], settings: ModelSettings) -> None:
        size = min(int(HELD_OUT_SHARE * len(examples)), MAX_HELD_OUT)
        self.test = random.Random(0).sample(examples, size)
        held_out = {example.id for example in self.test}
        self.train = [example for example in examples if example.id not in held_out]
        self._settings = settings

    def accuracy(self, without: Iterable[Learn] = ()) -> float:
        """How often the best candidate is right on `test` once these examples are pruned."""
        gone, model = {example.id for example in without}, Model(self._settings)
        model.apply(example for example in self.train if example.id not in gone)
        results = model.tag([Document(each.id, each.text, each.title) for each in self.test])
        pairs = zip(self.test, results, strict=True)
        right = [best.label in each.labels for each, got in pairs for best in got.candidates[:1]]
        return sum(right) / len(self.test)
