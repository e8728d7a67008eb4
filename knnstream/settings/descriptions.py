"""Checks `model.descriptions`: a few words or sentences about each category."""

from collections.abc import Mapping, Sequence

from knnstream.errors import InputError, SettingsError
from knnstream.labels import clean_label, discovered_name, lineage
from knnstream.limits import MAX_CATEGORIES


def checked_descriptions(
    descriptions: Mapping[str, str | None], separator: str, categories: Sequence[str]
) -> dict[str, str | None]:
    """Each description under its clean label. It is empty where the name alone was given."""
    checked: dict[str, str | None] = {}
    try:
        if len(descriptions) > MAX_CATEGORIES:
            raise InputError(f"at most {MAX_CATEGORIES:,} categories are allowed")
        for name, description in descriptions.items():
            label = clean_label(name, separator)
            if label in checked:
                raise InputError(f"label {label!r} is described twice")
            if any(discovered_name(node, separator) for node in lineage(label, separator)):
                raise InputError(f"label {label!r} is reserved for a discovered category")
            if categories and label not in categories:
                raise InputError(f"label {label!r} is not in model.categories")
            checked[label] = (description or "").strip()
    except InputError as error:
        raise SettingsError(f"model.descriptions: {error}") from None
    return checked
