"""How well the clusters of novel messages agree with their true labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log

from knnstream.evaluation.ledger import Ledger
from knnstream.evaluation.report import DiscoveredCategory, Discovery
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


def score_discovery(ledger: Ledger, discovered: Sequence[Category], births: int) -> Discovery:
    labelled = [position for position in ledger.novel_clusters if ledger.truths[position]]
    pairs = [(ledger.novel_clusters[at], ledger.truths[at][0]) for at in labelled]
    by_name = _truths(
        (_name(ledger.answers[at].labels[0]), ledger.truths[at][0])
        for at in labelled
        if ledger.answers[at].status == "discovered"
    )
    categories = []
    for category in sorted(discovered, key=lambda category: -category.size):
        truths = by_name.get(_name(category.label))
        commonest = truths.most_common(1)[0][0] if truths else None
        categories.append(
            DiscoveredCategory(
                label=category.label,
                size=category.size,
                keywords=category.keywords,
                samples=category.samples,
                commonest_truth=commonest,
                purity=max(truths.values()) / truths.total() if truths else None,
            )
        )
    return Discovery(
        novel=len(ledger.novel_clusters),
        births=births,
        nmi=nmi(pairs) if pairs else None,
        purity=purity(pairs) if pairs else None,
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
    return -sum(count / total * log(count / total) for count in counts.values())
