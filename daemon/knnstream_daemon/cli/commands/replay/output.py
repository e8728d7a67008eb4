"""What a replay leaves behind: a table in the terminal, and the files that were asked for."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from knnstream.atomic import atomic_write
from knnstream.errors import InputError
from knnstream.evaluation.measures import span, summary, warnings
from knnstream.evaluation.report import CategoryScore, Cutoff, Report, RuleScore, Run, Scores
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, console, printable, say

ROWS_SHOWN = 5


@dataclass(frozen=True)
class OutputFlags:
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every score as JSON. - is stdout.")
    ] = None
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report as one page.")
    ] = None
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results as JSON Lines.")
    ] = None
    fail_under: Annotated[
        list[str] | None,
        typer.Option(metavar="[MEASURE=]SHARE", help="Exit 1 below this, as in macro_f1=0.8."),
    ] = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.predictions) if path]

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse now what would fail after a long run, or destroy what it reads."""
        taken = {path.resolve() for path in inputs if path != STANDARD_OUTPUT}
        for path in self.paths:
            if path.resolve() in taken:
                raise InputError(f"{path} is read or written already: choose another output")
            if path.is_dir() or not path.parent.is_dir():
                raise InputError(f"{path} is not a file in an existing folder")
            taken.add(path.resolve())

    def write(self, report: Report) -> None:
        if self.json:
            with open_output(self.json) as file:
                file.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        if self.html:
            from knnstream.evaluation.page import render_page

            with open_output(self.html) as file:
                file.write(render_page(report).encode())
        _show(report, console(stderr=STANDARD_OUTPUT in self.paths))
        for warning in warnings(report):
            say(f"Note: {warning}")


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    if path == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        # A pipe or a device, such as /dev/null, cannot be replaced.
        special = path.exists() and not path.is_file()
        with path.open("wb") if special else atomic_write(path) as file:
            yield file


def _show(report: Report, terminal: Console) -> None:
    runs = report.runs
    terminal.print(printable(f"{report.source}: {report.messages:,} messages, {report.protocol}"))
    table = _table([""], [run.name for run in runs])
    for measures in summary(runs).values():
        for measure in measures:
            cells = (_ranged(measure.text(run), measure.interval(run)) for run in runs)
            table.add_row(measure.title, *cells)
        table.add_section()
    table.caption = "In brackets: 95% confidence intervals."
    terminal.print(table)
    for run in runs:
        if run.rules:
            terminal.print(_rules(run, f"Rule of {run.name}" if len(runs) > 1 else "Rule"))
    if len(runs) == 1:
        for detail in _details(runs[0]):
            if detail.row_count:
                terminal.print(detail)


def _rules(run: Run, title: str) -> Table:
    table = _table([printable(title), "Label"], ["Fired", "Right", "Model right", "Model said"])
    for rule in run.rules:
        shares = _shares(rule, "accuracy", "model_accuracy") if rule.scored else ["–", "–"]
        said = "".join(f"{x.label or 'nothing'} ({x.count:,})" for x in rule.model_said[:1])
        table.add_row(*map(printable, (rule.name, rule.label, f"{rule.fired:,}", *shares, said)))
    return table


def _details(run: Run) -> Iterator[Table]:
    if run.scores:
        yield from _score_details(run.scores)
    if run.discovery:
        table = _table(["Discovered", "Name"], ["Texts"])
        for category in run.discovery.categories[:ROWS_SHOWN]:
            table.add_row(printable(category.label), printable(category.name), f"{category.size:,}")
        yield table

    table = _table([f"Rising topics: {len(run.rising):,}"], ["At message", "Share", "Usually"])
    for rise in sorted(run.rising, key=lambda each: each.usual_rate - each.rate)[:ROWS_SHOWN]:
        name = printable(rise.name) + " (repeats)" * rise.repeats
        table.add_row(name, f"{rise.at:,}", f"{rise.rate:.1%}", f"{rise.usual_rate:.1%}")
    yield table


def _score_details(scores: Scores) -> Iterator[Table]:
    table = _table(["For a precision of"], ["min_confidence", "Coverage", "Precision"])
    for advice in scores.advice:
        cells = ["not reached"]
        if cutoff := advice.cutoff:
            cells = [f"{cutoff.min_confidence:g}", *_shares(cutoff, "coverage", "precision")]
        table.add_row(f"{advice.target:.0%}", *cells)
    yield table

    table = _table(["Most often missed"], ["Messages", "Precision", "Recall", "F1"])
    for row in scores.weakest(ROWS_SHOWN):
        shares = _shares(row, "precision", "recall", "f1")
        table.add_row(printable(row.label), f"{row.support:,}", *shares)
    yield table

    table = _table(["True label", "Taken for"], ["Times"])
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
