"""The files of a command line: their options, their messages, and the rows that cannot be used."""

import os
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from knnstream.errors import InputError
from knnstream.events import FIRST
from knnstream.messages.files import FileOptions, Format, MessageReader
from knnstream.messages.files.reader import STANDARD_INPUT, Batch, Taught, WholeBatch, messages_only
from knnstream.messages.message import Message
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.options import QuestionOption
from knnstream_daemon.cli.terminal import counted, progress, say
from knnstream_daemon.config.schema import Config

_FILES = (
    "JSON, CSV, TSV, Excel, Parquet or text files, or folders with a folder for each category. "
    "- is stdin."
)

Many = list[str] | None  # an option that may be repeated
FilesArgument = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES)]
OptionalFiles = Annotated[list[Path] | None, typer.Argument(metavar="[FILE...]", help=_FILES)]

BATCH_SIZE = 500
MAX_LISTED = 10
MAX_COUNTED = 1000


def _option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=help)


@dataclass(frozen=True)
class FileFlags:
    text_field: Annotated[
        Many, _option("The column or key of the text. Repeat it to join several.")
    ] = None
    label_field: Annotated[
        Many, _option("That of the label. Repeat it for one column a level.")
    ] = None
    question: QuestionOption = None
    title_field: Annotated[Many, _option("That of the title.")] = None
    id_field: Annotated[Many, _option("That of the id. A missing id comes from the text.")] = None
    id_prefix: Annotated[str, _option("Put before each id. {file} is the file's name.", "TEXT")] = (
        ""
    )
    label_delimiter: Annotated[
        Many, _option("What stands between several labels in one cell.", "TEXT")
    ] = None
    null_value: Annotated[Many, _option("A cell that stands for no label, such as NA.", "TEXT")] = (
        None
    )
    keep_label: Annotated[
        Many, _option("A label to take as it is written, such as None.", "TEXT")
    ] = None
    sheet: Annotated[
        Many, _option("A workbook's sheet, by name or number. Repeat it, or give '*' for all.")
    ] = None
    columns: Annotated[
        Many, _option("The columns of a table without a header, such as text,label.", "NAMES")
    ] = None
    quotes: Annotated[
        bool | None,
        typer.Option("--quotes/--no-quotes", help="Whether a table's cells may be quoted."),
    ] = None
    encoding: Annotated[str, _option("The files' encoding, such as gbk or utf-16.")] = "utf-8"
    format: Annotated[
        Format | None, typer.Option(help="Default: by the file's name, else by its first line.")
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Report rows that cannot be used, and succeed.")
    ] = False

    def options(self, config: Config) -> FileOptions:
        return FileOptions(
            format=self.format,
            encoding=self.encoding,
            columns=tuple(name.strip() for each in self.columns or () for name in each.split(",")),
            sheets=tuple(self.sheet or ()),
            quotes=self.quotes,
            text_fields=tuple(self.text_field or ()),
            title_fields=tuple(self.title_field or ()),
            id_fields=tuple(self.id_field or ()),
            question=self.question or FIRST,
            id_prefix=self.id_prefix,
            label_fields=tuple(self.label_field or ()),
            label_delimiters=tuple(self.label_delimiter or ()),
            null_values=tuple(self.null_value or ()),
            kept_labels=tuple(self.keep_label or ()),
            names=config.messages.fields,
            copy=config.messages.copy,
        )


def check_spares_inputs(path: Path, inputs: Sequence[Path], config: Config) -> None:
    """Refuse to write over an input or the state, even through a link or as standard input."""
    for each in [*inputs, Path(config.state.url)]:
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno()) if each == STANDARD_INPUT else each.stat()
            if os.path.samestat(status, path.stat()):
                raise InputError(f"-o {path} would replace what is being read: choose another name")
        if each.resolve() in path.resolve().parents:
            raise InputError(f"-o {path} is inside {each}, which is being read: put it elsewhere")


class BadRows:
    """Names bad rows on standard error: all of them if they will be left out, else the first.

    With `stops`, one bad row fails the command anyway, so reading ends at the thousandth.
    """

    def __init__(self, *, list_all: bool, stops: bool = False) -> None:
        self.count = 0
        self.notes: dict[str, str] = {}  # what to add to the refusal of a file's correction
        self._list_all = list_all
        self._stops = stops

    def add(self, where: str, problem: str) -> None:
        self.count += 1
        if self._list_all or self.count <= MAX_LISTED:
            say(f"{where}: {problem}")
        if self._stops and self.count == MAX_COUNTED:
            self.finish(f" up to {where}, so nothing was done", skip=False)

    def refuse(self, message: Message, problem: str) -> None:
        """Add a row that was read well, but that the model would not learn."""
        if note := self.notes.get(message.partition):
            problem = f"{note}; as a correction, {problem}"
        self.add(f"{message.partition}:{message.offset}", problem)

    def finish(self, consequence: str, *, skip: bool) -> None:
        """Fail if there were any, unless the user chose to skip them."""
        if self.count and not skip:
            raise InputError(
                f"{counted(self.count, 'row')} cannot be used{consequence}: "
                "mend the file, or pass --skip-bad-rows"
            )
        if self.count:
            say(f"Left out {counted(self.count, 'bad row')}.")


def messages_of(batches: Iterable[Batch]) -> Iterator[Message]:
    return (message for batch in batches for _, message in batch)


class FileInput:
    """The files of a command line. A message's `partition` and `offset` are its file and line."""

    def __init__(
        self,
        paths: Sequence[Path],
        flags: FileFlags,
        config: Config,
        bad: BadRows,
        *,
        ignore_labels: bool = False,
    ) -> None:
        self.bad = bad
        self._reader = MessageReader(paths, bad.add, BATCH_SIZE)
        self._options = replace(flags.options(config), ignore_labels=ignore_labels)
        self.questions: list[str] = []  # The further ones that the results will answer.
        self.files = self._reader.files
        self.is_pipe = self._reader.is_pipe

    def batches(
        self,
        model: ModelSettings,
        activity: str | None,
        taught: Taught | None = None,
        *,
        wait: bool = False,
    ) -> Iterator[Batch]:
        """As `MessageReader.batches`. With an `activity`, a bar shows how much has been read."""
        return map(messages_only, self.whole_batches(model, activity, taught, wait=wait))

    def whole_batches(
        self,
        model: ModelSettings,
        activity: str | None,
        taught: Taught | None = None,
        *,
        wait: bool = False,
    ) -> Generator[WholeBatch]:
        """As `batches`, but the rows without a message stay in their places."""
        reader, files = self._reader, self.files
        known_empty, known_notes = len(files.empty), len(files.notes)
        options = self._options.for_model(model)
        self.questions = [] if options.question else [*model.questions]
        batches = reader.whole_batches(options, taught, wait=wait)
        if activity and files.total_bytes:
            batches = self._with_bar(batches, activity, files.total_bytes)
        for batch in batches:
            self.bad.notes |= reader.textless
            yield batch
        for path in files.empty[known_empty:]:
            if path != STANDARD_INPUT:
                say(f"{path} has no rows.")
        for note in list(files.notes)[known_notes:]:
            say(note)

    def explain_corrections(self, remedy: str) -> None:
        """Say how many rows were left out because they only teach, and labels are ignored."""
        if count := self._reader.corrections_left_out:
            notes = "".join(f" ({note})" for note in self._reader.textless.values() if note)
            say(f"Left out {counted(count, 'row')} without a text{notes}: {remedy}.")

    def _with_bar(
        self, batches: Iterator[WholeBatch], activity: str, total: int
    ) -> Iterator[WholeBatch]:
        with progress(f"{activity} (%)", 100, absolute=True) as show:
            for batch in batches:
                yield batch
                show(100 * self.files.bytes_read // total)
