"""What every kernel of the engine is given: its arrays, and scratch space."""

from typing import NamedTuple

from knnstream.engine.compiling import Array
from knnstream.engine.features import Bag
from knnstream.engine.index.layout import Index, Search
from knnstream.engine.scores.vectors import Fitting


class State(NamedTuple):
    index: Index  # type: ignore[assignment]  # It hides tuple.index.
    categories: Array
    calibration: Array
    signs: Array
    traffic: Array


class Scratch(NamedTuple):
    bag: Bag
    search: Search
    fitting: Fitting
    scores: Array
    best: Array
    signals: Array
    system: Array
