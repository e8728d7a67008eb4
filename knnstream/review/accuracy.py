"""How often the model is right on new messages, from the random picks that people have labelled."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from statistics import fmean

from msgspec import Struct, structs

from knnstream.evaluation.intervals import wilson
from knnstream.model.model import Model

FEWEST_PICKS = 10  # With fewer, a share would mislead.
_MOST_PICKS = 500  # In the present figure.
# A pick says little about a model that has since grown or shrunk by more than this factor.
_OUTGROWN = 1.5
# A small model does that before a review has made the fewest picks, which takes so many labels.
_FEW_EXAMPLES = 150
# A model's errors fall about as this power of the number of its examples.
_LEARNING_CURVE = -0.5


class Figure(Struct):
    """Of `checked` random picks, the best candidate was `right` so often. The interval is 95%.

    `since` and `until` are the days, in UTC, of the first pick and the last.
    """

    checked: int
    right: int
    share: float | None
    low: float
    high: float
    since: date | None
    until: date | None


class Accuracy(Figure):
    """The figure of the model as it is, and that of each week with picks, the latest first."""

    weeks: list[Figure]


def accuracy(model: Model) -> Accuracy:
    size, current = len(model.examples), list[str]()
    weeks = defaultdict[date, list[str]](list)
    for id, check in reversed(model.checks.spot_checks.items()):
        if day := _day(model, id):
            weeks[day - timedelta(day.weekday())].append(id)
        smaller, larger = sorted((check.examples, size))
        is_needed = len(current) < FEWEST_PICKS and larger <= smaller + _FEW_EXAMPLES
        if is_needed or (len(current) < _MOST_PICKS and larger <= smaller * _OUTGROWN):
            current.append(id)
    by_week = [_figure(model, weeks[monday]) for monday in sorted(weeks, reverse=True)]
    found = Accuracy(**structs.asdict(_figure(model, current)), weeks=by_week)
    if growths := [size / model.checks.spot_checks[id].examples for id in current]:
        # The picks tested a model with fewer examples, so the present one may well be better.
        errors_left = fmean(growth**_LEARNING_CURVE for growth in growths)
        found.high = max(found.high, 1 - (1 - found.high) * errors_left)
    return found


def _figure(model: Model, ids: Sequence[str]) -> Figure:
    checked, right = len(ids), sum(model.checks.spot_checks[id].right for id in ids)
    days = [day for id in ids if (day := _day(model, id))]
    period = min(days, default=None), max(days, default=None)
    share = right / checked if checked else None
    return Figure(checked, right, share, *wilson(right, checked), *period)


def _day(model: Model, id: str) -> date | None:
    """Format 2 did not date its labels."""
    at = model.examples[id].origin.at
    return datetime.fromtimestamp(at / 1000, UTC).date() if at else None
