"""The report as one HTML page that needs no script, no network and no other file."""

from collections.abc import Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnstream.evaluation import charts, measures
from knnstream.evaluation.report import CategoryScore, Report, Scores
from knnstream.translation import Translator

COLOURS = 8  # As many as page.css defines. The last is grey.
FEW_CATEGORIES = 30  # Up to this many stand in one plain table.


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
            charts=charts,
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
