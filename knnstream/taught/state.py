"""What every kernel of the engine is given: its arrays, and scratch space."""

from typing import NamedTuple

from knnstream.compiling import Array
from knnstream.index.layout import Index, Search
from knnstream.taught.vectors import Fitting
from knnstream.text.features import Bag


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
