"""After any history, a model answers as one that was taught its examples afresh."""

import random

import numpy as np
import pytest

from knnstream import Classifier
from knnstream.events import Refit
from knnstream.model.model import Model
from tests.texts import SHARED, requests

LABELS = [f"topic{number}" for number in range(30)]


def taught(count, labels=LABELS):
    classifier = Classifier()
    classifier.learn_many(*requests(count, 0, labels))
    return classifier


def afresh(classifier):
    examples = random.Random(0).sample(list(classifier.model.examples.values()), len(classifier))
    fresh = Classifier()
    fresh.learn_many([each.text for each in examples], [each.labels for each in examples])
    return fresh


def figures(classifier, texts, labels):
    """In percent, the right best candidates and the wrong answers at 0.9 or more."""
    best = [each.candidates[0] for each in classifier.tag_many(texts)]
    right = np.array([each.label == label for each, label in zip(best, labels, strict=True)])
    is_sure = np.array([each.confidence >= 0.9 for each in best])
    return 100 * right.mean(), 100 * (is_sure & ~right).mean()


def assert_as_good_as_afresh(classifier, topics):
    texts, labels = requests(4000, "test", topics)
    labels = list(map(classifier.model.resolve, labels))
    right, sure_and_wrong = figures(classifier, texts, labels)
    fresh_right, fresh_sure_and_wrong = figures(afresh(classifier), texts, labels)
    assert right > fresh_right - 1 > 60
    assert sure_and_wrong < fresh_sure_and_wrong + 0.5


def play(classifier, topics, rng):
    """One random step of a history. `topics` are those whose texts have a category."""
    seed, model = rng.random(), classifier.model
    categories, ids = sorted(model.taxonomy.members), list(model.examples)
    match rng.choice(["merge", "adopt", "delete", "undo", "forget", "run", "sorted"]):
        case "merge":
            classifier.merge(*rng.sample(categories, 2))
        case "adopt":
            topics.append(f"new{seed}")
            classifier.learn_many(*requests(100, seed, topics[-1:]))
        case "delete":
            doomed = rng.choice(categories)
            topics[:] = [each for each in topics if model.resolve(each) != doomed]
            classifier.delete(doomed)
        case "undo":
            rows = [model.examples[id] for id in rng.sample(ids, len(ids) // 6)]
            texts, wrong = [each.text for each in rows], rng.choices(categories, k=len(rows))
            classifier.learn_many(texts, wrong, [each.id for each in rows], import_name="wrong")
            classifier.undo_import(classifier.imports()[0].id)
        case "forget":
            for id in rng.sample(ids, len(ids) // 3):
                classifier.forget(id)
        case "run":
            classifier.learn_many(*requests(400, seed, [rng.choice(topics)]))
        case "sorted":
            rows = sorted(zip(*requests(1000, seed, topics), strict=True), key=lambda row: row[1])
            classifier.learn_many(*zip(*rows, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_history_leaves_a_model_as_good_as_a_fresh_one(seed):
    classifier, topics, rng = taught(3000), list(LABELS), random.Random(seed)
    for _ in range(4):
        play(classifier, topics, rng)
        assert classifier.model.is_fitted
        assert_as_good_as_afresh(classifier, topics)


def taken(classifier, label, from_labels):
    texts = requests(2000, "others", from_labels)[0]
    return sum(each.label == label for each in classifier.tag_many(texts))


def test_a_merged_category_takes_no_more_messages_of_others_than_a_fresh_one():
    classifier = taught(3000)
    classifier.merge(LABELS[0], LABELS[1])
    fresh = taken(afresh(classifier), LABELS[1], LABELS[2:])
    assert taken(classifier, LABELS[1], LABELS[2:]) <= fresh + 3
    assert taken(classifier, LABELS[1], LABELS[:2]) > 1400


def test_an_adopted_category_takes_no_more_messages_of_others_than_a_fresh_one():
    classifier = taught(15_000, LABELS[1:])
    classifier.learn_many(*requests(100, 1, LABELS[:1]))
    fresh = taken(afresh(classifier), LABELS[0], LABELS[1:])
    assert taken(classifier, LABELS[0], LABELS[1:]) <= fresh + 3


def test_a_merge_keeps_one_label_of_an_example_that_had_both():
    classifier = taught(300, LABELS[:3])
    classifier.learn_one("a text with two labels", [LABELS[0], LABELS[2], LABELS[1]], "both")
    classifier.merge(LABELS[1], LABELS[0])
    assert classifier.model.examples["both"].labels == (LABELS[0], LABELS[2])
    classifier.model.answer_with({"multi_label": True})
    assert classifier.tag_one("a text with two labels").labels == [LABELS[0], LABELS[2]]


def test_work_that_a_merge_leaves_is_safe_meanwhile_and_survives_a_snapshot():
    classifier = taught(20_000)
    model = classifier.model
    model.apply([model.merge(LABELS[0], LABELS[1], "token")])
    assert not model.is_fitted
    assert_as_good_as_afresh(classifier, LABELS)

    loaded = Model.from_saved(model.saved())
    while not model.is_fitted:
        for each in (model, loaded):
            each.apply([Refit()])
    assert loaded.is_fitted
    assert loaded.digest() == model.digest()


def test_each_of_many_descriptions_takes_only_a_few_visits():
    classifier = Classifier(
        descriptions=dict(zip(SHARED, requests(2000, 0, LABELS)[0], strict=True))
    )
    assert classifier.model.engine._scorer.arrays.total("visits") < 3 * len(SHARED)


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_category_that_is_split_in_two_is_not_handed_to_one_half(in_turn):
    def halves(count, seed):  # Only one word in three tells them apart, and some have none.
        rng, texts = random.Random(seed), requests(count, seed, LABELS[:1])[0]
        labels = rng.choices(["left", "right"], k=count)
        marks = [label * (rng.random() < 0.3) for label in labels]
        return [f"{text} {mark}" for text, mark in zip(texts, marks, strict=True)], labels

    classifier, (texts, labels) = Classifier(), requests(3000, 0, LABELS)
    old = iter(halves(3000, 0)[0])
    texts = [next(old) if b == LABELS[0] else a for a, b in zip(texts, labels, strict=True)]
    classifier.learn_many(texts, labels)
    later = list(zip(*halves(80, 1), strict=True))
    for text, label in sorted(later, key=lambda row: row[1] * in_turn):
        classifier.learn_one(text, label)
    right, sure_and_wrong = figures(classifier, *halves(400, 2))
    assert right > 55
    assert sure_and_wrong < 15  # A third of all answers are wrong, whatever is done.
