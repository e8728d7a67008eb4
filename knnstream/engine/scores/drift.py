"""Notice that a category has moved: its texts get other labels from some day on.

A few new labels cannot outvote all the old examples, so the score of the old category, the
*source*, is handed to its *heirs* instead. That must not happen when a part is split off or a
sibling is added. Call an heir's examples `since` the source's last label *newcomers*. A move
needs one heir of which all this is true:

- The source was being labelled in a stream, where its silence means something.
- Most newcomers that no older example of their own explains would get the source's label. These
  are `taken` from it. Each adds two to their `lead`, and any other takes one off.
- They are about as close to the source's examples as those are to each other.
- They are spread through it: among their neighbours they have `met` each other about as often as
  is `expected` of a random draw from it. A part that is split off keeps to itself.
"""

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import Index
from knnstream.engine.scores.categories import (
    NO_CATEGORY,
    Categories,
    first_category,
    is_heir,
    labels_of,
)


@kernel
def hand_over(index: Index, drift: Array, scores: Array) -> None:
    """Share each moved category's score among its heirs, by how many texts each has taken."""
    # An heir may have moved on in its turn.
    for _ in range(index.totals[0].moved):
        is_done = True
        for source in range(len(scores)):
            if drift[source].moved and scores[source] > 0:
                is_done, taken = False, 0
                for heir in range(len(scores)):
                    if drift[heir].source == source and is_heir(drift, heir):
                        taken += drift[heir].taken
                for heir in range(len(scores)):
                    if drift[heir].source == source and is_heir(drift, heir):
                        share = scores[source] * drift[heir].taken / taken
                        scores[heir] = max(scores[heir], 0) + share
                scores[source] = 0
        if is_done:
            return


@kernel
def note_label(
    index: Index,
    categories: Categories,
    example: Record,
    neighbors: Array,
    best: Array,
    in_stream: bool,
) -> None:
    """Weigh an example that is about to be added as evidence of a move."""
    drift, number = categories.drift, first_category(index, example)
    for label in labels_of(index, example):
        own = drift[label.key]
        own.in_stream, own.taught_at = in_stream, example.taught_at
        _set_moved(index, own, False)
    heir, closeness = drift[number], _closeness(index, neighbors, number)
    memory = min(1 + categories.sizes[number] / 2, 2 * tuning.SMALL_CATEGORY)
    heir.closeness += (closeness - heir.closeness) / memory
    if example.labels > 1:
        return
    if heir.lead <= 0 or drift[heir.source].taught_at > heir.since:
        _start_over(index, drift, number)
        heir.since = example.taught_at
    if _is_among(index, neighbors, number, number, heir.since):
        return
    source = _source(drift, best, number)
    # The newcomers push their source down, so the scores may no longer show it.
    if heir.taken and _is_among(index, neighbors, heir.source, number, heir.since):
        source = heir.source
    if source == NO_CATEGORY or (heir.taken and source != heir.source):
        heir.lead -= 1
        return
    met, among = _count_newcomers(index, neighbors, number, source, heir.since)
    heir.met += met
    heir.expected += among * heir.taken / (heir.taken + categories.sizes[source])
    heir.source, heir.taken, heir.lead = source, heir.taken + 1, heir.lead + 2
    closeness = _closeness(index, neighbors, source)
    heir.taken_closeness += (closeness - heir.taken_closeness) / heir.taken
    _decide(index, categories, number)


@kernel
def note_removal(index: Index, categories: Categories, example: Record) -> None:
    """Take back an example's share of the evidence, once the sizes are without it."""
    number = first_category(index, example)
    heir = categories.drift[number]
    if heir.taken and example.taught_at >= heir.since:
        # Each newcomer meets those before it, so both sums grow with the square.
        left = ((heir.taken - 1) / heir.taken) ** 2
        heir.met, heir.expected, heir.taken = heir.met * left, heir.expected * left, heir.taken - 1
        heir.lead = min(heir.lead, 2 * heir.taken)
        _decide(index, categories, number)
    for label in labels_of(index, example):
        if not categories.sizes[label.key]:
            dissolve(index, categories.drift, label.key)


@kernel
def dissolve(index: Index, drift: Array, number: int) -> None:
    """End every move from or to a category."""
    for heir in range(index.totals[0].category_slots):
        if heir == number or drift[heir].source == number:
            _start_over(index, drift, heir)


@kernel
def _decide(index: Index, categories: Categories, number: int) -> None:
    heir = categories.drift[number]
    source, size = categories.drift[heir.source], categories.sizes[heir.source]
    if source.taught_at > heir.since or (source.moved and source.successor != number):
        return
    strictness = tuning.LENIENCY if source.moved else 1.0
    odds, chance = tuning.MOST_ODDS / strictness, heir.taken / (heir.taken + max(size, 1))
    is_spread = heir.met <= heir.expected * odds / (1 + (odds - 1) * chance)
    is_close = heir.taken_closeness >= strictness * tuning.LEAST_CLOSENESS * source.closeness
    # A new category has nothing else to explain it, so its first newcomers will do.
    is_new = 2 * heir.taken > categories.sizes[number]
    is_enough = heir.taken >= tuning.LEAST_TAKEN and (is_new or heir.expected >= 1)
    is_dense = size * source.closeness >= tuning.LEAST_DENSITY
    can_start = heir.lead >= heir.taken and is_dense and source.in_stream
    is_shown = is_spread and is_close and (source.moved or can_start)
    # Relabelling the examples of a category that has moved thins it out, which must not end that.
    is_settled = source.moved and heir.taken > size
    source.successor = number
    _set_moved(index, source, is_enough and (is_settled or is_shown))


@kernel
def _start_over(index: Index, drift: Array, number: int) -> None:
    """Drop a category's evidence as an heir, and the move that rested on it."""
    heir = drift[number]
    heir.taken = heir.lead = heir.met = heir.expected = 0
    if drift[heir.source].successor == number:
        _set_moved(index, drift[heir.source], False)


@inlined
def _set_moved(index: Index, source: Record, moved: bool) -> None:
    if source.moved != moved:
        source.moved = moved
        index.totals[0].moved += 1 if moved else -1
        # The two stop pushing each other, or start again.
        index.totals[0].visits_due = min(index.totals[0].examples, tuning.LARGE_MODEL)


@kernel
def _closeness(index: Index, neighbors: Array, number: int) -> float:
    """The mean similarity of the nearest examples of one category."""
    total, found = 0.0, 0
    for neighbor in neighbors:
        if found < tuning.FELLOWS and first_category(index, index.examples[neighbor.key]) == number:
            total += neighbor.value
            found += 1
    return total / max(found, 1)


@inlined
def _is_newcomer(index: Index, example: Record, number: int, since: int) -> bool:
    return bool(example.taught_at >= since and first_category(index, example) == number)


@inlined
def _is_among(index: Index, neighbors: Array, category: int, number: int, since: int) -> bool:
    """Whether a category has many of the nearest examples, but for the newcomers of `number`."""
    votes = voters = 0
    for neighbor in neighbors:
        example = index.examples[neighbor.key]
        if voters < tuning.MOVE_NEIGHBORS and not _is_newcomer(index, example, number, since):
            voters += 1
            votes += first_category(index, example) == category
    return votes >= tuning.LEAST_VOTES * max(voters, 1)


@inlined
def _source(drift: Array, best: Array, number: int) -> int:
    """The category that a newcomer's text would have got before there were any."""
    if len(best) and is_heir(drift, best[0].key):  # It has been handed its source's score.
        return int(drift[best[0].key].source)
    for candidate in best:
        if candidate.key != number:
            return int(candidate.key)
    return NO_CATEGORY


@inlined
def _count_newcomers(
    index: Index, neighbors: Array, number: int, source: int, since: int
) -> tuple[int, int]:
    """How many of the nearest examples are newcomers, and how many are those or the source's."""
    met = among = 0
    for neighbor in neighbors[: tuning.MOVE_NEIGHBORS]:
        example = index.examples[neighbor.key]
        is_newcomer = _is_newcomer(index, example, number, since)
        met += is_newcomer
        among += is_newcomer or first_category(index, example) == source
    return met, among
