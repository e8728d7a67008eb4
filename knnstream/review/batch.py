"""Choose the messages that are most worth labelling: close calls on new words, and random picks."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.review.items import ReviewItem
from knnstream.review.pool import RANDOM_ONE_IN, Entry, Pool, sample_of
from knnstream.review.ranking import Ranking
from knnstream.state.steps import Steps

MAX_COMPARED = 100_000  # Of more messages than this, a fair sample is ranked.
_STEP = 1000


def reviewing(model: Model, documents: Iterable[Document], limit: int) -> Steps[list[ReviewItem]]:
    """The best `limit` of the documents, best first, for a model that stays as it is."""
    if limit < 0:
        raise InputError("limit must not be negative")
    pool, sample = Pool(), sample_of(documents, max(MAX_COMPARED, limit))
    for start in range(0, len(sample), _STEP):
        yield start, len(sample)
        pool.assess(model, pool.admit(model, sample[start : start + _STEP]))
    chosen = choose(model, pool, list(pool), range(limit))
    return items_of(model, list(chosen))


def choose(
    model: Model, pool: Pool, entries: Sequence[Entry], turns: range, ahead: Sequence[Entry] = ()
) -> Iterator[Entry]:
    """One entry for each of the numbered turns. Those `ahead` are being labelled already."""
    reserve = sorted((e for e in entries if e.is_reserved), key=attrgetter("key"), reverse=True)
    ranked = [each for each in entries if not each.is_reserved]
    if left := len(ranked):
        ranking = Ranking(model, pool, [*ahead, *ranked])
        for row in range(len(ahead)):
            ranking.note_chosen(row)
    for turn in turns[: len(entries)]:
        if reserve and (not left or turn % RANDOM_ONE_IN == RANDOM_ONE_IN // 2):
            yield reserve.pop()
        else:
            left -= 1
            yield ranking.choose()


def items_of(model: Model, entries: Sequence[Entry]) -> list[ReviewItem]:
    documents = [each.document for each in entries]
    return [
        ReviewItem(document.id, document.text, entry.is_reserved, result.candidates, document.title)
        for entry, document, result in zip(entries, documents, model.tag(documents), strict=True)
    ]
