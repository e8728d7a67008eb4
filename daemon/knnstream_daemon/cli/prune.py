"""`knnstream state prune`."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.table import Column, Table

from knnstream.errors import InputError, StateError
from knnstream.events import Forget, Learn
from knnstream.replica import ENTRY_EVENTS, Replica
from knnstream_daemon.cli.options import ConfigOption, StateOption
from knnstream_daemon.cli.terminal import console, printable, progress, say
from knnstream_daemon.config_loader import load_config

if TYPE_CHECKING:
    from knnstream.methods.information import InformationKNN
    from knnstream.settings import ModelSettings

CATEGORIES_SHOWN = 30


def prune(
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Examples to keep a category.")],
    by: Annotated[
        Literal["information", "random"], typer.Option(help="How to choose those that stay.")
    ] = "information",
    apply: Annotated[bool, typer.Option("--apply", help="Write a backup, then prune.")] = False,
    backup: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: before-prune-TIME.knn in this folder."),
    ] = None,
    list_ids: Annotated[
        bool, typer.Option("--ids", help="Print only the ids that would go, one a line.")
    ] = False,
    state: StateOption = None,
    config_file: ConfigOption = None,
) -> None:
    """Shrink the model to N examples a category. Without --apply, only show what that would do."""
    from knnstream.methods.information import InformationKNN, RandomSampleKNN
    from knnstream.methods.pruning import surplus
    from knnstream_daemon.stores import Snapshotter, open_replica, open_store
    from knnstream_daemon.stores.backup import check_target

    if backup and not apply:
        raise InputError("--backup is written only with --apply")
    backup = backup or Path(time.strftime("before-prune-%Y%m%d-%H%M%S.knn"))
    if apply:
        if backup.exists():
            raise InputError(f"{backup} exists already: name another file with --backup")
        check_target(backup, overwrite=False)
    config = load_config(config_file, state)
    with open_store(config.state) as store:
        replica = open_replica(store, write=apply)
        examples, settings = list(replica.model.examples.values()), replica.model.settings
        methods = {
            "information": InformationKNN(keep=keep, settings=settings),
            "random": RandomSampleKNN(keep=keep, settings=settings),
        }
        with progress("Ranking the examples"):
            doomed = surplus(examples, methods[by])
        if not doomed:
            say(f"Nothing to prune: every example is among the best {keep} of a category.")
            return
        if list_ids:
            print(*(printable(example.id) for example in doomed), sep="\n")
        else:
            _show_losses(examples, doomed)
            _show_accuracy(examples, settings, methods, by)
        if apply:
            _apply(replica, doomed, backup)
            Snapshotter(store, replica, config.state).save()
        else:
            say("Nothing was changed. --apply writes a backup and prunes.")


def _show_losses(examples: list[Learn], doomed: list[Learn]) -> None:
    sizes = Counter(label for example in examples for label in example.labels)
    losses = Counter(label for example in doomed for label in example.labels)
    samples = {label: example.text for example in doomed for label in example.labels}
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
    print(f"\n{len(doomed):,} of {len(examples):,} examples go.")


def _show_accuracy(
    examples: list[Learn], settings: ModelSettings, methods: dict[str, InformationKNN], by: str
) -> None:
    from knnstream.methods.pruning import Trial

    with progress("Measuring accuracy", 1 + len(methods)) as advance:
        trial = Trial(examples, settings)
        if not trial.held_out:
            print("There are too few examples to hold any out and measure accuracy.")
            return
        accuracies = {}
        for name, method in {"all": None, **methods}.items():
            accuracies[name] = trial.accuracy(method)
            advance(1)
    print(f"Accuracy on {len(trial.held_out):,} held-out examples:")
    print(f"  {accuracies['all']:6.1%}  without pruning")
    for name in methods:
        print(f"  {accuracies[name]:6.1%}  --by {name}{' (chosen)' if name == by else ''}")


def _apply(replica: Replica, doomed: list[Learn], backup: Path) -> None:
    from knnstream_daemon.stores.backup import export_state

    replica.catch_up()
    if replica.model.outdated:
        raise StateError("the state was last written by another version of knnstream: use that one")
    export_state(replica, backup)
    say(f"Wrote the backup {backup}")
    pruned = 0
    with progress("Pruning", len(doomed)) as advance:
        for start in range(0, len(doomed), ENTRY_EVENTS):
            part = doomed[start : start + ENTRY_EVENTS]
            # An example that has been corrected meanwhile is no longer the one that was ranked.
            replica.catch_up()
            stored = replica.model.examples
            events = [Forget(example.id) for example in part if stored.get(example.id) == example]
            replica.append(events)
            pruned += len(events)
            advance(len(part))
    say(f"Pruned {pruned:,} examples.")
