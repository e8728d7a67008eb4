"""Choose which part of a text is read: all of it, or less its boilerplate or novel sentences."""

from collections.abc import Sequence
from itertools import compress

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.learner import Learner
from knnstream.engine.scorer import Scorer
from knnstream.engine.traffic import TrafficSample
from knnstream.events import Document, Learn
from knnstream.text import boilerplate

_MOST_SENTENCES = 10  # Among more, one is bound to look familiar.
_MESSAGE_WORDS = 4  # Fewer may be no more than what was filled into a template.
_ALIKE = 0.5  # A similarity.
# An example keeps its boilerplate only if that adds this much to its score: once one has kept it
# by chance, all later ones would.
_CLEARLY = 0.5


class PartChooser:
    """Compares the readings of a text by their scores. `boilerplate` holds hashes of clauses."""

    def __init__(self, scorer: Scorer, learner: Learner, traffic: TrafficSample) -> None:
        self._scorer, self._learner, self._traffic = scorer, learner, traffic
        self.boilerplate = traffic.boilerplate()

    def without_boilerplate(self, documents: Sequence[Document]) -> Sequence[Document]:
        """Each document without the clauses that recur in the traffic, if it reads better so."""
        return [self._best_reading(each) for each in documents] if self.boilerplate else documents

    def familiar_part(self, document: Document) -> Document | None:
        """The document without its novel sentences, if some are and some are not."""
        sentences = boilerplate.sentences(document.text)
        if not 1 < len(sentences) <= _MOST_SENTENCES:
            return None
        pieces = [Document(document.id, each) for each in sentences]
        verdicts = self._scorer.judge(pieces, multi_label=False).summaries[: len(pieces)]
        is_familiar = (verdicts["ranked"] > 0) & (verdicts["novel"] + verdicts["doubtful"] == 0)
        if is_familiar.all() or not is_familiar.any():
            return None
        return Document(document.id, "".join(compress(sentences, is_familiar)), document.title)

    def shorten(self, example: Learn) -> None:
        """Note that an example is to be learned without its boilerplate, if that reads better."""
        if self.boilerplate:
            rest = self._best_reading(Document(example.id, example.text, example.title), _CLEARLY)
            if rest.text != example.text and self._stands_alone(rest, example):
                self._scorer.slots.shortened[example.id] = rest.text

    def _best_reading(self, document: Document, margin: float = 0.0) -> Document:
        if not (rest := boilerplate.without(document.text, self.boilerplate)):
            return document
        self._learner.flush()
        shorter = Document(document.id, rest, document.title)
        whole, part = self._scorer.judge([document, shorter], multi_label=False).summaries[:2]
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
            if similarity >= _ALIKE:
                other = self._learner.examples[id]
                its_own = self.boilerplate.intersection(boilerplate.clause_hashes(other.text))
                return its_own.issubset(clauses) or other.labels == example.labels
        if self._is_short(rest.text):
            return False
        # The first example has none to be compared with.
        return bool(self._scorer.slots.slot_of) or self._has_usual_clause(example.text)

    def _is_short(self, text: str) -> bool:
        return len(self._scorer.analyzer.words(text)) < _MESSAGE_WORDS

    def _has_usual_clause(self, text: str) -> bool:
        """What most messages say cannot tell them apart."""
        return any(map(self._traffic.is_in_most, boilerplate.clause_hashes(text)))
