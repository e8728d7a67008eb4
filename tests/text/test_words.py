import numba
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnstream import Classifier, InputError
from knnstream.engine.features import extract, new_bag, pack
from knnstream.engine.numba_internals import FOR_PYTHON
from knnstream.events import Learn
from knnstream.labels import clean_label
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.characters import TITLE_END

analyzer = Analyzer(ModelSettings())
words = analyzer.words


@numba.njit(**FOR_PYTHON)  # As an entry point, which links all that a kernel calls.
def count_words(bag, characters):
    return extract(bag, characters, 1, 0)[1]


def labels_given(taught, tagged, **settings):
    """Each text is taught as a category of its own, named by its position."""
    classifier = Classifier(**settings)
    classifier.learn_many(taught, [str(place) for place in range(len(taught))])
    return [each.label and int(each.label) for each in classifier.tag_many(tagged)]


@pytest.mark.parametrize(
    "texts",
    [
        ["C++ 编译报错", "C# 编译报错", "C 编译报错"],
        ["F#报错", "F报错"],
        ["blood type A+", "blood type A-", "blood type A"],
        ["⭐⭐⭐⭐⭐", "🆘", ":(", ":)", "^_^", "@_@", "→", "€"],
        ["⭐⭐⭐⭐⭐", "⭐"],
        ["🇪🇸", "🇸🇪", "👩‍💻", "👩‍🚒"],
        ["好的:)", "好的:("],
        ["दिन", "दान", "ดี", "ดู"],
    ],
)
def test_texts_that_differ_by_a_sign_are_told_apart(texts):
    assert labels_given(texts, texts) == list(range(len(texts)))


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_a_user_word_keeps_its_punctuation(segmenter):
    chosen = ModelSettings(segmenter=segmenter, user_words=("C++", "C#", "TCP/IP", "Node.js"))
    found = Analyzer(chosen).words("C++和C#和C的tcp/ip报错 node.js दिन 👩‍💻")
    assert found == ["c++", "和", "c#", "和", "c", "的", "tcp/ip", "报错", "node.js", "दिन", "👩‍💻"]


def test_an_emoji_is_matched_by_its_meaning_and_not_its_style():
    tagged = ["👍", "👍🏻", "🖕🏾", "🤷‍♂️", "🤦‍♀️"]
    assert labels_given(["👍🏾", "🤷‍♀️"], tagged) == [0, 0, None, 1, None]


@pytest.mark.parametrize("invisible", "\xad\u200b\u200c\u200d\u2060\ufeff\u202a\ufe0f\U000e0101")
@pytest.mark.parametrize("text", ["transfer pending", "退款没有到账", "हिन्दी"])
def test_invisible_characters_change_no_word(invisible, text):
    assert words(invisible.join(text)) == words(text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("I don't want to", "I do not want to"),
        ("it DOESN’T work, I cant pay", "it does not work, I cannot pay"),
        ("I won't, we've paid, I'm sure", "I will not, we have paid, I am sure"),
        ("they havent, it isn`t", "they have not, it is not"),
        ("帳號", "账号"),
        ("帐户转帐", "账户转账"),
        ("很著急，為甚麼軟體無法登入", "很着急，为什么软件无法登录"),
        ("顯著的文件", "显著的文件"),
        ("回覆沈默的藉口", "回复沉默的借口"),
        ("回覆", "回复"),
        ("İstanbul", "istanbul"),
        ("#iphone# 1️⃣ ok :-)))", "iphone 1 ok :)"),
    ],
)
def test_spellings_of_one_text_give_the_same_words(one, other):
    assert words(one) == words(other)


def test_a_contracted_negation_is_still_a_negation():
    taught = ["I do not want to cancel my plan", "I want to cancel my plan", "cancel my plan"]
    assert labels_given(taught, ["I don't want to cancel my plan"]) == [0]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ac+#:()<>&;/ \n1退款帳ि👍🏾🇪🇸💻\u200d\u200b\x1f\0⭐€_\U00040000") | st.text())
def test_the_kernel_finds_the_same_words(text):
    characters = pack([TITLE_END + analyzer.segment(text)]).characters
    assert len(set(words(text))) == count_words(new_bag(), characters)


@pytest.mark.parametrize("label", ["Refund\u200b", "\ufeffRe\xadfund", "\u202aRefund \u202c"])
def test_labels_that_look_alike_are_one_category(label):
    classifier = Classifier()
    classifier.learn_many(["money back", "refund me"], ["Refund", label])
    assert [(each.label, each.size) for each in classifier.categories()] == [("Refund", 2)]


@pytest.mark.parametrize("label", ["❤️ praise", "👩‍💻", "1️⃣", "می\u200cخواهم"])
def test_a_label_keeps_the_joiners_that_shape_it(label):
    assert clean_label(label, "/") == label


def test_stored_labels_with_invisible_characters_stay_whole_and_can_be_curated(tmp_path):
    stored = ["Refund", "Refund\u200b", "\u200b", "\ufeffLate"]
    classifier = Classifier()
    classifier.model.apply([Learn(label, "some text", (label,)) for label in stored])
    classifier.save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model")
    assert {each.label for each in classifier.categories()} == set(stored)

    classifier.merge("Refund\u200b", "Refund")
    classifier.rename("Late", "Late")
    classifier.delete("\u200b")
    assert {each.label: each.size for each in classifier.categories()} == {"Refund": 2, "Late": 1}


def test_a_label_that_cannot_be_seen_is_refused():
    with pytest.raises(InputError, match="empty level"):
        clean_label("\u200b", "/")
