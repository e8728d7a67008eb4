"""`knnstream learn`: teach a state the labelled rows of files."""

from collections import Counter
from typing import Annotated, Literal

import typer

from knnstream.errors import InputError
from knnstream.events import Learn, Origin
from knnstream.messages.origins import read_origin
from knnstream.messages.values import list_names
from knnstream.pipeline.importing import Change, ImportPlan
from knnstream.pipeline.labels_by_id import recall_for_import
from knnstream.state.replica import ENTRY_EVENTS
from knnstream.state.steps import finish
from knnstream_daemon.cli.files import (
    MAX_LISTED,
    BadRows,
    FileFlags,
    FileInput,
    FilesArgument,
    messages_of,
)
from knnstream_daemon.cli.models import (
    empty_model,
    encoding_progress,
    open_for_teaching,
    report_unused_settings,
)
from knnstream_daemon.cli.terminal import counted, progress, say
from knnstream_daemon.config.schema import Config


def learn(
    *,
    files: FilesArgument,
    config: Config,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, but change nothing.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let a row give a stored id another text.")
    ] = False,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who gave these labels.")] = "",
    source: Annotated[
        Literal["person", "machine"] | None,
        typer.Option(help="A machine's labels never overrule a person's."),
    ] = None,
    flags: FileFlags,
) -> None:
    """Import labelled examples from files.

    Every row is checked before any is taught. Running it again changes nothing.
    """
    from knnstream_daemon.operations.live import LivePipeline
    from knnstream_daemon.operations.opening import open_replica
    from knnstream_daemon.operations.snapshotter import Snapshotter
    from knnstream_daemon.stores import open_store

    by = read_origin(by, source, ("--by", "--source")).by
    bad = BadRows(list_all=flags.skip_bad_rows, stops=not flags.skip_bad_rows)
    rows = FileInput(files, flags, config, bad)
    with open_store(config.state) as store:
        # The rows are checked first, so that a bad file neither creates nor changes a state.
        replica = open_replica(store, write=not dry_run) if store.exists() else None
        model = replica.model if replica else empty_model(config)
        report_unused_settings(model, config)
        messages = messages_of(rows.batches(model.settings, "Reading", model.taught, wait=True))
        if replica:
            messages = recall_for_import(messages, store.recent)
        plan = ImportPlan(messages, bad.refuse, replace_texts=replace, by=by, source=source)
        events, counts = plan.changes(model, store.recent if replica else ())
        bad.finish(", so nothing was learned", skip=flags.skip_bad_rows)
        if not counts:
            raise InputError(nothing_to_learn(plan))
        texts = sum(isinstance(event, Learn) for event in events)
        if texts and model.encoding:  # A forget needs no encoder.
            model.encoding.load()
        if not dry_run:
            if replica is None:
                replica = open_for_teaching(store, config)
            name = ", ".join(path.name or str(path) for path in files)
            # Encoding takes far longer than learning, so then its bar stands for both.
            to_encode = texts if model.encoding else 0
            with (
                encoding_progress(to_encode),
                progress("Learning", len(events), absolute=True, shown=not to_encode) as show,
            ):
                origin = Origin(by=by, source=source or "person", via="command")
                steps = LivePipeline(store, replica, config.state).importing(
                    events, name, plan.content, plan.unchanged, ENTRY_EVENTS, origin
                )
                import_id = finish(steps, lambda done, _total: show(done))
            Snapshotter(store, replica, config.state).save()
            if import_id:
                say(f"To undo it, on this state: knnstream imports undo {import_id}")
    explain_left_out(plan)
    if counts["superseded"]:
        say(
            f"Left out {counted(counts['superseded'], 'row')} that a person's label, a later label "
            "or a forget stands against."
        )
    for group in plan.look_alikes(model.taxonomy.members)[:MAX_LISTED]:
        say(f"{list_names(group)} are separate categories: `categories merge` makes them one.")
    print(_summary(counts) + (" (dry run: nothing was changed)" if dry_run else ""))


def nothing_to_learn(plan: ImportPlan) -> str:
    if plan.unlabelled:
        return "no row has a label: name its field with --label-field, or a table's --columns"
    return "there are no rows to learn"


def explain_left_out(plan: ImportPlan) -> None:
    if plan.unlabelled:
        say(f"Left out {counted(plan.unlabelled, 'row')} without a label.")
    if plan.repeated:
        say(f"{counted(plan.repeated, 'row')} repeated an earlier row's id; the last label counts.")


def _summary(counts: Counter[Change]) -> str:
    always: list[Change] = ["added", "relabelled", "unchanged"]
    shown = always + sorted(change for change in counts if change not in always)
    return ", ".join(f"{counts[change]} {change}" for change in shown)
