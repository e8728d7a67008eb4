"""A teacher is a language model that labels what the model is unsure of.

This module decides which messages it is asked about, what it may answer, and what an answer
teaches. It makes no call and reads no clock, so a replay runs the same policy as a daemon.
A function's `model` is that of one question.
"""

import hashlib
import heapq
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from msgspec import Struct, msgpack

from knnstream.events import FIRST, Document, Labels, Learn, Origin, labels_by_question, with_labels
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.results import Answer, AnsweredBy, Candidate, Result

if TYPE_CHECKING:  # It loads the compiler, which --help should not wait for.
    from knnstream.model.model import Model

NAME = "teacher"  # Its labels are by this name, and a machine's.
NONE_OF_THESE = "none of these"
ALL_OFFERED, LIKELIEST = 200, 60  # Of more categories than the first, the second are offered.
DAY_SECONDS = 86_400

Drawn = Literal["random", "doubt"]
Offered = Mapping[str, str | None]  # Each answer's description. That of "none of these" is None.
Answers = Mapping[str, Labels]  # By question. No labels mean "none of these".
# The keys of the texts that were asked about and made no example. True means "none of these",
# and False a reply that was of no use.
Unplaced = Mapping[bytes, bool]


class Choice(NamedTuple):
    """What one question offers the teacher."""

    offered: Offered
    several: bool


class Policy(Struct, frozen=True):
    below: float = 0.75
    random_share: float = 0.01
    calls_per_day: int = 10_000

    def draw(self, id: str, result: Result | Answer) -> Drawn | None:
        """Why the teacher should check this answer to the message with this id, if it should.

        The random draw comes first and ignores the answer, so it is a fair test of the model.
        """
        if result.rule or result.reason == "blank":
            return None
        if zlib.crc32(id.encode()) < self.random_share * 2**32:
            return "random"
        confidence = result.confidence if result.status == "known" else 0
        return "doubt" if confidence < self.below else None


class Usage(Struct, frozen=True):
    """What one day has taken. `agreed` counts the random asks on which the model was right."""

    day: int = 0  # Since 1970, in UTC.
    calls: int = 0
    tokens: int = 0
    messages: int = 0
    asked: int = 0
    checked: int = 0
    agreed: int = 0

    def on(self, now: float) -> Self:
        """A clock that is behind the others' must not bring back a day, and with it a budget."""
        day = int(now // DAY_SECONDS)
        return type(self)(day) if day > self.day else self

    def plus(self, **counts: int) -> Self:
        values = {
            name: getattr(self, name) + counts.get(name, 0) for name in self.__struct_fields__
        }
        return type(self)(**values)

    def calls_left(self, calls_per_day: int) -> int:
        return max(calls_per_day - self.calls, 0)


def text_key(document: Document, question: str = FIRST) -> bytes:
    content = msgpack.encode((question, document.title, document.text))
    return hashlib.blake2b(content, digest_size=12).digest()


def needs_answer(model: "Model", message: Message, unplaced: Unplaced) -> bool:
    """Whether the teacher has anything to add. For a text with an example, that has decided."""
    document, is_labelled = message.document, model.question in labels_by_question(message.teaching)
    if not document or is_labelled or model.was_forgotten(document.id) or not has_categories(model):
        return False
    if model.taxonomy.with_text(document) or not unplaced.get(
        text_key(document, model.question), True
    ):
        return False
    return not model.is_outranked(_lesson(document, "doubt"))  # It edits a labelled text.


def has_persons_label(model: "Model", document: Document) -> bool:
    origins = (model.examples[id].origin for id in reversed(model.taxonomy.with_text(document)))
    return any((each.given or each).source == "person" for each in origins)


def earlier_answer(
    model: "Model", document: Document, unplaced: Unplaced
) -> tuple[bool, Labels | None]:
    """Whether this text needs no call, and what the teacher said of it, if anything."""
    if latest := next(reversed(model.taxonomy.with_text(document)), None):
        example = model.examples[latest]
        return True, example.labels if answerer(example.origin) == NAME else None
    is_none = unplaced.get(text_key(document, model.question))
    return is_none is not None, () if is_none else None


def categories(model: "Model") -> dict[str, str]:
    """The labels that the teacher may give, with their descriptions: the listed, or the taught."""
    settings = model.settings
    described = {model.resolve(label): text for label, text in settings.descriptions.items()}
    labels = model.successors(settings.categories or [*model.taxonomy.members, *described])
    return {label: described.get(label) or "" for label in sorted(labels)}


def has_categories(model: "Model") -> bool:
    return bool(model.examples or model.settings.categories or model.settings.descriptions)


def with_none(model: "Model", offered: Mapping[str, str]) -> Offered:
    """These categories and, unless every text belongs to one, "none of these"."""
    is_open = not model.settings.closed and NONE_OF_THESE not in offered
    return {**offered, NONE_OF_THESE: None} if is_open else offered


def choices(model: "Model", document: Document) -> dict[str, str]:
    """The categories to offer. Of too many: those of similar examples, then of similar names."""
    known = categories(model)
    if len(known) <= ALL_OFFERED:
        return known
    [result] = model.tag([document], explain=True)
    likely = {x.label for x in result.candidates} | {x.label for x in result.neighbors or ()}
    in_text = _letter_pairs(f"{document.title} {document.text}")

    def likeliness(label: str) -> tuple[bool, float]:
        pairs = _letter_pairs(f"{label} {known[label]}")
        return label in likely, len(pairs & in_text) / len(pairs)

    return {x: known[x] for x in sorted(heapq.nlargest(LIKELIEST, known, key=likeliness))}


def _letter_pairs(text: str) -> set[str]:
    text = text.casefold()
    return {text[at : at + 2] for at in range(len(text) - 1)}


def accepted(names: Sequence[object], offered: Offered) -> Labels | None:
    """The labels that a reply names, or None if one of them was not offered.

    >>> offered = {"refund": "", "none of these": None}
    >>> [accepted([name], offered) for name in ("refund", "none of these", "spam")]
    [('refund',), (), None]
    """
    if not all(isinstance(x, str) and x in offered for x in names or [NONE_OF_THESE]):
        return None
    return tuple(dict.fromkeys(str(name) for name in names if offered[str(name)] is not None))


def learn(
    pipeline: Pipeline, documents: Iterable[Document], answers: Answers, drawn: Drawn
) -> None:
    """Teach answers. A text that fits no category of the first question goes to discovery."""
    model = pipeline.model
    documents = [each for each in documents if not model.was_forgotten(each.id)]
    taught = {
        question: labels
        for question, own in model.by_question.items()
        if (labels := answers.get(question))
        and categories(own).keys() >= set(map(own.resolve, labels))  # None was deleted since.
    }
    if answers.get(FIRST) == ():
        pipeline.replica.append(list(model.judge(documents)[1].values()))
    if taught:
        pipeline.teach([with_labels(_lesson(each, drawn), taught) for each in documents])


def _lesson(text: Document, drawn: Drawn) -> Learn:
    origin = Origin(by=NAME, source="machine", drawn=drawn)
    # As if sent before any forget, so one that another replica has just journalled holds too.
    return Learn(text.id, text.text, (), text.title, 1, keeps_unrelated=True, origin=origin)


def given_label(result: Result | Answer) -> str:
    """The taught label of a result. It is empty where the model, too, would say none of these."""
    return "" if result.status == "discovered" else result.label or ""


def check(drawn: Drawn, given: str, answer: Labels | None) -> dict[str, int]:
    """What an answer adds to `Usage`'s measure of agreement."""
    if drawn != "random" or answer is None:
        return {"checked": 0, "agreed": 0}
    return {"checked": 1, "agreed": int(given in answer if answer else not given)}


def final(result: Result, answer: Labels | None, question: str = FIRST) -> Result:
    """For a caller that waits for the teacher. A text that neither places keeps its cluster."""
    if answer is None or not (answer or given_label(result.by_question()[question])):
        return result
    return result.having(question, revised(result.id, answer, "teacher", result.model_version))


def answerer(origin: Origin) -> AnsweredBy | None:
    """Whose labels revise an answer. Those of other machines only teach."""
    if origin.source == "person":
        return "person"
    return "teacher" if origin.by == NAME else None


def revised(id: str, labels: Labels, by: AnsweredBy, model_version: int) -> Result:
    """The result that takes the place of the model's."""
    if not labels:
        return Result(
            id, "unknown", None, [], 0.0, [], None, model_version, "novel", answered_by=by
        )
    sure = [Candidate(label, 1.0) for label in labels]
    return Result(id, "known", labels[0], [*labels], 1.0, sure, None, model_version, answered_by=by)
