"""Options that commands share, and how a command takes several of them as one parameter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from knnstream.events import Origin
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A YAML config, such as config.yaml."),
]
StateOption = Annotated[
    str | None,
    typer.Option(
        "--state",
        metavar="URL|FILE",
        help="A redis:// or redis+sentinel:// URL, or a file. Default: state.url of the config.",
    ),
]
QuestionOption = Annotated[
    str | None, typer.Option("--question", metavar="NAME", help="Only this one of model.questions.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]

BY_COMMAND = Origin(via="command")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a `Config` parameter as --state and --config, and a dataclass as its fields."""
    groups: dict[str, Any] = {}  # for each such parameter, what makes it from its options
    shown: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if kind is Config or dataclasses.is_dataclass(kind):
            groups[name] = _load_config if kind is Config else kind
            shown += inspect.signature(groups[name]).parameters.values()
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, make in groups.items():
            values[name] = make(*map(values.pop, inspect.signature(make).parameters))
        command(**values)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in shown]
    vars(run)["__signature__"] = inspect.Signature(keywords)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def _load_config(state: StateOption = None, config_file: ConfigOption = None) -> Config:
    return load_config(config_file, state)
