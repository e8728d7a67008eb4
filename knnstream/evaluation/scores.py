"""Score the logged results against their true labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import asdict

from knnstream.evaluation import calibration
from knnstream.evaluation.intervals import Flags, jackknife, wilson
from knnstream.evaluation.report import (
    CategoryScore,
    Confusion,
    Interval,
    LabelCount,
    LabelScores,
    LevelScore,
    MultiLabelScores,
    RuleScore,
    Scores,
    TimePoint,
)
from knnstream.evaluation.result_log import LoggedAnswer, ResultLog, Truth
from knnstream.labels import is_within, lineage

MAX_CONFUSIONS = 20
WINDOWS, MIN_WINDOW = 60, 20

# How many messages had each true label and answer.
PairCounts = Mapping[tuple[Truth, LoggedAnswer], int]

# The true labels, the predicted ones, and how many messages had that pair.
LabelSets = Sequence[tuple[set[str], set[str], int]]

LABELS_LISTED = 3


def score(log: ResultLog, separator: str, *, multi_label: bool, calibrated: bool) -> Scores | None:
    positions = [position for position, truth in enumerate(log.truths) if truth]
    if not positions:
        return None
    pairs = [(log.truths[position], log.answers[position]) for position in positions]
    tally = Counter(pairs)
    # Each message's index in the tally, so that any subset can be tallied quickly.
    pair_numbers = np.array(list(map({pair: n for n, pair in enumerate(tally)}.get, pairs)))
    confidences = np.array(log.confidences)[positions]
    right = np.array([answer.best in truth for truth, answer in tally])[pair_numbers]
    known = np.array([answer.status == "known" for _, answer in tally])[pair_numbers]
    answered = known | np.array([answer.status == "partial" for _, answer in tally])[pair_numbers]
    exact = np.array([bool(a.labels) and a.labels[0] in truth for truth, a in tally])[pair_numbers]
    fitting = np.array([_fits(answer, truth, separator) for truth, answer in tally])[pair_numbers]
    has_candidate = np.array([answer.best is not None for _, answer in tally])[pair_numbers]
    shares = {
        "accuracy": right,
        "label_accuracy": exact,
        "unseen_accuracy": right if log.taught_before else right[:0],
        "coverage": answered,
        "answer_accuracy": fitting[answered],
        "known_coverage": known,
        "known_accuracy": exact[known],
    }

    given = [(set(truth), set(a.labels if a.status == "known" else ())) for truth, a in tally]
    best = [(set(truth), {a.best} if a.best else set()) for truth, a in tally]
    predicted = given if multi_label else best
    several = multi_label or any(len(truth) > 1 for truth, _ in tally)

    def counted(sets: Sequence[tuple[set[str], set[str]]], kept: Flags | slice) -> LabelSets:
        counts = np.bincount(pair_numbers[kept], minlength=len(sets)).tolist()
        return [(*pair, count) for pair, count in zip(sets, counts, strict=True) if count]

    def averages(kept: Flags) -> dict[str, float]:
        """The figures that are no plain share of messages, by their paths in `Scores`."""
        _, macro, micro = label_quality(counted(predicted, kept))
        parts = {"macro": asdict(macro), "micro": asdict(micro)}
        if several:
            parts["multi_label"] = asdict(multi_label_scores(counted(given, kept)))
            del parts["multi_label"]["macro"], parts["multi_label"]["micro"]
        figures = {f"{part}.{name}": x for part, own in parts.items() for name, x in own.items()}
        if calibrated:
            figures["calibration_error"] = calibration.error(confidences[kept], right[kept])
        return figures

    categories, macro, micro = label_quality(counted(predicted, slice(None)))
    for row in categories:
        row.intervals = category_intervals(row)
    levels = _levels(tally, separator)
    intervals = {name: wilson(int(of.sum()), len(of)) for name, of in shares.items() if len(of)}
    intervals |= jackknife(len(pairs), averages)
    for place, level in enumerate(levels):
        hits = round(level.accuracy * level.support)
        intervals[f"levels.{place}.accuracy"] = wilson(hits, level.support)
    cutoffs = calibration.cutoffs(confidences[has_candidate], right[has_candidate], len(pairs))
    means: dict[str, Any] = {x: of.mean().item() if len(of) else None for x, of in shares.items()}
    return Scores(
        **means,
        macro=macro,
        micro=micro,
        calibration_error=calibration.error(confidences, right) if calibrated else None,
        multi_label=multi_label_scores(counted(given, slice(None))) if several else None,
        levels=levels,
        intervals=intervals,
        categories=categories,
        confusions=_confusions(tally, log),
        advice=calibration.advice(cutoffs, len(pairs)) if calibrated else [],
        cutoffs=cutoffs,
        reliability=calibration.reliability(confidences, right) if calibrated else [],
        over_time=_over_time(positions, right, exact),
    )


def _fits(answer: LoggedAnswer, truth: Truth, separator: str) -> bool:
    """Whether the label given is true or, in a partial answer, lies above a true one."""
    if answer.status == "partial":
        return any(is_within(label, answer.labels[0], separator) for label in truth)
    return answer.status == "known" and answer.labels[0] in truth


def _levels(tally: PairCounts, separator: str) -> list[LevelScore]:
    """How often the best candidate is right down to each level that the truth has."""
    support, hits = Counter[int](), Counter[int]()
    for (truth, answer), count in tally.items():
        paths = [lineage(label, separator) for label in truth]
        guess = lineage(answer.best, separator) if answer.best else []
        for level in range(1, max(map(len, paths)) + 1):
            support[level] += count
            if len(guess) >= level and any(guess[level - 1] in path for path in paths):
                hits[level] += count
    return [LevelScore(level, n, hits[level] / n) for level, n in sorted(support.items())]


def _confusions(tally: PairCounts, log: ResultLog) -> list[Confusion]:
    pairs: Counter[tuple[str, str]] = Counter()
    for (truth, answer), count in tally.items():
        if answer.best and answer.best not in truth:
            pairs[truth[0], answer.best] += count
    common = pairs.most_common(MAX_CONFUSIONS)
    return [Confusion(*pair, count, log.samples(*pair)) for pair, count in common]


def _over_time(positions: Sequence[int], right: Flags, exact: Flags) -> list[TimePoint]:
    count = min(WINDOWS, max(1, len(right) // MIN_WINDOW))
    return [
        TimePoint(positions[rows[-1]] + 1, float(right[rows].mean()), float(exact[rows].mean()))
        for rows in np.array_split(np.arange(len(right)), count)
    ]


def label_quality(label_sets: LabelSets) -> tuple[list[CategoryScore], LabelScores, LabelScores]:
    """Return each category's scores, their plain mean (macro) and the pooled ones (micro)."""
    support, predicted, hits = Counter[str](), Counter[str](), Counter[str]()
    for truth, guess, count in label_sets:
        for counter, labels in ((support, truth), (predicted, guess), (hits, truth & guess)):
            for label in labels:
                counter[label] += count
    counts = {x: (hits[x], predicted[x], support[x]) for x in sorted(support | predicted)}
    rows = [CategoryScore(*_quality(*n), label, n[2], n[1]) for label, n in counts.items()]
    macro = LabelScores(
        *(fmean(getattr(row, x) for row in rows) for x in LabelScores.__struct_fields__)
    )
    return rows, macro, LabelScores(*_quality(hits.total(), predicted.total(), support.total()))


def category_intervals(row: CategoryScore) -> dict[str, Interval]:
    hits = round(row.recall * row.support)
    # F1 is 2J / (1 + J), where J is the hits' share of the messages that involve the category.
    low, high = (2 * j / (1 + j) for j in wilson(hits, row.predicted + row.support - hits))
    precision, recall = wilson(hits, row.predicted), wilson(hits, row.support)
    return {"precision": precision, "recall": recall, "f1": (low, high)}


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


def score_rules(log: ResultLog, labels: Mapping[str, str], separator: str) -> list[RuleScore]:
    """`labels` has each rule's label by its name. One that never fired is listed too."""
    decided = defaultdict(list)
    for position, name in log.rules.items():
        decided[name].append(position)
    return [_score(name, label, decided[name], log, separator) for name, label in labels.items()]


def _score(name: str, label: str, fired: list[int], log: ResultLog, separator: str) -> RuleScore:
    scored = [(log.truths[at], log.answers[at].best) for at in fired if log.truths[at]]
    missed = [t for t, _ in scored if not any(is_within(each, label, separator) for each in t)]
    right, model_right = len(scored) - len(missed), sum(best in truth for truth, best in scored)
    hits = {"accuracy": right, "model_accuracy": model_right} if scored else {}
    return RuleScore(
        name=name,
        label=label,
        fired=len(fired),
        scored=len(scored),
        right=right,
        model_right=model_right,
        accuracy=right / len(scored) if scored else None,
        model_accuracy=model_right / len(scored) if scored else None,
        intervals={figure: wilson(count, len(scored)) for figure, count in hits.items()},
        model_said=_commonest(Counter(log.answers[at].best for at in fired)),
        true_when_wrong=_commonest(Counter(truth[0] for truth in missed)),
    )


def _commonest(counts: Counter[str | None]) -> list[LabelCount]:
    return [LabelCount(*each) for each in counts.most_common(LABELS_LISTED)]
