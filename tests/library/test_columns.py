"""The library as it is called from a notebook."""

import math

import numpy as np
import pytest

from knnstream import Classifier, InputError, SettingsError
from knnstream.events import Learn
from knnstream.taught.engine import Engine
from tests.library.invariants import assert_index_agrees_with_examples
from tests.library.texts import corpus, discover, starter, topic_texts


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
    ],
)
def test_bad_columns_are_refused_by_name(arguments, cause):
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
    monkeypatch.setattr(Engine, "_pack", interrupt)
    with pytest.raises(KeyboardInterrupt):
        classifier.learn_many(*corpus(["a", "b"], 20))
    assert_index_agrees_with_examples(classifier.model)
