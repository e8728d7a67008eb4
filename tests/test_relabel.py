import pytest

from knnstream import Classifier, InputError, SettingsError
from tests.pipeline.streams import TAUGHT

QUESTION = "退款多久能到账"


def taught(**options):
    classifier = Classifier(**options)
    for row in TAUGHT:
        classifier.learn_one(row["text"], row["label"], row["id"])
    return classifier


def test_an_example_and_an_observed_text_are_taught_by_id():
    classifier = taught()
    assert classifier.observe_one(QUESTION, id=17, title="请问").status == "known"
    classifier.relabel(17, ["财务", "催办"])
    classifier.relabel("b", "物流/丢件")
    example = classifier.model.examples["17"]
    assert (example.title, example.text, example.labels) == ("请问", QUESTION, ("财务", "催办"))
    assert classifier.model.examples["b"].labels == ("物流/丢件",)


def test_the_latest_text_of_an_id_is_taught():
    classifier = taught()
    classifier.observe_many([QUESTION, "快递三天没有更新了"], ids=["a2", "b"])
    classifier.learn_one("退款多久才能到账", "售后/退款", id="a2")
    for id in ("a2", "b"):
        classifier.relabel(id, "其他")
    examples = classifier.model.examples
    assert (examples["a2"].text, examples["b"].text) == ("退款多久才能到账", "快递三天没有更新了")


def test_a_text_that_is_too_old_or_forgotten_is_refused():
    classifier = taught(recent_texts=2)
    classifier.observe_many([QUESTION] * 3, ids=["old", "forgotten", "kept"])
    assert classifier.forget("forgotten")
    for id in ("old", "forgotten"):
        with pytest.raises(InputError, match="too old, was forgotten"):
            classifier.relabel(id, "其他")
    classifier.relabel("kept", "其他")
    assert len(classifier) == 4


def test_a_bad_label_or_limit_is_refused():
    with pytest.raises(InputError, match="reserved"):
        taught().relabel("a", "new-abcdef")
    with pytest.raises(SettingsError, match="recent_texts"):
        Classifier(recent_texts=-1)
