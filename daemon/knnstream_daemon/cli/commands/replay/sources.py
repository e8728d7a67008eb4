"""Where a replay's messages come from: files, or a topic with its feedback topic."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.events import FIRST, labels_by_question
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import TeachingMode
from knnstream.results import RecordSource
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.files import BATCH_SIZE, BadRows, FileFlags, FileInput
from knnstream_daemon.cli.terminal import printable, progress, say
from knnstream_daemon.config.schema import Config

_AGE = re.compile(r"(\d{1,5})([dhm])")
_UNITS = {"d": "days", "h": "hours", "m": "minutes"}


@dataclass(frozen=True)
class TopicFlags:
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Replay this topic. Default without FILE: the input."),
    ] = None
    feedback_topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take labels from here. Default: as in the config."),
    ] = None
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="WHEN", help="An offset, an ISO time, or an age like 30d."),
    ] = None
    end: Annotated[
        str | None, typer.Option("--to", metavar="WHEN", help="Stop before this offset or time.")
    ] = None


def parse_bound(text: str | None, option: str) -> int | datetime | None:
    """A time without a zone is local time."""
    if text is None:
        return None
    if text.isascii() and text.isdigit():
        return int(text)
    if age := _AGE.fullmatch(text):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise InputError(
            f"{option}: {text!r} is not an offset, a time like 2026-03-01T08:00+08:00, "
            "or an age like 30d"
        ) from None


class FileStream:
    teaches = True

    def __init__(self, paths: Sequence[Path], flags: FileFlags, config: Config) -> None:
        names = [printable(path.name or str(path)) for path in paths]
        self.name = ", ".join(names) if len(names) <= 3 else f"{len(names)} files"
        self.bad = BadRows(list_all=False)
        self.offline: list[str] = []
        self._input = FileInput(paths, flags, config, self.bad)

    def messages(self, model: ModelSettings) -> Iterator[Message]:
        for row, message in chain.from_iterable(self._input.batches(model, "Replaying")):
            message.record = row.record
            yield message

    def source(self, message: Message) -> RecordSource | None:
        return None


class TopicStream:
    """Reads as the daemon would, but in no group: it has no offsets to commit."""

    def __init__(self, flags: TopicFlags, config: Config) -> None:
        topics = config.kafka.topics
        self._input = flags.topic or topics.input
        self._feedback = flags.feedback_topic or topics.feedback
        if self._input == self._feedback:
            raise InputError(f"{self._input!r} is the feedback topic: --topic names the input")
        self._topics = [self._input, self._feedback] if self._feedback else [self._input]
        self._bounds = parse_bound(flags.start, "--from"), parse_bound(flags.end, "--to")
        self._config = config
        self._partitions: dict[str, tuple[str, int]] = {}
        self.name = " + ".join(self._topics)
        self.bad = BadRows(list_all=False)
        self.offline: list[str] = []  # a sentence for each partition that was not read whole
        self.teaches = config.messages.teach

    def source(self, message: Message) -> RecordSource | None:
        """None for a message of the training files."""
        partition = self._partitions.get(message.partition)
        return RecordSource(*partition, message.offset, message.row) if partition else None

    def messages(self, model: ModelSettings) -> Iterator[Message]:
        from knnstream_daemon.kafka.parsing import RecordParser
        from knnstream_daemon.kafka.reading import TopicScan

        parser = RecordParser(self._config, lambda: model)
        for_input: TeachingMode = "off" if self._feedback else "on"
        rows: dict[tuple[str, str], int] = {}
        with (
            TopicScan(self._config.kafka, self._topics, self._note_offline, *self._bounds) as scan,
            progress("Replaying", scan.size) as advance,
        ):
            for records in full_batches(scan, BATCH_SIZE):
                for record in records:
                    key = scan.key(record)
                    self._partitions[key] = record.topic, record.partition
                    teaching = for_input if record.topic == self._input else "feedback"
                    for _, message in parser.parse([record], key, teaching):
                        if isinstance(message, BadMessage):
                            place = f"{record.topic}:{record.partition}:{record.offset}"
                            self.bad.add(place, str(message))
                        elif not _repeats_its_row(message, rows):
                            if teaching == "feedback":  # The schedule says what is tagged.
                                message.document = None
                            yield message
                advance(len(records))

    def _note_offline(self, why: str) -> None:
        self.offline.append(why)
        say(f"warning: {why}")


def _repeats_its_row(message: Message, rows: dict[tuple[str, str], int]) -> bool:
    """Whether a table's row is as it was last seen. Scoring it again would flatter the model."""
    if not ((row := message.table_row) and row.gives_label):
        if message.teaching:
            rows.pop((message.teaching.id, row.question if row else FIRST), None)
        return False
    content = hash((message.document, *row.columns, *labels_by_question(message.teaching).values()))
    name = row.id, row.question
    is_repeat, rows[name] = rows.get(name) == content, content
    return is_repeat


Stream = FileStream | TopicStream
