"""What a model answers. `msgspec.json.encode` gives the documented JSON of each."""

from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from knnstream.events import FIRST

CANDIDATES = 3  # In a result.

Status = Literal["known", "partial", "discovered", "unknown"]
# Why a result is `unknown`: its text has no words, is unlike all examples, or is a close call.
UnknownReason = Literal["blank", "novel", "unsure"]
AnsweredBy = Literal["teacher", "person"]


class Candidate(Struct, gc=False):
    label: str
    confidence: float


class Neighbor(Struct, gc=False, omit_defaults=True):
    id: str
    label: str
    similarity: float
    text: str | None = None  # Only `tag --explain` fills it in.


class RecordSource(Struct, gc=False, omit_defaults=True):
    """Where in Kafka a message came from, so that a reader can drop a repeated result."""

    topic: str
    partition: int
    offset: int
    row: int | None = None  # Which row it is of a record that can hold several, from 0.


class Answer(Struct, gc=False, omit_defaults=True):
    """What a further question makes of a message. The fields mean what those of a result do."""

    status: Status
    label: str | None
    labels: list[str]
    confidence: float
    candidates: list[Candidate]
    reason: UnknownReason | None = None
    rule: str | None = None
    answered_by: AnsweredBy | None = None


class Result(Struct, gc=False, omit_defaults=True):
    id: str
    status: Status
    label: str | None
    labels: list[str]
    confidence: float
    candidates: list[Candidate]
    cluster: str | None
    model_version: int
    reason: UnknownReason | None = None
    rule: str | None = None  # The name of the rule that decided the label, if one did.
    answered_by: AnsweredBy | None = None  # None is the model.
    source: RecordSource | None = None
    neighbors: list[Neighbor] | None = None
    terms: list[str] | None = None
    answers: dict[str, Answer] | None = None  # By question, where there are further ones.

    def as_answer(self) -> Answer:
        return Answer(*_ANSWER_FIELDS(self))

    def by_question(self) -> "dict[str, Result | Answer]":
        return {FIRST: self, **(self.answers or {})}

    def of(self, question: str) -> "Result":
        """The result as it would be if that were the only question."""
        if question == FIRST:
            return self
        answer = asdict(self.by_question()[question])
        return Result(self.id, cluster=None, model_version=self.model_version, **answer)

    def having(self, question: str, other: "Result") -> "Result":
        """The same with the other's answer to one question."""
        if question == FIRST:
            return replace(other, answers=self.answers)
        return replace(self, answers={**(self.answers or {}), question: other.as_answer()})


_ANSWER_FIELDS = attrgetter(*Answer.__struct_fields__)


class Category(Struct):
    """A node of the taxonomy. `size` counts its own examples or texts, `total` its subtree's."""

    label: str
    kind: Literal["taught", "discovered"]
    size: int
    total: int
    keywords: list[str]
    samples: list[str]
    name: str = ""  # Of a discovered one: a phrase from its texts.


class TopicMessage(Struct, frozen=True, gc=False):
    id: str
    text: str
    title: str
    label: str | None  # The one that it came with, or else the one that it got.


class RisingTopic(Struct):
    """What many more messages are about than usual. Rates are shares of all messages.

    `rate` is that of the latest 500 messages or, once it has ended, the highest there was.
    `series` has the rate over equal runs of messages, from shortly before it started.
    `labels` counts those of its latest `messages`. Times are in seconds since 1970.
    """

    id: str
    name: str
    status: Literal["rising", "ended"]
    repeats: bool  # Most of its messages are copies of one text.
    size: int
    rate: float
    usual_rate: float
    labels: dict[str, int]
    series: list[float]
    started_at: float
    ended_at: float | None
    adopted_as: str | None
    messages: list[TopicMessage]


class Placement(Struct):
    """Where a novel text belongs. `born` is set when this very text made a category."""

    cluster: str | None = None
    label: str | None = None
    similarity: float = 0.0
    born: Category | None = None


class ModelCounts(Struct):
    examples: int
    clusters: int
    categories: int
    discovered: int
    novel_clusters: int


class UndoSummary(Struct):
    """What an undo does. All but `changes` and `final` count examples."""

    changes: int = 0  # Those of the log that are taken back.
    to_remove: int = 0
    to_restore: int = 0
    to_move: int = 0  # Back into the category that was renamed, merged or split.
    changed_since: int = 0  # These are left alone.
    past_log: int = 0  # Of those to remove: the log no longer knows if they had an earlier label.
    final: int = 0  # Changes that stay, such as forgets.

    @property
    def examples(self) -> int:
        return self.to_remove + self.to_restore + self.to_move
