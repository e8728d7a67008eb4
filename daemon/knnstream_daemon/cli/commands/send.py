"""`knnstream send`: produce the rows of files to the input topic."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Annotated, Any

import msgspec
import typer

from knnstream.events import Forget
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.fields import FieldNames
from knnstream.messages.files import Row
from knnstream.messages.label_values import is_plain
from knnstream.messages.parser import Message
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.file_input import BadRows, FileInput
from knnstream_daemon.cli.file_options import FileFlags, FilesArgument
from knnstream_daemon.cli.options import ConfigOption
from knnstream_daemon.cli.terminal import counted, say
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config

# Where a row stood, its key and its value.
Record = tuple[str, bytes, bytes]


def send(
    *,
    files: FilesArgument,
    config_file: ConfigOption = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Send here, to a feedback topic for one.")
    ] = None,
    no_labels: Annotated[
        bool, typer.Option("--no-labels", help="Leave the labels out, so that nothing is learned.")
    ] = False,
    all_fields: Annotated[
        bool,
        typer.Option("--all-fields", help="Also send the fields that the config does not use."),
    ] = False,
    flags: FileFlags,
) -> None:
    """Produce files to the input topic, keyed by id.

    Files are checked before anything is sent. A pipe is sent as it comes.
    """
    from knnstream_daemon.kafka.clients import connect_admin, connect_producer
    from knnstream_daemon.kafka.producing.sending import send_all
    from knnstream_daemon.kafka.topics import ensure_topics

    config = load_config(config_file)
    topic = topic or config.kafka.topics.input
    if not flags.skip_bad_rows:
        check = FileInput(
            files, flags, config, BadRows(list_all=False, stops=True), ignore_labels=no_labels
        )
        if not check.is_pipe:
            for _ in _records(check, config, "Checking", all_fields):
                pass
            check.bad.finish(", so nothing was sent", skip=False)
    bad = BadRows(list_all=flags.skip_bad_rows)
    source = FileInput(files, flags, config, bad, ignore_labels=no_labels)
    if config.kafka.topics.feedback and topic == config.kafka.topics.input and not no_labels:
        say(f"Labels on {topic} are ignored: to teach, pass --topic {config.kafka.topics.feedback}")

    with closing(connect_admin(config.kafka)) as admin:
        ensure_topics(admin, config.kafka, [topic])
    with closing(connect_producer(config.kafka)) as producer:
        count = send_all(producer, topic, _records(source, config, "Sending", all_fields))
    print(f"Sent {counted(count, 'message')} to {topic}")
    source.explain_corrections("they only teach, and --no-labels was given")
    bad.finish(" and did not go with the rest", skip=flags.skip_bad_rows)


def _records(
    source: FileInput, config: Config, activity: str, all_fields: bool
) -> Iterator[Record]:
    separator = ModelSettings().updated(config.model).separator
    for batch in source.batches(separator, activity):
        for row, message in batch:
            subject = message.document or message.teaching
            assert subject
            others = _unread_fields(row) if all_fields else {}
            fields = _with_message((row.copied or {}) | others, message, config.messages.fields)
            value = msgspec.json.encode(fields)
            if len(value) > MAX_MESSAGE_BYTES:
                source.bad.add(row.where, f"the row is larger than {MAX_MESSAGE_BYTES} bytes")
            else:
                yield row.where, subject.id.encode(), value


def _unread_fields(row: Row) -> dict[str, Any]:
    record = row.record
    for path in row.used:
        record = _with(record, path, None)
    return record


def _with_message(value: dict[str, Any], message: Message, names: FieldNames) -> dict[str, Any]:
    """Return a copy of `value` with the message's fields, under the names that the daemon reads."""
    document, teaching = message.document, message.teaching
    subject = document or teaching
    labels = list(getattr(teaching, "labels", ()))
    is_single = len(labels) == 1 and is_plain(labels[0])
    fields = {
        names.id: subject.id if subject else None,
        names.title: document.title or None if document else None,
        names.text: document.text if document else None,
        names.label: labels[0] if is_single else None,
        names.labels: labels if labels and not is_single else None,
        names.forget: True if isinstance(teaching, Forget) else None,
    }
    # A column that only shares a field's name must go too, or the daemon would read it.
    for path in (*((name,) for name in fields), *(name.split(".") for name in fields)):
        value = _with(value, path, None)
    for name, content in fields.items():
        value = _with(value, name.split("."), content)
    return value


def _with(record: dict[str, Any], path: Iterable[str], content: Any) -> dict[str, Any]:
    """Return a copy that has `content` at this path. None removes what is there."""
    first, *rest = path
    inner = record.get(first)
    if content is None and (first not in record or (rest and not isinstance(inner, dict))):
        return record
    if rest:
        content = _with(inner if isinstance(inner, dict) else {}, rest, content) or None
    changed = {key: value for key, value in record.items() if key != first}
    return changed if content is None else {**changed, first: content}
