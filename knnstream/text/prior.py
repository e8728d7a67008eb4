"""Which words are common, before any text has been seen.

A model starts as if it had read `PRIOR_TEXTS` ordinary texts, so that with three examples
什么时候 does not count as much as 退款. Real examples soon outweigh them.
"""

import functools
import math
from importlib import metadata

PRIOR_TEXTS = 100

_ENGLISH = (
    "a about an and are as at be been but by can could did do does for from had has have he how "
    "i if in is it its me my not of on or our please s she so t that the their there they this "
    "to was we were what when where which who why will with would you your"
)


@functools.cache
def common_words() -> dict[str, int]:
    """Map each common word to the number of prior texts that hold it, by jieba's IDF table."""
    table = metadata.distribution("jieba").locate_file("jieba/analyse/idf.txt")
    fields = table.read_text(encoding="utf-8").split()
    counts = dict.fromkeys(_ENGLISH.split(), PRIOR_TEXTS // 5)
    for word, idf in zip(fields[::2], map(float, fields[1::2]), strict=True):
        if idf < 6:
            # The table counts long texts and is steep, so it is scaled to reach further down.
            counts[word] = round(PRIOR_TEXTS * min(0.9, math.exp(2.5 - idf)))
    return counts
