"""Reads the config: a YAML file, then KNNSTREAM_<SECTION>__<KEY> from the environment."""

import os
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings
from knnstream_daemon.config import Config

ENVIRONMENT_PREFIX = "KNNSTREAM_"


def load_config(
    path: Path | None = None, state: str | None = None, environment: Mapping[str, str] = os.environ
) -> Config:
    """Return the checked config. `state` is the --state option, which wins over `state.url`."""
    values = _read_file(path) if path else {}
    for name, value in sorted(environment.items()):
        # Kubernetes sets KNNSTREAM_PORT and the like for a service of that name.
        if name.startswith(ENVIRONMENT_PREFIX) and "__" in name:
            keys = name.removeprefix(ENVIRONMENT_PREFIX).lower().split("__")
            _put(values, keys, _from_environment(name, value))
    if state is not None:
        _put(values, ["state", "url"], state)
    model = values.pop("model", None) or {}
    values = _without_nulls(values, Config())
    try:
        config = msgspec.convert({**values, "model": model}, Config, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(_name_the_key(error)) from None
    ModelSettings().updated(config.model)
    return config


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, for each key's own type to read.

    YAML's guesses would make `off` false, and the password 0123 the number 83.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise SettingsError(f"line {key.start_mark.line + 1}: {key.value} is set twice")
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = _parse(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8") from None
    if not isinstance(values, dict | None):
        raise SettingsError(f"{path} must hold sections such as `kafka:` and `state:`")
    return values or {}


def _parse(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except SettingsError as error:
        raise SettingsError(f"{origin}, {error}") from None
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise SettingsError(f"{origin}{place}: not valid YAML") from None


def _from_environment(name: str, value: str) -> Any:
    if value.startswith("[") and value.endswith("]") and not name.endswith("PASSWORD"):
        return _parse(value, name)
    return value or None


def _put(values: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        if values.get(key) is None:
            values[key] = {}
        values = values[key]
        if not isinstance(values, dict):
            raise SettingsError(f"{'.'.join(keys)}: {key} is not a section")
    values[keys[-1]] = value


def _without_nulls(values: dict[str, Any], defaults: msgspec.Struct) -> dict[str, Any]:
    """A key or section that is left empty keeps its default. An unknown one stays, to be named."""
    kept = {}
    for key, value in values.items():
        if key not in defaults.__struct_fields__:
            kept[key] = value
        elif isinstance(value, dict) and isinstance(
            section := getattr(defaults, key), msgspec.Struct
        ):
            kept[key] = _without_nulls(value, section)
        elif value is not None:
            kept[key] = value
    return kept


def _name_the_key(error: msgspec.ValidationError) -> str:
    problem, _, place = str(error).partition(" - at `$.")
    place = place.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        return f"{place}.{unknown[1]}: unknown key".lstrip(".")
    return f"{place or 'config'}: {problem}"
