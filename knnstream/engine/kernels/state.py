"""What every kernel of the engine is given: its arrays, and scratch space."""

from dataclasses import dataclass

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array
from knnstream.engine.features import Bag
from knnstream.engine.index.layout import Index, Search
from knnstream.engine.scores.categories import Categories
from knnstream.engine.scores.vectors import Fitting


@dataclass
class State(Bundle):
    index: Index
    categories: Categories
    calibration: Array
    traffic: Array


@dataclass
class Scratch(Bundle):
    bag: Bag
    search: Search
    fitting: Fitting
    scores: Array
    best: Array
    signals: Array
    system: Array
