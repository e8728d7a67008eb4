"""Reads the config: a YAML file, then KNNSTREAM_<SECTION>__<KEY> from the environment."""

import os
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings, settings_error
from knnstream_daemon.config.schema import Config

ENVIRONMENT_PREFIX = "KNNSTREAM_"

# Valid YAML that hardly ever means what it says. Quoting a value has it taken as written.
_SUSPECT_VALUES = {
    r"[“”‘’].*[“”‘’]": "has curly quotes: use straight ones",
    r"[\s\u200b].*|.*[\s\u200b]": "begins or ends with an unusual space: delete it",
    r"\$\{\w+(:?-.*)?\}": "names a variable, but none is expanded: set KNNSTREAM_<SECTION>__<KEY>",
}


def load_config(
    path: Path | None = None, state: str | None = None, environment: Mapping[str, str] = os.environ
) -> Config:
    """Return the checked config. `state` is the --state option, which wins over `state.url`."""
    try:
        source = path.read_bytes() if path else b""
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    values = parse_yaml(source, str(path))
    if not isinstance(values, dict | None):
        raise SettingsError(f"{path} must hold sections such as `kafka:` and `state:`")
    return checked_config(_overridden(values or {}, environment, state))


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
                raise _refusal(key, f"{key.value} is set twice")
            seen.append(key.value)
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for item in node.value if node.flow_style else ():
            if _is_unquoted(item) and "，" in item.value:
                raise _refusal(item, "a list has a full-width comma: type `,`, or quote the item")
        return super().construct_sequence(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        for pattern, problem in _SUSPECT_VALUES.items():
            if _is_unquoted(node) and re.fullmatch(pattern, node.value):
                raise _refusal(node, f"a key or value {problem}")
        return super().construct_scalar(node)


def parse_yaml(source: str | bytes, origin: str) -> Any:
    """Bytes are UTF-8, or UTF-16 with a byte order mark."""
    try:
        return yaml.load(source, _TextLoader)
    except SettingsError as error:
        raise SettingsError(f"{origin}, {error}") from None
    except yaml.reader.ReaderError as error:
        cause = "has a control character" if error.encoding == "unicode" else "is not UTF-8"
        raise SettingsError(f"{origin} {cause}, at position {error.position}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        # PyYAML quotes what it found, which may be part of a password.
        cause = re.sub(r"""(['"])(?!<).{3,}\1""", "...", f"{error.context or ''} {error.problem}")
        raise SettingsError(f"{origin}{place}: not valid YAML: {cause.strip()}") from None
    except RecursionError:
        raise SettingsError(f"{origin} is nested too deeply") from None


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None


def _refusal(node: yaml.Node, problem: str) -> SettingsError:
    return SettingsError(f"line {node.start_mark.line + 1}: {problem}")
