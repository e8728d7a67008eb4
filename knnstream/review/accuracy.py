"""How often the model is right on new messages, from the random picks that people have labelled."""

from msgspec import Struct

from knnstream.evaluation.intervals import wilson
from knnstream.model.model import Model

# A check says little about a model that has since grown to more than this many times its size.
_OUTGROWN = 1.5


class Accuracy(Struct):
    """Of `checked` random picks, the best candidate was `right` so often. The interval is 95%."""

    checked: int
    right: int
    share: float | None
    low: float
    high: float


def accuracy(model: Model) -> Accuracy:
    checks = model.checks.spot_checks.values()
    outcomes = [each.right for each in checks if each.examples * _OUTGROWN >= len(model.examples)]
    checked, right = len(outcomes), sum(outcomes)
    return Accuracy(checked, right, right / checked if checked else None, *wilson(right, checked))
