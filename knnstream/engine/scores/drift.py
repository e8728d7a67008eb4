"""Notice that a category has moved: its texts get another label from some day on.

A few new labels cannot outvote all the old examples, so the old category's score is handed to
its successor instead. That must not happen when a part is split off or a sibling is added. Call
the successor's examples `since` the old category's last label newcomers. A move needs all of:

- The old category was being labelled in a stream, where its silence means something.
- Most newcomers that no older example of their own explains would get the old category. These are
  `taken` from that `source`. Each adds two to their `lead`, and any other takes one off.
- They are about as close to its examples as those are to each other.
- They are spread through it: among their neighbours they have `met` each other about as often as
  is `expected` of a random draw from it. A part that is split off keeps to itself.
"""

from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import position_of
from knnstream.engine.scores.categories import first_category, labels_of
from knnstream.engine.scores.keys import category_of

_NEIGHBORS, _FELLOWS, _PLACES = 10, 3, 4
_LEAST_VOTES = 0.4
_LEAST_SOURCE = 15  # Examples. Plain learning soon outvotes fewer.
_LEAST_DENSITY = 3.0  # Size times closeness. In a sparser category, who is nearest is chance.
_LEAST_TAKEN, _LEAST_LEAD, _LEAST_EXPECTED = 6, 0.9, 2.0
# The least closeness, as a share of the source's own, and the highest odds of a newcomer meeting
# a newcomer, against those of a random draw. It takes clearer evidence to end a move.
_TO_START, _TO_GO_ON = (0.9, 2.6), (0.75, 4.0)
_HANDED_OVER = 1.3  # Until the move was noticed, the newcomers pushed their source down.


@kernel
def hand_over(categories: Array, scores: Array) -> None:
    for number in range(len(scores)):
        if categories[number].moved:
            heir = number
            while categories[heir].moved:  # A label ends its category's move, so none is circular.
                heir = categories[heir].successor
            scores[heir] = max(scores[heir], 0) + _HANDED_OVER * max(scores[number], 0)
            scores[number] = 0


@kernel
def note_label(
    index: Index, categories: Array, example: Record, neighbors: Array, best: Array, in_stream: bool
) -> None:
    """Weigh an example that is about to be added as evidence of a move."""
    for label in labels_of(index, example):
        category = categories[category_of(label.key)]
        category.moved, category.in_stream, category.taught_at = False, in_stream, example.taught_at
    number = first_category(index, example)
    category = categories[number]
    closeness = _closeness(index, neighbors, number)
    category.closeness += (closeness - category.closeness) / min(1 + category.size / 2, 30)
    if example.labels > 1:
        return
    if category.lead <= 0 or categories[category.source].taught_at > category.since:
        category.taken = category.lead = category.met = category.expected = 0
        category.since = example.taught_at
    if _is_explained(index, neighbors, number, category.since):
        return
    old = _old_category(categories, best, number)
    if old < 0 or (category.taken and old != category.source):
        category.lead -= 1
        return
    met, among = _count_newcomers(index, neighbors, number, old, category.since)
    category.met += met
    category.expected += among * category.taken / (category.taken + categories[old].size)
    category.source = old
    category.taken += 1
    category.lead += 2
    closeness = _closeness(index, neighbors, old)
    category.taken_closeness += (closeness - category.taken_closeness) / category.taken
    _decide(categories, number)


@kernel
def note_removal(index: Index, categories: Array, example: Record) -> None:
    """Take back an example's share of the evidence, once the sizes are without it."""
    number = first_category(index, example)
    category = categories[number]
    if category.taken and example.taught_at >= category.since:
        left = (category.taken - 1) / category.taken
        # Each newcomer meets those before it, so both sums grow with the square.
        category.met *= left * left
        category.expected *= left * left
        category.taken -= 1
        category.lead = min(category.lead, 2 * category.taken)
        _decide(categories, number)
    for label in labels_of(index, example):
        if not categories[category_of(label.key)].size:
            dissolve(categories, category_of(label.key))


@kernel
def _decide(categories: Array, number: int) -> None:
    category = categories[number]
    source = categories[category.source]
    if source.taught_at > category.since or (source.moved and source.successor != number):
        return
    least_closeness, most_odds = _TO_GO_ON if source.moved else _TO_START
    chance = category.taken / (category.taken + max(source.size, 1))
    is_spread = category.met <= category.expected * most_odds / (1 + (most_odds - 1) * chance)
    is_close = category.taken_closeness >= least_closeness * source.closeness
    is_enough = category.taken >= _LEAST_TAKEN and category.expected >= _LEAST_EXPECTED
    is_amid = category.lead >= _LEAST_LEAD * category.taken
    is_dense = source.size * source.closeness >= _LEAST_DENSITY
    can_start = is_amid and is_dense and source.in_stream and source.size >= _LEAST_SOURCE
    # Relabelling the examples of a category that has moved thins it out, which must not end that.
    is_settled = source.moved and category.taken > source.size
    source.successor = number
    source.moved = is_enough and (
        is_settled or (is_spread and is_close and (source.moved or can_start))
    )


@inlined
def dissolve(categories: Array, number: int) -> None:
    for category in categories:
        if category.successor == number:
            category.moved = False
        if category.source == number:
            category.taken = category.lead = 0
    categories[number].moved = categories[number].taken = categories[number].lead = 0


@kernel
def _closeness(index: Index, neighbors: Array, number: int) -> float:
    """The mean similarity of the nearest examples of one category."""
    total, found = 0.0, 0
    for neighbor in neighbors:
        if found < _FELLOWS and first_category(index, index.examples[neighbor.key]) == number:
            total += neighbor.value
            found += 1
    return total / max(found, 1)


@inlined
def _is_newcomer(index: Index, example: Record, number: int, since: int) -> bool:
    return bool(example.taught_at >= since and first_category(index, example) == number)


@inlined
def _is_explained(index: Index, neighbors: Array, number: int, since: int) -> bool:
    """Whether many of the nearest examples but newcomers are of this category already."""
    votes = voters = 0
    for neighbor in neighbors:
        example = index.examples[neighbor.key]
        if voters < _NEIGHBORS and not _is_newcomer(index, example, number, since):
            voters += 1
            votes += first_category(index, example) == number
    return votes >= _LEAST_VOTES * max(voters, 1)


@inlined
def _old_category(categories: Array, best: Array, number: int) -> int:
    """The category that the text would have got without this one, or -1."""
    category = categories[number]
    source = categories[category.source]
    if len(best) and best[0].key == number and source.moved and source.successor == number:
        return int(category.source)  # Its score has been handed over.
    # The newcomers push their source down, so it need not be first among the others.
    if category.taken and position_of(best[:_PLACES], category.source) < len(best[:_PLACES]):
        return int(category.source)
    for candidate in best:
        if candidate.key != number:
            return int(candidate.key)
    return -1


@inlined
def _count_newcomers(
    index: Index, neighbors: Array, number: int, old: int, since: int
) -> tuple[int, int]:
    """How many of the nearest examples are newcomers, and how many are those or the old one's."""
    met = among = 0
    for neighbor in neighbors[:_NEIGHBORS]:
        example = index.examples[neighbor.key]
        is_newcomer = _is_newcomer(index, example, number, since)
        met += is_newcomer
        among += is_newcomer or first_category(index, example) == old
    return met, among
