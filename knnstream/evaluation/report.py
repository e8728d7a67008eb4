"""What a replay finds. `msgspec.json.encode` gives the documented JSON.

Shares run from 0 to 1. One that has nothing to be measured on is None, not 0.
"""

from typing import Any

from msgspec import Struct

# The ends of a 95% confidence interval. `intervals` has one under each figure's name or path.
Interval = tuple[float, float]


class LabelScores(Struct):
    precision: float
    recall: float
    f1: float


class CategoryScore(LabelScores):
    label: str
    support: int
    predicted: int
    intervals: dict[str, Interval] = {}


class LevelScore(Struct):
    level: int
    support: int
    accuracy: float


class Confusion(Struct):
    truth: str
    predicted: str
    count: int
    samples: list[str]


class MultiLabelScores(Struct):
    micro: LabelScores
    macro: LabelScores
    subset_accuracy: float
    jaccard: float
    hamming_loss: float


class Bin(Struct):
    """A bar of the reliability diagram."""

    confidence: float
    accuracy: float
    count: int


class Cutoff(Struct):
    """What is left if only best candidates of at least this confidence are answered."""

    min_confidence: float
    coverage: float
    precision: float
    intervals: dict[str, Interval]


class Advice(Struct):
    target: float
    cutoff: Cutoff | None


class TimePoint(Struct):
    messages: int
    accuracy: float
    label_accuracy: float


class Scores(Struct):
    """Measured on the messages whose true label is known."""

    accuracy: float
    label_accuracy: float
    unseen_accuracy: float | None
    coverage: float
    answer_accuracy: float | None
    known_coverage: float
    known_accuracy: float | None
    macro: LabelScores
    micro: LabelScores
    calibration_error: float | None
    multi_label: MultiLabelScores | None
    levels: list[LevelScore]
    intervals: dict[str, Interval]
    categories: list[CategoryScore]
    confusions: list[Confusion]
    advice: list[Advice]
    cutoffs: list[Cutoff]
    reliability: list[Bin]
    over_time: list[TimePoint]

    def weakest(self, count: int) -> list[CategoryScore]:
        """The categories that lose the most messages to others."""
        missed = [row for row in self.categories if row.support and row.recall < 1]
        return sorted(missed, key=lambda row: row.support * (row.recall - 1))[:count]


class DiscoveredCategory(Struct):
    label: str
    name: str
    size: int
    keywords: list[str]
    samples: list[str]
    commonest_truth: str | None
    purity: float | None


class DiscoveryScores(Struct):
    novel: int
    births: int
    nmi: float | None
    purity: float | None
    intervals: dict[str, Interval]
    categories: list[DiscoveredCategory]


class Rise(Struct):
    """A rising topic as it was announced, when `at` messages had been read."""

    at: int
    id: str
    name: str
    repeats: bool
    rate: float
    usual_rate: float
    labels: dict[str, int]
    ids: list[str]
    samples: list[str]


class LabelCount(Struct):
    label: str | None
    count: int


class RuleScore(Struct):
    """`scored` counts the messages that the rule decided and that have a true label.

    The model's figures are those of its best candidate on the same messages.
    """

    name: str
    label: str
    fired: int
    scored: int
    right: int
    model_right: int
    accuracy: float | None
    model_accuracy: float | None
    intervals: dict[str, Interval]
    model_said: list[LabelCount]
    true_when_wrong: list[LabelCount]


class AnswerChange(Struct):
    before: str
    after: str
    count: int
    samples: list[str]


class Changes(Struct):
    """How a run's answers differ from those of the first run, its `baseline`."""

    baseline: str
    compared: int
    changed: int
    better: int
    worse: int
    commonest: list[AnswerChange]


class Growth(Struct):
    messages: int
    examples: int
    clusters: int
    categories: int
    discovered: int


class Percentiles(Struct):
    p50: float
    p90: float
    p99: float
    max: float


class Speed(Struct):
    seconds: float
    train_seconds: float | None
    messages_per_second: float | None
    latency_ms: Percentiles | None
    batch_latency_ms: Percentiles | None
    comparisons_per_message: float | None
    encoded_share: float | None = None


class Threshold(Struct):
    """What the stream gives if the teacher is asked below this confidence."""

    below: float
    calls: int
    accuracy: float | None


class TeacherScores(Struct):
    """`skipped` counts the messages that the budget did not cover.

    `agreement` is the share of the random asks on which the model had the teacher's answer.
    """

    calls: int
    unusable: int
    skipped: int
    agreement: float | None
    thresholds: list[Threshold]


class Run(Struct):
    """What one config or method gave."""

    name: str
    settings: dict[str, Any]
    tagged: int
    scored: int
    taught: int
    refused: int
    taught_before: int
    statuses: dict[str, int]
    unknown_reasons: dict[str, int]
    scores: Scores | None
    discovery: DiscoveryScores | None
    rules: list[RuleScore]
    rising: list[Rise]
    growth: list[Growth]
    speed: Speed
    changes: Changes | None = None
    teacher: TeacherScores | None = None
    questions: dict[str, Scores | None] = {}  # Those of the further questions.


class Report(Struct):
    source: str
    protocol: str
    separator: str
    messages: int
    unreadable: int
    runs: list[Run]
