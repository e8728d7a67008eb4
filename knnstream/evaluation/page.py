"""The report as one HTML page that needs no script, no network and no other file.

A chart is given here as lines and axes, and `templates/chart.html` draws it.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil, floor, log10
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnstream.evaluation import measures
from knnstream.evaluation.report import CategoryScore, Report, Run, Scores
from knnstream.translation import Translator

COLOURS = 8  # As many as page.css defines. The last is grey.
FEW_CATEGORIES = 30  # Up to this many stand in one plain table.

Point = tuple[float, float]


def templates() -> Environment:
    loader = PackageLoader("knnstream.evaluation")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
    return environment


def render_page(report: Report, _: Translator) -> str:
    scored = {run.name: run.scores for run in report.runs if run.scores}
    colours = {run.name: f"c{place % COLOURS}" for place, run in enumerate(report.runs)}
    return (
        templates()
        .get_template("report.html")
        .render(
            _=_,
            report=report,
            scored=scored,
            calibrated={name: scores for name, scores in scored.items() if scores.advice},
            categories={
                name: {c.label: c for c in each.categories} for name, each in scored.items()
            },
            groups=_category_groups(list(scored.values()), report.separator, _),
            colours=colours | {"": f"c{COLOURS - 1}"},
            charts={chart.__name__: chart for chart in (accuracy, precision, reliability, growth)},
            measures=measures,
        )
    )


def _category_groups(
    scored: Sequence[Scores], separator: str, _: Translator
) -> dict[str, list[CategoryScore]]:
    """The categories of all runs, under the headings that they are folded into, if any."""
    distinct = {row.label: row for scores in scored for row in scores.categories}
    rows = sorted(distinct.values(), key=lambda row: row.label.split(separator))
    if len(rows) <= FEW_CATEGORIES:
        return {"": rows}
    groups = {top: list(own) for top, own in groupby(rows, lambda r: r.label.split(separator)[0])}
    by_size = sorted(rows, key=lambda row: -row.support)
    return groups if len(groups) <= FEW_CATEGORIES else {_("All categories"): by_size}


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
