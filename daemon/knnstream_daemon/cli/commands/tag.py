"""`knnstream tag`: results for the messages of files or of a pipe, alone or beside their rows."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from knnstream.batches import full_batches
from knnstream.events import FIRST
from knnstream.messages.fields import encode_output
from knnstream.messages.files import BadRow
from knnstream.messages.files.reader import STANDARD_INPUT, Taught, WholeBatch
from knnstream.messages.files.writing import Added, Draft, as_copied, open_output
from knnstream.messages.message import BadMessage
from knnstream.messages.origins import sign
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.commands.categories import topic_line
from knnstream_daemon.cli.files import (
    BadRows,
    FileFlags,
    FileInput,
    OptionalFiles,
    check_spares_inputs,
)
from knnstream_daemon.cli.models import open_for_teaching, read_or_described_model
from knnstream_daemon.cli.tagger import BatchTagger, add_neighbor_texts
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, counted, say
from knnstream_daemon.config.schema import Config

Read = Callable[[ModelSettings, Taught], Iterator[WholeBatch]]

# Takes a batch, and for each of its messages the JSON of its result, which may be empty.
Write = Callable[[WholeBatch, Sequence[bytes]], None]

_COLUMNS = {
    "label": str,
    "confidence": float,
    "status": str,
    "reason": str,
    "labels": list,
    "candidates": str,
    "cluster": str,
    "rule": str,
    "error": str,
}
_OF_ANSWERS = "label", "confidence", "status", "labels"
_EXPLAINING_COLUMNS = {"terms": list, "neighbors": str}
_ASKED_TOGETHER = 25  # Rows. The teacher's answers are learned before the next ones are tagged.


def tag(
    *,
    files: OptionalFiles = None,
    config: Config,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            show_default=False,
            help="Write the rows with their results as .csv, .xlsx, .parquet or .jsonl.",
        ),
    ] = STANDARD_OUTPUT,
    learn: Annotated[
        bool, typer.Option("--learn", help="Learn labels and form categories, as the daemon does.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the nearest examples' texts and shared words.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Processes for a big file. Default: one a core."),
    ] = None,
    flags: FileFlags,
) -> None:
    """Tag the messages of files or of standard input.

    Without -o, results go to standard output as JSON Lines.
    Without --learn, the state is not changed.
    """
    bad, inputs = BadRows(list_all=True), files or [STANDARD_INPUT]
    source = FileInput(inputs, flags, config, bad, ignore_labels=not learn)
    with ExitStack() as on_exit:
        if output == STANDARD_OUTPUT:
            write = to_standard_output(source, config)
        else:
            explains = explain or config.messages.explain
            write = on_exit.enter_context(to_file(output, inputs, source, config, explains))

        def read(model: ModelSettings, taught: Taught) -> Iterator[WholeBatch]:
            # Results on a terminal are their own progress, and a bar would be drawn over them.
            activity = None if output == STANDARD_OUTPUT and sys.stdout.isatty() else "Tagging"
            return on_exit.enter_context(closing(source.whole_batches(model, activity, taught)))

        if learn:
            _tag_and_learn(read, write, bad, config, explain, flags.question or FIRST)
        else:
            model = read_or_described_model(config)
            tagger = BatchTagger(
                model.of(flags.question), explain or config.messages.explain, show_texts=explain
            )
            tagged = tagger.tag(read(model.settings, {}), source.files.total_bytes, jobs)
            for batch, results in on_exit.enter_context(closing(tagged)):
                write(batch, results)
            source.explain_corrections("see --learn and --text-field")
    bad.finish("" if output == STANDARD_OUTPUT else " and got no result", skip=flags.skip_bad_rows)


def _tag_and_learn(
    read: Read, write: Write, bad: BadRows, config: Config, explain: bool, question: str
) -> None:
    from knnstream_daemon.operations.live import LivePipeline
    from knnstream_daemon.operations.rising import SharedWatch
    from knnstream_daemon.service.teacher import open_teacher
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store, ExitStack() as on_exit:
        replica, explains = open_for_teaching(store, config), explain or config.messages.explain
        pipeline = LivePipeline(store, replica, config.state, explain=explains)
        on_exit.callback(pipeline.close)  # Also after Ctrl-C, or forgotten texts would stay.
        watch = SharedWatch(store, replica, config.rising, live=False)
        on_exit.callback(watch.close)
        corrections = reused_ids = 0
        batches = read(replica.model.settings, replica.model.taught)
        if teacher := open_teacher(config, store, pipeline):
            on_exit.callback(lambda: say(teacher.summary()))
            on_exit.callback(teacher.close)
            batches = (part for batch in batches for part in full_batches(batch, _ASKED_TOGETHER))
        for batch in batches:
            watch.poll()
            pipeline.keep_up()
            messages = [message for _, message in batch if message]
            if not messages:
                write(batch, [])
                continue
            reused_ids += sum(replica.model.is_taken(m.document) for m in messages if m.document)
            sign(messages, "file")
            outcome = pipeline.process(messages)
            if teacher:
                teacher.wait_for(messages, outcome.results)
            if explain:
                add_neighbor_texts(outcome.results, replica.model.examples)
            places = [place for place, (_, message) in enumerate(batch) if message]
            for position, refusal in outcome.refused.items():
                bad.refuse(messages[position], str(refusal))
                record = batch[places[position]][0].record
                batch[places[position]] = BadRow("", str(refusal), record), None
            results = (each for at, each in enumerate(outcome.results) if at not in outcome.refused)
            write(
                batch, [msgspec.json.encode(each.of(question)) if each else b"" for each in results]
            )
            corrections += sum(outcome.results[position] is None for position in outcome.taught)
            for category in outcome.births:
                say(f"New category {category.label}: {category.name}")
            for topic in watch.observe(messages, outcome):
                say(f"Rising topic {topic_line(topic)}")
        pipeline.keep_up()
    if corrections:  # They give no result, so nothing else shows that they were taken.
        say(f"Applied {counted(corrections, 'correction')}.")
    if reused_ids:
        say(
            f"{counted(reused_ids, 'row')} had the id of an example with an unrelated text. No "
            "example was lost, but a correction reaches only the newer text: "
            "--id-prefix keeps files apart."
        )


def to_standard_output(source: FileInput, config: Config) -> Write:
    result_field = config.messages.result_field

    def write(batch: WholeBatch, results: Sequence[bytes]) -> None:
        lines = []
        messages = ((row, message) for row, message in batch if message)
        for (row, message), result in zip(messages, results, strict=True):
            if result:
                message.record = row.record
                try:
                    lines.append(encode_output(msgspec.Raw(result), message, result_field))
                except BadMessage as error:
                    source.bad.refuse(message, str(error))
        sys.stdout.buffer.write(b"\n".join([*lines, b""]))
        sys.stdout.buffer.flush()

    return write


@contextmanager
def to_file(
    path: Path, inputs: Sequence[Path], source: FileInput, config: Config, explain: bool
) -> Iterator[Write]:
    check_spares_inputs(path, inputs, config)
    columns = _COLUMNS | {"answered_by": str} if config.teacher.url else _COLUMNS
    added = Added(
        config.messages.result_field or "result",
        columns | _EXPLAINING_COLUMNS if explain else columns,
        () if source.is_pipe else inputs,
    )
    with open_output(path, added) as draft:
        yield partial(_add, draft, path.suffix)
        columns = {f"{q}_{name}": _COLUMNS[name] for q in source.questions for name in _OF_ANSWERS}
        draft.added = added._replace(fields={**added.fields, **columns})
        draft.columns |= source.files.columns
    say(f"Wrote {counted(draft.rows, 'row')} to {path}: see {draft.name_of('label')}.")


def _add(draft: Draft, suffix: str, batch: WholeBatch, results: Sequence[bytes]) -> None:
    remaining = iter(results)
    added = [
        msgspec.json.encode({"error": str(row.problem)})
        if isinstance(row, BadRow)
        else (message and next(remaining)) or b"{}"
        for row, message in batch
    ]
    draft.add([as_copied(row, suffix) for row, _ in batch], added)
