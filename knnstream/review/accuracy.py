"""How often the model is right on new messages, from the random picks that people have labelled."""

from msgspec import Struct

from knnstream.model.model import Model


class Accuracy(Struct):
    """Of `checked` random picks, the best candidate was `right` so often. 95% interval."""

    checked: int
    right: int
    share: float | None
    low: float
    high: float


def accuracy(model: Model) -> Accuracy:
    return Accuracy(0, 0, None, 0.0, 1.0)
