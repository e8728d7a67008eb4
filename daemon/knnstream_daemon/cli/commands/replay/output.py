"""What a replay leaves behind: a table in the terminal, and the files that were asked for."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.evaluation.measures import changes_sentence, span, summary, warnings
from knnstream.evaluation.report import (
    CategoryScore,
    Cutoff,
    Report,
    RuleScore,
    Run,
    Scores,
)
from knnstream.evaluation.result_log import ChangedMessage, RunComparison, wording
from knnstream.messages.files import writing
from knnstream.translation import Language, Translator
from knnstream_daemon.cli.files import BATCH_SIZE
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, console, printable, say

_CHANGE_COLUMNS = ("id", "title", "text", "before", "after", "truth", "effect", "run")

ROWS_SHOWN = 5

Rows = Iterable[Sequence[str | int]]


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
    changes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the messages whose answer differs between runs."),
    ] = None
    language: Annotated[Language, typer.Option(help="The language of the report.")] = "en"
    fail_under: Annotated[
        list[str] | None,
        typer.Option(metavar="[MEASURE=]SHARE", help="Exit 1 below this, as in macro_f1=0.8."),
    ] = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.predictions, self.changes) if path]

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
        _ = Translator(self.language)
        if self.json:
            with open_output(self.json) as file:
                file.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        if self.html:
            from knnstream.evaluation.page import render_page

            with open_output(self.html) as file:
                file.write(render_page(report, _).encode())
        show(report, console(stderr=STANDARD_OUTPUT in self.paths), _)
        for warning in warnings(report, _):
            say(_("Note: {warning}", warning=warning))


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


@contextmanager
def writing_changes(path: Path, changes: Mapping[str, RunComparison]) -> Iterator[None]:
    """Write the changed messages when the block ends. A bad name is refused before it starts."""
    if not changes:
        raise InputError("--changes needs runs to compare: repeat -c or --method, or add --encoder")
    with writing.open_output(path) as draft:
        yield
        draft.columns |= dict.fromkeys(_CHANGE_COLUMNS)
        rows = (_change_row(run, each) for run, log in changes.items() for each in log.messages())
        for batch in full_batches(rows, BATCH_SIZE):
            draft.add(batch)


def _change_row(run: str, change: ChangedMessage) -> dict[str, object]:
    message, answers = change.document, (wording(change.before), wording(change.after))
    truth = ", ".join(change.truth) or None
    cells = (message.id, message.title, message.text, *answers, truth, change.effect, run)
    return dict(zip(_CHANGE_COLUMNS, cells, strict=True))


def show(report: Report, terminal: Console, _: Translator) -> None:
    runs = report.runs
    heading = _(
        "{source}: {count} messages, {protocol}",
        source=report.source,
        count=report.messages,
        protocol=report.protocol,
    )
    terminal.print(printable(heading))
    table = _table([""], [run.name for run in runs], [])
    for measures in summary(runs, _).values():
        for measure in measures:
            cells = (_ranged(measure.text(run), measure.interval(run)) for run in runs)
            table.add_row(measure.title, *cells)
        table.add_section()
    table.caption = _("In brackets: 95% confidence intervals.")
    terminal.print(table)
    for part in (part for run in runs for part in _details(run, len(runs) > 1, _)):
        if isinstance(part, str) or part.row_count:
            terminal.print(part)


def _details(run: Run, is_compared: bool, _: Translator) -> Iterator[Table | str]:
    if teacher := run.teacher:
        title = f"{run.name}: " * is_compared + "teacher.below"
        rows: Rows = (
            (f"{x.below:g}", x.calls, f"{x.calls / (run.tagged or 1):.0%}", _share(x.accuracy))
            for x in teacher.thresholds
        )
        table = _table([title], [_("Calls"), _("Asked"), _("Final accuracy")], rows)
        table.caption = _(
            "This run: {calls} calls, {unusable} of no use, {skipped} over the budget.",
            calls=teacher.calls,
            unusable=teacher.unusable,
            skipped=teacher.skipped,
        )
        yield table
    title = _("Rule of {run}", run=run.name) if is_compared else _("Rule")
    figures = [_("Fired"), _("Right"), _("Model right"), _("Model said")]
    yield _table([title, _("Label")], figures, [_rule_row(rule, _) for rule in run.rules])
    if run.changes:
        yield "\n" + printable(changes_sentence(run.name, run.changes, _))
        rows = [(x.before, x.after, x.samples[0], x.count) for x in run.changes.commonest]
        yield _table([_("Before"), _("After"), _("Such as")], [_("Times")], rows[:ROWS_SHOWN])
    if is_compared:
        return
    if run.scores:
        yield from _score_details(run.scores, _)
    if run.discovery:
        rows = [(x.label, x.name, x.size) for x in run.discovery.categories[:ROWS_SHOWN]]
        yield _table([_("Discovered"), _("Name")], [_("Texts")], rows)
    rows = [
        (x.name + _(" (repeats)") * x.repeats, x.at, _share(x.rate), _share(x.usual_rate))
        for x in sorted(run.rising, key=lambda x: x.usual_rate - x.rate)[:ROWS_SHOWN]
    ]
    title = _("Rising topics: {count}", count=len(run.rising))
    yield _table([title], [_("At message"), _("Share"), _("Usually")], rows)


def _rule_row(rule: RuleScore, _: Translator) -> Sequence[str | int]:
    shares = _shares(rule, "accuracy", "model_accuracy") if rule.scored else ["–", "–"]
    said = "".join(f"{x.label or _('nothing')} ({x.count:,})" for x in rule.model_said[:1])
    return rule.name, rule.label, rule.fired, *shares, said


def _score_details(scores: Scores, _: Translator) -> Iterator[Table]:
    table = _table([_("For a precision of")], ["min_confidence", _("Coverage"), _("Precision")], [])
    for advice in scores.advice:
        cells = [_("not reached")]
        if cutoff := advice.cutoff:
            cells = [f"{cutoff.min_confidence:g}", *_shares(cutoff, "coverage", "precision")]
        table.add_row(f"{advice.target:.0%}", *cells)
    yield table

    weakest = scores.weakest(ROWS_SHOWN)
    rows: Rows = [(x.label, x.support, *_shares(x, "precision", "recall", "f1")) for x in weakest]
    yield _table([_("Most often missed")], [_("Messages"), _("Precision"), _("Recall"), "F1"], rows)
    rows = [(x.truth, x.predicted, x.count) for x in scores.confusions[:ROWS_SHOWN]]
    yield _table([_("True label"), _("Taken for")], [_("Times")], rows)


def _share(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _shares(row: Cutoff | CategoryScore | RuleScore, *names: str) -> list[str]:
    return [_ranged(_share(getattr(row, x)), span(row.intervals[x], "{:.0%}")) for x in names]


def _ranged(value: str, interval: str) -> str:
    return f"{value} ({interval})" if interval else value


def _table(texts: list[str], figures: list[str], rows: Rows) -> Table:
    """The columns of `texts` come first. Every title and cell is made printable."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, title=" ")
    for title in texts:
        table.add_column(printable(title), overflow="fold")
    for title in figures:
        table.add_column(printable(title), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(x) if isinstance(x, str) else f"{x:,}" for x in row))
    return table
