"""Score the logged results against their true labels: answers, rules, confidence and clusters."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from math import log2
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from knnstream.evaluation.intervals import Flags, jackknife, wilson
from knnstream.evaluation.report import (
    Advice,
    Bin,
    CategoryScore,
    Confusion,
    Cutoff,
    DiscoveredCategory,
    DiscoveryScores,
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
from knnstream.labels import DISCOVERED_NAME, is_within, lineage
from knnstream.results import Category

MAX_CONFUSIONS = 20
WINDOWS, MIN_WINDOW = 60, 20

# How many messages had each true label and answer.
PairCounts = Mapping[tuple[Truth, LoggedAnswer], int]

# The true labels, the predicted ones, and how many messages had that pair.
LabelSets = Sequence[tuple[set[str], set[str], int]]

LABELS_LISTED = 3  # beside a rule

BINS = 15  # of the reliability diagram
TARGETS = (0.90, 0.95, 0.99)  # the precisions for which a `min_confidence` is advised
THRESHOLDS = (*(step / 100 for step in range(100)), 0.995, 0.999)

Shares = NDArray[np.float64]

Memberships = Sequence[tuple[str, str]]  # each novel message's cluster and true label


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
            figures["calibration_error"] = calibration_error(confidences[kept], right[kept])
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
    cutoffs = cutoff_curve(confidences[has_candidate], right[has_candidate], len(pairs))
    means: dict[str, Any] = {x: of.mean().item() if len(of) else None for x, of in shares.items()}
    return Scores(
        **means,
        macro=macro,
        micro=micro,
        calibration_error=calibration_error(confidences, right) if calibrated else None,
        multi_label=multi_label_scores(counted(given, slice(None))) if several else None,
        levels=levels,
        intervals=intervals,
        categories=categories,
        confusions=_confusions(tally, log),
        advice=advice(cutoffs, len(pairs)) if calibrated else [],
        cutoffs=cutoffs,
        reliability=reliability(confidences, right) if calibrated else [],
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
    return [
        _score_rule(name, label, decided[name], log, separator) for name, label in labels.items()
    ]


def _score_rule(
    name: str, label: str, fired: list[int], log: ResultLog, separator: str
) -> RuleScore:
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


def reliability(confidences: Shares, right: Flags) -> list[Bin]:
    """Compare confidence with accuracy in bins of equal width. Empty bins are left out."""
    bins = _bins(confidences)
    return [
        Bin(float(confidences[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in (bins == number for number in range(BINS))
        if inside.any()
    ]


def calibration_error(confidences: Shares, right: Flags) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    return float(abs(np.bincount(_bins(confidences), confidences - right)).sum() / len(right))


def cutoff_curve(confidences: Shares, right: Flags, total: int) -> list[Cutoff]:
    """Coverage and precision at each threshold that leaves any answer."""
    curve = []
    for threshold in THRESHOLDS:
        if kept := int((passing := confidences >= threshold).sum()):
            hits = int(right[passing].sum())
            intervals = {"coverage": wilson(kept, total), "precision": wilson(hits, kept)}
            curve.append(Cutoff(threshold, kept / total, hits / kept, intervals))
    return curve


def advice(curve: Sequence[Cutoff], total: int) -> list[Advice]:
    """The lowest threshold that reaches each target.

    It must leave enough answers to show the target: 99% cannot be seen in fewer than 100.
    """

    def lowest(target: float) -> Cutoff | None:
        for cutoff in curve:
            enough = round(cutoff.coverage * total) >= round(1 / (1 - target))
            if enough and cutoff.precision >= target:
                return cutoff
        return None

    return [Advice(target, lowest(target)) for target in TARGETS]


def _bins(confidences: Shares) -> NDArray[np.intp]:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidences)


def nmi(pairs: Memberships) -> float:
    """Mutual information of (cluster, truth) pairs, over the mean of the two entropies."""
    apart = _entropy(cluster for cluster, _ in pairs) + _entropy(truth for _, truth in pairs)
    return max(0.0, 2 * (apart - _entropy(pairs)) / apart) if apart else 1.0


def purity(pairs: Memberships) -> float:
    """The share of messages whose truth is the commonest one in their cluster."""
    return sum(max(truths.values()) for truths in _truths(pairs).values()) / len(pairs)


def score_discovery(log: ResultLog, discovered: Sequence[Category], births: int) -> DiscoveryScores:
    labelled = [position for position in log.novel_clusters if log.truths[position]]
    pairs = [(log.novel_clusters[at], log.truths[at][0]) for at in labelled]
    by_name = _truths(
        (_own_name(log.answers[at].labels[0]), log.truths[at][0])
        for at in labelled
        if log.answers[at].status == "discovered"
    )

    def agreement(kept: Flags) -> dict[str, float]:
        chosen = list(compress(pairs, kept.tolist()))
        return {"nmi": nmi(chosen), "purity": purity(chosen)}

    categories = []
    for category in sorted(discovered, key=lambda category: -category.size):
        truths = by_name.get(_own_name(category.label))
        commonest = truths.most_common(1)[0][0] if truths else None
        categories.append(
            DiscoveredCategory(
                label=category.label,
                name=category.name,
                size=category.size,
                keywords=category.keywords,
                samples=category.samples,
                commonest_truth=commonest,
                purity=max(truths.values()) / truths.total() if truths else None,
            )
        )
    return DiscoveryScores(
        novel=len(log.novel_clusters),
        births=births,
        nmi=nmi(pairs) if pairs else None,
        purity=purity(pairs) if pairs else None,
        intervals=jackknife(len(pairs), agreement) if pairs else {},
        categories=categories,
    )


def _own_name(label: str) -> str:
    """A discovered category keeps its own name when its parent changes."""
    name = DISCOVERED_NAME.search(label)
    return name[0] if name else label


def _truths(pairs: Iterable[tuple[str, str]]) -> dict[str, Counter[str]]:
    truths: dict[str, Counter[str]] = defaultdict(Counter)
    for cluster, truth in pairs:
        truths[cluster][truth] += 1
    return truths


def _entropy(values: Iterable[object]) -> float:
    counts = Counter(values)
    total = counts.total()
    return -sum(count / total * log2(count / total) for count in counts.values())
