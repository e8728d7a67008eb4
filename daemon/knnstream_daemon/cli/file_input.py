"""Messages from files, with a progress bar and an account of the rows that could not be used."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from knnstream.errors import InputError
from knnstream.fields import pick
from knnstream.files import BadRow, FileReader, Row
from knnstream.files.batches import full_batches, ready_batches
from knnstream.files.reader import STANDARD_INPUT
from knnstream.messages import BadMessage, Message, Parser, TeachingMode
from knnstream_daemon.cli.file_options import FileFlags
from knnstream_daemon.cli.terminal import counted, progress, say
from knnstream_daemon.config import Config

BATCH_SIZE = 500
MAX_LISTED = 10


class BadRows:
    """Names bad rows on standard error: all of them if they will be left out, else the first."""

    def __init__(self, *, list_all: bool) -> None:
        self.count = 0
        self._list_all = list_all

    def add(self, where: str, problem: str) -> None:
        self.count += 1
        if self._list_all or self.count <= MAX_LISTED:
            say(f"{where}: {problem}")

    def refuse(self, message: Message, problem: str) -> None:
        self.add(f"{message.partition}:{message.offset}", problem)

    def settle(self, consequence: str, *, skip: bool) -> None:
        """Fail if there were any, unless the user chose to skip them."""
        if self.count and not skip:
            raise InputError(
                f"{counted(self.count, 'row')} cannot be used{consequence}: "
                "mend the file, or pass --skip-bad-rows"
            )
        if self.count:
            say(f"Left out {counted(self.count, 'bad row')}.")


class FileInput:
    """A message's `partition` and `offset` are its file and line."""

    def __init__(
        self, paths: Sequence[Path], flags: FileFlags, config: Config, bad: BadRows
    ) -> None:
        self.bad = bad
        self._files = FileReader(paths)
        self._flags = flags
        self._config = config

    @property
    def is_pipe(self) -> bool:
        return self._files.total_bytes is None

    def batches(self, separator: str, activity: str | None) -> Iterator[list[Row | BadRow]]:
        """The rows. With an `activity`, a bar shows how far the caller has come in the files."""
        files = self._files
        known_empty = len(files.empty)
        rows = files.rows(self._flags.options(self._config, separator))
        if files.total_bytes is None:
            yield from ready_batches(rows, BATCH_SIZE)
        elif activity is None:
            yield from full_batches(rows, BATCH_SIZE)
        else:
            with progress(f"{activity} (%)", 100) as advance:
                shown = 0
                for batch in full_batches(rows, BATCH_SIZE):
                    yield batch
                    percent = 100 * files.bytes_read // max(files.total_bytes, 1)
                    advance(percent - shown)
                    shown = percent
        for path in files.empty[known_empty:]:
            if path != STANDARD_INPUT:
                say(f"{path} has no rows.")

    def parse(
        self, rows: Iterable[Row | BadRow], separator: str, teaching: TeachingMode = "on"
    ) -> Iterator[tuple[Row, Message]]:
        parser = Parser(separator=separator, teaching=teaching)
        copy = self._config.messages.copy
        for row in rows:
            if isinstance(row, BadRow):
                self.bad.add(row.where, row.problem)
                continue
            try:
                message = parser.parse_fields(row.fields)
            except BadMessage as error:
                self.bad.add(row.where, str(error))
                continue
            message.partition, message.offset = row.file, row.line
            if copy:
                message.copied = pick(row.record, copy)
            yield row, message

    def messages(self, separator: str, activity: str | None) -> Iterator[Message]:
        for batch in self.batches(separator, activity):
            for _, message in self.parse(batch, separator):
                yield message
