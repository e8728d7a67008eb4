"""Check and convert the library's arguments: lists, generators, numpy arrays and data frames."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.labels import clean_labels
from knnstream.limits import MAX_CATEGORIES, MAX_ID_CHARS
from knnstream.messages.fields import with_side_fields
from knnstream.messages.parser import id_from_text
from knnstream.messages.values import NULL_VALUES, lost_digits, read_labels, respell, spell_number

Text = str | Mapping[str, Any]  # A dict has `text`, and the fields that `model.fields` names.
Texts = Iterable[Text]
Id = str | int
Labels = str | int | Sequence[str | int]


def document(text: object, title: object, fields: Sequence[str] = ()) -> Document:
    """A document that is only tagged, and so needs no id. With `fields`, a text may be a dict."""
    if fields and isinstance(text, Mapping):
        own = document(text.get("text"), title if title != "" else text.get("title"))
        record = {k: x.tolist() if isinstance(x, np.ndarray) else x for k, x in text.items()}
        return Document("", own.text, with_side_fields(own.title, record, fields))
    return Document("", _string("text", text), "" if _is_null(title) else _string("title", title))


def documents(texts: Any, titles: Iterable[str] | None, fields: Sequence[str]) -> list[Document]:
    """Documents that are only tagged."""
    if titles is None and not fields:
        return [Document("", _string("text", text)) for text in as_list("texts", texts)]
    if fields and hasattr(texts, "iloc") and "text" in getattr(texts, "columns", ()):
        texts = texts.astype(object).where(texts.notna(), None).to_dict("records")
    texts = as_list("texts", ordered("texts", texts))
    titles = [""] * len(texts) if titles is None else one_per_text("titles", titles, texts)
    return [document(text, title, fields) for text, title in zip(texts, titles, strict=True)]


def storable_documents(
    texts: Texts, ids: Iterable[Id] | None, titles: Iterable[str] | None, fields: Sequence[str]
) -> list[Document]:
    """Documents that can be saved. One without an id gets a hash of its text, as a row does."""
    found = documents(texts if ids is None else ordered("texts", texts), titles, fields)
    given = [None] * len(found) if ids is None else one_per_text("ids", ids, found)
    storable = []
    for id, each in zip(map(clean_id, given), found, strict=True):
        respell(id)  # It refuses one that has lost digits.
        text, title = _encodable(each.text), _encodable(each.title)
        storable.append(Document(id or id_from_text(text, title), text, title))
    return storable


def clean_id(id: object) -> str:
    """The id as a string, which is empty if there is none.

    >>> [clean_id(id) for id in (7, 7.0, "t-7", None, float("nan"))]
    ['7', '7', 't-7', '', '']
    """
    if type(id) is str and id.isascii() and len(id) <= MAX_ID_CHARS:
        return id
    if _is_null(id):
        return ""
    id = _native(id)
    if isinstance(id, bool) or (isinstance(id, Collection) and not isinstance(id, str)):
        raise InputError(f"id must be a string or a number, not {type(id).__name__}")
    name = _encodable(spell_number(id) if isinstance(id, int | float | Decimal) else str(id))
    if len(name) > MAX_ID_CHARS:
        raise InputError(f"id is longer than {MAX_ID_CHARS} characters")
    return name


def labels_of(label: object, separator: str) -> tuple[str, ...]:
    """One example's labels, given as one label or a collection."""
    is_plain = type(label) is str or (type(label) is tuple and {*map(type, label)} == {str})
    return (_read_labels_once if is_plain else _read_labels)(label, separator)


def _read_labels(label: Any, separator: str) -> tuple[str, ...]:
    if isinstance(label, Set):
        label = sorted(label, key=str)  # A set's own order changes from run to run.
    is_list = isinstance(label, list | tuple) or getattr(label, "ndim", 0) > 0
    value = list(map(_label, as_list("label", label))) if is_list else _label(label)
    if not (names := read_labels(value)):
        is_word = isinstance(value, str) and value.strip() in NULL_VALUES
        advice = "; to take it as it is, put it in a list" if is_word else ""
        raise InputError(f"a label is missing: {label!r:.60} names no category{advice}")
    return clean_labels(names, separator)


_read_labels_once = functools.lru_cache(maxsize=MAX_CATEGORIES)(_read_labels)


def label_name(label: object) -> str:
    """The name of one category, taken as it is."""
    return "".join(read_labels([_label(label)]))


def as_list(name: str, values: Any, *, flat: bool = True) -> list[Any]:
    """The items of an argument. A table with a single column stands for that column.

    Unless the result must be `flat`, an array with several columns gives its rows.
    """
    if isinstance(values, str):
        raise InputError(f"{name} must be a list, not one string")
    shape = getattr(values, "shape", None)
    if isinstance(values, bytes) or not isinstance(values, Iterable) or shape == ():
        raise InputError(f"{name} must be a list, not {type(values).__name__}")
    if isinstance(values, Mapping) and name == "texts" and {"text", "texts"} & values.keys():
        raise InputError("texts is a dict of fields: pass the texts alone")
    is_frame = hasattr(type(values), "columns")  # Iterating over one would give its header.
    if shape and len(shape) == 2 and (is_frame or isinstance(values, np.ndarray)):
        if shape[1] == 1:
            return list(np.asarray(values)[:, 0])
        if flat or is_frame:
            raise InputError(f"{name} is a table of {shape[1]} columns: pass one of them")
    return list(values)


def one_per_text(
    name: str, values: Iterable[Any], texts: Sequence[Any], *, flat: bool = True
) -> list[Any]:
    """The items of an argument that must line up with the texts."""
    if isinstance(values, Mapping):
        raise InputError(f"{name} is a dict: pass its keys() or its values()")
    found = as_list(name, ordered(name, values), flat=flat)
    if len(found) != len(texts):
        raise InputError(f"there are {len(texts)} texts but {len(found)} {name}")
    return found


def ordered(name: str, values: Iterable[Any]) -> Iterable[Any]:
    if isinstance(values, set | frozenset) and len(values) > 1:
        raise InputError(f"{name} is a set, which has no order to line up by: pass a list")
    return values


def _label(label: object) -> object:
    if _is_null(label):
        raise InputError("a label is missing")
    return _native(label)


def _native(value: object) -> object:
    """A numpy scalar as the Python value that prints the same."""
    if isinstance(value, np.floating):
        if np.spacing(abs(value)) > 1:  # A float32 loses digits long before a float does.
            raise lost_digits(str(value))
        return float(str(value))
    return value.item() if isinstance(value, np.integer | np.bool_ | np.str_) else value


def _string(name: str, value: object) -> str:
    if not isinstance(value, str):
        if _is_null(value):
            raise InputError(f"a {name} is missing")
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _is_null(value: object) -> bool:
    """None, NaN, or the NA or NaT of pandas, which is not imported for this."""
    if isinstance(value, str):
        return False
    is_nan = isinstance(value, Real) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def _encodable(text: str) -> str:
    """Replace halves of surrogate pairs, which no file can hold."""
    return text.encode(errors="replace").decode()
