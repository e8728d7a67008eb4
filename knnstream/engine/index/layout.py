"""The arrays of the index, and the scratch space of a search."""

from dataclasses import dataclass

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, inlined
from knnstream.engine.features import MAX_FEATURES
from knnstream.engine.index.pool import CELL, ROW, Pool
from knnstream.settings import IndexSettings

# An example's feature. It takes the place of a CELL in the pool; 65535 is a weight of one.
STORED_FEATURE = np.dtype([("term", "u4"), ("count", "i2"), ("weight", "u2")])

EXAMPLE = np.dtype(
    [
        ("features", ROW),  # Its `words` words come first, then its n-grams.
        ("coefficients", ROW),  # Its `labels` categories come first. A free slot has none.
        ("words", "i4"),
        ("labels", "i4"),
        ("word_scale", "f4"),  # Brings the words alone to unit length.
        ("cluster", "i4"),
        ("signature", "i8"),
        ("taught_at", "i8"),  # By the clock in TOTALS, which counts labels.
        ("fair", "i2"),  # Whether it was labelled without regard to the answer it got.
        ("corrects", "i2"),  # Whether the other examples gave it a wrong answer.
        ("next_free", "i4"),
    ]
)
NO_SLOT = -1
LINK = np.dtype([("first", "i4"), ("next", "i4")])
# Thousands of examples may differ only in a number, and no search finds the corrected one of them.
TEMPLATE = np.dtype([("corrected", "i4")])
CLUSTER = np.dtype([("members", ROW), ("centre", ROW), ("next_free", "i8")])
NO_CLUSTER = -1

TOTALS = np.dtype(
    [
        ("examples", "i8"),
        ("example_slots", "i8"),
        ("free_example", "i8"),
        ("clusters", "i8"),
        ("cluster_slots", "i8"),
        ("free_cluster", "i8"),
        ("terms", "i8"),
        ("categories", "i8"),
        ("category_slots", "i8"),
        ("features", "i8"),  # Of all examples together.
        ("moved", "i8"),  # Categories: see scores/drift.py.
        ("clock", "i8"),
        ("sampled", "i8"),  # Messages in the window of the traffic.
        (
            "trust",
            "f8",
        ),  # In the term vectors: what audits have added to the log-odds of their share.
        # For kernels/converging.py.
        ("visits_due", "f8"),
        ("skew", "f8"),  # The share of the model that has changed otherwise than by a mixed stream.
        ("allowance", "i8"),
        ("visits", "i8"),
        ("last_visit", "i8"),  # The count of visits at which it gives up.
        ("cursor", "i8"),
    ]
)

PARAMETERS = np.dtype(
    [
        ("exact", "i8"),
        ("centre_threshold", "f8"),
        ("member_threshold", "f8"),
        ("max_cluster_size", "i8"),
        ("postings_budget", "i8"),
        ("title_weight", "i8"),
        ("vector_weight", "f8"),
        ("ngram_chars", "i8"),
    ]
)

_GOLDEN = 0x9E3779B9  # Steps of this share of 2**32 spread evenly over any number of slots.


@dataclass
class Index(Bundle):
    pool: Pool
    stored_features: Array  # The pool's cells, seen as STORED_FEATURE.
    floats: Array  # The same, seen as two floats each.
    terms: Array
    examples: Array
    links: Array  # From a signature to its example.
    templates: Array
    clusters: Array
    totals: Array
    parameters: Array


@dataclass
class Search(Bundle):
    """Scratch space. Nothing in it outlives one message."""

    word_table: Array  # A hash table from a word to its weight.
    heaviest: Array  # Words of a query or of a centre.
    sums: Array  # A running similarity for each cluster or example. Zero between searches.
    touched: Array
    opened: Array
    neighbors: Array


@inlined
def next_slot(index: Index, cursor: int) -> tuple[int, int]:
    """Move a cursor on, and give the slot that it points to, which may be free."""
    cursor = (cursor + _GOLDEN) & 0xFFFFFFFF
    return cursor, (cursor * index.totals[0].example_slots) >> 32


def new_search(settings: IndexSettings, slots: int) -> Search:
    return Search(
        word_table=np.zeros(8 * MAX_FEATURES, CELL),
        heaviest=np.zeros(tuning.HEAVIEST_WORDS, CELL),
        sums=np.zeros(slots, np.float32),
        touched=np.zeros(slots + 1, np.uint32),
        opened=np.zeros(settings.clusters_opened, CELL),
        neighbors=np.zeros(settings.neighbors, CELL),
    )
