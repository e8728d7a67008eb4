"""Turn a file's record, a table row or a JSON object, into the fields of a message."""

from typing import Any

from knnstream.errors import InputError
from knnstream.messages.fields import pick
from knnstream.messages.files.mapping import FieldMapping, list_names, plain_name
from knnstream.messages.files.rows import FileOptions, KeyPath, Row
from knnstream.messages.ids import read_id
from knnstream.messages.label_values import NULL_VALUES, chosen_labels, is_plain, read_labels
from knnstream.messages.parser import joined
from knnstream.messages.paths import Several, find, listed

# A row with one of these and no text is not a correction: its text has another name.
_NAMES_OF_TEXTS = frozenset(
    "body content description message query question review sentence summary tweet utterance "  # noqa: SIM905
    "内容 文本 正文".split()
)


def to_row(file: str, line: int, record: dict[str, Any], mapping: FieldMapping) -> Row:
    """The fields' types are not checked here: the parser does that for every message."""
    options = mapping.options
    fields: dict[str, Any] = {}
    if (text := _joined_text(record, mapping.text)) is not None:
        fields["text"] = text
    if title := _joined_text(record, mapping.title):
        fields["title"] = title
    if forget := _values(record, mapping.forget):
        fields["forget"] = forget[0]
    # An id that a state holds already is not refused for looking rounded.
    was_stored = fields.get("forget") is True or "id" in mapping.exact_columns(record)
    if id := _id(record, mapping.id, was_stored):
        fields["id"] = read_id(options.id_prefix + id, "id", forgetting=True)
    if not options.ignore_labels:
        fields |= _label_fields(record, mapping)
        for name, paths in mapping.origin.items():
            if paths and (values := _values(record, paths)):
                fields[name] = values[0]

    if "text" not in fields and (title or not fields.get("forget")):
        is_correction = id and _values(record, mapping.all_labels)
        if not (title or is_correction) or _has_unread_text(record, mapping):
            raise InputError(
                f"no {name_of_text(options)} among {list_names(record)}: "
                "name the text's field with --text-field",
                "no_text",
            )
    copied = _copied(record, mapping) if options.copy else None
    return Row(file, line, fields, record, mapping.used, copied)


def name_of_text(options: FileOptions) -> str:
    """The names under which a text was looked for, for an error message."""
    return " or ".join(
        map(repr, options.text_fields or dict.fromkeys([*listed(options.names.text), "text"]))
    )


def _has_unread_text(record: dict[str, Any], mapping: FieldMapping) -> bool:
    return not mapping.text and any(
        value and plain_name(name) in _NAMES_OF_TEXTS and (name,) not in mapping.used
        for name, value in record.items()
    )


def _joined_text(record: dict[str, Any], paths: list[KeyPath]) -> Any:
    """Several fields become the lines of one text. None means that none of them is there."""
    parts = [text_of(value, path) for path in paths if (value := _follow(record, path)) is not None]
    return "\n".join(filter(None, parts)) if parts else None


def text_of(value: Any, path: KeyPath) -> str:
    """Unlike a message's text, a row's may be a number. Raises BadMessage."""
    if type(value) is str:
        return value
    return joined(value if isinstance(value, Several) else Several([value]), ".".join(path))


def _id(record: dict[str, Any], paths: list[KeyPath], was_stored: bool) -> str:
    parts = [read_id(_follow(record, path), ".".join(path), was_stored) for path in paths]
    return ":".join(parts) if any(parts) else ""


def _label_fields(record: dict[str, Any], mapping: FieldMapping) -> dict[str, Any]:
    """One label that was given as a string goes in `label`, and any others in `labels`."""
    if mapping.levels:
        labels = _join_levels(record, mapping)
    else:
        labels = [label for path in mapping.labels for label in _labels(record, path, mapping)]
    if len(labels) == 1 and is_plain(labels[0]) and labels[0] not in mapping.options.kept_labels:
        values = _values(record, mapping.all_labels)
        if not any(str(value).startswith("[") for value in values):  # a list, even in a cell
            return {"label": labels[0]}
    return {"labels": labels} if labels else {}


def _labels(record: dict[str, Any], path: KeyPath, mapping: FieldMapping) -> list[str]:
    value, options = _follow(record, path), mapping.options
    if value in options.kept_labels:
        return [value]
    try:
        chosen = chosen_labels(value, options.separator)
        return read_labels(
            value if chosen is None else chosen,
            plural=mapping.label_lists == [path],
            delimiters=options.label_delimiters,
            nulls=NULL_VALUES.union(options.null_values) if options.null_values else NULL_VALUES,
        )
    except InputError as error:
        raise InputError(f"{'.'.join(path)!r}: {error}") from None


def _join_levels(record: dict[str, Any], mapping: FieldMapping) -> list[str]:
    """The deepest level that is filled in may hold several labels, which share their parent."""
    separator = mapping.options.separator
    levels = [_labels(record, paths[0], mapping) if paths else [] for paths in mapping.levels]
    while levels and not levels[-1]:
        levels.pop()
    for name, level in zip(mapping.options.label_fields, levels, strict=False):
        if not level:
            raise InputError(
                f"{name!r} is empty but a level below it is not", "empty_column", column=name
            )
        if len(level) > 1 and level is not levels[-1]:
            raise InputError(f"{name!r} holds several labels, so the level below has no one parent")
        if any(separator in label for label in level):
            raise InputError(
                f"{name!r} holds {separator!r}, which separates levels: "
                "set model.separator to something else"
            )
    parents = [level[0] for level in levels[:-1]]
    return [separator.join([*parents, leaf]) for leaf in levels[-1]] if levels else []


def _copied(record: dict[str, Any], mapping: FieldMapping) -> dict[str, Any]:
    """A column is copied under its name in the config, however the file spells it."""
    columns = {name: record[path[0]] for name, path in mapping.copied.items() if len(path) == 1}
    return pick(columns | record, mapping.options.copy)


def _values(record: dict[str, Any], paths: list[KeyPath]) -> list[Any]:
    return [value for path in paths if (value := _follow(record, path)) not in (None, "")]


def _follow(record: Any, path: KeyPath) -> Any:
    value = record.get(path[0])
    return value if len(path) == 1 else find(value, ".".join(path[1:]))
