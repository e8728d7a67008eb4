"""Finds users' words and patterns in a text, in time that is linear in its length.

The text is not cleaned first, so its numbers and links can be matched. Both sides are folded one
character at a time: `normalize` also rewrites phrases, which can take a word out of a text.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

import re2

from knnstream.errors import InputError
from knnstream.text.characters import HAN_RANGES
from knnstream.text.normalizing import nfkc, normalize
from knnstream.unicode_ranges import INVISIBLE_RANGES

# The worst case for a text is its length times this many instructions of RE2.
MAX_PATTERN_SIZE = 5000
_MAX_MEMORY_BYTES = 64 * 1024 * 1024

# A word does not begin or end inside a run of these. Chinese has no such runs.
_RUNS = ("0-9", "a-zß-öø-\u024f\u0300-\u052f\u1e00-\u1fff")
_INVISIBLE = re.compile(f"[{INVISIBLE_RANGES}]")
_UNREAD = re.compile("[\ud800-\udfff\U000323b0-\U0010ffff]")
_PATTERN_PART = re.compile(
    r"(?P<quoted>\\Q.*?(?:\\E|\Z))|\\[\0-\x7f]|(?P<set>\[(?:\\.|[^\[\]\\])+\])|\\?[^\0-\x7f]",
    re.DOTALL,
)
_SET_PART = re.compile(rf"(?P<range>[{HAN_RANGES}]-[{HAN_RANGES}])|\\[\0-\x7f]|\\?[^\0-\x7f]")


class _Folded(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        if _UNREAD.match(character):
            return "" if _INVISIBLE.match(character) else "\ufffd"
        if _INVISIBLE.match(character):
            self[point] = ""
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


def words_expression(words: Sequence[str]) -> str:
    """The RE2 expression that finds any of these words or phrases in a folded text."""
    by_edges: dict[tuple[str, str], list[str]] = {}
    for word in sorted(words):
        parts = fold(word).split()
        if not parts:
            raise InputError("a word is empty")
        before, after = _run_of(parts[0][0]), _run_of(parts[-1][-1])
        edges = before and f"(?:^|[^{before}])", after and f"(?:$|[^{after}])"
        by_edges.setdefault(edges, []).append(r"\s+".join(map(re2.escape, parts)))
    return "|".join(f"{start}(?:{'|'.join(own)}){end}" for (start, end), own in by_edges.items())


def pattern_expression(pattern: str) -> str:
    """The RE2 expression that finds a user's pattern in a folded text. Raises InputError."""
    if re.search(r"(?<!\\)\(\?[msU]*-[msU]*i", pattern):
        raise InputError("patterns cannot tell upper from lower case")
    expression = "(?i)" + _PATTERN_PART.sub(_folded_part, pattern)
    try:
        compiled = re2.compile(expression, _options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?i)", "")
        hint = "RE2 has no look-around or back-references, and writes \\u4e00 as \\x{4e00}"
        is_other_dialect = cause.startswith(("invalid perl", "invalid escape", "invalid named"))
        raise InputError(f"{cause} ({hint})" if is_other_dialect else cause) from None
    if compiled.programsize > MAX_PATTERN_SIZE:
        raise InputError("the pattern is too large: split it, or repeat less")
    if compiled.search("") and compiled.search("\0"):
        raise InputError("the pattern matches every text")
    return expression


class Matcher:
    """Looks for many expressions in one pass."""

    def __init__(self, expressions: Sequence[str]) -> None:
        self._set = re2.Set.SearchSet(_options())
        try:
            for expression in expressions:
                self._set.Add(expression)
            self._set.Compile()
        except re2.error:
            raise InputError("the words and patterns are too many") from None

    def find(self, folded: bytes) -> list[int]:
        """The positions of the expressions that match, in no order."""
        return self._set.Match(folded) or []


@functools.cache
def _options() -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, _MAX_MEMORY_BYTES
    return options


def _run_of(character: str) -> str:
    return next((run for run in _RUNS if re.match(f"[{run}]", character)), "")


def _folded_part(part: re.Match[str]) -> str:
    """Fold what a pattern says literally. A full-width bracket must not become an operator."""
    if part.lastgroup == "set":
        return _SET_PART.sub(_folded_part, part[0])
    if part.lastgroup == "range" or part[0].isascii():
        return part[0]
    if part.lastgroup == "quoted":
        return str(re2.escape(fold(part[0][2:].removesuffix(r"\E"))))
    return str(re2.escape(fold(part[0][-1])))
