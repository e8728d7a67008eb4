"""Messages from files, with a progress bar and an account of the rows that could not be used."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from knnstream.errors import InputError
from knnstream.messages.files import MessageReader
from knnstream.messages.files.file_reader import STANDARD_INPUT
from knnstream.messages.files.message_reader import Batch, WholeBatch, messages_only
from knnstream.messages.message import Message
from knnstream_daemon.cli.file_options import FileFlags
from knnstream_daemon.cli.terminal import counted, progress, say
from knnstream_daemon.config.schema import Config

BATCH_SIZE = 500
MAX_LISTED = 10
MAX_COUNTED = 1000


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
        self.files = self._reader.files
        self.is_pipe = self._reader.is_pipe

    def batches(
        self,
        separator: str,
        activity: str | None,
        categories: Collection[str] = (),
        *,
        wait: bool = False,
    ) -> Iterator[Batch]:
        """As `MessageReader.batches`. With an `activity`, a bar shows how much has been read."""
        return map(messages_only, self.whole_batches(separator, activity, categories, wait=wait))

    def whole_batches(
        self,
        separator: str,
        activity: str | None,
        categories: Collection[str] = (),
        *,
        wait: bool = False,
    ) -> Generator[WholeBatch]:
        """As `batches`, but the rows without a message stay in their places."""
        reader, files = self._reader, self.files
        known_empty, known_notes = len(files.empty), len(files.notes)
        options = replace(self._options, separator=separator)
        batches = reader.whole_batches(options, categories, wait=wait)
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
