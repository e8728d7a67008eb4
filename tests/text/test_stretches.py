"""Searching only the stretches of ASCII finds what searching the whole text would."""

import random

import pytest

from knnstream.text import normalizing
from knnstream.text.cleaning import identifiers
from knnstream.text.normalizing import replace_in_ascii

PIECES = (
    *("退款", "，", "é", " ", " ", "\n", "a", "7", ".", "/", "@", "'", "_"),
    *("http://", "www.", "example.com", "mailto:", "do", "nt", "n't", "cannot", "it's", "we`re"),
)


@pytest.mark.parametrize(
    ("hint", "pattern"),
    [
        (identifiers._HAS_LINK, identifiers._LINK),
        (normalizing._HAS_CONTRACTION, normalizing._CONTRACTION),
    ],
    ids=["links", "contractions"],
)
def test_the_result_is_that_of_a_plain_substitution(hint, pattern):
    def bracket(match):
        return f"<{match[0]}>"

    rng, changed = random.Random(0), 0
    for _ in range(3000):
        text = "".join(rng.choices(PIECES, k=rng.randrange(15)))
        expected = pattern.sub(bracket, text)
        assert replace_in_ascii(text, hint, pattern, bracket) == expected
        changed += expected != text
    assert changed > 300
