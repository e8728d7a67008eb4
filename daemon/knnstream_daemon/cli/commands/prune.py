"""`knnstream state prune`: drop the examples that add least, after showing what it would cost."""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.table import Column, Table

from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream_daemon.cli.terminal import console, printable, progress, say
from knnstream_daemon.config.schema import Config

CATEGORIES_SHOWN = 30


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
    config: Config,
) -> None:
    """Shrink the model to N examples a category. Without --apply, only show what that would do."""
    from knnstream.pruning import surplus
    from knnstream_daemon.operations.backup import check_target
    from knnstream_daemon.operations.erasing import finish_erasing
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
        examples, settings = list(replica.model.examples.values()), replica.model.settings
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
            _apply(replica, unwanted, backup)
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


def _apply(replica: Replica, unwanted: list[Learn], backup: Path) -> None:
    from knnstream.pruning import remove
    from knnstream_daemon.operations.backup import export_state

    replica.catch_up()
    export_state(replica, backup)
    say(f"Wrote the backup {backup}")
    with progress("Pruning", len(unwanted)) as advance:
        pruned = remove(replica, unwanted, advance)
    say(f"Pruned {pruned:,} examples.")
