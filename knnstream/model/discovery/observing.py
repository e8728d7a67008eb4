"""Turn a text that fits no taught category into the event that clusters it."""

from collections.abc import Sequence

from knnstream.engine.engine import Engine, Tagged
from knnstream.events import Document, Observe
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.text.characters import split_words

_LIKELY = 0.3  # The confidence from which the best candidate suggests a parent.


def observations(
    documents: Sequence[Document], tagged: Tagged, engine: Engine, separator: str
) -> dict[int, Observe]:
    """An event for each novel document whose opening has words, by position."""
    words_at = {at: _words(documents[at], tagged, at, engine) for at in tagged.novel}
    shares = engine.shares([word for words in words_at.values() for word in words])
    events = {}
    for position, words in words_at.items():
        if words:
            kept, candidates = _opening(documents[position]), tagged.results[position].candidates
            is_likely = candidates and candidates[0].confidence >= _LIKELY
            parent = candidates[0].label.rpartition(separator)[0] if is_likely else ""
            own = {word: shares[word] for word in words if word in shares}
            events[position] = Observe(kept.id, kept.text, tuple(words), parent, kept.title, own)
    return events


def _words(document: Document, tagged: Tagged, position: int, engine: Engine) -> list[str]:
    """Those of the opening of what was read, which leaves out boilerplate."""
    read = _opening(tagged.read[position])
    if read == document:  # Tagging has segmented just this.
        return split_words(tagged.segmented[position])
    return engine.analyzer.document_words(read)


def _opening(document: Document) -> Document:
    return Document(document.id, document.text[:MAX_NOVEL_CHARS], document.title[:MAX_NOVEL_CHARS])
