"""Gets a command its model, with the config's settings applied, and reports those that are not."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from knnstream.errors import StateMissing
from knnstream.settings import ModelSettings
from knnstream.settings.differences import state_differences
from knnstream.state.replica import Replica
from knnstream_daemon.cli.terminal import counted, progress, say
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream.model.contents import Progress
    from knnstream.model.model import Model
    from knnstream_daemon.stores import Store

LINE_SECONDS = 5.0


def read_model(config: Config) -> Model:
    """A copy of the state's model, with the settings that the config sets laid over its own."""
    from knnstream_daemon.operations.opening import read_state

    model = read_state(config.state).model
    adopt_settings(model, model.settings.updated(config.model))
    return model


def read_or_described_model(config: Config) -> Model:
    """As `read_model`. But a config that describes its categories needs no state."""
    try:
        return read_model(config)
    except StateMissing as missing:
        if not describes_categories(config):
            raise
        say(f"Note: {missing}, so the answers come from the config's categories alone.")
        return empty_model(config)


def describes_categories(config: Config) -> bool:
    from knnstream.model.descriptions import described

    return bool(described(config.model_settings()))


def empty_model(config: Config) -> Model:
    from knnstream.model.model import Model

    return Model(config.model_settings())


def adopt_settings(model: Model, settings: ModelSettings) -> None:
    """Give these settings, and an index that fits them, to this copy alone."""
    if model.encoding and settings.encoder == model.settings.encoder:
        model.encoding.load()  # Fails if the encoder's files are no longer those of the state.
    with encoding_progress(count_to_encode(model, settings)):
        model.apply(filter(None, [model.configure(settings)]))
        model.apply(model.missing_vectors())
    ensure_index(model)


def ensure_index(model: Model) -> None:
    if not model.engine_fits:
        with rebuild_progress(model) as report:
            model.rebuild(report)
    model.finish_fitting()


def open_for_teaching(store: Store, config: Config) -> Replica:
    """Open the state, or create it with the config's settings."""
    from knnstream_daemon.operations.opening import open_or_create

    existed = store.exists()
    replica = open_or_create(store, config, write=True)
    if not existed:
        say(f"Created the state {store.name}.")
    report_unused_settings(replica.model, config)
    return replica


def report_unused_settings(model: Model, config: Config) -> None:
    """Name each setting that the config sets in vain, since the state has its own."""
    for difference in state_differences(model.settings, model.settings.updated(config.model)):
        say(f"Not applied, as only `knnstream state configure` changes it: {difference}")


@contextmanager
def rebuild_progress(model: Model) -> Iterator[Progress]:
    """A progress bar for `Model.rebuild`."""
    with progress("Indexing", len(model.examples), absolute=True) as show:
        yield lambda done, _total: show(done)


def changes_encoder(model: Model, settings: ModelSettings) -> bool:
    """Whether the settings name a model that is not the state's. A copy of that one is not."""
    from knnstream.meaning import load_encoder

    encoder = settings.encoder and load_encoder(settings.encoder, settings.encoder_prompt)
    return (encoder.identity if encoder else "") != model.encoding.record.identity


def count_to_encode(model: Model, settings: ModelSettings) -> int:
    if not settings.encoder:
        return 0
    if changes_encoder(model, settings):
        return len(model.all_examples())
    return sum(not each.vector for each in model.all_examples().values())


@contextmanager
def encoding_progress(total: int) -> Iterator[None]:
    """A bar on a terminal. Elsewhere a line now and then, since this can take many minutes."""
    from knnstream.meaning import watching_encoding

    done, next_line = 0, time.monotonic() + LINE_SECONDS

    def note() -> None:
        nonlocal done, next_line
        done += 1
        advance(1)
        if time.monotonic() >= next_line and not sys.stderr.isatty():
            next_line = time.monotonic() + LINE_SECONDS
            say(f"Encoded {done:,} of {counted(total, 'example')}.")

    with progress("Encoding", total, shown=total > 0) as advance, watching_encoding(note):
        yield
