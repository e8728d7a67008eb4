"""Reads the config: a YAML file, then KNNSTREAM_<SECTION>__<KEY> from the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings
from knnstream.settings.error_messages import settings_error
from knnstream_daemon.config.schema import Config
from knnstream_daemon.config.yaml_parser import mistyped_line, parse_yaml

ENVIRONMENT_PREFIX = "KNNSTREAM_"


def load_config(
    path: Path | None = None, state: str | None = None, environment: Mapping[str, str] = os.environ
) -> Config:
    """Return the checked config. `state` is the --state option, which wins over `state.url`."""
    try:
        source = path.read_bytes() if path else b""
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    try:
        values = parse_yaml(source, str(path))
        if not isinstance(values, dict | None):
            raise SettingsError(f"{path} must hold sections such as `kafka:` and `state:`")
        return checked_config(_overridden(values or {}, environment, state))
    except SettingsError as error:
        if slip := mistyped_line(source):
            raise SettingsError(f"{error}. See {slip}") from None
        raise


def _overridden(
    values: dict[str, Any], environment: Mapping[str, str], state: str | None
) -> dict[str, Any]:
    for name, value in sorted(environment.items()):
        # Kubernetes sets KNNSTREAM_PORT and the like for a service of that name.
        if name.startswith(ENVIRONMENT_PREFIX) and "__" in name:
            keys = name.removeprefix(ENVIRONMENT_PREFIX).lower().split("__")
            _put(values, keys, _from_environment(name, value))
    if state is not None:
        _put(values, ["state", "url"], state)
    return values


def checked_config(values: dict[str, Any]) -> Config:
    if isinstance(values.get("model"), dict):
        values["model"] = _without_nulls(values["model"], ModelSettings())
        # The state stores the folder's name, for commands that run in other folders too.
        if isinstance(encoder := values["model"].get("encoder"), str) and os.path.isdir(encoder):  # noqa: PTH112
            values["model"]["encoder"] = str(Path(encoder).absolute())
    try:
        config = msgspec.convert(_without_nulls(values, Config()), Config, strict=False)
    except msgspec.ValidationError as error:
        raise settings_error(error, {"": Config, "model": ModelSettings}) from None
    config.model_settings()
    return config


def _from_environment(name: str, value: str) -> Any:
    if value.startswith("[") and value.endswith("]") and not name.endswith(("PASSWORD", "SECRET")):
        return parse_yaml(value, name)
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
        is_known = key in defaults.__struct_fields__
        section = getattr(defaults, key) if is_known else None
        if isinstance(value, dict) and isinstance(section, msgspec.Struct):
            kept[key] = _without_nulls(value, section)
        elif value is not None or not is_known:
            kept[key] = value
    return kept
