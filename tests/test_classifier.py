import math
import subprocess
import sys

import msgspec
import pytest

from knnstream import Classifier, InputError, SettingsError
from knnstream.limits import MAX_TEXT_CHARS
from knnstream.text.normalizing import normalize
from tests.texts import corpus, starter, topic_texts


@pytest.mark.parametrize("text", ["量子纠缠实验", "", "！！！", "什么时候开门营业"])
def test_what_fits_nothing_is_unknown(text):
    result = starter().tag_one(text)
    assert (result.status, result.label, result.labels) == ("unknown", None, [])
    assert all(math.isfinite(each.confidence) for each in [result, *result.candidates])


def test_an_empty_model_knows_nothing():
    assert Classifier().tag_one("退款").status == "unknown"


@pytest.mark.parametrize(
    "settings", [{}, {"segmenter": "jieba"}, {"index": {"engine": "exact"}}, {"vector_weight": 0}]
)
def test_three_examples_are_enough(settings):
    result = starter(**settings).tag_one("退款多久能到账")
    assert (result.status, result.label, result.model_version) == ("known", "售后/退款", 3)


def test_a_correction_and_a_forget_take_effect_at_once_in_a_large_model():
    classifier = starter()
    texts, labels = corpus([f"topic{number}" for number in range(20)], 500)
    classifier.learn_many(texts, labels, [f"filler-{number}" for number in range(10_000)])
    text = "发票抬头写错了"
    classifier.learn_one(text, "物流/延误", id=7)
    assert classifier.tag_one(text).label == "物流/延误"

    classifier.learn_one(text, "财务/发票", id="7")
    result = classifier.tag_one(text, explain=True)
    assert result.label == "财务/发票"
    assert [(each.id, each.label) for each in result.neighbors] == [("7", "财务/发票")]
    assert "物流/延误" not in [each.label for each in result.candidates]

    assert classifier.forget(7)
    result = classifier.tag_one(text, explain=True)
    assert (result.status, result.neighbors) == ("unknown", [])
    assert not classifier.forget(7)


def test_a_label_wins_for_its_text_against_a_large_category():
    classifier = Classifier()
    classifier.learn_many(*corpus(["a", "b", "c"], 300))
    for text in topic_texts("a", 5, seed=1):
        assert classifier.tag_one(text).label == "a"
        classifier.learn_one(text, "b")
        assert classifier.tag_one(text).label == "b"


def test_the_hierarchy():
    classifier = starter()
    examples = {
        "我要投诉你们的客服态度": "投诉",
        "手机壳和钢化膜": "手机/配件",
        "电脑键盘和鼠标垫": "电脑/配件",
        "换货需要哪些手续": "售后/换货",
    }
    classifier.learn_many(examples, examples.values())
    assert classifier.tag_one("客服态度太差我要投诉").label == "投诉"
    assert classifier.tag_one("有没有钢化膜").label == "手机/配件"
    assert classifier.tag_one("鼠标垫多少钱").label == "电脑/配件"
    for split in classifier.tag_many(["退款到账，换货手续", "退款还是换货"]):
        assert (split.status, split.label) == ("partial", "售后")
        assert split.confidence > split.candidates[0].confidence


def test_an_inner_category_can_be_a_label():
    classifier = starter()
    classifier.learn_one("联系人工售后服务", "售后")
    result = classifier.tag_one("怎么联系人工售后")
    assert (result.status, result.label) == ("known", "售后")


def test_traditional_and_full_width_characters():
    classifier = starter()
    classifier.learn_many(["无法登录账号", "iPhone15 黑屏"], ["账号/异常", "设备/故障"])
    results = classifier.tag_many(["無法登錄賬號", "ＩＰＨＯＮＥ１５黑屏"])
    assert [each.label for each in results] == ["账号/异常", "设备/故障"]


def test_a_long_text_is_folded_to_its_end():
    assert normalize("Ａ，無" * 1500) == "a,无" * 1500


def test_a_huge_text_is_read_up_to_the_limit():
    classifier = starter()
    assert classifier.tag_one("哈" * 100_000).status == "unknown"
    assert classifier.tag_one(" " * MAX_TEXT_CHARS + "退款到账").status == "unknown"
    assert classifier.tag_one(" " * (MAX_TEXT_CHARS - 4) + "退款到账").label == "售后/退款"


@pytest.mark.parametrize("odd", ["\0", "\ud83d", "😀", "\x1e", "\x1f", "ﷺ" * 30, "\U0010ffff"])
def test_odd_characters_are_learned_and_saved(odd, tmp_path):
    classifier = starter()
    classifier.learn_one(f"{odd}发票抬头{odd}写错了", "发票", id=odd, title=odd)
    classifier.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").tag_one(f"发票抬头写错了{odd}").label == "发票"


def test_a_title_outweighs_the_text():
    classifier = starter()
    refund, delay = "退款到账", "快递更新"
    assert classifier.tag_one(delay, title=refund).candidates[0].label == "售后/退款"
    assert classifier.tag_one(refund, title=delay).candidates[0].label == "物流/延误"


def test_explanations_name_neighbours_and_shared_words():
    classifier = starter()
    id = classifier.learn_one("我的发票抬头写错了", "发票")
    result = classifier.tag_one("我的发票丢了", explain=True)
    assert result.neighbors[0].id == id
    assert result.terms[0] == "发票"
    assert "丢" not in result.terms
    assert b"neighbors" not in msgspec.json.encode(classifier.tag_one("发票"))


@pytest.mark.parametrize(
    "label", [{"a": 1}, "售后//退款", [[]], "", [], "a\nb", "new-3fa2c1", "a" * 300]
)
def test_a_bad_label_refuses_the_whole_call(label):
    classifier = starter()
    with pytest.raises(InputError, match="label"):
        classifier.learn_many(["好的", "坏的"], ["好", label])
    assert len(classifier) == 3


def test_columns_must_match():
    with pytest.raises(InputError, match="2 texts but 1 labels"):
        Classifier().learn_many(["a", "b"], ["x"])
    with pytest.raises(InputError, match="texts must be a list"):
        Classifier().tag_many("退款")


def test_a_fixed_list_refuses_a_typo():
    classifier = Classifier(categories=["售后/退款"])
    classifier.learn_one("退款", "售后/退款")
    with pytest.raises(InputError, match=r"not in model\.categories"):
        classifier.learn_one("退款", "售后/退宽")


def test_the_number_of_categories_is_limited(monkeypatch):
    monkeypatch.setattr("knnstream.model.admission.MAX_CATEGORIES", 4)
    with pytest.raises(InputError, match="4 categories"):
        starter().learn_many(["甲", "乙"], ["甲", "乙"])


def test_another_separator():
    classifier = Classifier(separator=">")
    classifier.learn_one("mp3 player", "数码>MP3/MP4")
    assert [each.label for each in classifier.categories()] == ["数码", "数码>MP3/MP4"]


def test_settings_are_refused_by_name():
    with pytest.raises(SettingsError, match="min_confidense"):
        Classifier(min_confidense=0.5)
    with pytest.raises(SettingsError, match=r"model\.index\.neighbors"):
        Classifier(index={"neighbors": "many"})


def test_max_examples_evicts_the_oldest_of_the_largest_category():
    classifier = Classifier(max_examples=10)
    classifier.learn_many(topic_texts("rare", 2), ["rare"] * 2, ["r0", "r1"])
    classifier.learn_many(topic_texts("common", 30), ["common"] * 30, range(30))
    assert list(classifier.model.examples) == ["r0", "r1", *map(str, range(22, 30))]


def test_importing_the_package_loads_no_compiler_or_server_client():
    heavy = "{'numba', 'rjieba', 'jieba', 'kafka', 'redis', 'prometheus_client'}"
    code = f"import sys, knnstream; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
