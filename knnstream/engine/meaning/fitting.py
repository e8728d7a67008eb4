"""Train the learned vectors: dual coordinate descent on a multi-class squared hinge loss.

Sentence vectors of rival categories overlap far more than their words do. So an example asks
only to lead its rivals, and not, as in the word model, that each of them scores zero.
"""

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.ranking import keep_best
from knnstream.engine.meaning import scoring
from knnstream.engine.meaning.layout import COEFFICIENT_UNIT, Head
from knnstream.engine.scores.categories import are_allies

_LARGEST = 16.0  # A coefficient must fit its field.


@kernel
def step(head: Head, drift: Array, slot: int) -> None:
    """Refit one example's coefficients."""
    example, vector = head.examples[slot], head.vectors[slot]
    _add_to_learned(head, example, vector, -1)
    spread = scoring.set_query(head, vector, example.factor)
    own = max(scoring.multiply(head, spread, len(drift)), 0.1)
    labels, score = example.labels, 0.0
    for place in range(labels):
        score += head.scores[example.categories[place]] / labels
    found = 0
    for number in range(len(drift)):
        shortfall = head.scores[number] + tuning.FULL_SCORE - score
        is_rival = head.categories[number].size and not scoring.holds(example, number)
        if shortfall > 0 and is_rival and not are_allies(drift, number, example.categories[0]):
            found = keep_best(head.rivals, found, number, shortfall)

    # Pushing one rival lifts the example's own labels over all, so the least need no push.
    stiffness = 1 / labels + tuning.HEAD_REGULARISER / own
    rivals, total, spared = 0, 0.0, 0.0
    while rivals < found and head.rivals[rivals].value > spared:
        total += head.rivals[rivals].value
        rivals += 1
        spared = total * stiffness / (1 + rivals * stiffness)
    lift = 0
    for place in range(rivals):
        push = int(
            COEFFICIENT_UNIT * min((head.rivals[place].value - spared) / own, _LARGEST / rivals)
        )
        example.categories[labels + place] = head.rivals[place].key
        example.coefficients[labels + place] = -push
        lift += push
    for place in range(labels):
        example.coefficients[place] = lift // labels
    for place in range(labels + rivals, example.size):
        example.categories[place] = example.coefficients[place] = 0
    example.size = labels + rivals
    _add_to_learned(head, example, vector, 1)


@kernel
def count(head: Head, slot: int, sign: int) -> None:
    """Add an example to all sums, or take it out of them."""
    example, vector = head.examples[slot], head.vectors[slot]
    head.totals[0].examples += sign
    _add(head.total, vector, sign * example.factor)
    for place in range(example.labels):
        head.categories[example.categories[place]].size += sign
        _add(head.sums[example.categories[place]], vector, sign * example.factor)
    _add_to_learned(head, example, vector, sign)


@kernel
def _add_to_learned(head: Head, example: Record, vector: Array, sign: int) -> None:
    for place in range(example.size):
        number, coefficient = example.categories[place], sign * example.coefficients[place]
        head.categories[number].coefficients += coefficient
        _add(head.learned[number], vector, coefficient * example.factor)


@inlined
def _add(sums: Array, vector: Array, times: int) -> None:
    for position in range(len(vector)):
        sums[position] += times * vector[position]
