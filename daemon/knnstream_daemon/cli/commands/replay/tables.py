"""A replay's report as tables for the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from knnstream.evaluation.measures import changes_sentence, span, summary
from knnstream.evaluation.report import (
    CategoryScore,
    Changes,
    Cutoff,
    Report,
    RuleScore,
    Run,
    Scores,
)
from knnstream.translation import Translator
from knnstream_daemon.cli.terminal import printable

ROWS_SHOWN = 5


def show(report: Report, terminal: Console, _: Translator) -> None:
    runs = report.runs
    heading = _(
        "{source}: {count} messages, {protocol}",
        source=report.source,
        count=report.messages,
        protocol=report.protocol,
    )
    terminal.print(printable(heading))
    table = _table([""], [run.name for run in runs])
    for measures in summary(runs, _).values():
        for measure in measures:
            cells = (_ranged(measure.text(run), measure.interval(run)) for run in runs)
            table.add_row(measure.title, *cells)
        table.add_section()
    table.caption = _("In brackets: 95% confidence intervals.")
    terminal.print(table)
    for run in runs:
        if run.rules:
            terminal.print(
                _rules(run, _("Rule of {run}", run=run.name) if len(runs) > 1 else _("Rule"), _)
            )
        if run.changes:
            terminal.print("\n" + printable(changes_sentence(run.name, run.changes, _)))
            if run.changes.commonest:
                terminal.print(_changes(run.changes, _))
    if len(runs) == 1:
        for detail in _details(runs[0], _):
            if detail.row_count:
                terminal.print(detail)


def _rules(run: Run, title: str, _: Translator) -> Table:
    table = _table(
        [printable(title), _("Label")], [_("Fired"), _("Right"), _("Model right"), _("Model said")]
    )
    for rule in run.rules:
        shares = _shares(rule, "accuracy", "model_accuracy") if rule.scored else ["–", "–"]
        said = "".join(f"{x.label or _('nothing')} ({x.count:,})" for x in rule.model_said[:1])
        table.add_row(*map(printable, (rule.name, rule.label, f"{rule.fired:,}", *shares, said)))
    return table


def _changes(changes: Changes, _: Translator) -> Table:
    table = _table([_("Before"), _("After"), _("Such as")], [_("Times")])
    for each in changes.commonest[:ROWS_SHOWN]:
        table.add_row(
            *map(printable, (each.before, each.after, each.samples[0])), f"{each.count:,}"
        )
    return table


def _details(run: Run, _: Translator) -> Iterator[Table]:
    if run.scores:
        yield from _score_details(run.scores, _)
    if run.discovery:
        table = _table([_("Discovered"), _("Name")], [_("Texts")])
        for category in run.discovery.categories[:ROWS_SHOWN]:
            table.add_row(printable(category.label), printable(category.name), f"{category.size:,}")
        yield table

    table = _table(
        [_("Rising topics: {count}", count=len(run.rising))],
        [_("At message"), _("Share"), _("Usually")],
    )
    for rise in sorted(run.rising, key=lambda each: each.usual_rate - each.rate)[:ROWS_SHOWN]:
        name = printable(rise.name) + _(" (repeats)") * rise.repeats
        table.add_row(name, f"{rise.at:,}", f"{rise.rate:.1%}", f"{rise.usual_rate:.1%}")
    yield table


def _score_details(scores: Scores, _: Translator) -> Iterator[Table]:
    table = _table([_("For a precision of")], ["min_confidence", _("Coverage"), _("Precision")])
    for advice in scores.advice:
        cells = [_("not reached")]
        if cutoff := advice.cutoff:
            cells = [f"{cutoff.min_confidence:g}", *_shares(cutoff, "coverage", "precision")]
        table.add_row(f"{advice.target:.0%}", *cells)
    yield table

    table = _table([_("Most often missed")], [_("Messages"), _("Precision"), _("Recall"), "F1"])
    for row in scores.weakest(ROWS_SHOWN):
        shares = _shares(row, "precision", "recall", "f1")
        table.add_row(printable(row.label), f"{row.support:,}", *shares)
    yield table

    table = _table([_("True label"), _("Taken for")], [_("Times")])
    for pair in scores.confusions[:ROWS_SHOWN]:
        table.add_row(printable(pair.truth), printable(pair.predicted), f"{pair.count:,}")
    yield table


def _shares(row: Cutoff | CategoryScore | RuleScore, *names: str) -> list[str]:
    return [_ranged(f"{getattr(row, x):.1%}", span(row.intervals[x], "{:.0%}")) for x in names]


def _ranged(value: str, interval: str) -> str:
    return f"{value} ({interval})" if interval else value


def _table(texts: list[str], figures: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, title=" ")
    for title in texts:
        table.add_column(title, overflow="fold")
    for title in figures:
        table.add_column(printable(title), justify="right", overflow="fold")
    return table
