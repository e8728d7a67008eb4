"""The library's arguments, from lists, generators or the columns of numpy and pandas."""

from collections.abc import Iterable, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.labels import clean_labels
from knnstream.limits import MAX_ID_CHARS
from knnstream.messages import id_from_text

Id = str | int
Labels = str | int | Sequence[str | int]


def document(text: object, title: object) -> Document:
    """A document that is only tagged, and so needs no id."""
    return Document("", _string("text", text), "" if _is_null(title) else _string("title", title))


def documents(texts: Iterable[str], titles: Iterable[str] | None) -> list[Document]:
    texts = column("texts", texts)
    if titles is None:
        return [Document("", _string("text", text)) for text in texts]
    return list(map(document, texts, column("titles", titles, texts)))


def storable_documents(
    texts: Iterable[str], ids: Iterable[Id] | None, titles: Iterable[str] | None
) -> list[Document]:
    """Documents that a file can hold. One without an id gets its text's, as a message does."""
    found = documents(texts, titles)
    given = [None] * len(found) if ids is None else column("ids", ids, found)
    storable = []
    for id, each in zip(given, found, strict=True):
        text, title = _encodable(each.text), _encodable(each.title)
        storable.append(Document(clean_id(id) or id_from_text(text, title), text, title))
    return storable


def clean_id(id: object) -> str:
    """The id as a string, which is empty if there is none.

    >>> [clean_id(id) for id in (7, 7.0, "t-7", None, float("nan"))]
    ['7', '7', 't-7', '', '']
    """
    name = "" if _is_null(id) else _encodable(_spelled(id))
    if len(name) > MAX_ID_CHARS:
        raise InputError(f"id is longer than {MAX_ID_CHARS} characters")
    return name


def labels_of(label: object, separator: str) -> tuple[str, ...]:
    """One example's labels, given as one label or a collection."""
    if isinstance(label, Set):
        label = sorted(label, key=str)  # A set's own order changes from run to run.
    elif isinstance(label, np.ndarray):
        label = label.tolist()
    labels = label if isinstance(label, list | tuple) else [label]
    return clean_labels(map(label_name, labels), separator)


def label_name(label: object) -> str:
    if not isinstance(label, str):
        if _is_null(label):
            raise InputError("a label is missing")
        if isinstance(label, bool) or not isinstance(label, Real):
            raise InputError(f"label must be a string or a number, not {type(label).__name__}")
    return _spelled(label)


def column(name: str, values: Iterable[Any], texts: Sequence[Any] | None = None) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} must be a list, not one string")
    if not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {type(values).__name__}")
    found = list(values)
    if texts is not None and len(found) != len(texts):
        raise InputError(f"there are {len(texts)} texts but {len(found)} {name}")
    return found


def _string(name: str, value: object) -> str:
    if not isinstance(value, str):
        if _is_null(value):
            raise InputError(f"a {name} is missing")
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _is_null(value: object) -> bool:
    """None, NaN, or the NA of pandas, which is not imported for this."""
    if isinstance(value, str):
        return False
    is_nan = isinstance(value, Real) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _spelled(value: object) -> str:
    """A column of integers turns into floats when it has a gap, so 7.0 is "7"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _encodable(text: str) -> str:
    """Replace halves of surrogate pairs, which no file can hold."""
    return text.encode(errors="replace").decode()
