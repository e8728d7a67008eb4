"""The kernels that change the model: learn a batch of examples, forget one."""

import numpy as np

from knnstream.compiling import Array, Record, entry_point, inlined, kernel
from knnstream.index import clusters, exact, examples, terms
from knnstream.index.layout import Index
from knnstream.index.pool import assign, cells_of, position_of, resize
from knnstream.taught import confidence, vectors, weights
from knnstream.taught.judging import Evidence, examine
from knnstream.taught.room import EXTRA_REVISITS, REVISITS, has_room, has_slots
from knnstream.taught.state import Scratch, State
from knnstream.text.features import Bag, Texts, extract, text_at
from knnstream.text.prior import PRIOR_TEXTS

LESSON = np.dtype([("slot", "i4"), ("first_label", "i4"), ("labels", "i4"), ("is_new", "i4")])

_BADLY_FITTED = 0.3  # A step of this size in one coefficient.
# An example does not calibrate after this many with its label, nor if its category has fewer
# examples than this, nor if a stored text is this similar.
_LONG_RUN, _ESTABLISHED, _DUPLICATE = 12, 5, 0.98


@entry_point
def learn(state: State, scratch: Scratch, texts: Texts, lessons: Array, labels: Array) -> int:
    """Learn until the arrays lack room for another example. Return how many were learned."""
    index = state.index
    for row in range(len(lessons)):
        lesson = lessons[row]
        if not (has_slots(index, lesson.slot) and has_room(index)):
            return row
        example = index.examples[lesson.slot]
        found = examine(state, scratch, text_at(texts, row))
        _label(state, example, labels[lesson.first_label :][: lesson.labels])
        if lesson.is_new:
            _calibrate(state, scratch, example, found)
        rival = _nearest_rival(state, scratch, example, found)
        _add(state, scratch, lesson.slot, found)
        if rival >= 0:
            _revisit(state, scratch, rival)
        _rehearse(state, scratch)
    return len(lessons)


@entry_point
def forget(state: State, scratch: Scratch, slot: int) -> bool:
    """Do nothing and return False if the arrays lack room: a row that shrinks may move."""
    index = state.index
    if not has_room(index):
        return False
    example = index.examples[slot]
    features = scratch.bag.features[: example.features.size]
    examples.load(index, example, features)
    if index.parameters[0].exact:
        exact.remove(index, slot)
    else:
        clusters.remove(index, scratch.search, slot)
    terms.count(index.terms, features, -1)
    for label in cells_of(index.pool, example.coefficients)[: example.labels]:
        state.categories[label.key // 2].size -= 1
    nothing = scratch.fitting.coefficients[:0]
    vectors.replace(index, state.categories, scratch.fitting, example, features, nothing)
    for feature in features:
        _drop_if_unused(index, feature.term)
    resize(index.pool, example.features, 0)
    example.labels = example.words = example.word_scale = 0
    index.totals[0].examples -= 1
    # The others were fitted around it. Without this, forgetting many would wreck the vectors.
    _rehearse(state, scratch)
    return True


@entry_point
def assume(index: Index, bag: Bag, words: Texts, frequencies: Array) -> None:
    """Count each word's features as if that many texts had held it."""
    for row in range(len(frequencies)):
        size, _ = extract(bag, text_at(words, row), 1, index.parameters[0].ngram_chars)
        index.totals[0].terms += terms.count(index.terms, bag.features[:size], frequencies[row])


@inlined
def _drop_if_unused(index: Index, key: int) -> None:
    """The hashes of a text's characters and their pairs would give the text away."""
    slot = terms.slot_for(index.terms, key)
    if not index.terms[slot].frequency:
        weights.release(index, index.terms[slot])
        terms.vacate(index.terms, slot)
        index.totals[0].terms -= 1


@inlined
def _label(state: State, example: Record, labels: Array) -> None:
    example.labels = len(labels)
    resize(state.index.pool, example.coefficients, len(labels))
    cells = cells_of(state.index.pool, example.coefficients)
    for position in range(len(labels)):
        assign(cells[position], 2 * labels[position], 0.0)
        state.categories[labels[position]].holders += 1


@inlined
def _calibrate(state: State, scratch: Scratch, example: Record, found: Evidence) -> None:
    """Calibrate on this example if its scores say anything about the messages to come."""
    calibration = state.calibration[0]
    labels = cells_of(state.index.pool, example.coefficients)
    category = labels[0].key // 2
    # In a stream sorted by label, the latest label always looks right.
    calibration.run = calibration.run + 1 if category == calibration.last_category else 0
    in_a_run = calibration.run >= _LONG_RUN
    calibration.last_category = category
    repeated = found.neighbors and scratch.search.neighbors[0].value > _DUPLICATE
    established = state.categories[category].size >= _ESTABLISHED
    if found.ranked and established and not (in_a_run or repeated):
        scores = scratch.scores[: state.index.totals[0].category_slots]
        best = scratch.best[: found.ranked]
        confidence.calibrate(calibration, state.categories, scores, best, labels, found.familiarity)


@inlined
def _nearest_rival(state: State, scratch: Scratch, example: Record, found: Evidence) -> int:
    index = state.index
    labels = cells_of(index.pool, example.coefficients)
    if state.categories[labels[0].key // 2].size >= vectors.SMALL_CATEGORY:
        for neighbor in scratch.search.neighbors[: found.neighbors]:
            key = cells_of(index.pool, index.examples[neighbor.key].coefficients)[0].key
            if position_of(labels, key) == len(labels):
                return int(neighbor.key)
    return -1


@inlined
def _add(state: State, scratch: Scratch, slot: int, found: Evidence) -> None:
    index = state.index
    example, totals = index.examples[slot], index.totals[0]
    features = scratch.bag.features[: found.features]
    totals.examples += 1
    totals.example_slots = max(totals.example_slots, slot + 1)
    totals.terms += terms.count(index.terms, features, 1)
    for label in cells_of(index.pool, example.coefficients):
        state.categories[label.key // 2].size += 1
    example.words = found.words
    examples.store(index, example, features)
    if index.parameters[0].vector_weight:
        vectors.step(index, state.categories, scratch.fitting, example, features)
    if index.parameters[0].exact:
        exact.add(index, slot)
    else:
        opened = scratch.search.opened[: found.opened]
        clusters.add(index, scratch.search, slot, features[: found.words], opened)


@kernel
def _rehearse(state: State, scratch: Scratch) -> None:
    """Revisit a few random examples, and a few more while they turn out to be badly fitted."""
    visits, extra = REVISITS, EXTRA_REVISITS
    while visits > 0 and state.index.totals[0].examples:
        visits -= 1
        if _revisit(state, scratch, _random_slot(state.index)) > _BADLY_FITTED and extra > 0:
            extra -= 1
            visits += 1


@kernel
def _revisit(state: State, scratch: Scratch, slot: int) -> float:
    """Weigh an older example by today's frequencies and refit it, so nothing needs a rebuild."""
    index, parameters = state.index, state.index.parameters[0]
    example = index.examples[slot]
    features = scratch.bag.features[: example.features.size]
    examples.load(index, example, features)
    terms.weigh(index.terms, features, index.totals[0].examples + PRIOR_TEXTS)
    moved = 0.0
    if parameters.vector_weight:
        weights.multiply(index, features, scratch.fitting.products, scratch.fitting.dense_sums)
        moved = vectors.step(index, state.categories, scratch.fitting, example, features)
    examples.store(index, example, features)
    if parameters.exact:
        exact.reweigh(index, slot)
    return moved


@inlined
def _random_slot(index: Index) -> int:
    totals = index.totals[0]
    while True:
        # A linear congruential generator, whose state is saved with the model.
        totals.random = (totals.random * 1664525 + 1013904223) & 0xFFFFFFFF
        slot = int((totals.random * totals.example_slots) >> 32)
        if index.examples[slot].labels:
            return slot
