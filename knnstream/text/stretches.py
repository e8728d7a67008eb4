"""Run a slow pattern only on the stretches of ASCII that may match, not on the text between."""

import re
from collections.abc import Callable

_ASCII = "".join(map(chr, range(ord(" "), ord("~") + 1)))
_REST_OF_STRETCH = re.compile("[ -~]+")


def replace_in_ascii(
    text: str,
    hint: re.Pattern[str],
    pattern: re.Pattern[str],
    replace: Callable[[re.Match[str]], str],
) -> str:
    """As `pattern.sub`, for a pattern that matches printable ASCII and looks one character ahead.

    `hint` is a quick pattern that finds something in each match.

    >>> replace_in_ascii("甲 a1 乙 b2", re.compile("2"), re.compile("[a-z].?"), lambda _: "-")
    '甲 a1 乙 -'
    """
    pieces: list[str] = []
    copied = searched = 0
    while found := hint.search(text, searched):
        start = searched + len(text[searched : found.start()].rstrip(_ASCII))
        rest = _REST_OF_STRETCH.match(text, found.start())
        searched = (rest or found).end()
        for match in pattern.finditer(text, start, searched + 1):
            pieces += text[copied : match.start()], replace(match)
            copied = match.end()
    return "".join(pieces) + text[copied:] if pieces else text
