"""Allocate, grow and copy the arrays that the kernels work on. Kernels never allocate."""

from collections.abc import Mapping

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.calibration.layout import SIGNALS, new_calibration
from knnstream.engine.compiling import Array
from knnstream.engine.features import MAX_FEATURES, new_bag, pack
from knnstream.engine.index import examples, layout
from knnstream.engine.index.pool import CELL, LEDGER, Pool
from knnstream.engine.index.terms import TERM, move_terms
from knnstream.engine.kernels.converging import cells_needed, lacks_terms
from knnstream.engine.kernels.evidence import Scratch, State
from knnstream.engine.kernels.judging import RANKED
from knnstream.engine.kernels.learning import count_prior, embed_examples
from knnstream.engine.scores.categories import DRIFT, Categories
from knnstream.engine.scores.embedding import CENTROID, EMBEDDED, Embedding, new_embedding
from knnstream.engine.scores.vectors import new_fitting
from knnstream.engine.traffic.sample import Traffic
from knnstream.settings import ModelSettings
from knnstream.text.characters import TITLE_END
from knnstream.text.prior import common_words

_SLOTS_PER_TERM = 2.2  # In a term table that has just grown.
_TEMPLATES = 2**14
_BY_CATEGORY = ("sizes", "holders", "drift", "centroids")


class Arrays:
    def __init__(
        self, settings: ModelSettings, traffic: Traffic, saved: Mapping[str, Array] | None
    ) -> None:
        self._settings = settings
        self._bag = new_bag()
        self._traffic = traffic
        self._named = _empty() if saved is None else _typed(saved)
        self._parameters = _parameters(settings)
        self._assemble()
        if saved is None:
            words = common_words()
            texts = pack(TITLE_END + word for word in words)
            count_prior(self.state.index, self._bag, texts, np.array([*words.values()]))

    def total(self, name: str) -> int:
        return int(self._named["totals"][0][name])

    def make_room(self, examples: int = 0, categories: int = 0) -> None:
        """Grow whatever is too small for these many slots, or for one more example's terms."""
        named, index = self._named, self.state.index
        larger = {}
        cells = cells_needed(index)
        wanted = {"cells": cells, "examples": examples, "clusters": examples}
        for name, size in (wanted | dict.fromkeys(_BY_CATEGORY, categories)).items():
            if size > len(named[name]):
                # Untouched pages of np.zeros cost nothing, so only the part in use is copied.
                larger[name] = grown(self._in_use(name), 2 * size)
        if lacks_terms(index):
            size = int(_SLOTS_PER_TERM * self.total("terms")) + 4 * MAX_FEATURES
            larger["terms"] = np.zeros(size, TERM)
            move_terms(named["terms"], larger["terms"])
        if larger:
            named.update(larger)
            self._assemble()

    def embed_examples(self) -> None:
        """Make the embeddings and their centroids follow the traffic's present term vectors."""
        self._named["centroids"][:] = 0
        self._named["embedded"] = np.zeros(0, EMBEDDED)
        self._assemble()
        if len(self._traffic.table.entries):
            embed_examples(self.state, self.scratch)

    def in_use(self) -> dict[str, Array]:
        """The bytes of everything that a snapshot must hold, not copied."""
        return {name: self._in_use(name).view(np.uint8) for name in self._named}

    def _in_use(self, name: str) -> Array:
        sizes = {
            "cells": self._named["ledger"][0]["used"],
            "examples": self.total("example_slots"),
            "embedded": self.total("example_slots"),
            "clusters": self.total("cluster_slots"),
        } | dict.fromkeys(_BY_CATEGORY, self.total("category_slots"))
        return self._named[name][: sizes.get(name)]

    def _assemble(self) -> None:
        named = self._named
        index = layout.Index(
            pool=Pool(named["cells"], named["ledger"]),
            stored_features=named["cells"].view(layout.STORED_FEATURE),
            floats=named["cells"].view(np.float32),
            terms=named["terms"],
            examples=named["examples"],
            links=np.full(len(named["examples"]) + 1, layout.NO_SLOT, layout.LINK),
            templates=named["templates"],
            clusters=named["clusters"],
            totals=named["totals"],
            parameters=self._parameters,
        )
        examples.link_all(index)
        categories = Categories(named["sizes"], named["holders"], named["drift"])
        counts = self._traffic.counts
        self.state = State(index, categories, named["calibration"], counts, self._embedding())
        self.scratch = Scratch(
            bag=self._bag,
            search=layout.new_search(self._settings.index, len(named["examples"])),
            fitting=new_fitting(len(named["sizes"])),
            scores=np.zeros(len(named["sizes"]), np.float32),
            best=np.zeros(RANKED, CELL),
            signals=np.zeros(SIGNALS, np.float32),
            system=np.zeros((SIGNALS, SIGNALS + 1)),
        )

    def _embedding(self) -> Embedding:
        named, table = self._named, self._traffic.table
        if len(table.entries):
            named["embedded"] = grown(named["embedded"], len(named["examples"]))
        return new_embedding(table, named["embedded"], named["centroids"])


def grown(array: Array, length: int) -> Array:
    if len(array) >= length:
        return array
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _empty() -> dict[str, Array]:
    named = {
        "cells": np.zeros(1, CELL),
        "ledger": np.zeros(1, LEDGER),
        "terms": np.zeros(4 * MAX_FEATURES, TERM),
        "examples": np.zeros(0, layout.EXAMPLE),
        "templates": np.full(_TEMPLATES, layout.NO_SLOT, layout.TEMPLATE),
        "clusters": np.zeros(0, layout.CLUSTER),
        "sizes": np.zeros(0, np.int32),
        "holders": np.zeros(0, np.int32),
        "drift": np.zeros(0, DRIFT),
        "centroids": np.zeros(0, CENTROID),
        "embedded": np.zeros(0, EMBEDDED),
        "totals": np.zeros(1, layout.TOTALS),
        "calibration": new_calibration(tuning.FULL_SCORE / 2, tuning.AMPLE_LIKENESS),
    }
    named["ledger"]["used"] = 1  # A start of zero ends a chain of free blocks.
    named["totals"]["allowance"] = tuning.SLICE
    named["totals"]["free_cluster"] = layout.NO_CLUSTER
    named["totals"]["free_example"] = layout.NO_SLOT
    return named


def _typed(saved: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.frombuffer(saved[name], empty.dtype) for name, empty in _empty().items()}


def _parameters(settings: ModelSettings) -> Array:
    index = settings.index
    values = (
        index.engine == "exact",
        index.centre_threshold,
        index.member_threshold,
        index.max_cluster_size,
        index.postings_budget,
        settings.title_weight,
        settings.vector_weight,
        # Only the category vectors use n-grams.
        tuning.NGRAM_CHARS if settings.vector_weight else 0,
    )
    return np.array([values], layout.PARAMETERS)
