"""Score the labels of a ledger. Each function takes how often each outcome occurred."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from knnstream.evaluation import calibration
from knnstream.evaluation.ledger import Answer, Ledger, Truth
from knnstream.evaluation.report import (
    CategoryScore,
    Confusion,
    LevelScore,
    MultiLabelScores,
    Quality,
    Scores,
    Window,
)
from knnstream.labels import is_within, lineage

MAX_CONFUSIONS = 20
WINDOWS = 60
MIN_WINDOW = 20

Outcomes = Mapping[tuple[Truth, Answer], int]
LabelSets = Sequence[tuple[set[str], set[str], int]]


def score(ledger: Ledger, separator: str, *, multi_label: bool, calibrated: bool) -> Scores | None:
    positions = [position for position, truth in enumerate(ledger.truths) if truth]
    if not positions:
        return None
    pairs = [(ledger.truths[position], ledger.answers[position]) for position in positions]
    outcomes = Counter(pairs)
    right = np.array([answer.best in truth for truth, answer in pairs])
    confidences = np.array(ledger.confidences)[positions]

    best = [(set(truth), {a.best} if a.best else set(), n) for (truth, a), n in outcomes.items()]
    given = [(set(truth), _taught_labels(a), n) for (truth, a), n in outcomes.items()]
    categories, macro, micro = label_quality(given if multi_label else best)
    several = multi_label or any(len(truth) > 1 for truth, _ in outcomes)
    coverage, answer_accuracy = _answers(outcomes, ("known", "partial"), separator)
    known_coverage, known_accuracy = _answers(outcomes, ("known",), separator)
    has_candidate = np.array([answer.best is not None for _, answer in pairs])
    cutoffs = calibration.cutoffs(confidences[has_candidate], right[has_candidate], len(pairs))
    reliability = calibration.reliability(confidences, right) if calibrated else []
    return Scores(
        accuracy=float(right.mean()),
        coverage=coverage,
        answer_accuracy=answer_accuracy,
        known_coverage=known_coverage,
        known_accuracy=known_accuracy,
        macro=macro,
        micro=micro,
        calibration_error=calibration.calibration_error(reliability) if calibrated else None,
        multi_label=multi_label_scores(given) if several else None,
        levels=_levels(outcomes, separator),
        categories=categories,
        confusions=_confusions(outcomes, ledger),
        advice=calibration.advice(cutoffs, len(pairs)) if calibrated else [],
        cutoffs=cutoffs,
        reliability=reliability,
        over_time=_over_time(positions, right),
    )


def label_quality(label_sets: LabelSets) -> tuple[list[CategoryScore], Quality, Quality]:
    """Return each category's scores, their plain mean (macro) and the pooled ones (micro)."""
    support: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    hits: Counter[str] = Counter()
    for truth, guess, count in label_sets:
        for counter, labels in ((support, truth), (predicted, guess), (hits, truth & guess)):
            for label in labels:
                counter[label] += count
    categories = [
        CategoryScore(
            *_quality(hits[label], predicted[label], support[label]),
            label=label,
            support=support[label],
            predicted=predicted[label],
        )
        for label in sorted(support | predicted)
    ]
    macro = Quality(
        fmean(category.precision for category in categories),
        fmean(category.recall for category in categories),
        fmean(category.f1 for category in categories),
    )
    return categories, macro, Quality(*_quality(hits.total(), predicted.total(), support.total()))


def multi_label_scores(label_sets: LabelSets) -> MultiLabelScores:
    categories, macro, micro = label_quality(label_sets)
    total = sum(count for _, _, count in label_sets)
    wrong = sum(len(truth ^ guess) * count for truth, guess, count in label_sets)
    return MultiLabelScores(
        micro=micro,
        macro=macro,
        subset_accuracy=sum(count for truth, guess, count in label_sets if truth == guess) / total,
        jaccard=sum(len(t & g) / len(t | g) * count for t, g, count in label_sets) / total,
        hamming_loss=wrong / (total * len(categories)),
    )


def _quality(hits: int, predicted: int, support: int) -> tuple[float, float, float]:
    return hits / max(predicted, 1), hits / max(support, 1), 2 * hits / (predicted + support)


def _taught_labels(answer: Answer) -> set[str]:
    return set(answer.labels) if answer.status == "known" else set()


def _answers(
    outcomes: Outcomes, statuses: Iterable[str], separator: str
) -> tuple[float, float | None]:
    """Return the share of messages with one of these statuses, and how many were right."""
    given = right = 0
    for (truth, answer), count in outcomes.items():
        if answer.status not in statuses:
            continue
        given += count
        if answer.status == "partial":
            right += count * any(is_within(label, answer.labels[0], separator) for label in truth)
        else:
            right += count * (answer.labels[0] in truth)
    return given / sum(outcomes.values()), right / given if given else None


def _levels(outcomes: Outcomes, separator: str) -> list[LevelScore]:
    """How often the best candidate is right down to each level that the truth has."""
    support: Counter[int] = Counter()
    hits: Counter[int] = Counter()
    for (truth, answer), count in outcomes.items():
        paths = [lineage(label, separator) for label in truth]
        guess = lineage(answer.best, separator) if answer.best else []
        for level in range(1, max(map(len, paths)) + 1):
            support[level] += count
            if len(guess) >= level and any(guess[level - 1] in path for path in paths):
                hits[level] += count
    return [LevelScore(level, n, hits[level] / n) for level, n in sorted(support.items())]


def _confusions(outcomes: Outcomes, ledger: Ledger) -> list[Confusion]:
    pairs: Counter[tuple[str, str]] = Counter()
    for (truth, answer), count in outcomes.items():
        if answer.best and answer.best not in truth:
            pairs[truth[0], answer.best] += count
    return [
        Confusion(truth, predicted, count, ledger.samples(truth, predicted))
        for (truth, predicted), count in pairs.most_common(MAX_CONFUSIONS)
    ]


def _over_time(positions: Sequence[int], right: calibration.Flags) -> list[Window]:
    count = min(WINDOWS, max(1, len(right) // MIN_WINDOW))
    windows = np.array_split(np.arange(len(right)), count)
    return [Window(positions[window[-1]] + 1, float(right[window].mean())) for window in windows]
