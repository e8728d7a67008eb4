"""The latest label of a text decides it, and the model follows a category that moves."""

import copy
import random

import pytest

from knnstream import Classifier
from tests.texts import corpus, topic_texts

LABELS = ["refund", "delivery", "login", "invoice"]
TEXT = topic_texts("refund", 1, seed=7, own=7, shared=8)[0]


@pytest.fixture(scope="module")
def taught():
    classifier = Classifier()
    classifier.learn_many(*corpus(LABELS, 100))
    return classifier


@pytest.fixture
def classifier(taught):
    return copy.deepcopy(taught)


def store_copies(classifier, count, label="refund"):
    ids = [f"copy-{number}" for number in range(count)]
    return classifier.learn_many([TEXT] * count, [label] * count, ids)


def share(classifier, texts, label):
    return sum(each.label == label for each in classifier.tag_many(texts)) / len(texts)


@pytest.mark.parametrize("copies", [1, 2, 50])
def test_one_correction_beats_any_number_of_older_copies(classifier, copies):
    classifier.relabel(store_copies(classifier, copies)[0], "login")
    variants = [TEXT, f"{TEXT.upper()}!!", f"Hello, {TEXT}", f"{TEXT} please"]
    assert [each.label for each in classifier.tag_many(variants)] == ["login"] * 4
    assert classifier.tag_one(TEXT).confidence >= 0.99
    assert share(classifier, topic_texts("refund", 50, seed=1), "refund") > 0.9


def test_a_correction_beats_older_near_copies(classifier):
    classifier.learn_many([f"{TEXT} item{chr(97 + n)}" for n in range(20)], ["refund"] * 20)
    classifier.learn_one(TEXT, "login", "fix")
    assert classifier.tag_one(f"{TEXT} the").label == "login"
    assert "overruled" in [each.reason for each in classifier.suspects()]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_correction_beats_thousands_of_texts_that_differ_only_in_a_number(classifier, is_stored):
    texts = [f"{TEXT} {48213377 + 7919 * number}" for number in range(3003)]
    ids = classifier.learn_many(texts[:3000], ["refund"] * 3000)
    fix = classifier.learn_one(texts[1500 if is_stored else 3000], "login", ids[1500] + "x")
    confirmation = classifier.learn_one(texts[3001], "login")
    assert classifier.tag_one(texts[3002]).label == "login"
    classifier.forget(fix)
    classifier.forget(confirmation)
    assert classifier.tag_one(texts[3002]).label == "refund"


def test_a_code_that_was_never_taught_gets_no_sure_label_from_another_code(classifier):
    classifier.learn_many(["sign-in shows AADSTS500113", "sign-in shows AADSTS700016"], ["a", "b"])
    assert classifier.tag_one("sign-in shows AADSTS999999").confidence < 0.9


def test_forgetting_corrections_undoes_them_in_turn(classifier):
    store_copies(classifier, 3)
    classifier.learn_many([TEXT, TEXT], ["login", "invoice"], ["first", "second"])
    classifier = copy.deepcopy(classifier)
    for forgotten, label in [("copy-1", "invoice"), ("second", "login"), ("first", "refund")]:
        classifier.forget(forgotten)
        assert classifier.tag_one(TEXT).label == label


def test_a_rebuild_or_a_merge_leaves_the_latest_label_in_front(classifier):
    store_copies(classifier, 3)
    classifier.learn_one(TEXT, "login", "fix")
    classifier.merge("refund", "invoice")
    assert classifier.tag_one(TEXT).label == "login"
    classifier.model.rebuild()
    assert classifier.tag_one(TEXT).label == "login"
    classifier.forget("fix")
    assert classifier.tag_one(TEXT).label == "invoice"


def test_an_overruled_label_stays_so_when_its_id_is_reused():
    classifier = Classifier()
    classifier.learn_many([TEXT, TEXT], ["refund", "login"], ["old", "fix"])
    classifier.observe_one("量子纠缠实验", id="old")
    classifier.relabel("old", "physics")
    assert len(classifier) == 3
    assert classifier.tag_one(TEXT).label == "login"


def test_eviction_brings_no_overruled_label_back():
    classifier = Classifier(max_examples=6)
    classifier.learn_many([TEXT, TEXT], ["refund", "login"], ["old", "fix"])
    for text in topic_texts("login", 8):
        classifier.learn_one(text, "login")
        assert classifier.tag_one(TEXT).label != "refund"


def test_a_text_with_several_labels_gets_its_first_in_single_label_mode(classifier):
    classifier.learn_one(TEXT, ["login", "invoice"])
    assert classifier.tag_one(TEXT).labels == ["login"]


def test_overruled_examples_are_listed(classifier):
    ids = store_copies(classifier, 3)
    assert classifier.suspects() == []
    classifier.relabel(ids[1], "login")
    older = [each for each in classifier.suspects() if each.reason == "overruled"]
    listed = sorted((each.id, each.labels, each.evidence[0].id) for each in older)
    assert listed == [(id, ("refund",), "copy-1") for id in ("copy-0", "copy-2")]


def test_a_corrected_text_gets_exactly_its_labels_in_multi_label_mode():
    classifier = Classifier(multi_label=True)
    classifier.learn_many(*corpus(LABELS, 100))
    store_copies(classifier, 5)
    classifier.learn_one(TEXT, ["login", "invoice"], "fix")
    assert classifier.tag_one(TEXT).labels == ["login", "invoice"]


def test_a_new_category_among_sparse_ones_takes_none_over():
    shape = {"own": 1, "shared": 8}
    for seed in range(10):
        classifier = Classifier()
        classifier.learn_many(*corpus(LABELS[:2], 20, seed, **shape))
        classifier.learn_many(topic_texts("new", 30, seed, **shape), ["new"] * 30)
        for label in LABELS[:2]:
            assert share(classifier, topic_texts(label, 30, seed + 50, **shape), label) > 0.3


@pytest.mark.parametrize("target", ["money back", "invoice"])
def test_the_model_follows_a_category_that_moves(classifier, target):
    later, probes = topic_texts("refund", 60, seed=2), topic_texts("refund", 100, seed=1)
    shares = []
    for start in range(0, 60, 10):
        classifier.learn_many(later[start : start + 10], [target] * 10, range(start, start + 10))
        shares.append(share(classifier, probes, target))
    assert min(shares[1:]) > 0.9
    assert share(classifier, topic_texts("login", 50, seed=1), "login") > 0.9

    for id in range(60):
        classifier.forget(id)
    assert share(classifier, probes, "refund") > 0.9


def test_a_label_of_the_old_category_ends_its_move(classifier):
    classifier.learn_many(topic_texts("refund", 20, seed=2), ["invoice"] * 20)
    classifier.learn_one(topic_texts("refund", 1, seed=3)[0], "refund")
    assert share(classifier, topic_texts("refund", 100, seed=1), "refund") > 0.6


def test_a_sibling_with_words_of_its_own_is_no_move(classifier):
    rng = random.Random(0)
    texts = [
        f"{text} {' '.join(rng.sample(['partial', 'portion', 'half', 'some'], 2))}"
        for text in topic_texts("refund", 50, seed=2, own=4, shared=2)
    ]
    classifier.learn_many(texts, ["partial refund"] * 50)
    assert share(classifier, topic_texts("refund", 100, seed=1), "refund") > 0.8


def test_a_large_model_learns_lightly_and_still_follows_each_correction():
    texts, labels = corpus(LABELS, 5500)[:2]
    classifier = Classifier()
    ids = classifier.learn_many(texts, labels)
    assert share(classifier, topic_texts("refund", 200, seed=1), "refund") > 0.98
    for id, text, label in list(zip(ids, texts, labels, strict=True))[::500]:
        other = LABELS[LABELS.index(label) - 1]
        classifier.relabel(id, other)
        assert classifier.tag_one(f"{text} please").label == other
