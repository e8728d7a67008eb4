"""What every kernel is given, and what it gathers about a text: neighbours, scores, familiarity."""

from dataclasses import dataclass
from typing import NamedTuple

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.calibration import confidence, novelty
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.features import Bag, extract
from knnstream.engine.index import clusters, exact, examples, terms
from knnstream.engine.index.layout import NO_SLOT, Index, Search
from knnstream.engine.index.pool import cells_of, position_of
from knnstream.engine.index.ranking import highest, keep_best
from knnstream.engine.scores import drift, embedding, scoring, vectors
from knnstream.engine.scores.categories import NO_CATEGORY, Categories, labels_of
from knnstream.text.prior import PRIOR_TEXTS

ANY_CATEGORY = -2  # As `quick_for`.


@dataclass
class State(Bundle):
    index: Index
    categories: Categories
    calibration: Array
    traffic: Array
    embedding: embedding.Embedding


@dataclass
class Scratch(Bundle):
    bag: Bag
    search: Search
    fitting: vectors.Fitting
    scores: Array
    best: Array
    signals: Array
    system: Array


class Evidence(NamedTuple):
    # How much of each scratch array the text filled.
    features: int
    words: int
    opened: int
    neighbors: int
    ranked: int
    # The slot of the example with the very same words, and whether any example decided it.
    copy: int
    pinned: bool
    # The three signs of how familiar it is, which novelty.py explains.
    top: float
    nearness: float
    typicality: float


@kernel
def examine(state: State, scratch: Scratch, text: Array, quick_for: int) -> Evidence:
    """Leave a text's features, neighbours and scores in the scratch space.

    It seeks fewer neighbours if the vectors decide on the category `quick_for`, as those could not
    change the label.
    """
    parameters = state.index.parameters[0]
    size, words = extract(scratch.bag, text, parameters.title_weight, parameters.ngram_chars)
    return _gather(state, scratch, size, words, NO_SLOT, True, quick_for)


@kernel
def examine_left_out(state: State, scratch: Scratch, slot: int, pins: bool) -> Evidence:
    """The same for a stored example, as if it had never been learned.

    Without `pins`, a corrected variant of its text has no more say than any other neighbour.
    """
    example = state.index.examples[slot]
    features = scratch.bag.features[: example.features.size]
    examples.load(state.index, example, features)
    _count(state, example, features, -1)
    words = len(features[: example.words])
    found = _gather(state, scratch, len(features), words, slot, pins, NO_CATEGORY)
    _count(state, example, features, 1)
    return found


@kernel
def _gather(
    state: State,
    scratch: Scratch,
    size: int,
    word_count: int,
    left_out: int,
    pins: bool,
    quick_for: int,
) -> Evidence:
    index, categories = state.index, state.categories
    features, words = scratch.bag.features[:size], scratch.bag.features[:word_count]
    signature = examples.signature_of(words, True)
    examples.prefetch_link(index, signature)
    terms.weigh(index.terms, features, index.totals[0].examples + PRIOR_TEXTS)
    products = scratch.fitting.products
    vectors.multiply(index, features, products)
    scores, is_quick = scratch.scores[: index.totals[0].category_slots], False
    if left_out == NO_SLOT:
        _score(state, features, products, left_out, quick_for == ANY_CATEGORY, scores)
    if quick_for != NO_CATEGORY:
        decided = scoring.decided_category(index, scores, scratch.best)
        is_quick = decided != NO_CATEGORY and quick_for in (decided, ANY_CATEGORY)
    if index.parameters[0].exact:
        opened, found = 0, exact.search(index, scratch.search, words)
    else:
        opened, found = clusters.search(index, scratch.search, words, is_quick)
    neighbors, copy = scratch.search.neighbors[:found], NO_SLOT
    if left_out != NO_SLOT:
        neighbors = neighbors[: _drop(neighbors, left_out)]
        _subtract(state, index.examples[left_out], features, neighbors, products)
        _score(state, features, products, left_out, False, scores)
    elif word_count:
        copy = examples.find_copy(index, signature)
        _add_corrected_template(index, scratch, words, neighbors)

    scoring.add_votes(index, neighbors, scores)
    decider = scoring.corrected_variant(index, neighbors) if pins and copy == NO_SLOT else copy
    if decider != NO_SLOT:
        least = tuning.VARIANT_PIN if copy == NO_SLOT else tuning.SAME_TEXT_PIN
        scoring.pin(index, index.examples[decider], scores, least)
    drift.hand_over(index, categories.drift, scores)
    ranked = highest(scores, 0.0, scratch.best)

    top = nearness = typicality = 0.0
    if ranked:
        best, top = scratch.best[0].key, scratch.best[0].value
        nearness = novelty.nearness(neighbors, categories.sizes[best])
        typicality = _typicality(state, features, best)
    pinned = decider != NO_SLOT
    return Evidence(
        size, word_count, opened, len(neighbors), ranked, copy, pinned, top, nearness, typicality
    )


@kernel
def _score(
    state: State, features: Array, products: Array, left_out: int, is_tagging: bool, scores: Array
) -> None:
    """Start the scores from the category vectors and the term vectors."""
    scoring.score_vectors(state.index, state.categories.sizes, products, scores)
    share = embedding.share_in_use(state.index, state.embedding)
    # Audits go on without a share, so that the term vectors can come back.
    if share or (len(state.embedding.table.entries) and not is_tagging):
        embedding.score(state.index, state.embedding, features, left_out)
        embedding.mix(state.embedding, share, scores)


@inlined
def _typicality(state: State, features: Array, best: int) -> float:
    by_terms = novelty.typicality(state.index, state.traffic, features)
    share = embedding.share_in_use(state.index, state.embedding)
    if not share:
        return by_terms
    # Few examples lack most terms of their own topics, so those count for less.
    by_vectors = embedding.typicality(state.embedding, best, state.categories.sizes[best])
    return (1 - share) * (1 - share) * by_terms + by_vectors


@inlined
def familiarity(state: State, found: Evidence) -> float:
    signs = found.top, found.nearness, found.typicality
    return novelty.familiarity(state.index, state.calibration[0], *signs)


@inlined
def read_signals(state: State, scratch: Scratch, found: Evidence, out: Array) -> float:
    """Write what confidence is read from. Return the odds against the best category."""
    picked = 1 - state.calibration[0].fair_examples / max(state.index.totals[0].examples, 1)
    best, sizes = scratch.best[: found.ranked], state.categories.sizes
    return confidence.read_signals(sizes, best, found.nearness, picked, out)


@kernel
def _count(state: State, example: Record, features: Array, change: int) -> None:
    state.index.totals[0].examples += change
    terms.count(state.index.terms, features, change)
    for label in labels_of(state.index, example):
        state.categories.sizes[label.key] += change


@inlined
def _add_corrected_template(index: Index, scratch: Scratch, words: Array, neighbors: Array) -> None:
    """Let the latest correction of a text with these own words take the last neighbour's place."""
    slot = examples.template_of(index, words).corrected
    if slot != NO_SLOT and 0 < len(neighbors) == position_of(neighbors, slot):
        query = examples.table_of(scratch.search.word_table, words)
        cosine = examples.similarity(index, index.examples[slot], query)
        if cosine >= tuning.VARIANT_SIMILARITY:
            keep_best(neighbors, len(neighbors) - 1, slot, cosine)


@inlined
def _drop(neighbors: Array, slot: int) -> int:
    position = position_of(neighbors, slot)
    for later in range(position + 1, len(neighbors)):
        neighbors[later - 1] = neighbors[later]
    return len(neighbors) - (position < len(neighbors))


@inlined
def _subtract(
    state: State, example: Record, features: Array, neighbors: Array, products: Array
) -> None:
    """Take out what the example itself adds to its products."""
    stored = examples.features_of(state.index, example)
    own = common = overlap = 0.0
    for position in range(len(features)):
        product = features[position].weight * stored[position].weight / examples.FULL_WEIGHT
        holders = state.index.terms[features[position].slot].frequency
        own, common = own + product, common + product * holders / (holders + PRIOR_TEXTS)
    for neighbor in neighbors[: tuning.NEAREST]:
        overlap += neighbor.value**2
    # Others would have done a part of its work: on common terms, and where they are near.
    unshared = 1 / (1 + common + tuning.OVERLAP_SHARED * overlap)
    for coefficient in cells_of(state.index.pool, example.coefficients):
        products[coefficient.key] -= unshared * own * coefficient.value
