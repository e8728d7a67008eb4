"""Gives each character one spelling, whatever stands beside it.

`normalize` also rewrites phrases, and so would take 路由器 out of 联网路由器.
"""

import re

from knnstream.text.normalizing import nfkc, normalize
from knnstream.unicode_ranges import INVISIBLE_RANGES

_INVISIBLE = re.compile(f"[{INVISIBLE_RANGES}]")
# Halves of surrogate pairs, and the planes past the last Han character, are not stored.
_UNREAD = re.compile("[\ud800-\udfff\U000323b0-\U0010ffff]")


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
