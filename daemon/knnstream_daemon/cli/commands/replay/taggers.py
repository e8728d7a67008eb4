"""Make a tagger for each config and method that a replay compares."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from knnstream.errors import InputError
from knnstream.evaluation.taggers import MethodTagger, PipelineTagger, Tagger
from knnstream.settings.differences import differences, settings_to_run, state_differences
from knnstream_daemon.cli.models import adopt_settings, empty_model
from knnstream_daemon.cli.terminal import say
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream.model.model import Model

DEFAULT_METHOD = "default"

Configs = Sequence[tuple[Path | None, Config]]


def create_taggers(
    configs: Configs,
    methods: Sequence[str],
    *,
    encoder: str | None,
    from_state: bool,
    recent_texts: int,
) -> list[Tagger]:
    """A run is named after what sets it apart from the others."""
    from knnstream.methods import create_method

    if encoder is not None and DEFAULT_METHOD not in methods:
        raise InputError("--encoder is for knnstream's own classifier: add --method default")
    stems = {path.stem for path, _ in configs if path}
    models = _copies_of_state(configs) if from_state else [empty_model(c) for _, c in configs]
    taggers: list[Tagger] = []
    for (path, config), model in zip(configs, models, strict=True):
        for method in methods:
            name = method
            if path and len(configs) > 1:
                name = path.stem if len(stems) == len(configs) else str(path)
                name += f" {method}" if len(methods) > 1 or method != DEFAULT_METHOD else ""
            if method == DEFAULT_METHOD:
                rising_from = config.rising.min_messages if config.rising.enabled else None
                for full_name, each in _without_and_with(encoder, name, model):
                    taggers.append(PipelineTagger(full_name, each, recent_texts, rising_from))
            else:
                published = create_method(method, model.settings)
                taggers.append(MethodTagger(name, published, model.settings, model.examples))
    if len({tagger.name for tagger in taggers}) < len(taggers):
        raise InputError("a config or a method is given twice")
    if len({tagger.settings.separator for tagger in taggers}) > 1:
        raise InputError("configs that are compared must have the same model.separator")
    return taggers


def _without_and_with(encoder: str | None, name: str, model: "Model") -> "list[tuple[str, Model]]":
    """The model as it is, or for --encoder two of it that differ in that alone."""
    if encoder is None:
        return [(name, model)]
    copy, prefix = model.from_saved(model.saved()), "" if name == DEFAULT_METHOD else f"{name} "
    adopt_settings(copy, copy.settings.updated({"encoder": None}))
    adopt_settings(model, model.settings.updated({"encoder": encoder}))
    return [(f"{prefix}words", copy), (f"{prefix}meaning", model)]


def _copies_of_state(configs: Configs) -> "list[Model]":
    """The state as it is now, once for each config, with the settings that it would run with."""
    from knnstream.model.model import Model
    from knnstream_daemon.operations.opening import read_state

    model = read_state(configs[0][1].state).model
    stored = model.settings
    models = [*(Model.from_saved(model.saved()) for _ in configs[1:]), model]
    in_full = [config.model_settings() for _, config in configs]
    unmet = [{each.key for each in state_differences(stored, full)} for full in in_full]
    for (path, config), copy, full, own in zip(configs, models, in_full, unmet, strict=True):
        # To leave out a key that sets the compared configs apart is to ask for its default.
        settings = full if own - set.intersection(*unmet) else settings_to_run(stored, config.model)
        name = path or "the environment"
        if state_differences(stored, settings):
            changes = "; ".join(map(str, differences(stored, settings)))
            say(f"{name} is replayed as after `knnstream state configure`: {changes}")
        elif path and (left_out := differences(settings, full)):
            keys = ", ".join(each.key for each in left_out)
            say(f"{name} leaves out {keys}: as in `knnstream run`, the state's value holds")
        adopt_settings(copy, settings)
    return models
