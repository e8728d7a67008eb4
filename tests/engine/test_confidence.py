import itertools
import random

import numpy as np
import pytest

from knnstream import Classifier
from tests.texts import corpus, topic_texts

LABELS = [f"group{number % 2}/topic{number}" for number in range(6)]


def noisy(labels, share):
    rng = random.Random(0)
    return [rng.choice(LABELS) if rng.random() < share else label for label in labels]


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_confidence_follows_how_often_answers_are_right(noise):
    classifier = Classifier()
    texts, labels = corpus(LABELS, 700)
    classifier.learn_many(texts, noisy(labels, noise))
    texts, labels = corpus(LABELS, 300, seed=1)
    best = [result.candidates[0] for result in classifier.tag_many(texts)]
    right = np.mean([a.label == b for a, b in zip(best, noisy(labels, noise), strict=True)])
    assert np.mean([each.confidence for each in best]) == pytest.approx(right, abs=0.05)


def test_no_answer_is_less_sure_than_min_confidence():
    classifier = Classifier(min_confidence=0.9)
    classifier.learn_many(*corpus(LABELS, 100))
    pairs = zip(topic_texts(LABELS[0], 50), topic_texts(LABELS[2], 50), strict=True)
    results = classifier.tag_many([f"{a} {b}" for a, b in pairs] + corpus(LABELS, 10, seed=1)[0])
    assert {"known", "partial"} <= {each.status for each in results}
    assert all(each.confidence >= 0.9 for each in results if each.label)


def test_multi_label_gives_every_category_that_applies():
    classifier = Classifier(multi_label=True)
    texts, labels = corpus(LABELS, 60)
    doubles = [f"{a} {b}" for a, b in itertools.pairwise(texts)]
    classifier.learn_many(texts, labels)
    classifier.learn_many(doubles, itertools.pairwise(labels))
    first, second = (topic_texts(label, 1, seed=1)[0] for label in LABELS[:2])
    assert sorted(classifier.tag_one(f"{first} {second}").labels) == LABELS[:2]
    assert classifier.tag_one(first).labels == LABELS[:1]


def test_forgetting_most_examples_leaves_a_model_as_good_as_a_new_one():
    shape = {"own": 1, "shared": 6}
    texts, labels = corpus(LABELS, 500, **shape)
    shrunk, fresh = Classifier(), Classifier()
    shrunk.learn_many(texts, labels, range(3000))
    for id in range(2700):
        shrunk.forget(id)
    fresh.learn_many(texts[2700:], labels[2700:])
    texts, labels = corpus(LABELS, 100, seed=1, **shape)

    def accuracy(classifier):
        pairs = zip(classifier.tag_many(texts), labels, strict=True)
        return np.mean([label in [c.label for c in each.candidates[:1]] for each, label in pairs])

    assert accuracy(shrunk) > accuracy(fresh) - 0.05 > 0.5


def test_neighbour_votes_alone_tell_the_known_from_the_novel():
    classifier = Classifier(vector_weight=0)
    classifier.learn_many(*corpus(LABELS, 100))
    texts, labels = corpus(LABELS, 50, seed=1)
    pairs = zip(classifier.tag_many(texts), labels, strict=True)
    assert np.mean([result.label == label for result, label in pairs]) > 0.9
    assert {each.status for each in classifier.tag_many(topic_texts("new", 50))} == {"unknown"}


def test_a_small_category_survives_many_examples_of_others():
    classifier = Classifier()
    classifier.learn_many(topic_texts("small", 5), ["small"] * 5)
    classifier.learn_many(*corpus(LABELS, 500))
    results = classifier.tag_many(topic_texts("small", 50, seed=1))
    assert sum(each.label == "small" for each in results) >= 45
