"""A category that is split: what its halves are called by now, and where its examples belong.

A split turns the category's labels into *placings*, which are machine labels. They keep the old
name until a person has labelled an example of each half. From then on a model of the people's
labels alone chooses their half, and again as more come. A split lasts while the log has it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import scipy
from msgspec.structs import replace
from numpy.typing import NDArray

from knnstream.engine.engine import Hasher, TermTable, learn_vectors, table_of, unit_rows, unpacked
from knnstream.events import Assign, Learn, Origin
from knnstream.labels import is_within, moved
from knnstream.model.changes import ChangeLog, version_key
from knnstream.model.records import ChangeRecord, CurationRecord
from knnstream.model.taxonomy import Taxonomy
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer

_ENOUGH_LABELS = 10  # For each half. Until so many have come, Review asks for them first.
_MOST_LABELS = 1000  # The latest, of all halves together.
_NEW_ONE_IN = 50  # All are placed anew when so many of the smallest half's labels have changed.
_GRAPH_TEXTS, _CONTEXT_TEXTS = 10_000, 300
_ENCODER_WEIGHT = 2.0  # The other three kinds of features weigh one each.
_ASSIGNED_AT_ONCE = 100  # In one event.

Features = Callable[[Sequence[Learn]], "scipy.sparse.csr_array"]
Work = Callable[[], list[Assign]]


class OpenSplit:
    """A split in the log, with its names taken through the changes of categories since."""

    def __init__(
        self, change: ChangeRecord, record: CurationRecord, log: ChangeLog, separator: str
    ) -> None:
        self.change, self.record = change, record
        self.old = change.name  # Empty once it has been deleted or merged away.
        self.is_retired = self.old not in record.into  # If not, the name is a category still.
        halves = {half: [half] for half in record.into}
        for later in log.after_in_section(change):
            halves = {half: _after(later, labels, separator) for half, labels in halves.items()}
            if later.curation and self.old in (later.curation.target, *later.curation.into):
                self.is_retired = False
            elif later.kind != "split" and is_within(self.old, later.name, separator):
                self.old = "".join(_after(later, [self.old], separator)) * (later.kind == "rename")
        # The present labels of each half, by its first name. Halves that were merged count once.
        distinct = {tuple(labels): half for half, labels in halves.items() if labels}
        self.halves = {half: labels for labels, half in distinct.items()}
        self.labels = list(dict.fromkeys(chain.from_iterable(distinct)))
        self.is_retired &= bool(self.halves)

    def replaces(self, label: str) -> bool:
        return self.is_retired and label == self.old

    def has(self, example: Learn) -> bool:
        return example.origin.given is not None and version_key(example) in self.record.moved

    def placings(self, taxonomy: Taxonomy, only_unplaced: bool = False) -> list[Learn]:
        labels = [self.old] if only_unplaced else [self.old, *self.labels]
        return list(filter(self.has, _latest(taxonomy, labels)))

    def wants_labels(self, taxonomy: Taxonomy) -> bool:
        has_few = self.record.labelled < _ENOUGH_LABELS * len(self.halves)
        return has_few or not self._has_each_half(taxonomy)

    def is_repeat(self, stored: Learn, taught: Learn, labels: set[str]) -> bool:
        """Whether a label with the old name adds nothing to what a person has said of its text."""
        own, origin = {self.old, *self.labels}, stored.origin.given or stored.origin
        return (
            any(map(self.replaces, labels))
            and (stored.title, stored.text, origin.source) == (taught.title, taught.text, "person")
            and not own.isdisjoint(stored.labels)
            and labels - own == set(stored.labels) - own
        )

    def assigning(self, taxonomy: Taxonomy, features: Features) -> Work | None:
        """The work of placing its examples, if that is due. It may be done on any thread."""
        record, is_stale = self.record, self.record.labelled >= self.record.due_at
        has_unplaced = self.is_retired and self.old in taxonomy.members
        if not (self.halves and (is_stale or (has_unplaced and self._has_each_half(taxonomy)))):
            return None
        taught, name = {}, self.change.name
        for half, labels in self.halves.items():
            by_people = (e for e in _latest(taxonomy, labels) if e.origin.source == "person")
            taught[half] = list(islice(by_people, _MOST_LABELS // len(self.halves)))
        fewest = min(map(len, taught.values()))
        can_choose, due = fewest > 0 or len(taught) == 1, self.placings(taxonomy, not is_stale)
        # Placings lose their half with its last label, unless that has only been split in its turn.
        can_return = (self.is_retired or name in taught) and len(self.labels) == len(taught)
        if not (can_choose or (is_stale and can_return and self.old)):
            due = []
        if not (due or is_stale):
            return None
        due_at = record.labelled + 1 + fewest // _NEW_ONE_IN if is_stale else record.due_at
        others = list(islice(_latest(taxonomy, self.labels), 0 if is_stale else _CONTEXT_TEXTS))
        former = [record.moved[version_key(e)] for e in due]
        goals = {name: [self.old]} | self.halves

        def work() -> list[Assign]:
            chosen = _choose(features, taught, due, others) if can_choose else [name] * len(due)
            moves = []
            for example, labels, best in zip(due, former, chosen, strict=True):
                # One that had a half among its labels already needs no guess.
                half = next((each for each in labels if each in taught and each != name), best)
                is_there = not set(example.labels).isdisjoint(goals[half])
                if not is_there or (half != name and any(map(self.replaces, example.labels))):
                    moves.append((example.id, half))
            starts = range(0, len(moves), _ASSIGNED_AT_ONCE)
            parts = [dict(moves[start : start + _ASSIGNED_AT_ONCE]) for start in starts]
            return [Assign(self.change.id, part, due_at) for part in (*parts, {})]

        return work

    def _has_each_half(self, taxonomy: Taxonomy) -> bool:
        """A half that is left alone gets everything, and needs no label for that."""
        filled = (taxonomy.members.keys() & labels for labels in self.halves.values())
        return len(self.halves) == 1 or all(filled)


def as_placing(origin: Origin) -> Origin:
    return origin if origin.given else replace(origin, by="split", source="machine", given=origin)


def describe(
    settings: ModelSettings, traffic: TermTable, dimensions: int, examples: Sequence[Learn]
) -> "scipy.sparse.csr_array":
    """A row for each text: its words, two kinds of term vectors, and any encoder's vector."""
    terms = (hasher := Hasher(Analyzer(settings))).by_id(examples)
    keys, bounds = unpacked([terms[each.id] for each in examples])
    _, columns, holders = np.unique(keys, return_inverse=True, return_counts=True)
    rarity = (np.log(len(examples) / holders) * (holders > 1))[columns]
    words = scipy.sparse.csr_array((rarity, columns, bounds), (len(examples), len(holders) + 1))
    blocks = [scipy.sparse.diags_array(1 / np.sqrt(words.power(2).sum(axis=1) + 1e-9)) @ words]
    # The category's own texts tell apart what the whole traffic sees as one subject.
    own = table_of(learn_vectors(dict(islice(terms.items(), _GRAPH_TEXTS)), 1))
    blocks += [_centred(hasher.embeddings(examples, table)) for table in (own, traffic)]
    if all(each.vector for each in examples):
        vectors = np.frombuffer(b"".join(each.vector[-dimensions:] for each in examples), np.int8)
        blocks.append(_centred(vectors.reshape(len(examples), -1)) * _ENCODER_WEIGHT**0.5)
    return scipy.sparse.hstack(blocks, format="csr") / len(blocks) ** 0.5


def _choose(
    features: Features, taught: Mapping[str, list[Learn]], due: list[Learn], others: list[Learn]
) -> list[str]:
    """A half for each example that is `due`, by ridge regression. The `others` are only context."""
    names, known = list(taught), list(chain.from_iterable(taught.values()))
    if len(names) == 1 or not due:
        return names * len(due)
    rows, sizes = features(known + due + others), np.array([*map(len, taught.values())])
    targets, own = np.repeat(np.eye(len(names)), sizes, axis=0), rows[: len(known)]
    alike = (own @ own.T).toarray()
    # The 1 is an intercept, and the penalty makes each half weigh the same.
    penalty = np.diag(targets @ sizes / sizes.mean())
    weights = np.linalg.solve(alike + 1 + penalty, targets - 1 / len(names))
    # A text is far more like itself than a new one of its half is. With that left in, the border
    # would lie too near the half that has the fewest labels.
    fellows = targets @ targets.T - np.eye(len(known))
    usual = ((alike * fellows).sum() + 0.1) / (fellows.sum() + 1)
    np.fill_diagonal(alike, ((alike * fellows).sum(axis=1) + usual) / (targets @ sizes))
    border = ((targets / sizes).T @ alike @ weights).mean(axis=0)
    scores = rows[len(known) : len(known) + len(due)] @ (own.T @ weights) - border
    return [names[number] for number in scores.argmax(axis=1)]


def _centred(vectors: NDArray[np.int8]) -> "scipy.sparse.csr_array":
    rows = unit_rows(vectors.astype(np.float32))
    return scipy.sparse.csr_array(unit_rows(rows - rows.mean(axis=0)))


def _latest(taxonomy: Taxonomy, labels: Iterable[str]) -> Iterator[Learn]:
    for label in dict.fromkeys(labels):
        yield from map(taxonomy.examples.__getitem__, reversed(taxonomy.members.get(label, {})))


def _after(change: ChangeRecord, labels: list[str], separator: str) -> list[str]:
    """What a change of categories has made of these labels."""
    if change.kind == "delete":
        return [each for each in labels if not is_within(each, change.name, separator)]
    if change.curation is None or change.kind == "adopt":
        return labels
    if change.kind == "split":
        return [*labels, *change.curation.into] if change.name in labels else labels
    return [moved(each, change.name, change.curation.target, separator) for each in labels]
