"""`knnstream.sklearn`, as a notebook uses it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from knnstream.errors import InputError, SettingsError
from knnstream.sklearn import TextClassifier, to_frame
from tests.texts import STARTER, corpus, requests, starter

TOPICS = [f"topic{number}" for number in range(12)]
TEXTS, LABELS = corpus(TOPICS, 10)
NUMBERS = [TOPICS.index(each) for each in LABELS]
ODD = ["a/b", "a", "a / b", " a", "", "nan", "['x']", "new-1", "/", "7.0", "7", "x" * 999]


@pytest.mark.parametrize(
    "labels",
    [
        NUMBERS,
        np.array(NUMBERS, float) - 3,
        [each < 6 for each in NUMBERS],
        [ODD[each] for each in NUMBERS],
        pd.Series(LABELS, index=range(500, 380, -1)),
        pd.Series(LABELS, dtype="category"),
        pd.Series(NUMBERS, dtype="Int64"),
    ],
    ids=["int", "float", "bool", "odd", "series", "category", "nullable"],
)
def test_labels_come_back_as_they_were_given(labels):
    texts = pd.Series(TEXTS, index=range(120, 0, -1))
    model = pickle.loads(pickle.dumps(TextClassifier().fit(texts, labels)))
    assert list(model.predict(texts)) == list(labels)
    assert list(model.classes_) == sorted(set(labels))


def test_it_is_cross_validated_and_tuned_in_a_pipeline():
    assert cross_val_score(TextClassifier(), TEXTS, NUMBERS, cv=2).min() > 0.95
    frame = pd.DataFrame({"body": TEXTS, "other": 1})
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows["body"]), TextClassifier())
    grid = {"textclassifier__vector_weight": np.array([0.0, 1.0])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert len({*search.fit(frame, LABELS).cv_results_["mean_test_score"]}) == 2
    assert list(search.predict(frame)) == LABELS


def test_probabilities_sum_to_one_and_agree_with_the_candidates():
    model = TextClassifier().fit(*requests(60, 1, TOPICS))
    texts = [*requests(200, 2, TOPICS)[0], "", "量子纠缠"]
    chances, results = model.predict_proba(texts), model.classifier_.tag_many(texts[:-2])
    assert chances.min() > 0 and chances.sum(axis=1) == pytest.approx(1)
    best = [each.candidates[0].confidence for each in results]
    assert chances.max(axis=1)[:-2] == pytest.approx(best, abs=0.001)
    assert np.ptp(chances[-2:]) == 0


def test_partial_fit_adds_and_fit_starts_again():
    model = TextClassifier().partial_fit(["wrong password"], [5], classes=[5, 9])
    model.partial_fit(["late parcel"], [1])
    assert list(model.classes_) == [1, 5, 9]
    assert list(model.predict(["parcel", "password"])) == [1, 5]
    assert list(model.fit(["late parcel"], ["x"]).predict(["password"])) == ["x"]


def test_a_clone_has_the_settings_and_nothing_learned():
    frame = pd.DataFrame({"text": ["cancel it"] * 2, "product": ["card", "loan"]})
    model = TextClassifier(fields=["product"]).fit(frame, [1, 2])
    assert list(model.predict(frame)) == [1, 2]
    copy = clone(model)
    assert repr(copy) == "TextClassifier(fields=['product'])"
    with pytest.raises(NotFittedError):
        copy.predict(frame)


@pytest.mark.parametrize(
    ("settings", "texts", "labels", "error", "refusal"),
    [
        ({"vectr_weight": 1}, ["a"], [1], SettingsError, "did you mean model.vector_weight"),
        ({"multi_label": True}, ["a"], [1], SettingsError, "takes no multi_label"),
        ({}, np.ones((2, 3)), [1, 2], InputError, "a table of 3 columns"),
        ({}, pd.Series(["a", None]), [1, 2], InputError, "a text is missing"),
        ({}, ["a", "b"], [1], InputError, "2 texts but 1 labels"),
        ({}, ["a", "b"], [1, np.nan], ValueError, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_bad_input_is_refused(settings, texts, labels, error, refusal):
    with pytest.raises(error, match=refusal):
        TextClassifier(**settings).fit(texts, labels)


def test_results_make_a_data_frame_with_the_same_columns_whatever_they_are():
    texts, classifier = pd.Series([*STARTER, "量子纠缠"], index=list("wxyz")), starter()
    frame = to_frame(classifier.tag_many(texts), texts.index)
    assert (frame.label["w"], frame.reason["z"]) == ("售后/退款", "novel")
    assert frame.candidates["x"][0]["label"] == "物流/延误"
    assert [*to_frame(classifier.tag_many(STARTER))] == [*to_frame([])] == [*frame]


def test_the_missing_extra_is_named():
    script = "import sys; sys.modules['sklearn'] = None; import knnstream.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs the extra 'sklearn'" in done.stderr


def test_an_unsure_model_still_predicts_its_best_candidate():
    model = TextClassifier().fit(*requests(12, 0, list("abcd")))
    texts, _ = requests(300, 1, list("abcdefgh"))
    pairs = zip(model.predict(texts), model.classifier_.tag_many(texts), strict=True)
    assert all(x.candidates[0].label == str(model._numbers[y]) for y, x in pairs if x.candidates)
