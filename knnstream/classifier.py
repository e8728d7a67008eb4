"""The library's front door."""

import os
import tempfile
import threading
import uuid
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from knnstream.errors import InputError
from knnstream.events import Document, Event, Forget, Learn
from knnstream.labels import clean_labels
from knnstream.messages import id_from_text
from knnstream.model import Model
from knnstream.results import Category, Result
from knnstream.settings import ModelSettings
from knnstream.snapshot import read_snapshot, write_snapshot

Id = str | int
Labels = str | Sequence[str]


class Classifier:
    """A text tagger that learns one example at a time. It may be shared between threads.

    The keyword arguments are the keys of the config's `model` section.

    >>> classifier = Classifier()
    >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款")
    >>> _ = classifier.learn_one("快递三天没有更新", "物流/延误")
    >>> classifier.tag_one("退款多久能到账").label
    '售后/退款'
    >>> classifier.tag_one("量子纠缠实验").status
    'unknown'
    """

    def __init__(self, **settings: Any) -> None:
        self.model = Model(ModelSettings().updated(settings))
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.model.examples)

    def learn_one(self, text: str, label: Labels, id: Id | None = None, title: str = "") -> str:
        """Store an example, replacing any with its id. Return the id, by default the text's."""
        return self.learn_many([text], [label], None if id is None else [id], [title])[0]

    def learn_many(
        self,
        texts: Iterable[str],
        labels: Iterable[Labels],
        ids: Iterable[Id] | None = None,
        titles: Iterable[str] | None = None,
    ) -> list[str]:
        """Learn in the order given. If one example is refused, none is learned."""
        documents = _storable(texts, ids, titles)
        with self._lock:
            separator = self.model.settings.separator
            events, pending = [], set[str]()
            for document, label in zip(
                documents, _column("labels", labels, documents), strict=True
            ):
                names = clean_labels(_label_list(label), separator)
                events.append(Learn(document.id, document.text, names, document.title))
                self.model.check(events[-1], pending)
                pending.update(names)
            self.model.apply(events)
        return [event.id for event in events]

    def forget(self, id: Id) -> bool:
        """Remove an example or a novel text. Return whether there was one."""
        with self._lock:
            stored = str(id) in self.model.examples or self.model.is_clustered(str(id))
            self.model.apply([Forget(_encodable(str(id)))])
        return stored

    def tag_one(self, text: str, title: str = "", explain: bool = False) -> Result:
        document = Document("", _string("text", text), _string("title", title))
        with self._lock:
            return self.model.tag([document], explain)[0]

    def tag_many(
        self, texts: Iterable[str], titles: Iterable[str] | None = None, explain: bool = False
    ) -> list[Result]:
        """Tag without changing the model."""
        documents = _documents(texts, titles)
        with self._lock:
            return self.model.tag(documents, explain)

    def observe_one(self, text: str, id: Id | None = None, title: str = "") -> Result:
        return self.observe_many([text], None if id is None else [id], [title])[0]

    def observe_many(
        self,
        texts: Iterable[str],
        ids: Iterable[Id] | None = None,
        titles: Iterable[str] | None = None,
    ) -> list[Result]:
        """Tag, and let the novel texts cluster into discovered categories."""
        documents = _storable(texts, ids, titles)
        with self._lock:
            results, novel = self.model.judge(documents)
            for position, placement in zip(novel, self.model.apply(novel.values()), strict=True):
                self.model.place(results[position], placement)
        return results

    def categories(self) -> list[Category]:
        with self._lock:
            return self.model.categories()

    def rename(self, source: str, target: str, leave_out: Collection[str] = ()) -> None:
        """Move a subtree, or adopt a discovered category's members except `leave_out`."""
        with self._lock:
            self._apply(self.model.rename(source, target, uuid.uuid4().hex, leave_out))

    def merge(self, source: str, target: str, leave_out: Collection[str] = ()) -> None:
        with self._lock:
            self._apply(self.model.merge(source, target, uuid.uuid4().hex, leave_out))

    def delete(self, label: str) -> None:
        """Delete a subtree with its examples, or a discovered category."""
        with self._lock:
            self._apply(self.model.delete(label, uuid.uuid4().hex))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot. A failure leaves an earlier file at `path` as it was."""
        with self._lock:
            frozen = self.model.freeze()
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            draft = Path(folder, "snapshot")
            with draft.open("wb") as file:
                write_snapshot(frozen, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Read a snapshot with the settings it was saved with, except for those given."""
        classifier = cls.__new__(cls)
        with Path(path).open("rb") as file:
            model, _ = read_snapshot(file)
        classifier.model, classifier._lock = model, threading.Lock()
        classifier._apply(model.configure(model.settings.updated(settings)))
        return classifier

    def _apply(self, event: Event | None) -> None:
        self.model.apply([event] if event else [])


def _documents(texts: Iterable[str], titles: Iterable[str] | None) -> list[Document]:
    column = _column("texts", texts)
    if titles is None:
        return [Document("", _string("text", text)) for text in column]
    pairs = zip(column, _column("titles", titles, column), strict=True)
    return [Document("", _string("text", text), _string("title", title)) for text, title in pairs]


def _storable(
    texts: Iterable[str], ids: Iterable[Id] | None, titles: Iterable[str] | None
) -> list[Document]:
    pairs = [(_encodable(each.text), _encodable(each.title)) for each in _documents(texts, titles)]
    given = [id_from_text(*pair) for pair in pairs] if ids is None else _column("ids", ids, pairs)
    return [Document(_encodable(str(id)), *pair) for id, pair in zip(given, pairs, strict=True)]


def _column(name: str, values: Iterable[Any], texts: Sequence[Any] | None = None) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} must be a list, not one string")
    column = list(values)
    if texts is not None and len(column) != len(texts):
        raise InputError(f"there are {len(texts)} texts but {len(column)} {name}")
    return column


def _string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _label_list(label: object) -> list[str]:
    labels = label if isinstance(label, list | tuple) else [label]
    return [_string("label", each) for each in labels]


def _encodable(text: str) -> str:
    """Replace halves of surrogate pairs, which no file can hold."""
    return text.encode(errors="replace").decode()
