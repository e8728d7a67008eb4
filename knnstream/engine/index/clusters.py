"""The single-pass cluster index: words lead to cluster centres, centres to examples."""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.examples import (
    cell_for,
    empty_table,
    similarity,
    table_of,
    unit_scale,
    words_of,
)
from knnstream.engine.index.layout import NO_CLUSTER, Index, Search
from knnstream.engine.index.pool import (
    assign,
    cells_of,
    discard,
    insert,
    prefetch_record,
    prefetch_row,
    resize,
)
from knnstream.engine.index.ranking import accumulate, keep_best, take_best
from knnstream.engine.index.terms import ABSENT, prefetch_term, slot_for

_PREFETCHED_WORDS = 32


@inlined
def search(index: Index, scratch: Search, words: Array, is_quick: bool) -> tuple[int, int]:
    """Fill `scratch.opened` and `scratch.neighbors`, nearest first, and return their sizes."""
    parameters = index.parameters[0]
    nearest = scratch.opened[: tuning.NEAREST if is_quick else len(scratch.opened)]
    budget = (parameters.postings_budget + 1) // 2 if is_quick else parameters.postings_budget
    opened = _rank_centres(index, scratch, words, nearest, budget)
    enough = math.inf
    # Clusters fill up as a model grows. It reads more members if the vectors count for less.
    if is_quick or index.totals[0].examples >= tuning.LARGE_MODEL:
        enough = tuning.MEMBERS_EACH * len(nearest) / min(parameters.vector_weight, 1.0)
    return opened, _rank_members(index, scratch, words, nearest[:opened], enough)


@kernel
def _rank_centres(index: Index, scratch: Search, words: Array, nearest: Array, budget: int) -> int:
    """The most selective words go first, until the `budget` of postings is spent."""
    heaviest = scratch.heaviest
    size = 0
    for word in words:
        if word.slot != ABSENT and index.terms[word.slot].postings.size:
            size = keep_best(heaviest, size, word.slot, word.weight)
    used = reached = 0
    while used < size and reached < budget:
        row = index.terms[heaviest[used].key].postings
        prefetch_row(index.pool, row, budget - reached)
        used, reached = used + 1, reached + row.size
    scale = unit_scale(words)
    touched = 0
    for word in heaviest[:used]:
        postings = cells_of(index.pool, index.terms[word.key].postings)[:budget]
        touched = accumulate(scratch, touched, postings, word.value * scale)
        budget -= len(postings)
    return take_best(scratch, touched, nearest)


@kernel
def _rank_members(index: Index, scratch: Search, words: Array, opened: Array, enough: float) -> int:
    pool = index.pool
    # Four dependent loads lead to a member's words. Each is begun for all before it is needed.
    for cluster in opened:
        prefetch_record(index.clusters, cluster.key)
    query = table_of(scratch.word_table, words)
    used = members = 0
    very_near = tuning.VARIANT_SIMILARITY**2  # Such a cluster may hold a corrected variant.
    while used < len(opened) and (members < enough or opened[used].value >= very_near):
        row = index.clusters[opened[used].key].members
        prefetch_row(pool, row, row.size)
        used, members = used + 1, members + row.size
    members = 0
    for cluster in opened[:used]:
        for member in cells_of(pool, index.clusters[cluster.key].members):
            prefetch_record(index.examples, member.key)
            scratch.touched[members] = member.key
            members += 1
    for slot in scratch.touched[:members]:
        example = index.examples[slot]
        prefetch_row(pool, example.features, min(example.words, _PREFETCHED_WORDS))
    size = 0
    for slot in scratch.touched[:members]:
        cosine = similarity(index, index.examples[slot], query)
        if cosine > 0:
            prefetch_row(pool, index.examples[slot].coefficients, 1)  # For its vote.
            size = keep_best(scratch.neighbors, size, slot, cosine)
    return size


@kernel
def add(index: Index, scratch: Search, slot: int, words: Array, opened: Array) -> None:
    """Join the nearest cluster that passes both thresholds and has room, or start one."""
    parameters = index.parameters[0]
    query = table_of(scratch.word_table, words)
    number = NO_CLUSTER
    for nearby in opened:
        if nearby.value < parameters.centre_threshold:
            break
        members = cells_of(index.pool, index.clusters[nearby.key].members)
        if len(members) < parameters.max_cluster_size and _suits_all(index, members, query):
            number = nearby.key
            break
    if number == NO_CLUSTER:
        number = _new_cluster(index)
    row = index.clusters[number].members
    insert(index.pool, row, 0, slot, 0.0)
    index.examples[slot].cluster = number
    _move_centre(index, scratch, number)


@kernel
def remove(index: Index, scratch: Search, slot: int) -> None:
    number = index.examples[slot].cluster
    cluster = index.clusters[number]
    discard(index.pool, cluster.members, slot)
    _move_centre(index, scratch, number)
    if not cluster.members.size:
        totals = index.totals[0]
        cluster.next_free, totals.free_cluster = totals.free_cluster, number
        totals.clusters -= 1


@inlined
def _suits_all(index: Index, members: Array, query: Array) -> bool:
    threshold = index.parameters[0].member_threshold
    for member in members:
        if similarity(index, index.examples[member.key], query) < threshold:
            return False
    return True


@inlined
def _new_cluster(index: Index) -> int:
    totals = index.totals[0]
    totals.clusters += 1
    number: int = totals.free_cluster
    if number == NO_CLUSTER:
        number = totals.cluster_slots
        totals.cluster_slots += 1
    else:
        totals.free_cluster = index.clusters[number].next_free
    return number


@kernel
def _move_centre(index: Index, scratch: Search, number: int) -> None:
    """List the cluster in the postings of the heaviest words of its members' mean, and no more."""
    pool, terms, cluster = index.pool, index.terms, index.clusters[number]
    for word in cells_of(pool, cluster.centre):
        prefetch_term(terms, word.key)
    for word in cells_of(pool, cluster.centre):
        prefetch_row(pool, terms[slot_for(terms, word.key)].postings, tuning.MAX_POSTINGS)
    for word in cells_of(pool, cluster.centre):
        discard(pool, terms[slot_for(terms, word.key)].postings, number)
    size, scale = _centre_of(index, scratch, cells_of(pool, cluster.members))
    resize(pool, cluster.centre, size)
    centre = cells_of(pool, cluster.centre)
    for position in range(size):
        word = scratch.heaviest[position]
        assign(centre[position], word.key, word.value * scale)
        _post(index, terms[slot_for(terms, word.key)].postings, number, centre[position].value)


@inlined
def _centre_of(index: Index, scratch: Search, members: Array) -> tuple[int, float]:
    """Leave the centre's heaviest words in `scratch.heaviest`; give their number and scale."""
    most = len(scratch.word_table) // 2 // max(len(members), 1)  # The table must never fill.
    words = 0
    for member in members:
        words += min(index.examples[member.key].words, most)
    table = empty_table(scratch.word_table, words // 8 + 1)
    for member in members:
        example = index.examples[member.key]
        for word in words_of(index, example)[:most]:
            cell = cell_for(table, word.term)
            assign(cell, word.term, cell.value + word.weight * example.word_scale)
    size, length = 0, 0.0
    for cell in table:
        if cell.value > 0:
            length += cell.value * cell.value
            size = keep_best(scratch.heaviest, size, cell.key, cell.value)
    return size, 1 / math.sqrt(length)


@inlined
def _post(index: Index, row: Record, number: int, weight: float) -> None:
    postings = cells_of(index.pool, row)
    position, end = 0, len(postings)
    while position < end:
        middle = (position + end) // 2
        if postings[middle].value > weight:
            position = middle + 1
        else:
            end = middle
    if position < tuning.MAX_POSTINGS:
        resize(index.pool, row, min(row.size, tuning.MAX_POSTINGS - 1))
        insert(index.pool, row, position, number, weight)
