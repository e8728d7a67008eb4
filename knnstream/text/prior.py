"""Which words are common, before any text has been seen.

A model starts as if it had read `PRIOR_TEXTS` ordinary texts, so that with three examples
什么时候 does not count as much as 退款. Real examples soon outweigh them.
"""

import functools
import math
import re
from importlib import metadata
from pathlib import Path

PRIOR_TEXTS = 100

_ENGLISH = (
    "a about an and are as at be been but by can could did do does for from had has have he how "
    "i if in is it its me my not of on or our please s she so t that the their there they this "
    "to was we were what when where which who why will with would you your"
)
# These turn up in a message on any subject, though they may be a part of a name.
_EVERYDAY_ENGLISH = (
    "after again all also am another any anything because before being both come day each even "
    "ever every everyone everything few first get give go going good got here him his into just "
    "know last let like little look lot made make many may more most much must need never next no "
    "nothing now off once one only other out over really said same say see should since some "
    "something still such take tell than them then these thing things think those three time "
    "today too two up us use very want way well while yet"
)
_CHINESE = (
    "的 了 吗 呢 吧 啊 呀 是 在 有 和 也 都 就 还 又 很 不 没 能 要 会 把 被 给 我 你 他 她 它 "
    "这 那 我们 你们 他们 这个 那个 什么 什么时候 怎么 为什么 可以 没有 一个 一下 请问"
)
_LOW_IDF = re.compile(rb" [0-5]\.\d+")  # It follows its word. Few of the table's lines have one.
_STOP_WORDS = frozenset(f"{_ENGLISH} {_CHINESE}".split())


def is_stop_word(word: str) -> bool:
    """Whether a word would be useless as a keyword. Such words still count as features."""
    return word in _STOP_WORDS


@functools.cache
def common_words() -> dict[str, int]:
    """Map each common word to the number of prior texts that hold it, by jieba's IDF table."""
    table = metadata.distribution("jieba").locate_file("jieba/analyse/idf.txt")
    lines = Path(str(table)).read_bytes()
    counts = dict.fromkeys(f"{_ENGLISH} {_EVERYDAY_ENGLISH}".split(), PRIOR_TEXTS // 5)
    for idf in _LOW_IDF.finditer(lines):
        word = lines[lines.rfind(b"\n", 0, idf.start()) + 1 : idf.start()].decode()
        # The table counts long texts and is steep, so it is scaled to reach further down.
        counts[word] = round(PRIOR_TEXTS * min(0.9, math.exp(2.5 - float(idf[0]))))
    # It is also of written prose, while messages ask and address.
    for word in _CHINESE.split():
        counts[word] = max(counts.get(word, 0), PRIOR_TEXTS // 3)
    return counts
