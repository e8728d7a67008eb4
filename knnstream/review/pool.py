"""The messages that wait for review, each with what the model last made of it."""

import hashlib
import random
import sys
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from knnstream.events import Document, Learn
from knnstream.model.model import Model
from knnstream.state.text_memory import room_taken

MAX_TRAFFIC, MAX_UPLOADED = 20_000, 100_000  # Messages. A long one counts as several.
RANDOM_ONE_IN = 10
_WORDS = 100  # The first so many different words stand for a text.
_HASH_CHARS = 12
_BELOW_ANY_LEAD = 100

# Where an entry came from. An `example` is a stored one that has a machine's label.
Kind = Literal["traffic", "upload", "example"]


class Entry(Struct, eq=False, gc=False):
    document: Document
    kind: Kind
    key: int  # A hash of its words.
    words: tuple[str, ...]
    has_machine_label: bool = False
    is_urgent: bool = False  # It is an example of a split that has few labels yet.
    best: str = ""
    lead: float = 0.0  # Of the best category, or the machine's label, over its strongest rival.
    worth: float = 0.0
    version: int = -1  # Of the model that gave the five fields above.

    @classmethod
    def of(cls, model: Model, document: Document, kind: Kind) -> "Entry":
        analyzer = model.engine.analyzer
        digest = hashlib.blake2b(analyzer.wording(document).encode(), digest_size=8).digest()
        words = tuple(dict.fromkeys(analyzer.document_words(document)))[:_WORDS]
        return cls(document, kind, int.from_bytes(digest), words)

    @property
    def is_reserved(self) -> bool:
        """Set aside for the random picks. Drawn from what the ranking leaves, they would be easy.

        For the same reason it stays so when a machine labels it, as a teacher does the hard ones.
        """
        return self.key % RANDOM_ONE_IN == 0 and self.kind != "example"


class Pool:
    """Holds each text once. Past its `capacity`, the oldest of the traffic go."""

    def __init__(self, capacity: int = sys.maxsize) -> None:
        self.holders = Counter[str]()  # How many of its texts hold each word.
        self.sizes, self.places = Counter[Kind](), Counter[Kind]()
        self.by_document: dict[Document, Entry] = {}
        # The random picks, the machines' examples, and the others.
        self.reserve, self.machines, self.others = (dict[Entry, None]() for _ in range(3))
        self._capacity = capacity
        self._entries: dict[int, Entry] = {}
        self._traffic = OrderedDict[int, Entry]()

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def __contains__(self, entry: Entry) -> bool:
        return self._entries.get(entry.key) is entry

    def get(self, key: int) -> Entry | None:
        return self._entries.get(key)

    def admit(self, entry: Entry) -> bool:
        """Add an entry, unless it has no words or one with its words has more right to stay."""
        if held := self.get(entry.key):
            is_pick = held.is_reserved and held.document == entry.document
            is_repeat = entry.kind == "traffic" or entry.kind == held.kind == "upload"
            if is_repeat or (entry.kind == "example" and is_pick):
                return False
            self.remove(held)
        if not entry.words:
            return False
        self._entries[entry.key] = self.by_document[entry.document] = entry
        self._part_of(entry)[entry] = None
        self._count(entry, 1)
        if entry.kind == "traffic":
            self._traffic[entry.key] = entry
        while self.places["traffic"] > self._capacity and len(self._traffic) > 1:
            self.remove(next(iter(self._traffic.values())))
        return True

    def remove(self, entry: Entry) -> None:
        if entry in self:
            del self._entries[entry.key], self._part_of(entry)[entry]
            self.by_document.pop(entry.document, None)
            self._traffic.pop(entry.key, None)
            self._count(entry, -1)

    def _part_of(self, entry: Entry) -> dict[Entry, None]:
        if entry.kind == "example":
            return self.machines
        return self.reserve if entry.is_reserved else self.others

    def _count(self, entry: Entry, change: int) -> None:
        self.sizes[entry.kind] += change
        self.places[entry.kind] += change * room_taken(entry.document)
        for word in entry.words:
            self.holders[word] += change
            if not self.holders[word]:
                del self.holders[word]


def assess(model: Model, entries: Sequence[Entry]) -> list[Entry]:
    """Note what the model makes of these entries, and return those that still need a person.

    Of several open questions, the one in most doubt counts.
    """
    if not model.questions:
        return _assess(model, entries)
    entries = [each for each in entries if not was_reviewed(model, each.document)]
    doubts: dict[Entry, tuple[float, str, bool, bool]] = {}
    for own in model.by_question.values():
        for entry in _assess(own, entries):
            doubt = entry.lead, entry.best, entry.has_machine_label, entry.is_urgent
            doubts[entry] = min(doubts.get(entry, doubt), doubt)
    for entry, doubt in doubts.items():
        entry.lead, entry.best, entry.has_machine_label, entry.is_urgent = doubt
        entry.version = model.version
    return [each for each in entries if each in doubts]


def _assess(model: Model, entries: Sequence[Entry]) -> list[Entry]:
    wanted, assessments = [], model.engine.assess([each.document for each in entries])
    new_splits = [each for each in model.splits if each.wants_labels(model.taxonomy)]
    for entry, (best, lead, is_taught) in zip(entries, assessments, strict=True):
        document, example = entry.document, machine_labelled(model, entry.document)
        if example and (held := model.engine.held_out([example.id])[0]):
            scores = zip(held.labels, held.scores, strict=True)
            rivals = [score for label, score in scores if label not in example.labels]
            lead = held.own - max(rivals, default=0.0)
        elif is_taught or entry.kind == "example" or _is_answered(model, document):
            continue
        entry.is_urgent = example is not None and any(each.has(example) for each in new_splits)
        if entry.is_urgent:  # Before all others, in random order: doubtful ones are mostly strays.
            lead = -_BELOW_ANY_LEAD - entry.key / 2**64
        entry.best, entry.lead, entry.version = best, lead, model.version
        entry.has_machine_label = example is not None
        wanted.append(entry)
    return wanted


def is_settled(model: Model, document: Document) -> bool:
    """Whether this very message has been taught, or forgotten."""
    is_answered = all(_is_answered(own, document) for own in model.by_question.values())
    return is_answered or was_reviewed(model, document)


def was_reviewed(model: Model, document: Document) -> bool:
    """Then the questions that the person left open stay so, unless a split has raised one anew."""
    origins = [x.origin for own in model.by_question.values() if (x := stored(own, document))]
    return any(x.via == "review" for x in origins) and not any(x.given for x in origins)


def _is_answered(model: Model, document: Document) -> bool:
    is_example = document.id in model.examples and not model.is_taken(document)
    return is_example or document.id in model.forget_times


def stored(model: Model, document: Document) -> Learn | None:
    """The example with just this id and text."""
    example = model.examples.get(document.id)
    return example if example and example.document == document else None


def machine_labelled(model: Model, document: Document) -> Learn | None:
    example = stored(model, document)
    return example if example and example.origin.source == "machine" else None


def name_of(document: Document) -> str:
    """A hash of the text, then the id. Two producers or files may number their messages alike."""
    content = f"{document.title}\0{document.text}".encode(errors="replace")
    return hashlib.blake2b(content, digest_size=_HASH_CHARS // 2).hexdigest() + document.id


def id_of(name: str) -> str:
    return name[_HASH_CHARS:]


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
