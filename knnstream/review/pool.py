"""The unlabelled messages that wait for review, each with what the model last made of it."""

import hashlib
import random
import sys
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.state.text_memory import places

RANDOM_ONE_IN = 10
_WORDS = 100  # The first so many different words stand for a text.


class Entry(Struct, eq=False, gc=False):
    document: Document
    key: int  # A hash of its words.
    words: tuple[str, ...]
    # Set aside for the random picks. Drawn from what the ranking leaves, they would be too easy.
    is_reserved: bool
    best: str = ""
    lead: float = 0.0
    worth: float = 0.0
    version: int = -1  # Of the model that gave the three fields above.


class Pool:
    """Holds each text once. Past its `capacity` the oldest go, a long one counting as several."""

    def __init__(self, capacity: int = sys.maxsize) -> None:
        self.holders = Counter[str]()  # How many of its texts hold each word.
        self._capacity = capacity
        self._entries: OrderedDict[int, Entry] = OrderedDict()
        self._places = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def __contains__(self, entry: Entry) -> bool:
        return self._entries.get(entry.key) is entry

    def get(self, key: int) -> Entry | None:
        return self._entries.get(key)

    def admit(self, model: Model, documents: Iterable[Document]) -> list[Entry]:
        """Add the texts that have words and are new to it. Return their entries, unassessed."""
        added = []
        for document in documents:
            words = model.engine.analyzer.document_words(document)
            wording = model.engine.analyzer.wording(document).encode()
            key = int.from_bytes(hashlib.blake2b(wording, digest_size=8).digest())
            if words and key not in self._entries:
                distinct = tuple(dict.fromkeys(words))[:_WORDS]
                added.append(Entry(document, key, distinct, key % RANDOM_ONE_IN == 0))
                self.put(added[-1])
        return added

    def put(self, entry: Entry) -> None:
        self.remove(entry)
        self._entries[entry.key] = entry
        self._places += places(entry.document)
        self.holders.update(entry.words)
        while self._places > self._capacity and len(self) > 1:
            self.remove(next(iter(self)))

    def remove(self, entry: Entry) -> None:
        """Drop the entry that has this one's words, if there is one."""
        if held := self._entries.pop(entry.key, None):
            self._places -= places(held.document)
            for word in held.words:
                self.holders[word] -= 1
                if not self.holders[word]:
                    del self.holders[word]

    def assess(self, model: Model, entries: Sequence[Entry]) -> list[Entry]:
        """Ask the model about entries. Drop those that need no label, and return the others."""
        wanted, assessments = [], model.engine.assess([each.document for each in entries])
        for entry, (best, lead, is_taught) in zip(entries, assessments, strict=True):
            entry.best, entry.lead, entry.version = best, lead, model.version
            if is_taught or is_settled(model, entry.document):
                self.remove(entry)
            else:
                wanted.append(entry)
        return wanted


def is_settled(model: Model, document: Document) -> bool:
    """Whether this very message has been taught, or forgotten."""
    is_example = document.id in model.examples and not model.is_taken(document)
    return is_example or document.id in model.forget_times


def sample_of(documents: Iterable[Document], size: int) -> list[Document]:
    """All the documents, or a fair sample if there are more than `size`: a file may be sorted."""
    kept: list[Document] = []
    generator = random.Random(0)
    for seen, document in enumerate(documents):
        if seen < size:
            kept.append(document)
        elif (place := generator.randrange(seen + 1)) < size:
            kept[place] = document
    return kept
