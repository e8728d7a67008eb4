"""What the lists of several pages share: their pages, and the labels that a search offers."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

from knnstream.labels import lineage
from knnstream.model.model import Model

Row = TypeVar("Row")


class Paging(NamedTuple):
    """Page `number`, from 1, of a list of `total` rows."""

    number: int
    size: int
    total: int

    @classmethod
    def of(cls, asked: str, size: int, total: int) -> Self:
        """A page past the end becomes the last: the list may have shrunk since it was linked.

        >>> Paging.of("9", 50, 120).offset, Paging.of("x", 50, 120).offset
        (100, 0)
        """
        number = int(asked[:9]) if asked.isdecimal() else 1
        return cls(max(min(number, math.ceil(total / size)), 1), size, total)

    @property
    def pages(self) -> int:
        return math.ceil(self.total / self.size)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def cut(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows[self.offset : self.offset + self.size]


class LabelNames(NamedTuple):
    """`parents` are the levels above the labels that have no examples of their own."""

    labels: list[str]
    parents: list[str]
    separator: str

    @classmethod
    def of(cls, model: Model) -> Self:
        separator = model.settings.separator
        listed = (*model.settings.categories, *model.settings.descriptions)
        labels = {*model.taxonomy.members, *map(model.resolve, listed)}
        nodes = {node for label in labels for node in lineage(label, separator)}
        return cls(sorted(labels), sorted(nodes - labels), separator)
