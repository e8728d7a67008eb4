"""Turns msgspec's validation error into a line that names the key and the remedy."""

import difflib
import re
from collections.abc import Iterator

import msgspec
from msgspec import inspect

from knnstream.errors import SettingsError


def settings_error(
    error: msgspec.ValidationError, schema: dict[str, type], section: str = ""
) -> SettingsError:
    """`schema` maps each section's dotted name to its struct; the error arose in `section`."""
    problem, _, place = str(error).partition(" - at `$")
    key = (section + place.rstrip("`")).lstrip(".")
    known = {
        name: kind
        for path, struct in schema.items()
        for name, kind in _keys(inspect.type_info(struct), path)
    }
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key = f"{key}.{unknown[1]}".lstrip(".")
        return SettingsError(f"{key}: unknown key{_suggestion(key, list(known))}")
    match known.get(key):
        case (
            inspect.LiteralType(values=choices)
            | inspect.UnionType(types=(inspect.LiteralType(values=choices), inspect.NoneType()))
        ):
            problem += f"; the choices are {', '.join(map(str, choices))}"
        case inspect.BoolType():
            problem += "; write true or false"
        case inspect.FloatType() if "got `str`" in problem:
            problem += "; write a bare number such as 0.5"
        case inspect.StructType():
            problem += "; write each of its keys on an indented line, as `key: value`"
        case inspect.VarTupleType():
            problem += "; write a list such as [a, b]"
    return SettingsError(f"{key or 'config'}: {problem}")


def _keys(kind: inspect.Type, path: str) -> Iterator[tuple[str, inspect.Type]]:
    if path:
        yield path, kind
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from _keys(field.type, f"{path}.{field.name}".lstrip("."))


def _suggestion(key: str, known: list[str]) -> str:
    if key in known:
        return "; write each part of a dotted key on a line of its own, indented below the last"
    name = key.rpartition(".")[2]
    misplaced = [each for each in known if each.endswith(f".{name}") or each == name]
    close = difflib.get_close_matches(key.lower(), misplaced or known, 1, 0 if misplaced else 0.8)
    return f"; did you mean {close[0]}?" if close else ""
