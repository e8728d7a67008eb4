"""An id that comes again: with its text edited, or from a second producer."""

import pickle

import pytest

from knnstream import Classifier
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.pruning import remove
from knnstream.state.replica import Replica
from tests.texts import starter, topic_texts

REFUND = {"id": 1, "text": "退款什么时候到账", "label": "售后"}
PARCEL = {"id": 1, "text": "快递三天没有更新", "label": "物流"}


def stream(*records, model=None):
    model = model or Model()
    Pipeline(Replica.scratch(model)).process([Parser().parse_fields(each) for each in records])
    return model


def taught(model):
    return sorted((each.text, *each.labels) for each in model.examples.values())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("退款什么时候到账", "请问退款什么时候能到账？"),
        ("my card was declind", "My card was declined at the shop"),
        (
            "When will my refund arrive at last?",
            "When will my refund arrive at last? " + "So! " * 90,
        ),
    ],
)
def test_an_edit_replaces_its_example(before, after):
    model = stream(REFUND | {"text": before}, REFUND | {"text": after})
    assert taught(model) == [(after, "售后")]


def test_an_unrelated_text_takes_the_id_and_loses_nothing():
    model = stream(REFUND, PARCEL, {"id": 1, "label": "延误"})
    assert taught(model) == [(PARCEL["text"], "延误"), (REFUND["text"], "售后")]
    assert model.examples["1"].text == PARCEL["text"]


def test_two_producers_that_take_turns_keep_one_example_each():
    model = stream(REFUND, PARCEL, REFUND | {"label": "财务"}, PARCEL)
    assert taught(model) == [(PARCEL["text"], "物流"), (REFUND["text"], "财务")]


def test_a_forget_reaches_every_text_of_its_id_also_after_a_restart():
    classifier = Classifier()
    stream(REFUND, PARCEL, model=classifier.model)
    restarted = pickle.loads(pickle.dumps(classifier)).model
    assert taught(stream({"id": 1, "forget": True}, model=restarted)) == []


def test_pruning_removes_only_the_example_that_it_chose():
    model = stream(REFUND, PARCEL)
    remove(Replica.scratch(model), [model.examples["1"]])
    assert taught(model) == [(REFUND["text"], "售后")]


def test_unlabelled_texts_with_the_ids_of_examples_form_a_category_that_can_be_adopted():
    classifier = starter()
    classifier.learn_many(topic_texts("old", 30), ["old"] * 30, range(30))
    before = taught(classifier.model)
    label = classifier.observe_many(topic_texts("new", 30, shared=6), range(30))[-1].label
    members = len(classifier.model.members(label))
    classifier.rename(label, "new")
    assert len(classifier) == len(before) + members
    assert [each for each in taught(classifier.model) if each[1] != "new"] == before


@pytest.mark.parametrize(
    "template",
    [
        "<html><body><div class='ticket'><p>{}</p></div><footer>Help desk</footer></body></html>",
        "Dear team,\n\nI have been your customer for years. {}\n\nKind regards, and thank you",
    ],
)
@pytest.mark.parametrize(
    "texts", [(REFUND["text"], PARCEL["text"]), ("Where is my refund?", "I cannot log in at all")]
)
def test_a_shared_template_makes_no_edit(template, texts):
    assert len(stream(*(REFUND | {"text": template.format(text)} for text in texts)).examples) == 2
