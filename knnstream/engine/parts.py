"""Choose which part of a text counts as the sender's own words.

That may be more than cleaning found, such as a forwarded mail, or less: boilerplate and novel
sentences. Cleaning goes by the layout, and here the scores and a sample of the traffic decide.
"""

from collections.abc import Sequence
from itertools import compress

from knnstream.engine import tuning
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.learner import Learner
from knnstream.engine.scorer import Scorer
from knnstream.engine.traffic.sample import Traffic
from knnstream.events import Document, Learn
from knnstream.text import boilerplate
from knnstream.text.cleaning import DOUBT_HINT, NOTE_CHARS, clean, other_readings, split


class PartChooser:
    """Compares the readings of a text by their scores. `boilerplate` holds hashes of clauses."""

    def __init__(self, scorer: Scorer, learner: Learner, traffic: Traffic) -> None:
        self._scorer, self._learner, self._traffic = scorer, learner, traffic
        self.boilerplate = traffic.boilerplate()

    def readings(self, documents: Sequence[Document]) -> Sequence[Document]:
        """Each document as it reads best: with what it quotes, or without its boilerplate."""
        may_quote = DOUBT_HINT.search  # Asked here, since a call for each headline would show.
        read = [self._with_quote(x) if may_quote(x.text, 0, NOTE_CHARS) else x for x in documents]
        return list(map(self._best_reading, read)) if self.boilerplate else read

    def familiar_part(self, document: Document) -> Document | None:
        """The document without its novel sentences, if some are and some are not."""
        sentences = boilerplate.sentences(document.text)
        if not 1 < len(sentences) <= tuning.MOST_SENTENCES:
            return None
        pieces = [Document(document.id, each) for each in sentences]
        verdicts = self._scorer.judge(pieces).summaries[: len(pieces)]
        is_familiar = (verdicts["ranked"] > 0) & (verdicts["novel"] + verdicts["doubtful"] == 0)
        if is_familiar.all() or not is_familiar.any():
            return None
        text = split(document.text).as_text("".join(compress(sentences, is_familiar)))
        return Document(document.id, text, document.title)

    def shorten(self, example: Learn) -> None:
        """Note how an example is to be read, if not as cleaning has it."""
        read = Document(example.id, example.text, example.title)
        if DOUBT_HINT.search(example.text, 0, NOTE_CHARS):
            read = self._with_quote(read, example.labels)
        if self.boilerplate:
            rest = self._best_reading(read, tuning.CLEAR_GAIN)
            read = rest if rest != read and self._stands_alone(rest, example) else read
        if read.text != example.text:
            self._scorer.slots.shortened[example.id] = read.text

    def _with_quote(self, document: Document, labels: Sequence[str] = ()) -> Document:
        """With what cleaning was in doubt about, if the rest is only a note that passes it on."""
        if not (texts := other_readings(document.text)):
            return document
        self._learner.flush()
        both, quote = (Document(document.id, text, document.title) for text in texts)
        verdicts = self._scorer.judge([both, quote, document])
        whole, quoted, own = verdicts.summaries[:3]
        if own["copy"] != NO_SLOT or whole["copy"] != NO_SLOT:
            return both if own["copy"] == NO_SLOT else document
        if own["novel"] and not quoted["novel"]:
            return both if labels or whole["top"] > quoted["top"] else quote
        if whole["top"] > tuning.QUOTE_GAIN * own["top"] and not whole["novel"]:
            return both
        # The labels show which words are only a note: they do not go with any one category.
        slots, note = self._scorer.slots, clean(document.text) + "\n"
        near = [id for id, _ in self._scorer.found_neighbors(own["neighbors"])]
        noted = [id for id in near if slots.shortened.get(id, "").startswith(note)]
        if labels:
            fits = [slots.number_of.get(labels[0]) == row[0] for row in verdicts.categories[1:3]]
            return both if noted or own["novel"] or fits == [True, False] else document
        return both if len({self._learner.examples[id].labels for id in noted}) > 1 else document

    def _best_reading(self, document: Document, margin: float = 0.0) -> Document:
        if not (rest := boilerplate.without(document.text, self.boilerplate)):
            return document
        self._learner.flush()
        shorter = Document(document.id, rest, document.title)
        whole, part = self._scorer.judge([document, shorter]).summaries[:2]
        if whole["copy"] != NO_SLOT or part["copy"] != NO_SLOT:
            return shorter if whole["copy"] == NO_SLOT else document
        if self._is_short(rest) and not self._has_usual_clause(document.text):
            return document
        return shorter if whole["novel"] or part["top"] + margin > whole["top"] else document

    def _stands_alone(self, rest: Document, example: Learn) -> bool:
        """Whether an example can be learned without its recurring clauses.

        In a template, such as an alert, those are the meaning and the rest is only a name.
        """
        clauses = boilerplate.clause_hashes(example.text)
        for id, similarity in self._scorer.neighbors(rest)[:1]:
            if similarity >= tuning.ALIKE:
                other = self._learner.examples[id]
                its_own = self.boilerplate.intersection(boilerplate.clause_hashes(other.text))
                return its_own.issubset(clauses) or other.labels == example.labels
        if self._is_short(rest.text):
            return False
        # The first example has none to be compared with.
        return bool(self._scorer.slots.slot_of) or self._has_usual_clause(example.text)

    def _is_short(self, text: str) -> bool:
        return len(self._scorer.analyzer.words(text)) < tuning.MESSAGE_WORDS

    def _has_usual_clause(self, text: str) -> bool:
        """What most messages say cannot tell them apart."""
        return any(map(self._traffic.is_in_most, boilerplate.clause_hashes(text)))
