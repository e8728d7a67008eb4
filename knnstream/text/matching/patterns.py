"""Finds many regular expressions in one pass, with RE2, which never backtracks."""

import re

import re2

from knnstream.errors import InputError
from knnstream.limits import MAX_TEXT_CHARS
from knnstream.text.characters import HAN_RANGES
from knnstream.text.matching.folding import fold

# In RE2's instructions. At worst a search takes this times the length of the text.
MAX_PATTERN_SIZE = 5000
_MAX_MEMORY_BYTES = 64 * 1024 * 1024

_LITERAL = r"\\[\0-\x7f]|\\?[^\0-\x7f]"
_PATTERN_PART = re.compile(
    rf"(?P<quoted>\\Q.*?(?:\\E|\Z))|(?P<set>\[(?:\\.|[^\[\]\\])+\])|{_LITERAL}", re.DOTALL
)
_SET_PART = re.compile(rf"(?P<range>[{HAN_RANGES}]-[{HAN_RANGES}])|{_LITERAL}")
_CASE_SENSITIVE = re.compile(r"(?<!\\)\(\?[msU]*-[msU]*i")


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
