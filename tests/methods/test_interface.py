"""What holds for every method."""

import random

import numpy as np
import pytest
from sklearn.base import clone

from knnstream.errors import InputError, SettingsError
from knnstream.events import Document
from knnstream.methods import METHODS, create_method

TOPICS = {
    "售后/退款": ["退款什么时候到账", "申请退款", "退款失败", "退款没有到账"],
    "物流/延误": ["快递三天没有更新", "快递太慢", "快递延误", "快递还在路上"],
    "投诉": ["投诉客服态度", "投诉商家", "我要投诉", "投诉电话"],
}
TEXTS = [text for texts in TOPICS.values() for text in texts]
LABELS = [label for label, texts in TOPICS.items() for _ in texts]


@pytest.fixture(params=METHODS)
def method(request):
    options = "" if request.param == "representatives" else ",k=3"
    return create_method(f"{request.param}:min_frequency=2{options}")


def test_it_tags(method):
    documents = [Document("a", "退款到账了吗"), Document("b", "投訴"), Document("c", "量子纠缠")]
    refund, complaint, novel = method.fit(TEXTS, LABELS).tag(documents)
    assert (refund.id, refund.status, refund.labels) == ("a", "known", ["售后/退款"])
    assert 0 < refund.confidence == refund.candidates[0].confidence <= 1
    assert complaint.label == "投诉"
    assert (novel.status, novel.label, novel.candidates) == ("unknown", None, [])
    assert method.comparisons > 0


def test_it_predicts_blank_texts_and_none(method):
    method.fit([*TEXTS, "！！！"], [*LABELS, "空白"])
    expected = [["物流/延误"], []] if method.multi_label else ["物流/延误", None]
    assert method.predict(["快递", ""]) == expected
    assert method.predict([]) == []


def test_a_clone_gives_the_same_scores_whatever_it_learned_before(method):
    twin = clone(method).fit(TEXTS[:8], LABELS[:8]).fit(np.array(TEXTS), np.array(LABELS))
    scores = method.fit(TEXTS, LABELS).decision_function(TEXTS)
    assert np.array_equal(twin.decision_function(TEXTS), scores)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", METHODS)
def test_tiny_and_contradictory_training_sets(name):
    """Duplicates with different labels, lone examples, inner labels, more neighbours than texts."""
    draw = random.Random(0)
    words, labels = ["ant", "bee", "cat", "dog"], ["a", "a/b", "a/b/c", "a-b", "d/e"]
    for size in [*range(1, 8)] * 3:
        texts = ["eel", *(" ".join(draw.choices(words, k=2)) for _ in range(size))]
        method = create_method(f"{name}:min_frequency=1")
        method.fit(texts, [draw.sample(labels, draw.randint(1, 2)) for _ in texts])
        scores = method.decision_function([*words, *texts])
        assert scores.shape == (len(words) + len(texts), len(method.classes_))
        assert ((scores >= 0) & (scores <= 1 + 1e-9)).all()
        assert len(method.tag([Document("", text) for text in texts])) == len(texts)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ([], [], "no labelled examples"),
        (["退款"], [], "1 texts but labels for 0"),
        (["退款"], [[]], "has no label"),
        (["退款"], ["售后"], "tells the examples apart"),
        (["！"], ["售后"], "no word is in 1 or more"),
    ],
)
def test_an_unusable_training_set_is_refused(texts, labels, message):
    with pytest.raises(InputError, match=message):
        create_method("knn").fit(texts, labels)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("svm", "unknown method 'svm': choose from knn, cluster"),
        ("knn:kk=3", "method knn: 'kk=3' is not key=value with a key from features"),
        ("knn:k", "is not key=value"),
        ("knn:k=0", "method knn: k=0: Expected `int` >= 1"),
        ("domain:left_out=nan", "left_out=nan"),
        ("knn:selection=best", "selection=best"),
    ],
)
def test_a_wrong_description_is_refused(description, message):
    with pytest.raises(SettingsError, match=message):
        create_method(description)


def test_parameters_are_parsed():
    method = create_method("domain: k=5, left-out=0.1, features=null")
    assert (method.k, method.left_out, method.features) == (5, 0.1, None)
