"""Finds users' words and patterns in a text, in time that is linear in its length.

The text is not cleaned first, so its numbers and links can be matched. Nor is it normalised, which
rewrites phrases and would take 路由器 out of 联网路由器: `fold` respells each character by itself.

Patterns are found by RE2, which never backtracks. Words are looked up in a trie, since RE2 would
need minutes for thousands of words in a long text.
"""

import re
from collections.abc import Iterable
from typing import Any

import re2

from knnstream.errors import InputError
from knnstream.limits import MAX_TEXT_CHARS
from knnstream.text.characters import HAN_RANGES
from knnstream.text.normalizing import nfkc, normalize
from knnstream.unicode_ranges import INVISIBLE_RANGES

_INVISIBLE = re.compile(f"[{INVISIBLE_RANGES}]")
# Halves of surrogate pairs, and the planes past the last Han character, are not stored.
_UNREAD = re.compile("[\ud800-\udfff\U000323b0-\U0010ffff]")

# In RE2's instructions. At worst a search takes this times the length of the text.
MAX_PATTERN_SIZE = 5000
_MAX_MEMORY_BYTES = 64 * 1024 * 1024

_LITERAL = r"\\[\0-\x7f]|\\?[^\0-\x7f]"
_PATTERN_PART = re.compile(
    rf"(?P<quoted>\\Q.*?(?:\\E|\Z))|(?P<set>\[(?:\\.|[^\[\]\\])+\])|{_LITERAL}", re.DOTALL
)
_SET_PART = re.compile(rf"(?P<range>[{HAN_RANGES}]-[{HAN_RANGES}])|{_LITERAL}")
_CASE_SENSITIVE = re.compile(r"(?<!\\)\(\?[msU]*-[msU]*i")

# A number, a word of an alphabet, or any other character. So a match never begins or ends inside
# the first two, while Chinese needs no segmenter.
_TOKEN = re.compile("[0-9]+|[a-zß-öø-\u024f\u0300-\u052f\u1e00-\u1fff]+|.")


class _Folded(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        if _INVISIBLE.match(character):
            self[point] = ""
        elif _UNREAD.match(character):
            return "\ufffd"
        else:
            self[point] = character.lower() if character.isascii() else normalize(character)
        return self[point]


_FOLDED = _Folded()


def fold(text: str) -> str:
    """Fold width, case and traditional characters, and drop those that cannot be seen.

    >>> fold("打１２３１５投訴 ＶＩＰ")
    '打12315投诉 vip'
    """
    return text.lower() if text.isascii() else nfkc(text).translate(_FOLDED)


class PatternFinder:
    """Add each pattern with the number to report it by, and then compile. Raises InputError."""

    def __init__(self) -> None:
        self._options = re2.Options()
        self._options.log_errors, self._options.max_mem = False, _MAX_MEMORY_BYTES
        self._set = re2.Set.SearchSet(self._options)
        self._numbers: list[int] = []

    def add(self, number: int, pattern: str) -> None:
        if _CASE_SENSITIVE.search(pattern):
            raise InputError("patterns cannot tell upper from lower case")
        expression = "(?i)" + _PATTERN_PART.sub(_folded_part, pattern)
        try:
            alone = re2.compile(expression, self._options)
        except re2.error as error:
            raise InputError(_explained(error.args[0].decode(errors="replace"))) from None
        if alone.programsize > MAX_PATTERN_SIZE:
            raise InputError("the pattern is too large: repeat less, or list its words as `words`")
        if alone.search("") and alone.search("\0"):
            raise InputError("the pattern matches every text")
        self._set.Add(expression)
        self._numbers.append(number)

    def compile(self) -> None:
        try:
            self._set.Compile()
        except re2.error:
            raise InputError("the patterns are too large together") from None

    def find(self, folded: str) -> set[int]:
        if not self._numbers:
            return set()
        text = folded.strip()
        # The mark keeps `$` from taking the cut for the end.
        found = self._set.Match(text[:MAX_TEXT_CHARS] + "…" * (len(text) > MAX_TEXT_CHARS))
        return {self._numbers[position] for position in found or ()}


def _explained(cause: str) -> str:
    cause = cause.replace("(?i)", "")
    if cause.startswith(("invalid perl", "invalid escape", "invalid named")):
        return f"{cause} (RE2 has no look-around or back-references; write \\u4e00 as \\x{{4e00}})"
    return cause


def _folded_part(part: re.Match[str]) -> str:
    """Fold what a pattern says literally. A full-width bracket must not become an operator."""
    if part.lastgroup == "set":
        return _SET_PART.sub(_folded_part, part[0])
    if part.lastgroup == "range" or part[0].isascii():
        return part[0]
    literal = part[0][2:].removesuffix(r"\E") if part.lastgroup == "quoted" else part[0][-1]
    return str(re2.escape(fold(literal)))


class WordFinder:
    """Takes each word with the number to report it by.

    >>> WordFinder([(1, "sue"), (2, "投訴"), (3, "12315")]).find("an issue, 打12315投诉")
    {2, 3}
    """

    def __init__(self, words: Iterable[tuple[int, str]]) -> None:
        # A node has its children by token, and under None the numbers of the words that end there.
        self._trie: dict[str | None, Any] = {}
        for number, word in words:
            node = self._trie
            for token in _tokens(fold(word)):
                node = node.setdefault(token, {})
            node.setdefault(None, set()).add(number)

    def find(self, folded: str) -> set[int]:
        tokens, found = [*_tokens(folded), ""], set[int]()  # No word goes on with the last.
        for position, token in enumerate(tokens):
            node = self._trie.get(token)
            while node:
                found.update(node.get(None, ()))
                position += 1
                node = node.get(tokens[position])
        return found


def _tokens(folded: str) -> list[str]:
    return _TOKEN.findall(" ".join(folded.split()))
