"""What a discovered category is called, where it goes in the taxonomy, and how it is described."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from knnstream.events import Observe
from knnstream.labels import lineage
from knnstream.model.discovery.clusters import Cluster, NovelClusters
from knnstream.results import Category
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text, whole_words
from knnstream.text.prior import is_stop_word

KEYWORDS, SAMPLES = 8, 5  # in the description of a category
_WEIGHED_WORDS = 24
_PARENT_AGREEMENT = 0.7


def names(trigger: Observe) -> Iterator[str]:
    """Names that follow from the message, as a counter's would change meaning after a restore."""
    digest = f"{trigger.id}\n{trigger.text}".encode()
    while True:
        digest = hashlib.sha256(digest).digest()
        yield f"new-{digest[:3].hex()}"


def agreed_parent(cluster: Cluster, separator: str) -> str:
    """The deepest taught category that most members were near, or an empty string."""
    parents = [member.parent for member in cluster.members if member.parent]
    votes = Counter(node for parent in parents for node in lineage(parent, separator))
    enough = _PARENT_AGREEMENT * len(cluster.members)
    return max((node for node, count in votes.items() if count >= enough), key=len, default="")


def description(
    clusters: NovelClusters, cluster: Cluster, label: str, analyzer: Analyzer
) -> Category:
    weights = dict(clusters.heaviest(cluster, _WEIGHED_WORDS))
    texts = [whole_text(member) for member in cluster.members]
    name, *_ = phrase(texts, analyzer, lambda held: {w: weights[w] for w in held if w in weights})
    words = whole_words([word for word in weights if not is_stop_word(word)], texts)
    keywords = list(islice(words, KEYWORDS))
    samples = [member.text for member in cluster.members[-SAMPLES:]]
    return Category(label, "discovered", cluster.size, cluster.size, keywords, samples, name)
