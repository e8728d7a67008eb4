"""Find a message's fields among the columns of a table or the keys of a JSON object."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from knnstream.errors import InputError
from knnstream.files.rows import FileOptions

_FILLER = re.compile(r"[\s_\-]+")


def plain_name(name: str) -> str:
    """Reduce a column name to what two spellings of it have in common.

    >>> plain_name(" Ticket ID") == plain_name("ticket_id")
    True
    """
    return _FILLER.sub("", unicodedata.normalize("NFKC", name).casefold())


def list_names(names: Iterable[str]) -> str:
    return ", ".join([repr(name[:30]) for name in names if name][:12]) or "none"


def named_fields(options: FileOptions) -> list[str]:
    """The fields that were asked for by name."""
    names = (options.text_field, options.title_field, options.id_field, *options.label_fields)
    return [name for name in names if name]


class Layout:
    """Which of a record's names holds which field. One is made for each set of names."""

    def __init__(self, names: Collection[str], options: FileOptions) -> None:
        self._names = names
        self._options = options
        self.text = self._choose("text", options.text_field)
        self.title = self._choose("title", options.title_field)
        self.id = self._choose("id", options.id_field)
        self.forget = self._choose("forget", None)
        self.labels = None if options.label_fields else self._choose("labels", None)
        usual = [] if options.label_fields else [self._choose("label", None)]
        self.levels = usual or [self._find(name) for name in options.label_fields]
        paths = (self.text, self.title, self.id, self.forget, self.labels, *self.levels)
        self.used = [path for path in paths if path]
        self.missing = {name for name in named_fields(options) if not self._find(name)}

    def _choose(self, field: str, named: str | None) -> tuple[str, ...] | None:
        if named:
            return self._find(named)
        return self._find(self._options.aliases.get(field, field)) or self._find(field)

    def _find(self, wanted: str) -> tuple[str, ...] | None:
        """Return the keys that lead to a field. A dotted name may lead into nested objects."""
        matches = [name for name in self._names if plain_name(name) == plain_name(wanted)]
        if matches.count(wanted) == 1:
            return (wanted,)
        if len(matches) > 1:
            raise InputError(f"{list_names(matches)} could each be {wanted!r}: rename one")
        if matches:
            return (matches[0],)
        outer, *inner = wanted.split(".")
        return (outer, *inner) if inner and outer in self._names else None

    def fields(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return the record as a message. Its types are checked later, as any message's are."""
        fields: dict[str, Any] = {}
        if self.text and (text := _follow(record, self.text)) is not None:
            fields["text"] = _spell(text)
        if self.title and (title := _follow(record, self.title)) not in (None, ""):
            fields["title"] = _spell(title)
        if (label := self._label(record)) not in (None, ""):
            fields["labels" if isinstance(label, list) else "label"] = label
        if self.labels and (labels := _follow(record, self.labels)) not in (None, ""):
            fields["labels"] = self._split(labels)
        if self.forget and (forget := _follow(record, self.forget)) not in (None, ""):
            fields["forget"] = forget

        if self.id and (given := _spell(_follow(record, self.id))) not in (None, ""):
            fields["id"] = self._options.id_prefix + given if isinstance(given, str) else given
        if (
            "text" not in fields
            and "title" not in fields
            and ("id" not in fields or len(fields) == 1)
        ):
            raise InputError(
                f"no text among {list_names(record)}: name its field with --text-field"
            )
        return fields

    def _label(self, record: dict[str, Any]) -> Any:
        if len(self.levels) == 1:
            path = self.levels[0]
            return self._split(_follow(record, path)) if path else None
        separator = self._options.separator
        values = [_spell(_follow(record, path)) if path else None for path in self.levels]
        while values and values[-1] in (None, ""):
            values.pop()
        levels = []
        for name, value in zip(self._options.label_fields, values, strict=False):
            if value in (None, ""):
                raise InputError(f"{name!r} is empty but a level below it is not")
            if not isinstance(value, str):
                raise InputError(f"{name!r} must be a text or a number")
            if separator in value:
                raise InputError(
                    f"{name!r} holds {separator!r}, which separates levels: "
                    "set model.separator to something else"
                )
            levels.append(value)
        return self._split(separator.join(levels))

    def _split(self, value: Any) -> Any:
        if isinstance(value, list):
            return [_spell(label) for label in value]
        value = _spell(value)
        delimiter = self._options.label_delimiter
        if delimiter and isinstance(value, str):
            return [label for label in value.split(delimiter) if label.strip()] or None
        return value


def _follow(record: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _spell(value: Any) -> Any:
    """Write a number as text: 7 and 7.0 are both "7"."""
    if type(value) is float:
        if abs(value) >= 2**53:
            raise InputError(f"{value} has lost digits: write it as a string")
        return str(int(value)) if value.is_integer() else str(value)
    return str(value) if type(value) is int else value
