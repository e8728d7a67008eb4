"""Find stored examples by their words, their category or their id, and show one."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.events import Document, Learn
from knnstream.model.model import Model
from knnstream.state.steps import Steps, finish
from knnstream.text.normalizing import SPELLINGS, nfkc, normalize

MAX_QUERY_CHARS = 200
_STEP_CHARS, _TEXT_OVERHEAD = 200_000, 50  # A text counts as so much longer than it is.
_TERM = re.compile(r'["“”]([^"“”]+)["“”]|(\S+)')


class Example(Struct):
    id: str
    text: str
    title: str
    labels: tuple[str, ...]

    @classmethod
    def of(cls, example: Learn) -> Self:
        return cls(example.id, example.text, example.title, example.labels)


class SimilarExample(Example):
    similarity: float

    @classmethod
    def near(cls, example: Learn, similarity: float) -> Self:
        rounded = round(min(similarity, 1.0), 4)
        return cls(example.id, example.text, example.title, example.labels, rounded)


class Page(Struct):
    """Some of the `total` examples that were found, the latest first."""

    examples: list[Example]
    total: int


class ExampleDetail(Example):
    neighbors: list[SimilarExample]


def search(
    model: Model, query: str = "", label: str | None = None, offset: int = 0, limit: int = 50
) -> Page:
    """The examples at or below `label` that hold each word of the query, or have it as their id.

    Words in quotes must stand together. Case, width and traditional characters make no difference.
    """
    return finish(searching(model, query, label, offset, limit))


def searching(
    model: Model, query: str = "", label: str | None = None, offset: int = 0, limit: int = 50
) -> Steps[Page]:
    """`search`, in steps."""
    if len(query) > MAX_QUERY_CHARS and query not in model.examples:
        raise InputError(
            f"the query is longer than {MAX_QUERY_CHARS} characters",
            "query_too_long",
            most=MAX_QUERY_CHARS,
        )
    if offset < 0 or limit < 0:
        raise InputError("offset and limit must not be negative")
    labels = _labels_within(model, label) if label else None
    patterns = [_pattern(quoted or word) for quoted, word in _TERM.findall(query)]
    named = model.examples.get(query) or model.examples.get(query.strip())
    examples = list(model.examples.values())[::-1]
    found = _holding([named], labels, []) if named else []
    step = _step(examples)
    for start in range(0, len(examples), step):
        yield start, len(examples)
        matches = _holding(examples[start : start + step], labels, patterns)
        found += [each for each in matches if each is not named] if named else matches
    # What was forgotten between two steps must not be shown.
    page = [model.examples.get(each.id) for each in found[offset : offset + limit]]
    return Page([Example.of(each) for each in page if each], len(found))


def stored_example(model: Model, id: str) -> Learn:
    if id not in model.examples:
        raise InputError(f"there is no example with the id {id!r}", "no_example")
    return model.examples[id]


def show(model: Model, id: str, limit: int = 5) -> ExampleDetail:
    """One example, with the `limit` that are most like it."""
    example = stored_example(model, id)
    nearest = model.engine.neighbors(Document(id, example.text, example.title))
    neighbors = [SimilarExample.near(model.examples[each], near) for each, near in nearest]
    others = [each for each in neighbors if each.id != id]
    return ExampleDetail(id, example.text, example.title, example.labels, others[:limit])


def spellings_of(text: str) -> dict[str, str]:
    """Other ways to write the characters and words of a text, and what each is normalised to.

    >>> spellings_of("手机软件")["機"], spellings_of("手机软件")["软体"]
    ('机', '软件')
    """
    plain = normalize(text)
    words = {other: word for other, word in SPELLINGS.items() if word in plain}
    characters = {each for each in "".join([plain, *words]) if each not in words}
    variants = {other: each for each in sorted(characters) for other in _variants().get(each, "")}
    return {other: each for other, each in variants.items() if other == nfkc(other) != each} | words


def _step(examples: Sequence[Learn]) -> int:
    """How many of these examples one step can read."""
    lengths = [len(each.text) for each in examples[:: 1 + len(examples) // 100]]
    return 1 + _STEP_CHARS // (_TEXT_OVERHEAD + sum(lengths) // max(len(lengths), 1))


def _labels_within(model: Model, label: str) -> set[str]:
    spelling = model.taxonomy.stored_spelling(label, model.settings.separator)
    return set(model.catalog.taught(spelling))


def _holding(
    examples: list[Learn], labels: set[str] | None, patterns: Sequence[re.Pattern[str]]
) -> list[Learn]:
    if labels is not None:
        examples = [each for each in examples if not labels.isdisjoint(each.labels)]
    for holds in [pattern.search for pattern in patterns]:
        examples = [
            each for each in examples if holds(each.text) or (each.title and holds(each.title))
        ]
    return examples


def _pattern(term: str) -> re.Pattern[str]:
    """Spelling out the query's variants is far quicker than normalising every stored text."""
    variants = _variants()
    words = (
        "".join(f"[{re.escape(variants.get(character, character))}]" for character in word)
        for word in term.split()
    )
    return re.compile(r"\s+".join(words))


@functools.cache
def _variants() -> dict[str, str]:
    """For a character that can be written in several ways, all of those ways."""
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for characters in full_batches(filter(str.isprintable, map(chr, range(0x21, 0x10000))), 400):
        normalized = normalize("\n".join(characters)).split("\n")
        for character, plain in zip(characters, normalized, strict=True):
            if len(plain) == 1 and plain != character:
                groups[plain] |= {plain, character}
    return {each: "".join(sorted(group)) for group in groups.values() for each in group}
