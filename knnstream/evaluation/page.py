"""The report as one HTML page that needs no script, no network and no other file."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from knnstream.evaluation import page_charts as charts
from knnstream.evaluation import page_tables as tables
from knnstream.evaluation.markup import Markup, join, tag
from knnstream.evaluation.measures import summary
from knnstream.evaluation.report import Report, Run

_HEAD = Markup(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_TILES = {
    "scores.accuracy": "accuracy",
    "scores.coverage": "answered",
    "scores.answer_accuracy": "of answers right",
    "scores.macro.f1": "macro F1",
    "discovery.births": "categories formed",
    "speed.messages_per_second": "messages a second",
}


def render_page(report: Report) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = tag(
        "head", _HEAD, tag("title", f"Replay of {report.source}"), tag("style", Markup(style))
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', _body(report)), lang='en')}\n"


def _body(report: Report) -> Iterator[Markup]:
    runs = report.runs
    scored = [(colour, run.name, run.scores) for colour, run in enumerate(runs) if run.scores]
    calibrated = [entry for entry in scored if entry[2].advice]
    measures = [tables.measures_table(title, rows, runs) for title, rows in summary(runs).items()]

    yield tag(
        "header",
        tag("h1", f"Replay of {report.source}"),
        tag("p", f"{report.messages:,} messages · {report.protocol}"),
    )
    yield from (tag("p", warning, class_="warning") for warning in warnings(report))
    if len(runs) == 1:
        yield tag("div", _tiles(runs[0]), class_="tiles")
    else:
        yield measures.pop(0)
        keys = (tables.run_name(colour, run.name) for colour, run in enumerate(runs))
        yield tag("p", keys, class_="legend")
    cards = [charts.accuracy_chart(scored), charts.precision_chart(scored)] if scored else []
    if calibrated:
        advice = tables.advice_table(calibrated, named=len(runs) > 1)
        beside = tag("div", advice, tables.status_bars(runs), class_="stack")
        cards += [charts.reliability_chart(calibrated), beside]
    yield tag("div", cards, class_="pairs")
    yield from _by_run(
        "Discovered categories",
        "Topics that were never taught, and formed from messages that fit no category.",
        runs,
        [
            tables.discovered_table(run.discovery.categories)
            if run.discovery and run.discovery.categories
            else None
            for run in runs
        ],
    )
    yield tag("div", charts.growth_charts(runs), class_="pairs")
    if scored:
        yield tables.category_tables(scored, report.separator)
    yield from _by_run(
        "Commonest confusions",
        "Where the best candidate was another category. Often the labels themselves overlap.",
        runs,
        [
            tables.confusion_table(run.scores.confusions)
            if run.scores and run.scores.confusions
            else None
            for run in runs
        ],
    )
    yield tag("div", measures, class_="thirds" if len(runs) == 1 else None)


def warnings(report: Report) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    if report.unreadable:
        yield f"Left out because they could not be read: {report.unreadable:,} messages."
    for run in report.runs:
        if run.refused:
            yield f"Refused by {run.name}, as the daemon would have: {run.refused:,} messages."
    if repeats := max(run.taught_before for run in report.runs):
        yield f"Already taught before the replay, so the scores are too good: {repeats:,} messages."
    if not any(run.scores for run in report.runs):
        yield "No tagged message has a label, so there is no accuracy to report."


def _tiles(run: Run) -> Iterator[Markup]:
    measures = {m.path: m for group in summary([run]).values() for m in group}
    for path, caption in _TILES.items():
        if path in measures:
            yield tag("div", tag("b", measures[path].text(run)), caption)


def _by_run(
    title: str, note: str, runs: Sequence[Run], contents: Sequence[Markup | None]
) -> Iterator[Markup]:
    """A section with a part for each run that has one. Of several, only the first is open."""
    parts = [(colour, content) for colour, content in enumerate(contents) if content]
    if not parts:
        return
    folded = join(
        tag(
            "details",
            tag("summary", tables.run_name(colour, runs[colour].name)),
            content,
            open="" if colour == parts[0][0] else None,
        )
        for colour, content in parts
    )
    yield charts.card(title, note, folded if len(runs) > 1 else parts[0][1])
