"""What a rule's words and patterns match, and which rules are refused."""

import random

import pytest

from knnstream.errors import SettingsError
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.settings import ModelSettings
from knnstream.settings.rules import rule_matcher
from knnstream.text.matching import WordFinder


def fires(rule, text, title=""):
    rules = ModelSettings().updated({"rules": [{"label": "a", **rule}]}).rules
    return bool(rule_matcher(rules).firing(title, text))


@pytest.mark.parametrize(
    ("word", "found", "not_found"),
    [
        (
            "12315",
            ["打12315投诉", "１２３１５", "tel12315.", "123\u200b15"],
            ["2024123158", "1231"],
        ),
        ("投诉", ["我要投訴", "a投诉b"], ["投了再诉"]),
        ("帳號", ["账号被盗", "帐号"], ["账单"]),
        ("路由器", ["联网路由器"], []),
        ("Sue", ["I will SUE!", "sue", "我要sue你", "ｓｕｅ"], ["an issue", "sued", "sueño"]),
        ("iphone", ["iPhone15"], ["iphones"]),
        ("credit card", ["Credit\n card", "credit\u3000card"], ["creditcard", "credit cards"]),
        ("c++", ["学C++吧"], ["abc++", "cc"]),
        ("don't", ["I DON’T"], ["dont"]),
        ("café", ["CAFE\u0301"], ["cafe"]),
        ("суд", ["в СУД"], ["посуда"]),
        ("t.cn", ["见 https://t.cn/A6xyz"], ["tacn", "chat.cn"]),
        ("😡", ["好😡\ud83d"], ["好\ud83d"]),
    ],
)
def test_words(word, found, not_found):
    assert [text for text in found + not_found if fires({"words": [word]}, text)] == found


@pytest.mark.parametrize(
    ("pattern", "found", "not_found"),
    [
        (r"SF\d{12}", ["单号sf１23456789012"], ["SF1234"]),
        (r"退[貨款].{0,3}沒", ["退货还没到", "退款沒"], ["退货等了很久很久没"]),
        (r"^（急）", ["(急)快点", "（急）"], ["急", "不（急）"]),
        (r"^\D\S$", ["ab\r\n"], ["1a"]),
        (r"^[一-龥]+[！？]$", ["龟速!"], ["abc!", "龟速"]),
        (r"\Q（投訴）*\E", ["(投诉)*"], ["投诉"]),
        (r"\brefund(ed)?\b", ["申请Refunded了"], ["refunds"]),
        (r"^\s*$", ["", " "], ["a"]),
    ],
)
def test_patterns(pattern, found, not_found):
    assert [text for text in found + not_found if fires({"pattern": pattern}, text)] == found


def test_the_title_and_all_of_a_long_text_are_searched():
    assert fires({"pattern": "^急$"}, "正文", title="急")
    assert fires({"pattern": "^正文"}, "正文", title="急")
    assert fires({"words": "12315"}, "é" * MAX_MESSAGE_BYTES + "12315")


def test_words_that_overlap_are_all_found():
    chance = random.Random(0)
    for _ in range(200):
        words = ["".join(chance.choices("退货款", k=chance.randint(1, 4))) for _ in range(6)]
        text = "".join(chance.choices("退货款的", k=12))
        expected = {number for number, word in enumerate(words) if word in text}
        assert WordFinder(enumerate(words)).find(text) == expected


def test_a_pattern_that_backtracking_would_never_finish():
    assert not fires({"pattern": "^(a+)+$"}, "a" * 100_000 + "!")


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({}, "needs `words` or a `pattern`"),
        ({"word": "a"}, "unknown key"),
        ({"words": [" \u200b"]}, "a word is empty"),
        ({"words": "退款，退货"}, "as a list"),
        ({"words": ["退款、退货"]}, "as a list"),
        ({"pattern": "\bsue\b"}, "single quotes"),
        ({"words": "first"}, "named 'first' too"),
        ({"pattern": "退款|"}, "matches every text"),
        ({"pattern": "(a"}, "missing \\)"),
        ({"pattern": "(?<!不)满意"}, "no look-around"),
        ({"pattern": "(?-i)VIP"}, "upper from lower"),
        ({"pattern": r"\pL{100}"}, "too large"),
        ({"words": "b", "label": "c"}, "not in model.categories"),
        ({"words": "b", "label": "a//b"}, "empty level"),
        ({"words": "b", "label": "new-3fa2c1"}, "reserved"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_by_its_place(rule, problem, capfd):
    rules = [{"words": "first", "label": "a"}, {"label": "a", **rule}]
    with pytest.raises(SettingsError, match=rf"model.rules\[1\].*{problem}"):
        ModelSettings().updated({"rules": rules, "categories": ["a"]})
    assert not capfd.readouterr().err
