"""`knnstream tag`: results as JSON Lines for a file or a pipe."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Annotated

import typer

from knnstream.events import Learn
from knnstream.messages.fields import encode_result
from knnstream.messages.files.file_reader import STANDARD_INPUT
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.results import Result
from knnstream_daemon.cli.file_input import BadRows, FileInput
from knnstream_daemon.cli.file_options import FileFlags, OptionalFiles
from knnstream_daemon.cli.models import open_for_teaching, read_model
from knnstream_daemon.cli.terminal import counted, say
from knnstream_daemon.config.schema import Config

_SHOWN_CHARS = 200  # Of a neighbour's text.


def tag(
    *,
    files: OptionalFiles = None,
    config: Config,
    learn: Annotated[
        bool, typer.Option("--learn", help="Learn labels and form categories, as the daemon does.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the nearest examples' texts and shared words.")
    ] = False,
    flags: FileFlags,
) -> None:
    """Tag the messages of files or of standard input.

    Results go to standard output as JSON Lines. Without --learn the state is not changed.
    """
    bad = BadRows(list_all=True)
    source = FileInput(files or [STANDARD_INPUT], flags, config, bad, ignore_labels=not learn)
    (_tag_and_learn if learn else _only_tag)(source, config, explain)
    bad.finish("", skip=flags.skip_bad_rows)


def _only_tag(source: FileInput, config: Config, explain: bool) -> None:
    model = read_model(config)
    for messages in _batches(source, model.settings.separator):
        documents = [message.document for message in messages if message.document]
        results = model.tag(documents, explain or config.messages.explain)
        if explain:
            _add_neighbor_texts(results, model.examples)
        _write(messages, results)
    source.explain_corrections("see --learn and --text-field")


def _tag_and_learn(source: FileInput, config: Config, explain: bool) -> None:
    from knnstream_daemon.operations.rebuilding import keep_index_current
    from knnstream_daemon.operations.snapshotter import Snapshotter
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store, ExitStack() as on_exit:
        replica = open_for_teaching(store, config)
        pipeline = Pipeline(
            replica, explain=explain or config.messages.explain, memory=store.recent
        )
        snapshots = Snapshotter(store, replica, config.state)
        on_exit.callback(snapshots.save)  # Also after Ctrl-C, or forgotten texts would stay.
        separator = replica.model.settings.separator
        corrections = reused_ids = 0
        for messages in _batches(source, separator, replica.model.taxonomy.members):
            snapshots.poll()
            if not messages:
                continue
            reused_ids += sum(replica.model.is_taken(m.document) for m in messages if m.document)
            outcome = pipeline.process(messages)
            if explain:
                _add_neighbor_texts(outcome.results, replica.model.examples)
            _write(messages, outcome.results)
            corrections += sum(outcome.results[position] is None for position in outcome.taught)
            for position, refusal in outcome.refused.items():
                source.bad.refuse(messages[position], str(refusal))
            for category in outcome.births:
                say(f"New category {category.label}: {' '.join(category.keywords)}")
            keep_index_current(store, replica)
    if corrections:  # They give no result, so nothing else shows that they were taken.
        say(f"Applied {counted(corrections, 'correction')}.")
    if reused_ids:
        say(
            f"{counted(reused_ids, 'row')} had the id of an example with an unrelated text. No "
            "example was lost, but a correction reaches only the newer text: "
            "--id-prefix keeps files apart."
        )


def _batches(
    source: FileInput, separator: str, categories: Collection[str] = ()
) -> Iterator[list[Message]]:
    """Results on a terminal are their own progress, and a bar would be drawn over them."""
    for batch in source.batches(separator, None if sys.stdout.isatty() else "Tagging", categories):
        yield [message for _, message in batch]


def _add_neighbor_texts(results: Sequence[Result | None], examples: Mapping[str, Learn]) -> None:
    """Only --explain shows them: `messages.explain` must not pass other people's texts on."""
    for result in filter(None, results):
        for neighbor in result.neighbors or ():
            if example := examples.get(neighbor.id):
                text = f"{example.title}\n{example.text}".strip()
                neighbor.text = text[:_SHOWN_CHARS] + "…" * (len(text) > _SHOWN_CHARS)


def _write(messages: Sequence[Message], results: Sequence[Result | None]) -> None:
    lines = (
        encode_result(result, message.copied) + b"\n"
        for message, result in zip(messages, results, strict=True)
        if result
    )
    sys.stdout.buffer.write(b"".join(lines))
    sys.stdout.buffer.flush()
