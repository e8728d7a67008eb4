import pytest

from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_words

NAME_TEXTS = ["鞠婧祎晒自拍", "网友偶遇鞠婧祎", "鞠婧祎工作室发声", "如何评价鞠婧祎演技"]


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (NAME_TEXTS, "鞠婧祎"),
        (["我的帳號無法登入", "帳號無法登入，請處理", "為什麼帳號無法登入"], "帳號無法登入"),
        (["昨天付款没有到账", "钱还没有到账", "为什么没有到账啊"], "没有到账"),
        (["海口一酒店停电", "海口航班取消", "海口一小区积水", "台风逼近海口", "海口停课"], "海口"),
        (
            ["My C++ build fails!", "the C++ build fails again", "C++ build fails, why"],
            "C++ build fails",
        ),
        (["Wi-Fi drops on the train", "my Wi-Fi drops", "why, Wi-Fi drops"], "Wi-Fi drops"),
        (["Ana Silva: refund missing", "refund missing for Bo"], "refund missing"),
        (["登记不再需要户口簿", "结婚不需要户口簿了", "取消户口簿"], "不需要户口簿"),
        (["孟子义晒自拍", "网友偶遇孟子义"], "孟子义"),
        (["👍"], "👍"),
        (["", "..."], ""),
        ([], ""),
    ],
)
def test_a_name_is_a_run_of_shared_words_as_a_text_wrote_them(texts, name):
    found = phrase(texts, Analyzer(ModelSettings()))
    assert found.text == name
    assert not name or name in texts[found.source]


def test_the_pieces_of_a_name_become_one_keyword():
    assert list(whole_words(["鞠婧", "祎", "演技"], NAME_TEXTS)) == ["鞠婧祎", "演技"]
