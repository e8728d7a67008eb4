"""`knnstream review` and `groups`: what to label next, and the subjects among some messages."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from knnstream.errors import StateMissing
from knnstream.events import Document
from knnstream.results import Candidate
from knnstream.settings import ModelSettings
from knnstream.state.steps import finish
from knnstream_daemon.cli.files import (
    BadRows,
    FileFlags,
    FileInput,
    OptionalFiles,
    check_spares_inputs,
    messages_of,
)
from knnstream_daemon.cli.models import empty_model, read_model
from knnstream_daemon.cli.options import JsonOption
from knnstream_daemon.cli.terminal import counted, print_json, printable, progress, say, shortened
from knnstream_daemon.config.schema import Config, StateConfig

if TYPE_CHECKING:
    from knnstream.review.ranking import ReviewItem

Recent = Annotated[
    int, typer.Option(min=1, help="Without FILE: how many of the latest records to read.")
]


def review(
    *,
    files: OptionalFiles = None,
    limit: Annotated[int, typer.Option(min=1, help="How many messages to choose.")] = 100,
    recent: Recent = 20_000,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write a table with a label column."),
    ] = None,
    config: Config,
    flags: FileFlags,
) -> None:
    """Choose the messages that are most worth labelling, from files or the input topic.

    They go to standard output as JSON Lines, best first. The state is not changed.
    """
    from knnstream.messages.files.writing import exact, write_rows
    from knnstream.review.pool import sample_of
    from knnstream.review.ranking import MAX_COMPARED, reviewing

    if output:
        check_spares_inputs(output, files or (), config)
    try:
        model = read_model(config)
    except StateMissing:
        say("There is no such state yet, so these are the messages to start one with.")
        model = empty_model(config)
    bad = BadRows(list_all=False)
    documents = _read(files, recent, config, flags, model.settings, bad)
    documents = sample_of(documents, max(MAX_COMPARED, limit))
    with progress("Ranking", len(documents), absolute=True) as show:
        items = finish(
            reviewing(model.of(flags.question), documents, limit), lambda done, _total: show(done)
        )
    if output:
        write_rows(output, (exact(_row(item, flags.question), output.suffix) for item in items))
    else:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(items))
    if len(items) < limit:
        say(
            f"Of {counted(len(documents), 'message')}, {len(items):,} can be labelled. "
            "Any others are repeats, blank, or taught already."
        )
    bad.finish("", skip=flags.skip_bad_rows)


def groups(
    *,
    files: OptionalFiles = None,
    count: Annotated[
        int | None, typer.Option(min=1, help="How many groups. Default: by the number of texts.")
    ] = None,
    recent: Recent = 20_000,
    as_json: JsonOption = False,
    config: Config,
    flags: FileFlags,
) -> None:
    """List the subjects in files or the input topic, each with its most typical messages.

    It needs no labels, and changes nothing. If a state is named, that one's encoder is used.
    """
    from knnstream.review.groups import Space, grouping

    try:
        is_named = config.state.url != StateConfig().url
        model = read_model(config) if is_named else empty_model(config)
    except StateMissing:
        model = empty_model(config)
    bad = BadRows(list_all=False)
    documents = list(_read(files, recent, config, flags, model.settings, bad))
    with progress("Grouping", 100, absolute=True) as show:
        steps = grouping(Space(model, model.encoding), documents, count)
        found = finish(steps, lambda done, total: show(100 * done // total))
    if as_json:
        print_json(found)
    else:
        for group in found:
            print(f"{printable(group.name)}  ({counted(len(group.ids), 'message')})")
            for text in group.samples[:3]:
                print(f"  {printable(shortened(text))}")
    say(f"{counted(len(found), 'group')} among {counted(len(documents), 'message')}")
    bad.finish("", skip=flags.skip_bad_rows)


def _read(
    files: OptionalFiles,
    recent: int,
    config: Config,
    flags: FileFlags,
    model: ModelSettings,
    bad: BadRows,
) -> Iterable[Document]:
    if not files:
        from knnstream_daemon.kafka.reading import read_recent

        return read_recent(config, model, recent, lambda why: say(f"warning: {why}"))
    source = FileInput(files, flags, config, bad, ignore_labels=True)
    messages = messages_of(source.batches(model, "Reading", wait=True))
    return (message.document for message in messages if message.document)


def _row(item: "ReviewItem", question: str | None) -> dict[str, object]:
    """`learn` reads this back, and leaves out the rows whose label is still empty."""
    guess = _guess(item.candidates)
    title = {"title": item.title} if item.title else {}
    row = {"id": item.id, **title, "text": item.text, question or "label": "", "suggestion": guess}
    for name, candidates in item.answers.items():
        row |= {name: "", f"{name}_suggestion": _guess(candidates)}
    return row | {"random": item.random}


def _guess(candidates: list[Candidate]) -> str:
    return next((each.label for each in candidates[:1] if each.confidence), "")
