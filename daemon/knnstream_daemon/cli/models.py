"""Open a state with the model settings that the user gave laid over its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from knnstream.replica import Replica
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.terminal import say

if TYPE_CHECKING:
    from knnstream.model import Model
    from knnstream_daemon.config import Config
    from knnstream_daemon.stores import Store


def read_model(config: Config) -> Model:
    """A copy of the state's model, for a command that only reads."""
    from knnstream_daemon.stores import open_replica, open_store

    with open_store(config.state) as store:
        model = open_replica(store).model
    adjust(model, config.model)
    return model


def empty_model(config: Config) -> Model:
    from knnstream.model import Model

    return Model(ModelSettings().updated(config.model))


def adjust(model: Model, keys: Mapping[str, Any]) -> bool:
    """Change the settings of this copy alone. Returns whether anything changed."""
    event = model.configure(model.settings.updated(keys))
    if event:
        model.apply([event])
    return event is not None


def open_for_teaching(store: Store, config: Config) -> Replica:
    """Open or create the state, and make the user's settings those of every replica."""
    from knnstream_daemon.stores import open_replica

    existed = store.exists()
    replica = open_replica(store, create=ModelSettings().updated(config.model))
    if not existed:
        say(f"Created the state {store.name}.")
    before = replica.model.settings
    after = before.updated(config.model)
    if replica.configure(after):
        keys = [
            key for key in after.__struct_fields__ if getattr(after, key) != getattr(before, key)
        ]
        changed = ", ".join(f"model.{key}" for key in keys) or "the index, to this version's"
        say(f"Changed in the state, for every replica: {changed}.")
    return replica
