"""Turn a text that fits no taught category into the event that clusters it."""

from collections.abc import Sequence

from knnstream.engine.engine import Engine
from knnstream.events import Document, Observe
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.results import Candidate

_LIKELY = 0.3  # The confidence from which the best candidate suggests a parent.


def observation(
    document: Document,
    read: Document,
    candidates: Sequence[Candidate],
    engine: Engine,
    separator: str,
) -> Observe | None:
    """`read` is the document without boilerplate. Return None if its opening has no words."""
    kept = _opening(document)
    words = tuple(engine.analyzer.document_words(_opening(read)))
    if not words:
        return None
    is_likely = candidates and candidates[0].confidence >= _LIKELY
    parent = candidates[0].label.rpartition(separator)[0] if is_likely else ""
    return Observe(kept.id, kept.text, words, parent, kept.title, engine.shares(words))


def _opening(document: Document) -> Document:
    return Document(document.id, document.text[:MAX_NOVEL_CHARS], document.title[:MAX_NOVEL_CHARS])
