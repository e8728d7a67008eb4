"""`knnstream state`: look at a state, configure, prune, back up and restore it."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer
from rich.table import Column, Table

from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.pipeline.marks import ROWS_SUFFIX
from knnstream.settings import ModelSettings
from knnstream.settings.differences import differences
from knnstream.state.replica import Replica
from knnstream_daemon.cli.models import (
    changes_encoder,
    count_to_encode,
    describes_categories,
    encoding_progress,
    ensure_index,
    open_for_teaching,
    rebuild_progress,
)
from knnstream_daemon.cli.options import JsonOption, QuestionOption, StateOption, Yes
from knnstream_daemon.cli.terminal import (
    STANDARD_OUTPUT,
    console,
    counted,
    print_json,
    printable,
    progress,
    say,
)
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream.model.model import Model

CATEGORIES_SHOWN = 30

_EXAMPLE_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".xlsx", ".parquet")
_OTHER_FORMATS = (".tsv", ".tab", ".xls", ".gz", ".zip")


def configure(
    config_file: Annotated[
        Path, typer.Option("--config", "-c", metavar="FILE", help="The YAML config to apply.")
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the differences, but change nothing.")
    ] = False,
    yes: Yes = False,
    state: StateOption = None,
) -> None:
    """Make a config's model section the state's, for every replica.

    A key that the config leaves out goes back to its default.
    """
    from knnstream.engine.fingerprint import index_settings
    from knnstream.meaning import load_encoder
    from knnstream_daemon.operations import rebuilding
    from knnstream_daemon.operations.opening import open_state
    from knnstream_daemon.operations.snapshotter import Snapshotter
    from knnstream_daemon.stores import open_store

    config = load_config(config_file, state)
    wanted = config.model_settings()
    if describes_categories(config) and not dry_run:
        with open_store(config.state) as store:
            # Only `run` creates a daemons' state, as it can tell a new one from a lost one.
            if not (store.serves_daemons or store.exists()):
                open_for_teaching(store, config)
                return
    with open_state(config.state, write=not dry_run, rebuild=False) as (store, replica):
        changes = differences(replica.model.settings, wanted)
        reindexes = index_settings(wanted) != index_settings(replica.model.settings)
        if wanted.encoder:
            load_encoder(wanted.encoder, wanted.encoder_prompt, fresh=True)  # as it is there now
        to_encode = count_to_encode(replica.model, wanted)
        lines = [
            *map(str, changes),
            *_consequences(replica.model, wanted, reindexes),
            *_encoding_consequences(replica.model, wanted, to_encode),
        ]
        for line in lines:
            print(printable(line), flush=True)
        if not lines:
            print("The state has these settings already.")
        if dry_run:
            say("Dry run: nothing was changed.")
            return
        # An older config file, or a typo in a name, is enough to drop a question.
        dropped = (own for x, own in replica.model.questions.items() if x not in wanted.questions)
        if not yes and (names := ", ".join(own.question for own in dropped if own.examples)):
            if not sys.stdin.isatty():
                raise InputError(f"this would delete all labels of {names}; --yes goes ahead")
            typer.confirm(f"Delete all labels of {names}?", abort=True, err=True)
        with encoding_progress(to_encode):
            if replica.configure(wanted):
                say(f"Changed {counted(len(changes) or 1, 'setting')} in {store.name}.")
        if replica.needs_rebuild and rebuilding.is_left_to_daemons(store, replica):
            if reindexes:
                say("A daemon rebuilds the index in the background; until then the old one serves.")
            return
        with rebuild_progress(replica.model) as report:
            rebuilding.rebuild_now(store, replica, report)
        Snapshotter(store, replica, config.state).save()  # so that evicted texts leave the store


def _consequences(model: "Model", wanted: ModelSettings, reindexes: bool) -> Iterator[str]:
    kept = min(len(model.examples), wanted.max_examples or len(model.examples))
    if evicted := len(model.examples) - kept:
        yield f"This deletes {counted(evicted, 'example')}; only a backup can bring them back."
    for name, own in model.questions.items():
        most = wanted.of(name).max_examples if name in wanted.questions else 0
        if most is not None and (lost := len(own.examples) - most) > 0:
            yield f"This deletes {counted(lost, 'label')} of {name}; only a backup has them then."
    unlisted = sorted(model.taxonomy.members.keys() - {*wanted.categories})
    if unlisted and wanted.categories not in ((), model.settings.categories):
        yield (
            f"The list leaves out {counted(len(unlisted), 'taught label')}, such as "
            f"{unlisted[0]}: the examples stay, but new ones are refused."
        )
    if reindexes:
        yield f"This rebuilds the index from {counted(kept, 'example')}."


def _encoding_consequences(model: "Model", wanted: ModelSettings, to_encode: int) -> Iterator[str]:
    named = [(each.encoder, each.encoder_prompt) for each in (wanted, model.settings)]
    if named[0] == named[1] and changes_encoder(model, wanted):
        yield f"model.encoder: {wanted.encoder} is now another model than the state's"
    if to_encode:
        yield f"This encodes {counted(to_encode, 'example')}; until then answers come from words."


def prune(
    *,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Examples to keep a category.")],
    by: Annotated[
        Literal["herding", "information", "random"],
        typer.Option(help="How to choose those that stay."),
    ] = "herding",
    apply: Annotated[bool, typer.Option("--apply", help="Write a backup, then prune.")] = False,
    backup: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: before-prune-TIME.knn in this folder."),
    ] = None,
    list_ids: Annotated[
        bool, typer.Option("--ids", help="Print only the ids that would go, one a line.")
    ] = False,
    question: QuestionOption = None,
    config: Config,
) -> None:
    """Shrink the model to N examples a category. Without --apply, only show what that would do."""
    from knnstream.pruning import surplus
    from knnstream_daemon.operations.backup import check_target
    from knnstream_daemon.operations.live import finish_erasing
    from knnstream_daemon.operations.opening import open_state

    if backup and not apply:
        raise InputError("--backup is written only with --apply")
    backup = backup or Path(time.strftime("before-prune-%Y%m%d-%H%M%S.knn"))
    if apply:
        if backup.exists():
            raise InputError(f"{backup} exists already: name another file with --backup")
        check_target(backup, overwrite=False)
    with open_state(config.state, write=apply) as (store, replica):
        if replica.model.encoding and not list_ids:
            replica.model.encoding.load()  # to measure the accuracy
        model = replica.model.of(question)
        examples, settings = list(model.examples.values()), model.settings
        with progress("Ranking the examples"):
            unwanted = surplus(examples, settings, keep, by)
        if not unwanted:
            say(f"Nothing to prune: every example is among the best {keep} of a category.")
            return
        if list_ids:
            print(*(printable(example.id) for example in unwanted), sep="\n")
        else:
            _show_losses(examples, unwanted)
            _show_accuracy(examples, settings, keep, by)
        if apply:
            _apply(replica, model.question, unwanted, backup)
            # Categories lose unequal shares at once, faster than the vectors can be refitted.
            finish_erasing(store, replica, config.state, rebuild=True)
        else:
            say("Nothing was changed. --apply writes a backup and prunes.")


def _show_losses(examples: list[Learn], unwanted: list[Learn]) -> None:
    sizes = Counter(label for example in examples for label in example.labels)
    losses = Counter(label for example in unwanted for label in example.labels)
    samples = {label: example.text for example in unwanted for label in example.labels}
    numbers = [Column(name, justify="right") for name in ("now", "after")]
    name = Column("category", overflow="fold")
    sample = Column("one that goes", no_wrap=True, max_width=20)
    table = Table(name, *numbers, sample, box=None, pad_edge=False)
    for label, lost in losses.most_common(CATEGORIES_SHOWN):
        text = printable(" ".join(samples[label].split())[:40])
        table.add_row(printable(label), f"{sizes[label]:,}", f"{sizes[label] - lost:,}", text)
    console().print(table)
    if len(losses) > CATEGORIES_SHOWN:
        print(f"and {len(losses) - CATEGORIES_SHOWN:,} more categories")
    print(f"\n{len(unwanted):,} of {len(examples):,} examples go.")


def _show_accuracy(examples: list[Learn], settings: ModelSettings, keep: int, by: str) -> None:
    from knnstream.evaluation.intervals import wilson
    from knnstream.pruning import STRATEGIES, Holdout, surplus

    with progress("Measuring accuracy"):
        holdout = Holdout(examples, settings)
        if not holdout.test:
            print("There are too few examples to hold any out and measure accuracy.")
            return
        accuracies = {"without pruning": holdout.accuracy()}
        for name in STRATEGIES:
            title = f"--by {name}{' (chosen)' if name == by else ''}"
            accuracies[title] = holdout.accuracy(surplus(holdout.train, settings, keep, name))
    print(f"Accuracy on {len(holdout.test):,} held-out examples (95% confidence interval):")
    for title, accuracy in accuracies.items():
        low, high = wilson(accuracy * len(holdout.test), len(holdout.test))
        print(f"  {accuracy:6.1%}  {title:<26}({100 * low:.1f}–{high:.1%})")


def _apply(replica: Replica, question: str, unwanted: list[Learn], backup: Path) -> None:
    from knnstream.pruning import remove
    from knnstream_daemon.operations.backup import export_state

    replica.catch_up()
    export_state(replica, backup)
    say(f"Wrote the backup {backup}")
    with progress("Pruning", len(unwanted)) as advance:
        pruned = remove(replica, unwanted, advance, question)
    say(f"Pruned {pruned:,} examples.")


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
    if model.questions:
        facts["questions"] = {name: len(own.examples) for name, own in model.questions.items()}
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
    model, written = replica.model, f"{len(replica.model.all_examples()):,} examples to {file}"
    if file == STANDARD_OUTPUT:
        backup.dump_examples(model, sys.stdout.buffer)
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
    from knnstream_daemon.operations import backup
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store:
        store.check_keeps_data()
        model, marks = backup.read_backup(file)
        if catch_up and not marks:
            raise InputError(f"{file} holds no Kafka offsets to catch up from")
        ensure_index(model)  # another version's backup needs a new index
        marks = marks if catch_up else {}
        if force and not with_forgotten and (count := backup.repeat_forgets(store, model)):
            say(f"left out {count:,} forgotten since the backup; --with-forgotten restores them")
        if force:
            store.replace(model, marks)
        elif not store.create(model, marks):
            raise InputError(f"there is a state at {store.name} already; --force replaces it")
    count = len(model.all_examples())
    say(f"imported {count:,} examples into {store.name}, digest {model.digest()}")


def skip(config: Config) -> None:
    """Accept group offsets that you have moved forward.

    Otherwise daemons take the jump for lost writes and read the skipped messages again.
    """
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store:
        store.drop_marks()
    say(f"daemons on {store.name} will go on from the group's offsets")


COMMANDS = info, export, import_, skip, configure, prune
