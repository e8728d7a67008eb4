"""The lines and axes of the report's charts. `templates/chart.html` draws them."""

from collections.abc import Iterator, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from knnstream.evaluation.report import Run, Scores
from knnstream.translation import Translator

Point = tuple[float, float]


class Series(NamedTuple):
    """A line in the colour of the run called `run`. `marks` are points to circle and caption."""

    run: str
    name: str
    points: Sequence[Point]
    dashed: bool = False
    marks: Sequence[tuple[Point, str]] = ()


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    step: float

    def ticks(self) -> Iterator[tuple[float, str]]:
        for number in range(floor(round((self.high - self.low) / self.step, 6)) + 1):
            value = self.low + number * self.step
            size, unit = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
            yield value, f"{value:.0%}" if self.high == 1 else f"{value / size:g}{unit}"

    def place(self, value: float, start: int, end: int) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


class Chart(NamedTuple):
    series: Sequence[Series]
    across: Axis
    up: Axis


def accuracy(scored: dict[str, Scores], _: Translator) -> Chart:
    series = []
    for run, scores in scored.items():
        best = [(window.messages, window.accuracy) for window in scores.over_time]
        given = [(window.messages, window.label_accuracy) for window in scores.over_time]
        series += [
            Series(run, _("best candidate"), best),
            Series(run, _("label"), given, dashed=True),
        ]
    return Chart(series, _count_axis(_("messages"), series, 0), _share_axis(_("accuracy"), series))


def precision(scored: dict[str, Scores], _: Translator) -> Chart:
    series = []
    for run, scores in scored.items():
        # The last few answers say little, and would stretch the axis.
        points = [(c.coverage, c.precision) for c in scores.cutoffs if c.coverage >= 0.02]
        marks = [
            ((c.coverage, c.precision), f"{c.min_confidence:g}" if len(scored) == 1 else "")
            for advice in scores.advice
            if (c := advice.cutoff)
        ]
        series.append(Series(run, _("precision"), points, marks=marks))
    return Chart(
        series, _share_axis(_("share of messages answered")), _share_axis(_("precision"), series)
    )


def reliability(scored: dict[str, Scores], _: Translator) -> Chart:
    series = [Series("", _("perfect calibration"), [(0, 0), (1, 1)], dashed=True)]
    for run, scores in scored.items():
        points = [(bar.confidence, bar.accuracy) for bar in scores.reliability]
        series.append(Series(run, _("reliability"), points, marks=[(each, "") for each in points]))
    return Chart(series, _share_axis(_("confidence")), _share_axis(_("accuracy")))


def growth(runs: Sequence[Run], solid: str, dashed: str, _: Translator) -> Chart:
    """Two of the counts in `Growth`, over the stream."""
    names = {
        "examples": _("Examples"),
        "clusters": _("Clusters"),
        "categories": _("Categories"),
        "discovered": _("Discovered"),
    }
    series = [
        Series(
            run.name,
            names[name],
            [(g.messages, getattr(g, name)) for g in run.growth],
            name == dashed,
        )
        for run in runs
        for name in (solid, dashed)
    ]
    return Chart(
        series, _count_axis(_("messages"), series, 0), _count_axis(names[solid], series, 1)
    )


def _share_axis(title: str, series: Sequence[Series] = ()) -> Axis:
    """Up to 100%, from a round share at or below the lowest point."""
    span = max(1 - min((y for line in series for _, y in line.points), default=0), 0.05)
    step = _round_step(span / 5)
    return Axis(title, 1 - ceil(round(span / step, 6)) * step, 1, step)


def _count_axis(title: str, series: Sequence[Series], coordinate: int) -> Axis:
    high = max([5, *(point[coordinate] for line in series for point in line.points)])
    return Axis(title, 0, high * 1.02, _round_step(high / 6.5))


def _round_step(least: float) -> float:
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least - 1e-12)
