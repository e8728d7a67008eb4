"""Compares a config's `model` section with the settings that a state has stored.

An *answer setting* only shapes results, so each process may have its own. Every other setting
shapes the state, is the same for all, and changes only through `knnstream state configure`.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, json, structs

from knnstream.settings import ModelSettings

ANSWER_SETTINGS = ("min_confidence", "margin", "multi_label", "rules")
_ITEMS_SHOWN = 5


class Difference(NamedTuple):
    """A setting, such as `model.index.neighbors`, that a config and a state disagree on."""

    key: str
    stored: Any
    wanted: Any

    @property
    def shapes_state(self) -> bool:
        return self.key.removeprefix("model.") not in ANSWER_SETTINGS

    def __str__(self) -> str:
        """A list is described by what it gains and loses, since it may be a whole dictionary."""
        if isinstance(self.stored, dict):
            edited = tuple(key for key, text in self.wanted.items() if self.stored.get(key) != text)
            parts = _only_in(edited, (), "sets"), _only_in((*self.stored,), self.wanted, "drops")
            return f"{self.key}: {'; '.join(filter(None, parts))}"
        if not isinstance(self.stored, tuple):
            return f"{self.key}: {spelled(self.stored)} -> {spelled(self.wanted)}"
        changes = [_only_in(self.wanted, self.stored, "adds")]
        changes.append(_only_in(self.stored, self.wanted, "drops"))
        return f"{self.key}: {'; '.join(filter(None, changes)) or 'the same, listed otherwise'}"


def differences(stored: ModelSettings, wanted: ModelSettings) -> list[Difference]:
    """Every setting on which the two disagree.

    >>> [str(each) for each in differences(ModelSettings(), ModelSettings(title_weight=1))]
    ['model.title_weight: 3 -> 1']
    """
    pairs = zip(flattened(stored), flattened(wanted), strict=True)
    return [Difference(key, old, new) for (key, old), (_, new) in pairs if old != new]


def state_differences(stored: ModelSettings, wanted: ModelSettings) -> list[Difference]:
    """The differences that take effect only through `state configure`."""
    return [each for each in differences(stored, wanted) if each.shapes_state]


def own_answer_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """The answer settings that a `model` section sets, checked and typed."""
    keys = {key: section[key] for key in ANSWER_SETTINGS if section.get(key) is not None}
    separator = section.get("separator") or ModelSettings().separator  # for the rules' labels
    fields = section.get("fields") or ()  # for their conditions
    typed = ModelSettings().updated(keys | {"separator": separator, "fields": fields})
    return {key: getattr(typed, key) for key in keys}


def settings_to_run(stored: ModelSettings, section: Mapping[str, Any]) -> ModelSettings:
    """The settings that a daemon would answer with, once this `model` section is in effect.

    A restart is enough for answer settings, and then the keys that are left out keep their
    stored values. Any other change needs `state configure`, which gives those their defaults.

    >>> stored = ModelSettings(min_confidence=0.9)
    >>> settings_to_run(stored, {"margin": 0.1}).min_confidence
    0.9
    >>> settings_to_run(stored, {"title_weight": 1}).min_confidence
    0.3
    """
    laid_over = stored.updated(section)
    return ModelSettings().updated(section) if state_differences(stored, laid_over) else laid_over


def flattened(section: Struct, path: str = "model") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted key and its value."""
    for name, value in structs.asdict(section).items():
        if isinstance(value, Struct):
            yield from flattened(value, f"{path}.{name}")
        else:
            yield f"{path}.{name}", value


def spelled(value: Any) -> str:
    """A value as a config would give it."""
    return json.encode(value).decode()


def _only_in(these: tuple[Any, ...], others: tuple[Any, ...], verb: str) -> str:
    shared = set(others)
    items = [item for item in these if item not in shared]
    more = f" and {len(items) - _ITEMS_SHOWN:,} more" if len(items) > _ITEMS_SHOWN else ""
    return f"{verb} {', '.join(map(spelled, items[:_ITEMS_SHOWN]))}{more}" if items else ""
