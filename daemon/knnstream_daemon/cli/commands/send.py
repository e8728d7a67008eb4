"""`knnstream send`: produce the rows of files to the input topic."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from knnstream.errors import InputError
from knnstream_daemon.cli.files import BadRows, FileFlags, FileInput, FilesArgument
from knnstream_daemon.cli.options import ConfigOption
from knnstream_daemon.cli.terminal import counted, say
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream_daemon.kafka.sending import EncodedRow, RecordEncoder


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
    """Produce files to the input topic, keyed by id, in the format that the config gives.

    Files are checked before anything is sent. A pipe is sent as it comes.
    """
    from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_producer
    from knnstream_daemon.kafka.reading import recent_partitions
    from knnstream_daemon.kafka.sending import RecordEncoder, send_all
    from knnstream_daemon.kafka.topics import Cluster

    config = load_config(config_file)
    topic = topic or config.kafka.topics.input
    encoder = RecordEncoder(config, topic)
    may_follow = not no_labels
    if not flags.skip_bad_rows:
        check = FileInput(
            files, flags, config, BadRows(list_all=False, stops=True), ignore_labels=no_labels
        )
        if not check.is_pipe:
            checked = _records(check, config, encoder, "Checking", all_fields)
            may_follow = True in {row.may_follow for row in checked}  # `any` would stop early.
            check.bad.finish(", so nothing was sent", skip=False)
    bad = BadRows(list_all=flags.skip_bad_rows)
    source = FileInput(files, flags, config, bad, ignore_labels=no_labels)
    if config.kafka.topics.feedback and topic == config.kafka.topics.input and not no_labels:
        say(f"Labels on {topic} are ignored: to teach, pass --topic {config.kafka.topics.feedback}")

    with closing(Cluster(config.kafka)) as cluster:
        cluster.create_missing([topic])
    try:  # Kafka keeps order only within a partition, so a label has to go where its message went.
        partitions = recent_partitions(config, topic, say) if may_follow else {}
    except KafkaUnavailable as error:
        partitions = {}
        say(f"warning: {error}. A label may overtake a message that another client produced")
    with closing(connect_producer(config.kafka)) as producer:
        records = _records(source, config, encoder, "Sending", all_fields)
        count = send_all(producer, topic, records, partitions)
    print(f"Sent {counted(count, 'message')} to {topic}")
    source.explain_corrections("they only teach, and --no-labels was given")
    bad.finish(" and did not go with the rest", skip=flags.skip_bad_rows)


def _records(
    source: FileInput, config: Config, encoder: "RecordEncoder", activity: str, all_fields: bool
) -> Iterator["EncodedRow"]:
    from knnstream_daemon.kafka.sending import EncodedRow, unread_fields

    for batch in source.batches(model := config.model_settings(), activity):
        for row, message in batch:
            others = unread_fields(row) if all_fields else {}
            others = others | {x: row.fields[x] for x in model.fields if x in row.fields}
            try:
                id, key, value = encoder.encode(message, (row.copied or {}) | others)
            except InputError as error:
                source.bad.add(row.where, str(error))
            else:
                may_follow = message.teaching is not None and "id" in row.fields
                yield EncodedRow(row.where, id, key, value, may_follow)
