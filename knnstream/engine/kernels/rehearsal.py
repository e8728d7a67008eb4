"""Experience replay: refit a few stored examples at a time, in place of retraining."""

from knnstream.engine.compiling import inlined, kernel
from knnstream.engine.index import exact, examples, terms
from knnstream.engine.index.layout import Index
from knnstream.engine.kernels.capacity import EXTRA_REVISITS, REVISITS
from knnstream.engine.kernels.state import Scratch, State
from knnstream.engine.scores import vectors, weights
from knnstream.text.prior import PRIOR_TEXTS

_LIGHT_REVISITS, _LIGHT_EXTRA = 1, 2
_BADLY_FITTED = 0.3  # A step of this size in one coefficient.


@kernel
def rehearse(state: State, scratch: Scratch, lightly: bool) -> None:
    """Revisit a few random examples, and a few more while they turn out to be badly fitted."""
    visits, extra = (_LIGHT_REVISITS, _LIGHT_EXTRA) if lightly else (REVISITS, EXTRA_REVISITS)
    while visits > 0 and state.index.totals[0].examples:
        visits -= 1
        if revisit(state, scratch, _random_slot(state.index)) > _BADLY_FITTED and extra > 0:
            extra -= 1
            visits += 1


@kernel
def revisit(state: State, scratch: Scratch, slot: int) -> float:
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
def next_random(state: int) -> int:
    """A linear congruential generator of 32 bits, whose state is saved with the model."""
    return (state * 1664525 + 1013904223) & 0xFFFFFFFF


@inlined
def _random_slot(index: Index) -> int:
    totals = index.totals[0]
    while True:
        totals.random = next_random(totals.random)
        slot = int((totals.random * totals.example_slots) >> 32)
        if index.examples[slot].labels:
            return slot
