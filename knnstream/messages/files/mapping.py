"""Find a message's fields among the columns of a table or the keys of a JSON object."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from knnstream.errors import InputError
from knnstream.events import FIRST
from knnstream.messages.fields import FieldNames, find, listed, pick, steps
from knnstream.messages.files.rows import FileOptions, KeyPath, Row, SourceFile
from knnstream.messages.parser import read_id, text_of
from knnstream.messages.values import NULL_VALUES, chosen_labels, is_plain, list_names, read_labels

# The column in which an export names the cells of a row that are to be taken as they are.
AS_WRITTEN = "as_written"

_FILLER = re.compile(r"[\s_\-\ufeff\u200b]+")

# What Label Studio adds to a task's data, and what `tag -o` does.
_BOOKKEEPING = re.compile(
    r"id|annotator|annotationid|(cre|upd)atedat|leadtime|agreement|history|result\d*"
    r"(labels?|confidence|status|reason|candidates|cluster|rule|error|terms|neighbors)?|"
)
_DOCCANO_COLUMNS = ("id", "text", "comments")

# What may stand between joined labels. Not "-", "_" or ".", of which single names are made.
_JOINT = re.compile(r" *([^\w\s.\-]+|__+|[\t\n]) *|\s+")

# A row with one of these and no text is not a correction: its text has another name.
_NAMES_OF_TEXTS = frozenset(
    "body content description message query question review sentence summary tweet utterance "  # noqa: SIM905
    "内容 文本 正文".split()
)


def plain_name(name: str) -> str:
    """Reduce a column name to what two spellings of it have in common.

    >>> plain_name(" Ticket ID") == plain_name("ticket_id")
    True
    """
    return _FILLER.sub("", unicodedata.normalize("NFKC", name).casefold())


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats of a name, as pandas does.

    >>> unique_names(["Labels", "Summary", "Labels"])
    ['Labels', 'Summary', 'Labels.1']
    """
    repeats: Counter[str] = Counter()
    unique: dict[str, None] = {}
    for name in names:
        numbered = name
        while numbered in unique:
            repeats[name] += 1
            numbered = f"{name}.{repeats[name]}"
        unique[numbered] = None
    return list(unique)


class FieldMapping:
    """Where the records with these names keep each field: a list of key paths, perhaps empty.

    `labels` are fields that each give labels of their own, and `levels` together give one.
    `questions` has the columns that are named after further questions.
    `missing` holds the names that the options ask for and the records lack.
    In an export of Label Studio, `answers` are the columns that could hold the labels.
    """

    def __init__(self, names: Sequence[str], options: FileOptions) -> None:
        self.options = options
        self.missing: set[str] = set()
        self._names = names
        self.as_written = self._find(AS_WRITTEN, repeats=False)
        # An export has the default names, of which the config may give some another meaning.
        is_export = self.as_written and {"id", "text", "label"} <= {*names}
        self._usual_names = FieldNames() if is_export else options.names
        self.text = self._named(options.text_fields) or self._usual("text", options.text_fields)
        self.title = self._named(options.title_fields) or self._usual("title", options.title_fields)
        self.id = self._named(options.id_fields) or self._usual("id", options.id_fields)
        self.forget = self._usual("forget")
        self.origin = {name: self._usual(name) for name in ("labelled_by", "label_source")}
        self.origin |= {name: self._find(name, False) for name in ("labelled_at", "label_check")}
        self.levels: list[list[KeyPath]] = []
        self.label_lists: list[KeyPath] = []
        if len(options.label_fields) > 1:
            self.labels = []
            self.levels = [self._named([name]) for name in options.label_fields]
        elif options.label_fields:
            self.labels = self._named(options.label_fields, repeats=True)
        else:
            self.label_lists = self._usual("labels", repeats=True)
            self.labels = self._usual("label", repeats=options.ignore_labels) + self.label_lists
        self._find_tools_fields()
        self.all_labels = self.labels + [path for level in self.levels for path in level]
        questions = () if options.question and options.label_fields else options.model.questions
        self.questions = {name: paths for name in questions if (paths := self._find(name, False))}
        self.all_labels += [path for paths in self.questions.values() for path in paths]
        self.used = self.text + self.title + self.id + self.forget + self.all_labels
        self.used += self.as_written
        self.side_fields = {name: self._find(name, False) for name in options.model.fields}
        self.copied = {
            name: paths[0] for name in options.copy if (paths := self._find(name, repeats=True))
        }

    def exact_columns(self, record: Mapping[str, Any]) -> list[str]:
        """The columns that an export's `as_written` cell says to neither trim nor interpret."""
        if not self.as_written:
            return []
        marks = str(record[self.as_written[0][0]]).split()
        fields = {"id": self.id, "title": self.title, "text": self.text}
        return [name for mark in marks for name, *_ in fields.get(mark, ())]

    def _find_tools_fields(self) -> None:
        """Fill in what a labelling tool's export keeps under a name of its own."""
        options, plain = self.options, {plain_name(name): name for name in self._names}
        # doccano's older versions call the text `data`, and newer ones add `Comments`.
        keys = plain.keys()
        self.is_doccano = keys == {"id", "data", "label"} or keys >= {*_DOCCANO_COLUMNS, "label"}
        # Label Studio's CSV and JSON-MIN have a row for each annotation.
        is_label_studio = keys >= {"annotationid", "annotator"}
        self.annotation_id = [(plain["annotationid"],)] if is_label_studio else []
        self.answers: list[str] = []
        if self.is_doccano and not (self.text or options.text_fields):
            self.text = [(plain["data"],)]
        if self.labels or options.label_fields:
            return
        # doccano keeps intents in `cats`, with or without their slots in `entities`.
        if "cats" in keys and ("entities" in keys or keys <= {*_DOCCANO_COLUMNS, "cats"}):
            self.labels = [(plain["cats"],)]
        elif self.annotation_id:
            read = {name for name, *_ in self.text + self.title + self.id + self.forget}
            others = (plain[key] for key in keys if not _BOOKKEEPING.fullmatch(key))
            self.answers = [name for name in others if name not in read]
            self.labels = [(self.answers[0],)] if len(self.answers) == 1 else []

    def _named(self, names: Sequence[str], *, repeats: bool = False) -> list[KeyPath]:
        found = {name: self._find(name, repeats) for name in names}
        self.missing.update(name for name, paths in found.items() if not paths)
        return [path for paths in found.values() for path in paths]

    def _usual(
        self, field: str, named: Sequence[str] = (), *, repeats: bool = False
    ) -> list[KeyPath]:
        """A field under its names in the config or its default name, unless an option named it."""
        if named:
            return []
        names = listed(getattr(self._usual_names, field))
        each = [self._find(name, repeats) for name in names]
        found = [path for paths in each for path in paths]
        if found and (all(each) or field in names):
            return found
        return self._find(field, repeats) or found

    def _find(self, wanted: str, repeats: bool) -> list[KeyPath]:
        """With `repeats`, several columns may share the name, as Jira's "Labels" do."""
        plain = plain_name(wanted)
        if repeats:
            numbered = re.compile(re.escape(plain) + r"(\.\d+)?")
            names = unique_names(self._names)
            matches = [name for name in names if numbered.fullmatch(plain_name(name))]
        else:
            matches = [name for name in self._names if plain_name(name) == plain]
            if matches.count(wanted) == 1:
                return [(wanted,)]
            if len(matches) > 1:
                raise InputError(
                    f"{list_names(matches)} could each be {wanted!r}: rename one",
                    "twin_columns",
                    column=wanted,
                )
        if matches:
            return [(name,) for name in matches]
        outer, *inner = steps(wanted)
        return [(outer, *inner)] if inner and outer in self._names else []


def joint_in(label: str, separator: str, is_label: Callable[[str], bool]) -> str | None:
    """The mark at which a label falls into other labels, if it does. They may share a parent.

    >>> joint_in("物流/延误 & 破损", "/", {"物流/延误", "物流/破损"}.__contains__)
    '&'
    """
    marks = dict.fromkeys(found[1] or found[0] for found in _JOINT.finditer(label[:1000]))
    for mark in filter(separator.__ne__, marks):
        parts = [part.strip() for part in label.split(mark)]
        parent = "".join(parts[0].rpartition(separator)[:2])
        if all(is_label(part) or is_label(parent + part) for part in parts):
            return mark
    return None


def to_row(source: SourceFile, record: dict[str, Any], mapping: FieldMapping) -> Row:
    """The fields' types are not checked here: the parser does that for every message."""
    options = mapping.options
    fields = {x: _follow(record, at[0]) for x, at in mapping.side_fields.items() if at}
    if (text := _joined_text(record, mapping.text)) is not None:
        fields["text"] = text
    if title := mapping.title and _joined_text(record, mapping.title):
        fields["title"] = title
    if forget := mapping.forget and _values(record, mapping.forget):
        fields["forget"] = forget[0]
    # An id that a state holds already is not refused for looking rounded.
    was_stored = fields.get("forget") is True or "id" in mapping.exact_columns(record)
    if not options.ignore_ids and (id := _id(record, mapping.id, was_stored)):
        fields["id"] = read_id(options.id_prefix + id, "id", forgetting=True)
    if mapping.all_labels and not options.ignore_labels:
        fields |= _label_fields(record, mapping)
        for name, paths in mapping.questions.items():
            labels = _labels(record, paths[0], mapping, name)
            fields[name] = _as_given(labels, record, paths, options.kept(name))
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
    return Row(source.name, source.line, fields, record, mapping.used, copied)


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
    parts = [
        value if type(value) is str else text_of(value, ".".join(path), may_be_number=True)
        for path in paths
        if (value := _follow(record, path)) is not None
    ]
    return "\n".join(filter(None, parts)) if parts else None


def _id(record: dict[str, Any], paths: list[KeyPath], was_stored: bool) -> str:
    parts = [read_id(_follow(record, path), ".".join(path), was_stored) for path in paths]
    return ":".join(parts) if any(parts) else ""


def _label_fields(record: dict[str, Any], mapping: FieldMapping) -> dict[str, Any]:
    """One label that was given as a string goes in `label`, and any others in `labels`."""
    if mapping.levels:
        labels = _join_levels(record, mapping)
    else:
        labels = [label for path in mapping.labels for label in _labels(record, path, mapping)]
    given = _as_given(
        labels, record, sum(mapping.levels, mapping.labels), mapping.options.kept_labels
    )
    return {"label" if isinstance(given, str) else "labels": given} if given else {}


def _as_given(
    labels: list[str], record: dict[str, Any], paths: list[KeyPath], kept: tuple[str, ...]
) -> str | list[str]:
    """One label stays a string, unless it was in a list, even in a cell, or needs one."""
    is_one = len(labels) == 1 and is_plain(labels[0]) and labels[0] not in kept
    is_string = is_one and not any(str(x).startswith("[") for x in _values(record, paths))
    return labels[0] if is_string else labels


def _labels(
    record: dict[str, Any], path: KeyPath, mapping: FieldMapping, question: str = FIRST
) -> list[str]:
    value, options = _follow(record, path), mapping.options
    if value in options.kept(question):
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
            raise InputError(
                f"{name!r} holds several labels, so the level below has no one parent",
                "several_parents",
                column=name,
            )
        if any(separator in label for label in level):
            raise InputError(
                f"{name!r} holds {separator!r}, which separates levels: "
                "set model.separator to something else",
                "separator_in_level",
                separator=separator,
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
