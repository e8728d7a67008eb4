"""Turn a text that fits no taught category into the event that clusters it."""

from collections.abc import Sequence

from knnstream.events import Document, Observe
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.results import Candidate
from knnstream.taught.engine import Engine

_LIKELY = 0.3  # The confidence from which the best candidate suggests a parent.


def observation(
    document: Document, candidates: Sequence[Candidate], engine: Engine, separator: str
) -> Observe | None:
    """Return None if the part of the text that is kept has no words."""
    kept = Document(document.id, document.text[:MAX_NOVEL_CHARS], document.title[:MAX_NOVEL_CHARS])
    words = tuple(engine.analyzer.document_words(kept))
    if not words:
        return None
    is_likely = candidates and candidates[0].confidence >= _LIKELY
    parent = candidates[0].label.rpartition(separator)[0] if is_likely else ""
    return Observe(kept.id, kept.text, words, parent, kept.title, engine.shares(words))
