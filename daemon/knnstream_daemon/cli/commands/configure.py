"""`knnstream state configure`: make a config's `model` section the state's."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knnstream.settings import ModelSettings
from knnstream.settings.differences import differences
from knnstream_daemon.cli.models import (
    changes_encoder,
    count_to_encode,
    describes_categories,
    encoding_progress,
    open_for_teaching,
    rebuild_progress,
)
from knnstream_daemon.cli.options import StateOption
from knnstream_daemon.cli.terminal import counted, printable, say
from knnstream_daemon.config.loader import load_config

if TYPE_CHECKING:
    from knnstream.model.model import Model


def configure(
    config_file: Annotated[
        Path, typer.Option("--config", "-c", metavar="FILE", help="The YAML config to apply.")
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the differences, but change nothing.")
    ] = False,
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
