"""Describe the categories of a model, taught and discovered."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse, islice

from knnstream.errors import InputError
from knnstream.events import Document, Learn
from knnstream.labels import discovered_name, is_within, lineage
from knnstream.model.discovery.clusters import Cluster
from knnstream.model.discovery.lifecycle import Discovery
from knnstream.model.discovery.naming import KEYWORDS, SAMPLES
from knnstream.model.taxonomy import Taxonomy
from knnstream.results import Category
from knnstream.text import Analyzer
from knnstream.text.prior import is_stop_word

_TEXTS_READ = 300


class Catalog:
    """A read-only view of a model's categories: their sizes, members and keywords."""

    def __init__(self, taxonomy: Taxonomy, discovery: Discovery, described: Iterable[str]) -> None:
        self._described = sorted(set(described))
        self._listed = [
            taxonomy.resolve(each, discovery.settings.separator)
            for each in discovery.settings.categories
        ]
        self._taxonomy = taxonomy
        self._discovery = discovery
        self._separator = discovery.settings.separator

    def discovered(self, label: str) -> Cluster | None:
        return self._discovery.named.get(discovered_name(label, self._separator))

    def taught(self, label: str) -> list[str]:
        """The labels at or below a category that have examples."""
        is_listed = any(is_within(each, label, self._separator) for each in self._listed)
        if not (is_listed or self.has(label)):
            raise InputError(f"there is no category {label!r}", "no_category", label=label)
        return self._taxonomy.labels_within(label, self._separator)

    def has(self, label: str) -> bool:
        """Whether there are examples or descriptions at or below `label`."""
        labels = chain(self._taxonomy.members, self._described)
        return any(is_within(each, label, self._separator) for each in labels)

    def categories(self) -> list[Category]:
        """Every node of the taxonomy in tree order. A total counts each example once."""
        nodes: dict[str, Category] = {}
        found = [
            self._discovery.describe(each)
            for each in self._discovery.named.values()
            if each.members
        ]
        for label, ids in self._taxonomy.members.items():
            for node in lineage(label, self._separator):
                nodes.setdefault(node, Category(node, "taught", 0, 0, [], [])).total += len(ids)
            nodes[label].size = len(ids)
        for example in self._taxonomy.examples.values():
            if len(example.labels) > 1:
                above = [lineage(label, self._separator) for label in example.labels]
                for node, times in Counter(chain.from_iterable(above)).items():
                    nodes[node].total -= times - 1
        parents = [lineage(each.label, self._separator)[:-1] for each in found]
        configured = (lineage(each, self._separator) for each in self._described + self._listed)
        for node in chain(*parents, *configured):
            nodes.setdefault(node, Category(node, "taught", 0, 0, [], []))
        return sorted([*nodes.values(), *found], key=lambda c: c.label.split(self._separator))

    def category(self, label: str) -> Category:
        if cluster := self.discovered(label):
            return self._discovery.describe(cluster)
        members = self.members(label)
        size = len(self._taxonomy.members.get(label, ()))
        samples = [member.text for member in members[-SAMPLES:]]
        return Category(label, "taught", size, len(members), self._keywords(members), samples)

    def member_ids(self, label: str, most: int = 0) -> list[str]:
        """The ids at or below a category: all, or the first so many."""
        if cluster := self.discovered(label):
            return [each.id for each in cluster.members]
        ids = chain.from_iterable(self._taxonomy.members[each] for each in self.taught(label))
        return list(dict.fromkeys(islice(ids, most or None)))

    def members(self, label: str) -> list[Document]:
        if cluster := self.discovered(label):
            return [Document(each.id, each.text, each.title) for each in cluster.members]
        examples = map(self._taxonomy.examples.__getitem__, self.member_ids(label))
        return [each.document for each in examples]

    def _keywords(self, members: Sequence[Document]) -> list[str]:
        """The words that are commonest in the members compared with all examples."""
        inside = self._shares(members)
        overall = self._shares(list(self._taxonomy.examples.values()))

        def distinctness(word: str) -> float:
            rest = overall.get(word, 0) + 1 / _TEXTS_READ
            return inside[word] * math.log(1 + inside[word] / rest) * -math.log(min(rest, 0.9))

        return heapq.nlargest(KEYWORDS, filterfalse(is_stop_word, inside), key=distinctness)

    def _shares(self, documents: Sequence[Document | Learn]) -> dict[str, float]:
        words = Analyzer(self._discovery.settings).document_words
        sample = documents[:: 1 + len(documents) // _TEXTS_READ]
        counts = Counter(word for each in sample for word in dict.fromkeys(words(each)))
        return {word: count / len(sample) for word, count in counts.items()}
