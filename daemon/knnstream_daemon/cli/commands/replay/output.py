"""What a replay leaves behind: a table in the terminal, and the files that were asked for."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

import msgspec
import typer

from knnstream.atomic import atomic_write
from knnstream.errors import InputError
from knnstream.evaluation.changes import ChangedMessage, ChangeLog, wording
from knnstream.evaluation.measures import warnings
from knnstream.evaluation.report import Report
from knnstream.messages.files import writing
from knnstream.messages.files.batches import full_batches
from knnstream.translation import Language, Translator
from knnstream_daemon.cli.commands.replay.tables import show
from knnstream_daemon.cli.file_input import BATCH_SIZE
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, console, say

_CHANGE_COLUMNS = ("id", "title", "text", "before", "after", "truth", "effect", "run")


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
def writing_changes(path: Path, changes: Mapping[str, ChangeLog]) -> Iterator[None]:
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
