"""How well the clusters of novel messages agree with their true labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from math import log2

from knnstream.evaluation.intervals import Flags, jackknife
from knnstream.evaluation.report import DiscoveredCategory, DiscoveryScores
from knnstream.evaluation.result_log import ResultLog
from knnstream.labels import DISCOVERED_NAME
from knnstream.results import Category

Memberships = Sequence[tuple[str, str]]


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
        (_name(log.answers[at].labels[0]), log.truths[at][0])
        for at in labelled
        if log.answers[at].status == "discovered"
    )

    def agreement(kept: Flags) -> dict[str, float]:
        chosen = list(compress(pairs, kept.tolist()))
        return {"nmi": nmi(chosen), "purity": purity(chosen)}

    categories = []
    for category in sorted(discovered, key=lambda category: -category.size):
        truths = by_name.get(_name(category.label))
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


def _name(label: str) -> str:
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
