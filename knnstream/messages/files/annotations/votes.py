"""What several annotations of one text come to."""

from collections import Counter
from collections.abc import Iterable, Sequence

from knnstream.errors import InputError


def majority(answers: Sequence[Sequence[str]]) -> int:
    """The place of an answer that more than half agree with. Empty answers do not vote.

    >>> majority([[], ["物流"], ["售后"], ["售后"]])
    2
    """
    sets = list(map(frozenset, answers))
    votes = Counter(filter(None, sets))
    for answer, count in votes.most_common(1):
        if 2 * count <= votes.total():
            shown = " against ".join(repr(sorted(each))[:60] for each in list(votes)[:3])
            raise InputError(f"the annotations disagree, {shown}: settle it in Label Studio")
        return sets.index(answer)
    return 0


def check_one_question(names: Iterable[str]) -> None:
    """A project may ask for a topic and for a sentiment. Their answers must not be mixed."""
    if len(listed := sorted(names)) > 1:
        shown = ", ".join(repr(name[:30]) for name in listed[:20])
        raise InputError(f"{shown} could each hold the label: name one with --label-field")
