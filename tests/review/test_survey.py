import copy

import msgspec
import pytest

from knnstream import Classifier
from knnstream.pipeline import Pipeline
from knnstream.review.survey import keep, surveying
from knnstream.state.replica import Replica
from knnstream.state.steps import finish
from tests.texts import corpus, topic_texts

LABELS = ["shop/refund", "shop/invoice", "login", "parcel"]


@pytest.fixture
def classifier():
    """Examples 0 to 4 have the wrong label."""
    texts, labels = corpus(LABELS, 40)
    given = [LABELS[LABELS.index(label) - 1] for label in labels[:5]] + labels[5:]
    classifier = Classifier()
    classifier.learn_many(texts[::-1], given[::-1], ids=range(159, -1, -1))
    classifier.true_labels = labels
    return classifier


def test_wrong_labels_are_found_with_the_right_ones_and_nothing_changes(classifier):
    digest = classifier.model.digest()
    found = classifier.suspects()
    assert {each.id: each.suggested for each in found} == {
        str(number): (classifier.true_labels[number],) for number in range(5)
    }
    assert all(other.labels == each.suggested for each in found for other in each.evidence)
    assert classifier.suspects(2) == found[:2]
    assert classifier.model.digest() == digest
    assert Classifier().suspects() == []


def test_a_kept_survey_holds_no_text_and_drops_what_is_dealt_with(classifier):
    model = classifier.model
    survey = finish(surveying(model))
    assert model.examples["0"].text.encode() not in msgspec.json.encode(survey)
    classifier.forget("0")
    classifier.relabel("1", classifier.true_labels[1])
    keep(Pipeline(Replica.scratch(model)), "2")
    classifier.rename("shop", "store")
    assert {each.id for each in survey.open_suspects(model)} == {"3", "4"}
    assert {each.id for each in copy.deepcopy(classifier).suspects()} == {"3", "4"}


def test_a_wrong_correction_is_a_suspect_again(classifier):
    keep(Pipeline(Replica.scratch(classifier.model)), "2")
    classifier.relabel("2", LABELS[LABELS.index(classifier.true_labels[2]) - 2])
    assert "2" in [each.id for each in classifier.suspects()]


def test_the_model_may_change_between_steps(classifier):
    steps = surveying(classifier.model)
    next(steps), next(steps)
    classifier.delete("shop")
    classifier.model.rebuild()
    found = finish(steps).open_suspects(classifier.model)
    assert all(each.suggested[0] in ("login", "parcel") for each in found)


def test_quality_shows_two_categories_that_cannot_be_told_apart():
    classifier = Classifier()
    classifier.learn_many(*corpus(["login", "parcel"], 30))
    classifier.learn_many(topic_texts("refund", 60), ["shop/refund", "shop/return"] * 30)
    survey = finish(surveying(classifier.model))
    shop, refund = survey.quality["shop"], survey.quality["shop/refund"]
    assert (shop.examples, shop.precision, shop.recall, shop.confused_with) == (60, 1, 1, None)
    assert (refund.recall < 0.75, refund.confused_with) == (True, "shop/return")
    assert 0.5 < survey.accuracy < 0.9
