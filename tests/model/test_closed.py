"""`model.closed`: every text belongs to one of the categories."""

import json

import pytest

from knnstream import Classifier
from knnstream_daemon import connect
from tests.texts import corpus, requests, topic_texts

SIDES = ["good", "bad"]
# Each has a word of a category among many that no example has.
ODD = [f"{topic_texts('good', 1)[0].split()[0]} {text}" for text in topic_texts("storm", 30)]


def taught(**settings):
    classifier = Classifier(**settings)
    classifier.learn_many(*corpus(SIDES, 60))
    return classifier


def test_what_would_be_novel_gets_its_best_category_and_founds_none():
    usual, closed = taught(), taught(closed=True)
    assert {each.reason for each in usual.tag_many(ODD)} == {"novel"}
    for result in closed.observe_many(ODD):
        assert (result.status, result.label) == ("known", result.candidates[0].label)
    usual.observe_many(ODD)
    assert usual.model.counts().discovered == 1
    assert closed.model.counts().novel_clusters == 0


def test_a_text_without_any_evidence_is_unsure_and_one_without_words_blank():
    results = taught(closed=True).tag_many(["量子纠缠", " "])
    assert [(each.label, each.reason) for each in results] == [(None, "unsure"), (None, "blank")]


@pytest.mark.parametrize("examples", [6, 400])
def test_the_categories_have_all_the_confidence(examples):
    classifier = Classifier(closed=True)
    classifier.learn_many(*requests(examples, 1, SIDES))
    results = [r for r in classifier.tag_many(requests(200, 2, [*SIDES, "other"])[0]) if r.label]
    totals = [sum(c.confidence for c in r.candidates) for r in results if len(r.candidates) == 2]
    assert len(totals) > 20
    assert totals == pytest.approx([1] * len(totals), abs=1e-3)
    assert min(each.confidence for each in results) >= 0.5


def test_a_live_state_is_closed_and_opened_again(cli, tmp_path):
    state, config = str(tmp_path / "state.db"), tmp_path / "config.yaml"
    pairs = zip(*corpus(SIDES, 60), strict=True)
    rows = "\n".join(json.dumps({"text": text, "label": label}) for text, label in pairs)
    assert cli("learn", "-", "--state", state, stdin=rows).code == 0
    with connect(state) as live:
        for closed, reason in (("true", None), ("false", "novel")):
            config.write_text(f"model: {{closed: {closed}}}")
            assert cli("state", "configure", "-c", str(config), "--state", state).code == 0
            assert live.tag_one(ODD[0]).reason == reason
