"""The kernels that change the model: learn a batch of examples, forget one."""

import numpy as np

from knnstream.engine.calibration import confidence, fairness, logistic
from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel
from knnstream.engine.features import Bag, Texts, extract, text_at
from knnstream.engine.index import clusters, exact, examples, signatures, terms
from knnstream.engine.index.layout import LARGE_MODEL, NO_SLOT, Index
from knnstream.engine.index.pool import assign, cells_of, position_of, resize
from knnstream.engine.kernels import auditing
from knnstream.engine.kernels.capacity import MOST_RIVALS, has_room, has_slots
from knnstream.engine.kernels.evidence import NO_CATEGORY, Evidence, examine
from knnstream.engine.kernels.rehearsal import rehearse, revisit
from knnstream.engine.kernels.state import Scratch, State
from knnstream.engine.scores import drift, scoring, vectors, weights
from knnstream.engine.scores.categories import first_category, has_label, labels_of
from knnstream.engine.scores.keys import category_of, learned_key
from knnstream.text.prior import PRIOR_TEXTS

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
    """Learn until the arrays lack room for another example. Return how many were learned."""
    index = state.index
    for row in range(len(lessons)):
        lesson = lessons[row]
        # One more example hardly disturbs a large model, unless it is in a run of one category.
        is_light = index.totals[0].examples >= LARGE_MODEL and not state.calibration[0].grouped
        quick_for = labels[lesson.first_label] if is_light else NO_CATEGORY
        while True:
            if not (has_slots(index) and has_room(index)):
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
        audited = _note_arrival(state, scratch, example, lesson, found)
        _add(state, scratch, lesson.slot, found)
        lesson.signature = example.signature
        _revisit_rivals(state, scratch, example, found, MOST_RIVALS if example.overrules else 1)
        rehearse(state, scratch, is_light)
        auditing.run_due_audits(
            state, scratch, 1 / index.totals[0].examples, example.fair != 0, audited
        )
    return len(lessons)


@entry_point
def maintain(state: State, scratch: Scratch, rounds: int, changed: float, fairly: bool) -> int:
    """Rehearse for `rounds` and audit as after a change. Return the rounds that lacked room."""
    while rounds and has_room(state.index):
        rehearse(state, scratch, False)
        rounds -= 1
    if not rounds:
        auditing.run_due_audits(state, scratch, changed, fairly, rounds != 0)
    return rounds


@entry_point
def count_prior(index: Index, bag: Bag, words: Texts, frequencies: Array) -> None:
    """Count each word's features as if that many texts had held it."""
    for row in range(len(frequencies)):
        size, _ = extract(bag, text_at(words, row), 1, index.parameters[0].ngram_chars)
        index.totals[0].terms += terms.count(index.terms, bag.features[:size], frequencies[row])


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
        assign(cells[position], learned_key(labels[position]), 0.0)
        state.categories[labels[position]].holders += 1


@kernel
def _note_arrival(
    state: State, scratch: Scratch, example: Record, lesson: Record, found: Evidence
) -> bool:
    """Record when and how it came, by the answer its text just got. Say if that was an audit."""
    index, curves = state.index, state.calibration[0]
    best = scratch.best[: found.ranked]
    right = len(best) > 0 and has_label(index, example, best[0].key)
    example.corrects = not right
    example.overrules = not right and lesson.fair != UNJUDGED
    example.fair = not curves.picked if lesson.fair == UNJUDGED else lesson.fair
    example.taught_at = lesson.taught_at
    category = first_category(index, example)
    if not lesson.taught_at:
        index.totals[0].clock += 1
        example.taught_at = index.totals[0].clock
        fairness.note_category(curves, category)
        neighbors = scratch.search.neighbors[: found.neighbors]
        drift.note_label(index, state.categories, example, neighbors, best, not curves.grouped)
    if lesson.fair != UNJUDGED or not len(best):
        return False
    size, scores = state.categories[category].size, scratch.scores[: index.totals[0].category_slots]
    confidence.read_signals(state.categories, scores, best, found.nearness, scratch.signals)
    fairness.note_answer(curves, size, logistic.probability(curves.weights, scratch.signals), right)
    is_audit = example.fair != 0 and size > 0 and not curves.grouped
    if is_audit:
        auditing.record(state, scratch, example, found, is_audit)
    return is_audit


@inlined
def _revisit_rivals(
    state: State, scratch: Scratch, example: Record, found: Evidence, most: int
) -> None:
    """Refit the nearest examples of other categories, which the newcomer has disturbed."""
    index = state.index
    if state.categories[first_category(index, example)].is_frail:  # They would flatten it.
        return
    for neighbor in scratch.search.neighbors[: found.neighbors]:
        other = index.examples[neighbor.key]
        if most and not has_label(index, example, first_category(index, other)):
            revisit(state, scratch, int(neighbor.key))
            most -= 1


@inlined
def _add(state: State, scratch: Scratch, slot: int, found: Evidence) -> None:
    index = state.index
    example, totals = index.examples[slot], index.totals[0]
    features = scratch.bag.features[: found.features]
    totals.examples += 1
    totals.terms += terms.count(index.terms, features, 1)
    state.calibration[0].fair_examples += example.fair
    for label in labels_of(index, example):
        state.categories[category_of(label.key)].size += 1
    scoring.help_small_categories(index, state.categories[: totals.category_slots])
    example.words = found.words
    example.signature = signatures.signature_of(features[: found.words])
    signatures.link(index, slot)
    examples.store(index, example, features)
    if index.parameters[0].vector_weight:
        vectors.step(index, state.categories, scratch.fitting, example, features)
    if index.parameters[0].exact:
        exact.add(index, slot)
    else:
        # An exception starts a cluster, so that the quickest search for a variant of it finds it.
        opened = scratch.search.opened[: 0 if example.overrules else found.opened]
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
    signatures.unlink(index, slot)
    terms.count(index.terms, features, -1)
    for label in labels_of(index, example):
        state.categories[category_of(label.key)].size -= 1
    drift.note_removal(index, state.categories, example)
    nothing = scratch.fitting.coefficients[:0]
    vectors.replace(index, state.categories, scratch.fitting, example, features, nothing)
    for feature in features:
        _drop_if_unused(index, feature.term)
    resize(index.pool, example.features, 0)
    state.calibration[0].fair_examples -= example.fair
    example.labels = example.words = example.word_scale = example.signature = example.fair = 0
    example.next_free, totals.free_example = totals.free_example, slot
    totals.examples -= 1
    scoring.help_small_categories(index, state.categories[: totals.category_slots])
    return True


@entry_point
def merge(state: State, scratch: Scratch, source: int, target: int) -> bool:
    """Add one category's vector to another's, which is close to the fit of both as one.

    Return False if the arrays lack room. Another call then does the rest.
    """
    index = state.index
    for example in index.examples[: index.totals[0].example_slots]:
        old = cells_of(index.pool, example.coefficients)
        if position_of(old, learned_key(source)) == len(old):
            continue
        if not has_room(index):
            return False
        features = scratch.bag.features[: example.features.size]
        examples.load(index, example, features)
        terms.weigh(index.terms, features, index.totals[0].examples + PRIOR_TEXTS)
        was_source, was_target = (
            has_label(index, example, source),
            has_label(index, example, target),
        )
        state.categories[source].size -= was_source
        state.categories[target].size += was_source and not was_target
        new = vectors.merged(scratch.fitting, old, example.labels, source, target)
        example.labels -= was_source and was_target
        vectors.replace(
            index,
            state.categories,
            scratch.fitting,
            example,
            features,
            scratch.fitting.coefficients[:new],
        )
        examples.store(index, example, features)
    drift.dissolve(state.categories, source)
    scoring.help_small_categories(index, state.categories[: index.totals[0].category_slots])
    return True


@inlined
def _drop_if_unused(index: Index, key: int) -> None:
    """Delete a term that no example has, since its hash could reveal a forgotten text."""
    slot = terms.slot_for(index.terms, key)
    if not index.terms[slot].frequency:
        weights.release(index, index.terms[slot])
        terms.vacate(index.terms, slot)
        index.totals[0].terms -= 1
