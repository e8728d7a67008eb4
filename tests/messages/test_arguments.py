"""The library as it is called from a notebook."""

import copy
import math
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import pytest

from knnstream import Classifier, InputError, SettingsError
from knnstream.engine.scorer import Scorer
from knnstream.events import Learn
from tests.engine.invariants import assert_index_agrees_with_examples
from tests.texts import corpus, discover, starter, topic_texts

FRAME = pd.DataFrame({"id": [1, 2, 3], "text": ["退款", "快递", "发票"], "label": ["a", "b", "c"]})


@pytest.mark.parametrize(
    "column",
    [lambda name: FRAME[name], lambda name: FRAME[[name]], lambda name: FRAME[[name]].values],
)
def test_a_table_of_one_column_is_that_column(column):
    classifier = Classifier()
    assert classifier.learn_many(column("text"), column("label"), column("id")) == ["1", "2", "3"]
    assert [each.label for each in classifier.tag_many(column("text"))] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_a_copy_is_equal_and_independent(clone):
    original = starter()
    before = original.model.digest()
    other = clone(original)
    assert other.model.digest() == before
    other.learn_one("发票抬头写错了", "发票")
    assert (len(other), original.model.digest()) == (len(original) + 1, before)


def test_a_pool_of_processes_can_tag():
    classifier = Classifier()
    classifier.learn_many(FRAME["text"], FRAME["label"])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(classifier.tag_one, FRAME["text"]) == classifier.tag_many(FRAME["text"])


def test_totals_count_an_example_with_several_labels_once():
    classifier = Classifier()
    classifier.learn_many(["又慢又破", "太慢"], [["物流/延误", "物流/破损", "物流"], "物流/延误"])
    totals = {each.label: each.total for each in classifier.categories()}
    assert totals == {"物流": 2, "物流/延误": 2, "物流/破损": 1}


def test_numpy_columns_and_numbers_as_labels(tmp_path):
    classifier = Classifier(min_confidence=np.float64(0.2), index={"neighbors": np.int64(5)})
    texts = np.array(["退款到账", "快递更新"])
    classifier.learn_many(texts, np.array([0, 1]), np.array([7.0, 8.0]), [None, math.nan])
    classifier.save(tmp_path / "model")
    assert [each.label for each in classifier.tag_many(text for text in texts)] == ["0", "1"]
    classifier.rename(0, "退款")
    assert classifier.forget(7)


@pytest.mark.parametrize("labels", [np.array(["a", "b"]), {"b", "a"}])
def test_an_array_or_a_set_of_labels(labels):
    classifier = Classifier()
    assert classifier.model.examples[classifier.learn_one("text", labels)].labels == ("a", "b")


@pytest.mark.parametrize("missing", [None, math.nan, ""])
def test_examples_without_an_id_do_not_replace_each_other(missing):
    classifier = Classifier()
    classifier.learn_many(["退款", "快递"], ["a", "b"], [missing, missing])
    assert len(classifier) == 2


def test_an_empty_id_is_not_stored_for_it_marks_a_free_slot():
    model = starter().model
    model.apply([Learn("", "发票", ("a",))])
    assert "" not in model.examples


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([math.nan], ["a"]), "text is missing"),
        ((["text"], [math.nan]), "label is missing"),
        ((["text"], [True]), "not bool"),
        ((["text"], None), "labels must be a list"),
        ((["text"], ["a"], ["7" * 600]), "id is longer"),
        ((["text"], ["#N/A"]), "label is missing"),
        ((["text"], ["a"], [(1, 2)]), "not tuple"),
        ((["text"], ["a"], np.array([20_000_001], np.float32)), "lost digits"),
        ((FRAME, FRAME["label"]), "texts is a table of 3 columns"),
        ((FRAME["text"], pd.get_dummies(FRAME["label"])), "labels is a table of 3 columns"),
        ((FRAME["text"], [[1, 0, 0], [0, 1, 0], [0, 0, 1]]), "indicator matrix"),
        ((FRAME["text"], np.eye(3)), "indicator matrix"),
        ((FRAME["text"], [[0, 1], [1, 0], [0, 1]]), "indicator matrix"),
        ((FRAME["text"], [[0.2, 0.8]] * 3), "indicator matrix"),
        ((["退款"], {"1": "a"}), "labels is a dict"),
        (({"text": ["退款"]}, ["a"]), "dict of fields"),
        ((FRAME["text"], {"a", "b", "c"}), "labels is a set"),
        (({"退款", "快递"}, ["a", "b"]), "texts is a set"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Classifier().learn_many(*arguments)


def test_a_count_that_could_not_be_saved_is_refused():
    with pytest.raises(SettingsError, match="max_examples"):
        Classifier(max_examples=10**30)


def test_members_are_left_out_by_the_ids_they_were_given():
    classifier = starter()
    label = discover(classifier, "new")
    classifier.observe_one(topic_texts("new", 1, seed=1, shared=6)[0], id=7)
    classifier.rename(label, "named", leave_out=[7])
    assert "7" not in classifier.model.examples


def test_an_interrupt_leaves_a_sound_model(monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    classifier = Classifier()
    monkeypatch.setattr(Scorer, "pack", interrupt)
    with pytest.raises(KeyboardInterrupt):
        classifier.learn_many(*corpus(["a", "b"], 20))
    assert_index_agrees_with_examples(classifier.model)
