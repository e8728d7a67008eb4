"""Keeps the second head's arrays, and calls its kernels."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.calibration.layout import new_calibration
from knnstream.engine.compiling import Array
from knnstream.engine.features import Texts
from knnstream.engine.index.pool import CELL
from knnstream.engine.kernels.arrays import Arrays, grown
from knnstream.engine.kernels.judging import Verdicts
from knnstream.engine.meaning import kernels
from knnstream.engine.meaning.head import CATEGORY, EXAMPLE, TOTALS, VECTOR_UNIT, Head

_PREFIX = "m."  # Of the names of its saved parts.


class Meaning:
    """Each of its vectors is the last `dimensions` bytes of an example's `vector`.

    They are not saved, since the examples are: after loading, `restore` them.
    """

    def __init__(self, words: Arrays, dimensions: int, saved: Mapping[str, Any] | None) -> None:
        self._words, self._dimensions = words, dimensions
        self._named = {
            "examples": np.zeros(0, EXAMPLE),
            "categories": np.zeros(0, CATEGORY),
            "learned": np.zeros((0, dimensions), np.int64),
            "sums": np.zeros((0, dimensions), np.int64),
            "total": np.zeros(dimensions, np.int64),
            "totals": np.array([(0, 0, tuning.FIRST_TRUST)], TOTALS),
            "calibration": new_calibration(tuning.JOINT_FIRST_BAR, tuning.JOINT_AMPLE_LIKENESS),
        }
        for name, empty in self._named.items() if saved else ():
            flat = np.frombuffer(saved[_PREFIX + name], empty.dtype)  # type: ignore[index]
            self._named[name] = flat.reshape(-1, *empty.shape[1:])
        self._vectors = np.zeros((0, dimensions), np.int8)
        self._assemble()

    @property
    def is_ready(self) -> bool:
        examples = self._named["totals"][0]["examples"]
        return bool(examples and examples >= tuning.ENOUGH_VECTORS * self._words.total("examples"))

    def save(self) -> dict[str, Array]:
        self._keep_up()
        slots, categories = self._words.total("example_slots"), self._words.total("category_slots")
        sizes = {"examples": slots} | dict.fromkeys(("categories", "learned", "sums"), categories)
        return {
            _PREFIX + name: array[: sizes.get(name)].reshape(-1).view(np.uint8)
            for name, array in self._named.items()
        }

    def restore(self, vectors: Sequence[bytes]) -> None:
        """Take back the vector of each slot, which is empty if there is none."""
        self._vectors[: len(vectors)] = self._as_rows(vectors)

    def judge(self, texts: Texts, vectors: Sequence[bytes], mode: int, out: Verdicts) -> None:
        self._keep_up()
        rows = self._as_rows(vectors)
        kernels.judge(self._joint, self._words.scratch, self._head, texts, rows, mode, out)

    def nearest(self, vector: bytes, category: int) -> list[tuple[int, float]]:
        """The slots of a category's examples that are closest in meaning, with their cosines."""
        examples, query = self._head.examples, self._as_rows([vector])[0].astype(np.float32)
        slots = np.flatnonzero(
            (examples["categories"][:, 0] == category) & (examples["factor"] > 0)
        )
        scales = examples["factor"][slots] / (VECTOR_UNIT * (np.linalg.norm(query) or 1))
        cosines = self._vectors[slots].astype(np.float32) @ query * scales
        return [
            (int(slots[at]), float(cosines[at]))
            for at in np.argsort(-cosines)[: tuning.NEAREST + 1]
        ]

    def learn(self, slot: int, vector: bytes) -> None:
        """Follow the word model, which has an example with this vector in the slot."""
        self.forget(slot)
        if vector:
            self._vectors[slot] = self._as_rows([vector])[0]
            kernels.learn(self._joint, self._head, slot)

    def forget(self, slot: int) -> None:
        self._keep_up()
        if self._head.examples[slot]["factor"]:
            kernels.forget(self._head, slot)
            self._head.examples[slot] = self._vectors[slot] = 0

    def follow(self, visits: int, changed: float) -> None:
        self._keep_up()
        fair_examples = self._words.state.calibration[0]["fair_examples"]
        self._named["calibration"][0]["fair_examples"] = fair_examples
        kernels.follow(self._joint, self._words.scratch, self._head, visits, changed)

    def merge(self, source: int, target: int) -> None:
        """Follow the word model, in which one category has been added to another."""
        self._keep_up()
        head, examples = self._head, self._head.examples
        is_label = np.arange(examples["categories"].shape[1]) < examples["labels"][:, None]
        of_both = (np.isin(examples["categories"], (source, target)) & is_label).sum(axis=1) > 1
        vectors = {int(slot): self._vectors[slot].tobytes() for slot in np.flatnonzero(of_both)}
        for slot in vectors:
            self.forget(slot)
        examples["categories"][examples["categories"] == source] = target
        for sums in (head.learned, head.sums, head.categories.view((np.int64, 2))):
            sums[target] += sums[source]
            sums[source] = 0
        for slot, vector in vectors.items():
            self.learn(slot, vector)

    def clear_category(self, number: int) -> None:
        """Before a category's number is used again, drop what others have pushed against it."""
        self._keep_up()
        head = self._head
        if head.learned[number].any():
            head.examples["coefficients"][head.examples["categories"] == number] = 0
            head.learned[number] = head.categories[number] = 0

    def _as_rows(self, vectors: Sequence[bytes]) -> Array:
        size = self._dimensions
        joined = bytearray().join(vector[-size:] or bytes(size) for vector in vectors)
        return np.frombuffer(joined, np.int8).reshape(-1, size)

    def _keep_up(self) -> None:
        if self._followed is not self._words.state:  # Its arrays have grown.
            self._assemble()

    def _assemble(self) -> None:
        state, named = self._words.state, self._named
        # The last record stays blank, and stands for a text that is no example.
        slots, categories = len(state.index.examples) + 1, len(state.categories.sizes)
        named["examples"] = grown(named["examples"], slots)
        self._vectors = grown(self._vectors, slots)
        for name in ("categories", "learned", "sums"):
            named[name] = grown(named[name], categories)
        self._followed = state
        self._joint = dataclasses.replace(state, calibration=named["calibration"])
        self._head = Head(
            examples=named["examples"],
            vectors=self._vectors,
            categories=named["categories"],
            learned=named["learned"],
            sums=named["sums"],
            total=named["total"],
            totals=named["totals"],
            mean=np.zeros(self._dimensions, np.int64),
            query=np.zeros(self._dimensions, np.int64),
            scores=np.zeros(categories),
            rivals=np.zeros(tuning.MAX_RIVALS, CELL),
        )
