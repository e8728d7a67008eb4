"""Finds many words and phrases in one pass, with the automaton of Aho and Corasick.

RE2 would need minutes for thousands of words in a long text, as each of its states lists them all.
"""

import re
from collections import deque
from collections.abc import Iterable

from knnstream.text.matching.folding import fold

# A number, a word of an alphabet, or any other character. So a match never begins or ends inside
# the first two, while Chinese needs no segmenter.
_TOKEN = re.compile("[0-9]+|[a-zß-öø-\u024f\u0300-\u052f\u1e00-\u1fff]+|.")


class _State:
    """The tokens that were read last, as far as they begin some word."""

    __slots__ = ("fallback", "next", "numbers")

    def __init__(self) -> None:
        self.next: dict[str, _State] = {}
        self.fallback = self  # The longest shorter ending that begins a word too.
        self.numbers: tuple[int, ...] = ()  # Of the words that end here.


class WordFinder:
    """Takes each word with the number to report it by.

    >>> WordFinder([(1, "sue"), (2, "投訴"), (3, "12315")]).find("an issue, 打12315投诉")
    {2, 3}
    """

    def __init__(self, words: Iterable[tuple[int, str]]) -> None:
        self._start = start = _State()
        for number, word in words:
            state = start
            for token in _tokens(fold(word)):
                state = state.next.setdefault(token, _State())
            state.numbers += (number,)
        waiting = deque([start])
        while waiting:
            state = waiting.popleft()
            for token, child in state.next.items():
                child.fallback = start if state is start else self._step(state.fallback, token)
                child.numbers = tuple({*child.numbers, *child.fallback.numbers})
                waiting.append(child)

    def find(self, folded: str) -> set[int]:
        found: set[int] = set()
        state = self._start
        for token in _tokens(folded):
            state = self._step(state, token)
            if state.numbers:
                found.update(state.numbers)
        return found

    def _step(self, state: _State, token: str) -> _State:
        while token not in state.next and state is not self._start:
            state = state.fallback
        return state.next.get(token, state)


def _tokens(folded: str) -> list[str]:
    return _TOKEN.findall(" ".join(folded.split()))
