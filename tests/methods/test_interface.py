"""What holds for every method."""

import random

import numpy as np
import pytest
from scipy.sparse import csr_array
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
    assert (refund.reason, novel.reason) == (None, "novel")
    assert method.tag([Document("d", " ")])[0].reason == "blank"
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
        ([" "], ["售后"], "no word is in 1 or more"),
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


@pytest.mark.parametrize("name", ["knnfw", "domain", "information", "k-medoids", "k-means"])
def test_the_defaults_suit_short_texts_of_rare_words(name):
    """Each text has two of its class's 400 words."""
    draw = random.Random(0)
    labels = [letter for letter in "abcdefghijklmnopqr" for _ in range(300)]
    draw.shuffle(labels)
    words = ["".join(draw.choices("bcdfghjklm", k=6)) for _ in range(400)]
    texts = [f"{label}{draw.choice(words)} {label}{draw.choice(words)}" for label in labels]

    def accuracy(description):
        answers = create_method(description).fit(texts[300:], labels[300:]).predict(texts[:300])
        return np.mean(np.array(answers) == np.array(labels[:300]))

    assert accuracy(name) > accuracy("knn") - 0.05 > 0.6


def test_a_papers_number_of_words_holds_for_long_texts_and_when_asked_for():
    draw = np.random.default_rng(0)
    labels = list("xy" * 20)
    for density, description, words in [(0.3, "domain", 1000), (0.03, "domain:features=70", 70)]:
        counts = csr_array((draw.random((40, 3000)) < density).astype(float))
        assert len(create_method(description).fit_counts(counts, labels)._words) == words


@pytest.mark.parametrize("name", ["knnfw", "information", "k-medoids"])
def test_a_papers_stop_list_applies_unless_turned_off(name):
    texts, labels = ["the ant", "bee", "cat"], list("xyz")
    assert create_method(name).fit(texts, labels).predict(["the"]) == [None]
    assert create_method(f"{name}:stop_list=false").fit(texts, labels).predict(["the"]) == ["x"]


def test_parameters_are_parsed():
    method = create_method("domain: k=5, left-out=0.1, features=null")
    assert (method.k, method.left_out, method.features) == (5, 0.1, None)
