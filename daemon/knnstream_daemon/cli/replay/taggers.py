"""Make a tagger for each config and method that a replay compares."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from knnstream.errors import InputError
from knnstream.evaluation.taggers import MethodTagger, PipelineTagger, Tagger
from knnstream.settings import ModelSettings
from knnstream_daemon.cli.models import empty_model, read_model
from knnstream_daemon.config import Config

DEFAULT_METHOD = "default"


def create_taggers(
    configs: Sequence[tuple[Path | None, Config]], methods: Sequence[str], *, from_state: bool
) -> list[Tagger]:
    taggers = [
        _create(name, config, method, from_state=from_state)
        for name, config, method in _combinations(configs, methods or [DEFAULT_METHOD])
    ]
    if len({tagger.name for tagger in taggers}) < len(taggers):
        raise InputError("a config or a method is given twice")
    if len({tagger.settings.separator for tagger in taggers}) > 1:
        raise InputError("configs that are compared must have the same model.separator")
    return taggers


def _combinations(
    configs: Sequence[tuple[Path | None, Config]], methods: Sequence[str]
) -> Iterator[tuple[str, Config, str]]:
    """A run is named after what sets it apart from the others."""
    stems = {path.stem for path, _ in configs if path}
    for path, config in configs:
        for method in methods:
            name = method
            if path and len(configs) > 1:
                name = path.stem if len(stems) == len(configs) else str(path)
                name += f" {method}" if len(methods) > 1 or method != DEFAULT_METHOD else ""
            yield name, config, method


def _create(name: str, config: Config, method: str, *, from_state: bool) -> Tagger:
    if method == DEFAULT_METHOD:
        return PipelineTagger(name, read_model(config) if from_state else empty_model(config))

    from knnstream.methods import create_method

    model = read_model(config) if from_state else None
    settings = model.settings if model else ModelSettings().updated(config.model)
    examples = model.examples if model else {}
    return MethodTagger(name, create_method(method, settings), settings, examples)
