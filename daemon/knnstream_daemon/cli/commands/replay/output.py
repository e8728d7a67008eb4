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
from knnstream.evaluation.report import CategoryScore, Cutoff, Report, RuleScore, Run, TeacherScores
from knnstream.evaluation.result_log import ChangedMessage, RunComparison, wording
from knnstream.messages.files import writing
from knnstream.translation import Language, Translator
from knnstream_daemon.cli.files import BATCH_SIZE
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, console, printable, say

_CHANGE_COLUMNS = ("id", "title", "text", "before", "after", "truth", "effect", "run")

ROWS_SHOWN = 5
Cells = Sequence[str | int]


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
    table = _table([""], [run.name for run in runs])
    for measures in summary(runs, _).values():
        for measure in measures:
            cells = (_ranged(measure.text(run), measure.interval(run)) for run in runs)
            table.add_row(measure.title, *cells)
        table.add_section()
    table.caption = _("In brackets: 95% confidence intervals.")
    terminal.print(table)
    for run in runs:
        if any(run.questions.values()):
            terminal.print(_questions(run, len(runs) > 1, _))
        if run.teacher:
            terminal.print(_teacher(run, run.teacher, len(runs) > 1, _))
        if run.rules:
            terminal.print(_rules(run, len(runs) > 1, _))
        if run.changes:
            terminal.print("\n" + printable(changes_sentence(run.name, run.changes, _)))
        if run.changes and (commonest := run.changes.commonest):
            rows = [(x.before, x.after, x.samples[0], x.count) for x in commonest[:ROWS_SHOWN]]
            terminal.print(_table([_("Before"), _("After"), _("Such as")], [_("Times")], rows))
    for detail in _details(runs[0], _) if len(runs) == 1 else ():
        if detail.row_count:
            terminal.print(detail)


def _questions(run: Run, named: bool, _: Translator) -> Table:
    rows = [
        [
            name,
            *(
                f"{share:.1%}"
                for share in (scores.accuracy, scores.coverage, scores.label_accuracy)
            ),
        ]
        for name, scores in run.questions.items()
        if scores
    ]
    title = f"{run.name}: " * named + _("Questions")
    return _table([title], [_("best candidate"), _("answered"), _("right label given")], rows)


def _teacher(run: Run, teacher: TeacherScores, named: bool, _: Translator) -> Table:
    title = f"{run.name}: " * named + "teacher.below"
    table = _table([title], [_("Calls"), _("Asked"), _("Final accuracy")])
    for row in teacher.thresholds:
        right = "–" if row.accuracy is None else f"{row.accuracy:.1%}"
        table.add_row(
            f"{row.below:g}", f"{row.calls:,}", f"{row.calls / (run.tagged or 1):.0%}", right
        )
    table.caption = _(
        "This run: {calls} calls, {unusable} of no use, {skipped} over the budget.",
        calls=teacher.calls,
        unusable=teacher.unusable,
        skipped=teacher.skipped,
    )
    return table


def _rules(run: Run, named: bool, _: Translator) -> Table:
    title, rows = _("Rule of {run}", run=run.name) if named else _("Rule"), list[Cells]()
    for rule in run.rules:
        shares = _shares(rule, "accuracy", "model_accuracy") if rule.scored else ["–", "–"]
        said = "".join(f"{x.label or _('nothing')} ({x.count:,})" for x in rule.model_said[:1])
        rows.append([rule.name, rule.label, rule.fired, *shares, said])
    figures = [_("Fired"), _("Right"), _("Model right"), _("Model said")]
    return _table([title, _("Label")], figures, rows)


def _details(run: Run, _: Translator) -> Iterator[Table]:
    rows: list[Cells] = []
    if scores := run.scores:
        for advice in scores.advice:
            cells = [_("not reached")]
            if cutoff := advice.cutoff:
                cells = [f"{cutoff.min_confidence:g}", *_shares(cutoff, "coverage", "precision")]
            rows.append([f"{advice.target:.0%}", *cells])
        figures = ["min_confidence", _("Coverage"), _("Precision")]
        yield _table([_("For a precision of")], figures, rows)

        weakest = scores.weakest(ROWS_SHOWN)
        rows = [[x.label, x.support, *_shares(x, "precision", "recall", "f1")] for x in weakest]
        figures = [_("Messages"), _("Precision"), _("Recall"), "F1"]
        yield _table([_("Most often missed")], figures, rows)

        rows = [[x.truth, x.predicted, x.count] for x in scores.confusions[:ROWS_SHOWN]]
        yield _table([_("True label"), _("Taken for")], [_("Times")], rows)
    if run.discovery:
        rows = [[x.label, x.name, x.size] for x in run.discovery.categories[:ROWS_SHOWN]]
        yield _table([_("Discovered"), _("Name")], [_("Texts")], rows)
    rows = [
        [x.name + _(" (repeats)") * x.repeats, x.at, f"{x.rate:.1%}", f"{x.usual_rate:.1%}"]
        for x in sorted(run.rising, key=lambda rise: rise.usual_rate - rise.rate)[:ROWS_SHOWN]
    ]
    title = _("Rising topics: {count}", count=len(run.rising))
    yield _table([title], [_("At message"), _("Share"), _("Usually")], rows)


def _shares(row: Cutoff | CategoryScore | RuleScore, *names: str) -> list[str]:
    return [_ranged(f"{getattr(row, x):.1%}", span(row.intervals[x], "{:.0%}")) for x in names]


def _ranged(value: str, interval: str) -> str:
    return f"{value} ({interval})" if interval else value


def _table(texts: list[str], figures: list[str], rows: Iterable[Cells] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, title=" ")
    for title in texts:
        table.add_column(printable(title), overflow="fold")
    for title in figures:
        table.add_column(printable(title), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row))
    return table
