"""Precision, recall and their kin, from true and predicted sets of labels."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from knnstream.evaluation.intervals import wilson
from knnstream.evaluation.report import CategoryScore, Interval, MultiLabelScores, Quality

# The true labels, the predicted ones, and how many messages had that pair.
LabelSets = Sequence[tuple[set[str], set[str], int]]


def label_quality(label_sets: LabelSets) -> tuple[list[CategoryScore], Quality, Quality]:
    """Return each category's scores, their plain mean (macro) and the pooled ones (micro)."""
    support, predicted, hits = Counter[str](), Counter[str](), Counter[str]()
    for truth, guess, count in label_sets:
        for counter, labels in ((support, truth), (predicted, guess), (hits, truth & guess)):
            for label in labels:
                counter[label] += count
    counts = {x: (hits[x], predicted[x], support[x]) for x in sorted(support | predicted)}
    rows = [CategoryScore(*_quality(*n), label, n[2], n[1]) for label, n in counts.items()]
    macro = Quality(*(fmean(getattr(row, x) for row in rows) for x in Quality.__struct_fields__))
    return rows, macro, Quality(*_quality(hits.total(), predicted.total(), support.total()))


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
