"""The tables of the HTML report."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from knnstream.evaluation.charts import COLOURS
from knnstream.evaluation.markup import Markup, join, table, tag
from knnstream.evaluation.measures import MISSING, Measure
from knnstream.evaluation.page_charts import Scored, card
from knnstream.evaluation.report import Confusion, DiscoveredCategory, Run

# Up to this many categories stand in one plain table.
FEW_CATEGORIES = 30
WEAKEST_SHOWN = 12


def run_name(colour: int, name: str) -> Markup:
    return tag("span", name, class_=f"key c{colour % COLOURS}")


def measures_table(title: str, measures: Sequence[Measure], runs: Sequence[Run]) -> Markup:
    def cells(measure: Measure) -> Iterator[str]:
        values = {measure.value(run) for run in runs} - {None}
        best = max(filter(None, values), default=None) if len(values) > 1 else None
        for run in runs:
            leads = measure.gate and best is not None and measure.value(run) == best
            yield tag("b", measure.text(run)) if leads else measure.text(run)

    names = [run_name(at, run.name) if len(runs) > 1 else "" for at, run in enumerate(runs)]
    rows = ([measure.title, *cells(measure)] for measure in measures)
    return tag("section", tag("h2", title), _scrolling(table(["", *names], rows, "figures")))


def advice_table(scored: Scored, *, named: bool) -> Markup:
    rows = []
    for colour, name, scores in scored:
        for advice in scores.advice:
            target = f"{advice.target:.0%}"
            first = join(run_name(colour, name), " ", target) if named else target
            if cutoff := advice.cutoff:
                setting = tag("b", f"{cutoff.min_confidence:g}")
                rows.append([first, setting, f"{cutoff.coverage:.1%}", f"{cutoff.precision:.1%}"])
            else:
                rows.append([first, "not reached", MISSING, MISSING])
    return card(
        "Where to set min_confidence",
        "The lowest setting that reaches each precision on this stream.",
        table(["Precision wanted", "min_confidence", "Coverage", "Precision"], rows, "figures"),
    )


def status_bars(runs: Sequence[Run]) -> Markup:
    def bar(run: Run) -> Markup:
        parts = (
            tag("span", class_=status, style=f"flex:{count}", title=f"{status}: {count:,}")
            for status, count in run.statuses.items()
        )
        return join(run.name if len(runs) > 1 else "", tag("div", parts, class_="statuses"))

    def key(status: str) -> Markup:
        share = runs[0].statuses[status] / max(runs[0].tagged, 1)
        return tag(
            "span", status, f" {share:.0%}" if len(runs) == 1 else "", class_=f"key {status}"
        )

    legend = tag("div", map(key, runs[0].statuses), class_="legend")
    return card("What the messages got", "", *map(bar, runs), legend)


def category_tables(scored: Scored, separator: str) -> Markup:
    by_run = [{row.label: row for row in scores.categories} for _, _, scores in scored]
    support = {label: row.support for rows in by_run for label, row in rows.items()}
    labels = sorted(support, key=lambda label: label.split(separator))
    compared = len(scored) > 1
    head: list[str] = [join(run_name(colour, name), " F1") for colour, name, _ in scored]

    def cells(label: str) -> list[str]:
        if compared:
            return [_bar(rows[label].f1) if label in rows else MISSING for rows in by_run]
        row = by_run[0][label]
        return [f"{row.predicted:,}", f"{row.precision:.1%}", f"{row.recall:.1%}", _bar(row.f1)]

    def listing(shown: Sequence[str]) -> Markup:
        columns = head if compared else ["Predicted", "Precision", "Recall", "F1"]
        rows = ([label, f"{support[label]:,}", *cells(label)] for label in shown)
        return _scrolling(table(["Category", "Messages", *columns], rows, "figures categories"))

    if len(labels) <= FEW_CATEGORIES:
        return tag("section", tag("h2", "Categories"), listing(labels))
    weakest = scored[0][2].weakest(WEAKEST_SHOWN)
    groups = {top: list(rest) for top, rest in groupby(labels, lambda x: x.split(separator)[0])}
    if len(groups) > FEW_CATEGORIES:
        groups = {"All categories": sorted(labels, key=lambda label: -support[label])}
    return card(
        "Categories",
        f"Of {len(labels):,} categories, these lose the most messages. The rest are below.",
        listing([row.label for row in weakest]),
        *(
            tag(
                "details",
                tag("summary", top, tag("small", _group_size(members, support))),
                listing(members),
            )
            for top, members in groups.items()
        ),
    )


def confusion_table(confusions: Sequence[Confusion]) -> Markup:
    rows = (
        [confusion.truth, confusion.predicted, f"{confusion.count:,}", _texts(confusion.samples)]
        for confusion in confusions
    )
    return _scrolling(table(["True label", "Taken for", "Times", "Samples"], rows, "texts"))


def discovered_table(categories: Sequence[DiscoveredCategory]) -> Markup:
    rows = (
        [
            join(category.label, tag("small", _likeness(category))),
            join(tag("span", word, class_="word") for word in category.keywords),
            f"{category.size:,}",
            _texts(category.samples[:3]),
        ]
        for category in categories
    )
    return _scrolling(table(["Category", "Keywords", "Texts", "Samples"], rows, "texts"))


def _likeness(category: DiscoveredCategory) -> str:
    return f"{category.purity:.0%} {category.commonest_truth}" if category.purity else ""


def _group_size(labels: Sequence[str], support: dict[str, int]) -> str:
    return f"categories: {len(labels):,} · messages: {sum(support[label] for label in labels):,}"


def _bar(share: float) -> Markup:
    return tag("span", f"{share:.1%}", class_="bar", style=f"--share:{share:.0%}")


def _texts(texts: Sequence[str]) -> Markup:
    return tag("ul", (tag("li", text) for text in texts))


def _scrolling(content: Markup) -> Markup:
    return tag("div", content, class_="scrolling")
