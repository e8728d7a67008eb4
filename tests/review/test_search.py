import pytest

from knnstream import Classifier, InputError
from knnstream.review.search import searching
from knnstream.state.steps import finish

EXAMPLES = {
    "1": ("退款什么时候到账", "售后/退款"),
    "2": ("請問退款怎麼還沒到賬", "售后/退款"),
    "3": ("My ＣＡＲＤ was\ndeclined", "card"),
    "4": ("Declined: my card [1+1]? ^_^ a-z \\", "card"),
    "5": ("换货 4 次", "售后服务"),
}


@pytest.fixture(scope="module")
def classifier():
    classifier = Classifier()
    classifier.learn_many(*zip(*EXAMPLES.values(), strict=True), ids=list(EXAMPLES))
    classifier.learn_one("见附件", ["card", "售后"], id="6", title="Écran cassé")
    return classifier


@pytest.mark.parametrize(
    ("query", "label", "ids"),
    [
        ("", None, "654321"),
        ("到账", None, "21"),
        ("到賬　退款", None, "21"),
        ("card DECLINED", None, "43"),
        ('"was declined"', None, "3"),
        ("“declined card”", None, ""),
        ("[1+1]? ^_^ a-z \\", None, "4"),
        (".*", None, ""),
        ("éCRAN 附件", None, "6"),
        ("4", None, "45"),
        ("", "售后", "621"),
        ("4", "售后服务", "5"),
        ("到账", " 售后 / 退款", "21"),
    ],
)
def test_finds(classifier, query, label, ids):
    assert "".join(each.id for each in classifier.search(query, label)) == ids


def test_pages_and_limits(classifier):
    assert [each.id for each in classifier.search(limit=2, offset=3)] == ["3", "2"]
    with pytest.raises(InputError, match="longer than 200"):
        classifier.search("a" * 201)


def test_what_is_forgotten_during_a_search_is_not_shown():
    classifier = Classifier()
    classifier.learn_one("my secret", "x", id="1")
    next(steps := searching(classifier.model, "secret"))
    classifier.forget("1")
    assert finish(steps).examples == []
