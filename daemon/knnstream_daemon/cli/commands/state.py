"""`knnstream state`: look at a state, back it up and restore it."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from knnstream.errors import InputError
from knnstream.pipeline.marks import ROWS_SUFFIX
from knnstream_daemon.cli.commands.configure import configure
from knnstream_daemon.cli.commands.prune import prune
from knnstream_daemon.cli.models import ensure_index
from knnstream_daemon.cli.options import JsonOption
from knnstream_daemon.cli.terminal import STANDARD_OUTPUT, print_json, printable, say
from knnstream_daemon.config.schema import Config

_EXAMPLE_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".xlsx", ".parquet")
_OTHER_FORMATS = (".tsv", ".tab", ".xls", ".gz", ".zip")


def info(config: Config, as_json: JsonOption = False) -> None:
    """Show what a state holds. Replicas that agree have the same digest."""
    from knnstream_daemon.operations.opening import open_state

    with open_state(config.state) as (store, replica):
        # A backup file has no journal.
        manifest = store.manifest() if replica.journal is store else None
    model, sequence = replica.model, replica.position.sequence
    facts: dict[str, Any] = {
        "state": store.name,
        "digest": model.digest(),
        "model_version": model.version,
        **msgspec.structs.asdict(model.counts()),
    }
    if model.settings.encoder:
        facts |= {
            "encoder": model.settings.encoder,
            "encoder_identity": model.encoding.record.identity,
            "not_yet_encoded": sum(not each.vector for each in model.examples.values()),
        }
    if manifest:
        written_at = datetime.fromtimestamp(manifest.written_at, UTC)
        facts |= {
            "journal_position": sequence,
            "journal_entries": sequence - (replica.saved or 0),
            "snapshot_bytes": manifest.size,
            "snapshot_written_at": written_at.isoformat(timespec="seconds"),
        }
    marks = sorted(each for each in replica.marks.items() if not each[0].endswith(ROWS_SUFFIX))
    if as_json:
        named_marks = {partition: mark._asdict() for partition, mark in marks}
        print_json(facts | {"marks": named_marks, "settings": model.settings})
        return
    for name, value in facts.items():
        print(printable(f"{name.replace('_', ' '):<21}{value}"))
    for partition, mark in marks:
        print(printable(f"{'next offset':<21}{mark.observed} in {partition}"))


def export(
    *,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Where to write. - is stdout, for --examples.")
    ],
    examples: Annotated[
        bool,
        typer.Option(
            "--examples",
            help="Write only the examples, for `learn`. Implied by .jsonl, .csv, .xlsx, .parquet.",
        ),
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite FILE.")] = False,
    config: Config,
) -> None:
    """Write a backup, or the examples as JSON Lines or a table."""
    from knnstream_daemon.operations import backup
    from knnstream_daemon.operations.opening import read_state

    if file.resolve() == Path(config.state.url).expanduser().resolve():
        raise InputError(f"{file} is the state itself: export to another file")
    examples = examples or file.suffix.lower() in _EXAMPLE_SUFFIXES
    if file.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"an export is not a {file.suffix} file: name it FILE.knn for a backup, "
            "or FILE.jsonl, .csv, .xlsx or .parquet for the examples"
        )
    if file != STANDARD_OUTPUT:
        backup.check_target(file, force)
    elif not examples:
        raise InputError("a backup needs a file; only --examples go to standard output")
    replica = read_state(config.state)
    model, written = replica.model, f"{len(replica.model.examples):,} examples to {file}"
    if file == STANDARD_OUTPUT:
        backup.write_examples(model, sys.stdout.buffer)
    elif examples:
        backup.export_examples(model, file, force)
        say(f"wrote {written}")
    else:
        backup.export_state(replica, file, force)
        say(f"wrote a backup of {written}, digest {model.digest()}")


def import_(
    *,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="From `state export` or `Classifier.save`.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace the present state.")] = False,
    catch_up: Annotated[
        bool,
        typer.Option("--catch-up", help="Have daemons read Kafka again from the backup's offsets."),
    ] = False,
    with_forgotten: Annotated[
        bool,
        typer.Option("--with-forgotten", help="Also restore texts that were forgotten since."),
    ] = False,
    config: Config,
) -> None:
    """Restore a backup. Running daemons follow, and go on from their present offsets."""
    from knnstream_daemon.operations import backup, erasing
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store:
        store.check_keeps_data()
        model, marks = backup.read_backup(file)
        if catch_up and not marks:
            raise InputError(f"{file} holds no Kafka offsets to catch up from")
        ensure_index(model)  # another version's backup needs a new index
        marks = marks if catch_up else {}
        if force and not with_forgotten and (count := erasing.repeat_forgets(store, model)):
            say(f"left out {count:,} forgotten since the backup; --with-forgotten restores them")
        if force:
            store.replace(model, marks)
        elif not store.create(model, marks):
            raise InputError(f"there is a state at {store.name} already; --force replaces it")
    say(f"imported {len(model.examples):,} examples into {store.name}, digest {model.digest()}")


def skip(config: Config) -> None:
    """Accept group offsets that you have moved forward.

    Otherwise daemons take the jump for lost writes and read the skipped messages again.
    """
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store:
        store.drop_marks()
    say(f"daemons on {store.name} will go on from the group's offsets")


COMMANDS = info, export, import_, skip, configure, prune
