"""The charts of the HTML report. Each run keeps its colour in all of them."""

from collections.abc import Iterator, Sequence

from knnstream.evaluation.charts import Series, count_axis, line_chart, share_axis
from knnstream.evaluation.markup import Markup, tag
from knnstream.evaluation.report import Run, Scores

_GREY = 7

Scored = Sequence[tuple[int, str, Scores]]


def card(title: str, note: str, *content: str) -> Markup:
    return tag("section", tag("h2", title), tag("p", note), *content)


def accuracy_chart(scored: Scored) -> Markup:
    series = [
        Series(name, colour, [(window.messages, window.accuracy) for window in scores.over_time])
        for colour, name, scores in scored
    ]
    points = [point for line in series for point in line.points]
    across = count_axis("messages", (x for x, _ in points))
    return card(
        "Accuracy over the stream",
        "How often the best candidate was right, in consecutive windows.",
        line_chart(series, across, share_axis("accuracy", (y for _, y in points))),
    )


def precision_chart(scored: Scored) -> Markup:
    series = []
    for colour, name, scores in scored:
        # The last few answers say little, and would stretch the axis.
        cutoffs = [cutoff for cutoff in scores.cutoffs if cutoff.coverage >= 0.02]
        marks = [
            (
                (advice.cutoff.coverage, advice.cutoff.precision),
                f"{advice.cutoff.min_confidence:g}" if len(scored) == 1 else "",
            )
            for advice in scores.advice
            if advice.cutoff
        ]
        points = [(cutoff.coverage, cutoff.precision) for cutoff in cutoffs]
        series.append(Series(name, colour, points, marks=marks))
    up = share_axis("precision", (y for line in series for _, y in line.points))
    return card(
        "Precision against coverage",
        "A higher min_confidence gives fewer answers, and better ones.",
        line_chart(series, share_axis("share of messages answered"), up),
    )


def reliability_chart(scored: Scored) -> Markup:
    series = [Series("perfect calibration", _GREY, [(0, 0), (1, 1)], dashed=True)]
    for colour, name, scores in scored:
        points = [(bar.confidence, bar.accuracy) for bar in scores.reliability]
        marks = [(point, "") for point in points]
        series.append(Series(name, colour, points, marks=marks))
    return card(
        "Reliability",
        "Accuracy at each confidence. Below the diagonal is overconfident.",
        line_chart(series, share_axis("confidence"), share_axis("accuracy")),
    )


def growth_charts(runs: Sequence[Run]) -> Iterator[Markup]:
    if not any(run.growth for run in runs):
        return
    across = count_axis("messages", (point.messages for run in runs for point in run.growth))
    for title, note, solid, dashed in (
        (
            "Examples and clusters",
            "Solid: stored examples. Dashed: their clusters.",
            "examples",
            "clusters",
        ),
        ("Growth of categories", "Solid: taught. Dashed: discovered.", "categories", "discovered"),
    ):
        series = [
            Series(
                f"{run.name}: {count}",
                colour,
                [(point.messages, getattr(point, count)) for point in run.growth],
                dashed=count == dashed,
            )
            for colour, run in enumerate(runs)
            for count in (solid, dashed)
        ]
        up = count_axis(solid, (y for line in series for _, y in line.points))
        yield card(title, note, line_chart(series, across, up))
