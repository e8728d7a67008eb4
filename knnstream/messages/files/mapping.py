"""Find a message's fields among the columns of a table or the keys of a JSON object."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.fields import FieldNames
from knnstream.messages.files.rows import FileOptions, KeyPath
from knnstream.messages.paths import listed, steps

# The column in which an export names the cells of a row that are to be taken as they are.
AS_WRITTEN = "as_written"

_FILLER = re.compile(r"[\s_\-\ufeff\u200b]+")
_MAX_LISTED_NAMES = 20

# What Label Studio adds to a task's data, and what `tag -o` does.
_BOOKKEEPING = re.compile(
    r"id|annotator|annotationid|(cre|upd)atedat|leadtime|agreement|history|result\d*"
    r"(labels?|confidence|status|reason|candidates|cluster|rule|error|terms|neighbors)?|"
)
_DOCCANO_COLUMNS = ("id", "text", "comments")
_DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^#\s])")


def plain_name(name: str) -> str:
    """Reduce a column name to what two spellings of it have in common.

    >>> plain_name(" Ticket ID") == plain_name("ticket_id")
    True
    """
    return _FILLER.sub("", unicodedata.normalize("NFKC", name).casefold())


def list_names(names: Iterable[str]) -> str:
    """Names of fields, for an error message."""
    shown = [repr(name[:30]) for name in names if name]
    more = ["..."] if len(shown) > _MAX_LISTED_NAMES else []
    return ", ".join(shown[:_MAX_LISTED_NAMES] + more) or "none"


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
        self.used = self.text + self.title + self.id + self.forget + self.all_labels
        self.used += self.as_written
        self.copied = {
            name: paths[0] for name in options.copy if (paths := self._find(name, repeats=True))
        }

    def exact_columns(self, record: Mapping[str, Any]) -> list[str]:
        """Those of this record's id, title and text that are neither trimmed nor interpreted."""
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
                raise InputError(f"{list_names(matches)} could each be {wanted!r}: rename one")
        if matches:
            return [(name,) for name in matches]
        outer, *inner = steps(wanted)
        return [(outer, *inner)] if inner and outer in self._names else []


def split_doccano_labels(cell: str) -> list[str]:
    """doccano's CSV joins sorted labels with #, so a number at the end is part of a name.

    >>> [split_doccano_labels(cell) for cell in ("C##Java", "物流#投诉", "C# basics", "shop#1")]
    [['C#', 'Java'], ['物流', '投诉'], ['C# basics'], ['shop#1']]
    """
    labels = _DOCCANO_JOINT.split(cell)
    return [cell] if labels[-1].isdigit() and labels != sorted(labels) else labels
