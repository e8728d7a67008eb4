"""The examples and their categories: the durable data from which the index is derived."""

import bisect
from collections import Counter
from collections.abc import Iterable, Mapping, Reversible

from msgspec.structs import replace

from knnstream.events import Document, Learn, Origin
from knnstream.labels import (
    clean_label,
    discovered_name,
    is_within,
    lineage,
    moved,
    trim_label,
    visible,
)
from knnstream.model.reused_ids import displaced_from, stem
from knnstream.side_fields import FieldCounts, values_in


class Taxonomy:
    """A category exists for as long as it has an example."""

    def __init__(self, examples: Iterable[Learn] = (), aliases: dict[str, str] | None = None):
        self.examples: dict[str, Learn] = {}
        self.members: dict[str, dict[str, None]] = {}  # Each label's ids, oldest first.
        # Where a renamed or merged label went. A discovered category goes by its bare name.
        self.aliases = aliases or {}
        # Each category's size and label, ascending. Only a model that evicts pays for it.
        self._by_size: list[tuple[int, str]] | None = None
        # The ids of each title and text, oldest first. It too is built when first needed.
        self._by_text: dict[tuple[str, str], dict[str, None]] | None = None
        self._displaced: dict[str, set[str]] = {}  # by the id that they had
        self.by_row_key: dict[str, str] = {}  # the ids of the examples that have one
        self.changed: dict[str, None] | None = None  # Ids, for a follower that has set it.
        self.field_counts: FieldCounts = {}
        self._index(examples)

    def add(self, example: Learn) -> None:
        self._index([example])
        self.note_change(example.id)
        if self._by_text is not None:
            self._by_text.setdefault((example.title, example.text), {})[example.id] = None
        for label in example.labels:
            self._note_size(label, change=1)

    def note_change(self, id: str) -> None:
        if self.changed is not None:
            self.changed[id] = None

    def _index(self, examples: Iterable[Learn]) -> None:
        for example in examples:
            self.examples[id := example.id] = example
            if example.title:
                self._count_fields(example, 1)
            if example.row_key:
                self.by_row_key[example.row_key] = id
            if "~" in id and (former := displaced_from(id)):
                self._displaced.setdefault(former, set()).add(id)
            for label in example.labels:
                self.members.setdefault(label, {})[id] = None

    def set_vector(self, id: str, vector: bytes) -> None:
        self.examples[id] = replace(self.examples[id], vector=vector)

    def set_origin(self, id: str, origin: Origin) -> None:
        self.examples[id] = replace(self.examples[id], origin=origin)

    def displaced(self, id: str) -> list[str]:
        """The ids of the examples that had this id until an unrelated text took it."""
        return sorted(self._displaced.get(stem(id), ()))

    def copies(self, id: str) -> Reversible[str]:
        """The ids of the examples with exactly this one's title and text, oldest first."""
        return self.with_text(self.examples[id])

    def with_text(self, text: Document | Learn) -> Reversible[str]:
        if self._by_text is None:
            self._by_text = {}
            for each in self.examples.values():
                self._by_text.setdefault((each.title, each.text), {})[each.id] = None
        return self._by_text.get((text.title, text.text), ())

    def remove(self, id: str) -> None:
        self._count_fields(self.examples[id], -1)
        self.by_row_key.pop(self.examples[id].row_key, None)
        if self._by_text is not None:
            key = self.examples[id].title, self.examples[id].text
            del self._by_text[key][id]
            if not self._by_text[key]:
                del self._by_text[key]
        if former := displaced_from(id):
            self._displaced[former].remove(id)
            if not self._displaced[former]:
                del self._displaced[former]
        for label in self.examples.pop(id).labels:
            del self.members[label][id]
            self._note_size(label, change=-1)
            if not self.members[label]:
                del self.members[label]

    def rename(self, source: str, target: str) -> None:
        """Give one category another label, which examples may have already."""
        ids = self.members.pop(source)
        for id in ids:
            self._set_labels(id, (target if x == source else x for x in self.examples[id].labels))
        if others := self.members.get(target):  # Together they must be oldest first.
            ids = {id: None for id in self.examples if id in ids or id in others}
        self.members[target], self._by_size = ids, None

    def relabel(self, labels_by_id: Mapping[str, Iterable[str]]) -> list[Learn]:
        """Change the labels of examples, which keep their places. Return them."""
        touched: set[str] = set()
        for id, labels in labels_by_id.items():
            touched.update(self.examples[id].labels, self._set_labels(id, labels))
        for label in touched:
            self.members.pop(label, None)
        for example in self.examples.values() if touched else ():
            for label in example.labels:
                if label in touched:
                    self.members.setdefault(label, {})[example.id] = None
        self._by_size = None
        return [self.examples[id] for id in labels_by_id]

    def labels_within(self, ancestor: str, separator: str) -> list[str]:
        return sorted(label for label in self.members if is_within(label, ancestor, separator))

    def oldest_of_largest(self) -> str:
        """The id of the example that `max_examples` evicts next.

        Older copies of its text go first, or a label that it overruled would come back.
        """
        if self._by_size is None:
            self._by_size = sorted((len(ids), label) for label, ids in self.members.items())
        _, largest = self._by_size[-1]
        return next(iter(self.copies(next(iter(self.members[largest])))))

    def _set_labels(self, id: str, labels: Iterable[str]) -> tuple[str, ...]:
        self._count_fields(self.examples[id], -1)
        example = self.examples[id] = replace(self.examples[id], labels=(*dict.fromkeys(labels),))
        self._count_fields(example, 1)
        return example.labels

    def _count_fields(self, example: Learn, change: int) -> None:
        values = values_in(example.title) if example.title else []
        for key in {*values, *((name, "") for name, _ in values)}:
            counts = self.field_counts.pop(key, Counter())
            counts += Counter(dict.fromkeys(example.labels, change))  # It drops any zero.
            self.field_counts |= {key: counts} if counts else {}

    def _note_size(self, label: str, change: int) -> None:
        if self._by_size is None:
            return
        size = len(self.members[label])
        if before := size - change:
            del self._by_size[bisect.bisect_left(self._by_size, (before, label))]
        if size:
            bisect.insort(self._by_size, (size, label))

    def stored_spelling(self, label: str, separator: str) -> str:
        """Clean the name of a category. One stored in format 1 may hold invisible characters."""
        nodes = sorted({node for each in self.members for node in lineage(each, separator)})
        if (trimmed := trim_label(label, separator)) in nodes:
            return trimmed
        cleaned = clean_label(label, separator)
        return min((node for node in nodes if visible(node) == cleaned), key=len, default=cleaned)

    def resolve(self, label: str, separator: str) -> str:
        """Follow renames and merges. A label that has examples stands for itself."""
        if not self.aliases or label in self.members:
            return label
        if name := discovered_name(label, separator):
            return self.aliases.get(name, label)
        return self._follow(label, "", separator)

    def _follow(self, label: str, settled: str, separator: str) -> str:
        """Apply the deepest alias below the ancestor `settled`, whose own name is final."""
        for node in reversed(lineage(label, separator)):
            if label in self.members or len(node) <= len(settled):
                break
            if goal := self.aliases.get(node):
                # After `a` became `a/b`, a new `a/c` is its sibling and stays where it is.
                if node != label and is_within(goal, node, separator):
                    break
                # The levels below the goal may have moved on since.
                return self._follow(goal + label[len(node) :], goal, separator)
        return label

    def redirect(self, source: str, target: str, separator: str) -> None:
        """Lead `source`, and all that led there, to `target`."""
        for alias, goal in self.aliases.items():
            self.aliases[alias] = moved(goal, source, target, separator)
        # This also clears the target's own alias, and shields it from those of its ancestors.
        self.aliases.update({source: target, target: target})

    def drop_aliases_into(self, ancestor: str, separator: str) -> None:
        self.aliases = {
            alias: goal
            for alias, goal in self.aliases.items()
            if not is_within(goal, ancestor, separator)
        }
