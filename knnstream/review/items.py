"""What is shown to a person: a message to label, or a stored example."""

from typing import Self

from msgspec import Struct

from knnstream.events import Learn
from knnstream.results import Candidate


class ReviewItem(Struct, omit_defaults=True):
    """A message that is worth labelling. A `random` pick serves to measure accuracy."""

    id: str
    text: str
    random: bool
    candidates: list[Candidate]
    title: str = ""


class Example(Struct):
    id: str
    text: str
    title: str
    labels: tuple[str, ...]

    @classmethod
    def of(cls, example: Learn) -> Self:
        return cls(example.id, example.text, example.title, example.labels)


class SimilarExample(Example):
    similarity: float

    @classmethod
    def near(cls, example: Learn, similarity: float) -> Self:
        rounded = round(min(similarity, 1.0), 4)
        return cls(example.id, example.text, example.title, example.labels, rounded)
