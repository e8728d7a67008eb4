"""The kernels that change what the model holds: learn examples, forget one, merge categories."""

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.calibration import confidence, fairness
from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel
from knnstream.engine.features import Bag, Texts, extract, text_at
from knnstream.engine.index import clusters, exact, examples, terms
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.index.pool import assign, cells_of, position_of, resize
from knnstream.engine.kernels import auditing, converging
from knnstream.engine.kernels.converging import has_room
from knnstream.engine.kernels.evidence import Evidence, Scratch, State, examine, read_signals
from knnstream.engine.scores import drift, embedding, vectors
from knnstream.engine.scores.categories import NO_CATEGORY, first_category, has_label, labels_of

# One example to learn. The kernel fills in the last three.
LESSON = np.dtype(
    [
        ("first_label", "i4"),
        ("labels", "i4"),
        ("taught_at", "i8"),  # Zero for a label that comes now.
        ("fair", "i4"),  # UNJUDGED, or what the example that it replaces was.
        ("slot", "i4"),
        ("signature", "i8"),
        ("displaced_at", "i8"),  # The `taught_at` of an older copy whose slot it took.
    ]
)
UNJUDGED = -1


@entry_point
def learn(state: State, scratch: Scratch, texts: Texts, lessons: Array, labels: Array) -> int:
    """Learn until the arrays lack room. Return how many were learned; work may still be due."""
    index = state.index
    for row in range(len(lessons)):
        lesson = lessons[row]
        is_large = index.totals[0].examples >= tuning.LARGE_MODEL
        quick_for = labels[lesson.first_label] if is_large else NO_CATEGORY
        while True:
            if not (_has_slots(index) and has_room(index)):
                return row
            found = examine(state, scratch, text_at(texts, row), quick_for)
            if found.copy == NO_SLOT:
                break
            older = index.examples[found.copy]
            lesson.fair, lesson.displaced_at = older.fair, older.taught_at
            forget(state, scratch, found.copy)
        lesson.slot = _take_slot(index)
        example = index.examples[lesson.slot]
        _label(state, example, labels[lesson.first_label :][: lesson.labels])
        visits = 1.0 if lesson.taught_at else _visits_for(state, labels[lesson.first_label])
        _note_arrival(state, scratch, example, lesson, found)
        _add(state, scratch, lesson.slot, found)
        lesson.signature = example.signature
        _visit_nearest_rival(state, scratch, example, found)
        is_mixed = not state.calibration[0].grouped
        converging.note_change(state, visits, 1 / index.totals[0].examples, is_mixed, 1)
        if not converging.work(state, scratch):
            return row + 1
    return len(lessons)


@entry_point
def count_prior(index: Index, bag: Bag, words: Texts, frequencies: Array) -> None:
    """Count each word's features as if that many texts had held it."""
    for row in range(len(frequencies)):
        size, _ = extract(bag, text_at(words, row), 1, index.parameters[0].ngram_chars)
        index.totals[0].terms += terms.count(index.terms, bag.features[:size], frequencies[row])


@inlined
def _has_slots(index: Index) -> bool:
    """Whether one more example fits, and may start a cluster: each can have its own."""
    return bool(index.totals[0].examples < min(len(index.examples), len(index.clusters)))


@inlined
def _take_slot(index: Index) -> int:
    """The slot that fell free last, so that a copy takes the place of the one before it."""
    totals = index.totals[0]
    slot: int = totals.free_example
    if slot == NO_SLOT:
        slot = totals.example_slots
        totals.example_slots += 1
    else:
        totals.free_example = index.examples[slot].next_free
    return slot


@inlined
def _label(state: State, example: Record, labels: Array) -> None:
    example.labels = len(labels)
    resize(state.index.pool, example.coefficients, len(labels))
    cells = cells_of(state.index.pool, example.coefficients)
    for position in range(len(labels)):
        assign(cells[position], labels[position], 0.0)
        state.categories.holders[labels[position]] += 1


@kernel
def _note_arrival(
    state: State, scratch: Scratch, example: Record, lesson: Record, found: Evidence
) -> None:
    """Record when and how an example came, by the answer that its text just got."""
    index, calibration = state.index, state.calibration[0]
    best = scratch.best[: found.ranked]
    right = len(best) > 0 and has_label(index, example, best[0].key)
    example.fair = not calibration.picked if lesson.fair == UNJUDGED else lesson.fair
    example.corrects, example.taught_at = not right, lesson.taught_at
    category = first_category(index, example)
    if not lesson.taught_at:
        index.totals[0].clock += 1
        example.taught_at = index.totals[0].clock
        fairness.note_category(calibration, category)
        neighbors = scratch.search.neighbors[: found.neighbors]
        drift.note_label(index, state.categories, example, neighbors, best, not calibration.grouped)
    if lesson.fair != UNJUDGED or not len(best):
        return
    size = state.categories.sizes[category]
    read_signals(state, scratch, found, scratch.signals)
    sure = confidence.probability(calibration.weights, scratch.signals)
    fairness.note_answer(calibration, size, sure, right)
    if example.fair and size and not calibration.grouped:
        auditing.record(state, scratch, example, found, True)
        calibration.draws_due -= 1


@inlined
def _visit_nearest_rival(state: State, scratch: Scratch, example: Record, found: Evidence) -> None:
    """Of the examples of other categories, the new one has disturbed the nearest most."""
    index = state.index
    for neighbor in scratch.search.neighbors[: found.neighbors]:
        if not has_label(index, example, first_category(index, index.examples[neighbor.key])):
            converging.visit(state, scratch, int(neighbor.key))
            return


@inlined
def _visits_for(state: State, category: int) -> float:
    """A category that grows faster than the rest, as in a run of its labels, disturbs them more."""
    totals, categories = state.index.totals[0], state.categories
    since_last = totals.clock + 1 - categories.drift[category].taught_at
    growth = 1 / ((categories.sizes[category] + tuning.SMALL_CATEGORY) * since_last)
    return max(growth * min(totals.examples, tuning.SMALL_MODEL) / 2, 1.0)


@inlined
def _add(state: State, scratch: Scratch, slot: int, found: Evidence) -> None:
    index = state.index
    example, features = index.examples[slot], scratch.bag.features[: found.features]
    _count(state, example, features, 1)
    example.words = found.words
    example.signature = examples.signature_of(features[: found.words], True)
    if example.corrects and found.words and features[found.words - 1].count <= 0:
        examples.template_of(index, features[: found.words]).corrected = slot
    examples.link(index, slot)
    if len(state.embedding.table.entries):
        embedding.count(index, state.embedding, features, slot, 1)
    examples.store(index, example, features)
    if index.parameters[0].vector_weight:
        vectors.step(index, state.categories, scratch.fitting, example, features, 0.0)
    if index.parameters[0].exact:
        exact.add(index, slot)
    else:
        opened = scratch.search.opened[: found.opened]
        clusters.add(index, scratch.search, slot, features[: found.words], opened)


@entry_point
def forget(state: State, scratch: Scratch, slot: int) -> bool:
    """Do nothing and return False if the arrays lack room: a row that shrinks may move."""
    index = state.index
    if not has_room(index):
        return False
    example, totals = index.examples[slot], index.totals[0]
    features = scratch.bag.features[: example.features.size]
    examples.load(index, example, features)
    if index.parameters[0].exact:
        exact.remove(index, slot)
    else:
        clusters.remove(index, scratch.search, slot)
    examples.unlink(index, slot)
    template = examples.template_of(index, features[: example.words])
    if template.corrected == slot:
        template.corrected = NO_SLOT
    _count(state, example, features, -1)
    if len(state.embedding.table.entries):
        embedding.count(index, state.embedding, features, slot, -1)
    drift.note_removal(index, state.categories, example)
    nothing = scratch.fitting.coefficients[:0]
    vectors.replace(index, state.categories, scratch.fitting, example, features, nothing, 0.0)
    for feature in features:
        _drop_if_unused(index, feature.term)
    resize(index.pool, example.features, 0)
    example.labels = example.words = example.word_scale = example.signature = example.fair = 0
    example.next_free, totals.free_example = totals.free_example, slot
    return True


@entry_point
def merge(state: State, scratch: Scratch, source: int, target: int) -> bool:
    """Add one category's vector to another's, which is close to the fit of the two as one.

    Return False if the arrays lack room. Another call then does the rest.
    """
    index = state.index
    for slot in range(index.totals[0].example_slots):
        example = index.examples[slot]
        if (
            position_of(cells_of(index.pool, example.coefficients), source)
            < example.coefficients.size
        ):
            if not has_room(index):
                return False
            if has_label(index, example, source):
                _resize(state, source, -1)
                _resize(state, target, int(not has_label(index, example, target)))
            features = scratch.bag.features[: example.features.size]
            converging.weigh_again(index, example, features)
            vectors.merge(
                index, state.categories, scratch.fitting, example, features, source, target
            )
            if index.parameters[0].exact:
                exact.reweigh(index, slot)
    drift.dissolve(index, state.categories.drift, source)
    return True


@entry_point
def embed_examples(state: State, scratch: Scratch) -> None:
    """Fill the centroids, which must be zero."""
    index = state.index
    for slot in range(index.totals[0].example_slots):
        if index.examples[slot].labels:
            features = scratch.bag.features[: index.examples[slot].features.size]
            examples.load(index, index.examples[slot], features)
            embedding.count(index, state.embedding, features, slot, 1)


@kernel
def _count(state: State, example: Record, features: Array, change: int) -> None:
    index, totals = state.index, state.index.totals[0]
    totals.examples += change
    totals.features += change * len(features)
    totals.terms += terms.count(index.terms, features, change)
    state.calibration[0].fair_examples += change * example.fair
    for label in labels_of(index, example):
        _resize(state, label.key, change)


@inlined
def _resize(state: State, category: int, change: int) -> None:
    before = state.categories.sizes[category]
    state.categories.sizes[category] += change
    state.index.totals[0].categories += int(before + change > 0) - int(before > 0)


@inlined
def _drop_if_unused(index: Index, key: int) -> None:
    """Delete a term that no example has, since its hash could reveal a forgotten text."""
    slot = terms.slot_for(index.terms, key)
    if not index.terms[slot].frequency:
        resize(index.pool, index.terms[slot].weights, 0)  # Only dense zeros can be left in it.
        terms.vacate(index.terms, slot)
        index.totals[0].terms -= 1
