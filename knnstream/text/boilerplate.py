"""Split off the clauses that many messages share, such as a company's footer."""

import re
import zlib
from collections.abc import Set

from knnstream.text.cleaning import clean, split

_CLAUSE = re.compile(r"[^\n,.;!?|，。；！？]+[\s,.;!?|，。；！？]*")
_SENTENCE = re.compile(r"(?:[^\n.!?。！？]|\.(?=\w))+[\s.!?。！？]*")
_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_AT_EACH_END = 12  # Clauses. Boilerplate does not stand in the middle of a long text.
_LONGEST_ENDING = 12  # Words.
_NOTICEABLE = 0.1  # A smaller share of a text hardly changes its answer.


def clause_hashes(text: str) -> tuple[int, ...]:
    """The hashes of those clauses of a text that could be boilerplate."""
    clauses = _CLAUSE.findall(clean(text))
    return tuple(sorted(set(_hashes(clauses).values()))) if len(clauses) > 1 else ()


def without(text: str, boilerplate: Set[int]) -> str | None:
    """The text with its boilerplate set aside, or None if too little of it is that, or all.

    >>> footer = set(clause_hashes("Acme cares. Think before you print."))
    >>> clean(without("My card is lost. Acme cares. Think before you print!", footer))
    'My card is lost.'
    """
    parts = split(text)
    clauses = _CLAUSE.findall(parts.own)
    if len(clauses) < 2:
        return None
    dropped = {place for place, key in _hashes(clauses).items() if key in boilerplate}
    # One clause that recurs within a line is more likely what many are writing about.
    if len(dropped) < (1 if any("\n" in clause for clause in clauses[:-1]) else 2):
        return None
    kept = (clause for place, clause in enumerate(clauses) if place not in dropped)
    rest = "".join(_without_ending(clause, boilerplate) for clause in kept)
    if not 0 < len(rest) <= (1 - _NOTICEABLE) * sum(map(len, clauses)):
        return None
    return parts.as_text(rest, *(clauses[place] for place in sorted(dropped)))


def sentences(text: str) -> list[str]:
    """The sentences and lines of a text, once it is cleaned.

    >>> sentences("Well, a quick one. Is 1.5 the fee?")
    ['Well, a quick one. ', 'Is 1.5 the fee?']
    """
    return _SENTENCE.findall(clean(text))


def _hashes(clauses: list[str]) -> dict[int, int]:
    ends = {*range(len(clauses))[:_AT_EACH_END], *range(len(clauses))[-_AT_EACH_END:]}
    return {place: key for place in ends if (key := _hash(clauses[place]))}


def _without_ending(clause: str, boilerplate: Set[int]) -> str:
    """Cut boilerplate off a clause's end, where a missing full stop has joined the two."""
    words = clause.split()
    for start in range(max(len(words) - _LONGEST_ENDING, 1), len(words) - 1):
        if _hash("".join(words[start:])) in boilerplate:
            return " ".join(words[:start]) + "\n"
    return clause


def _hash(clause: str) -> int:
    """Zero if it has no letters."""
    return zlib.crc32(_NOT_A_LETTER.sub("", clause.casefold()).encode())
