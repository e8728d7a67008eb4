"""The unlabelled messages that wait for review, each with what the model last made of it."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.results import Candidate
from knnstream.state.text_memory import places


class Entry(Struct, eq=False, gc=False):
    document: Document
    key: int  # A hash of its words.
    candidates: list[Candidate] = []
    version: int = -1  # Of the model that gave the candidates.


class Pool:
    """Holds each text once. Past its `capacity`, the oldest messages go."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[int, Entry] = OrderedDict()
        self._places = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def admit(self, model: Model, documents: Iterable[Document]) -> None:
        new = []
        for document in documents:
            words = model.engine.analyzer.document_words(document)
            key = int.from_bytes(hashlib.blake2b(" ".join(words).encode(), digest_size=8).digest())
            if words and key not in self._entries and document.id not in model.examples:
                new.append(Entry(document, key))
                self.put(new[-1])
        self.score(model, new)

    def put(self, entry: Entry) -> None:
        self.remove(entry)
        self._entries[entry.key] = entry
        self._places += places(entry.document)
        while self._places > self._capacity:
            self.remove(next(iter(self)))

    def remove(self, entry: Entry) -> None:
        if held := self._entries.pop(entry.key, None):
            self._places -= places(held.document)

    def stale(self, model: Model, count: int) -> list[Entry]:
        return list(islice((each for each in self if each.version != model.version), count))

    def score(self, model: Model, entries: Sequence[Entry]) -> None:
        results = model.judge([each.document for each in entries])[0]
        for entry, result in zip(entries, results, strict=True):
            entry.candidates, entry.version = result.candidates, model.version
