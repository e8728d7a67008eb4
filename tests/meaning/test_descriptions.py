"""Categories that are given by a name or a description, before they have examples."""

import pytest

from knnstream import Classifier
from knnstream.errors import InputError, SettingsError
from tests.encoders import build_encoder
from tests.texts import corpus, topic_texts

DESCRIBED = {
    "售后/退款": "退款没有到账，申请退钱",
    "物流/延误": "快递没有更新，包裹太慢",
    "lost_card": None,
}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return build_encoder(tmp_path_factory.mktemp("encoder"))


def sizes(classifier):
    return {each.label: each.total for each in classifier.categories()}


def test_without_an_encoder_the_words_of_a_name_and_a_description_count():
    classifier = Classifier(descriptions=DESCRIBED)
    results = classifier.tag_many(
        ["申请退款", "快递太慢", "I lost my card", "量子纠缠实验"], explain=True
    )
    assert [each.label for each in results] == [*DESCRIBED, None]
    assert not any(each.neighbors for each in results)
    assert len(classifier) == 0
    assert sizes(classifier) == dict.fromkeys(
        ["lost_card", "售后", "售后/退款", "物流", "物流/延误"], 0
    )


def test_listed_names_count_only_with_an_encoder(encoder):
    listed = ["refund", "delivery", "password"]
    assert Classifier(categories=listed).tag_one("refund").label is None
    assert (
        Classifier(categories=listed, encoder=encoder).tag_one("parcel courier").label == "delivery"
    )


def test_examples_take_over_from_a_misleading_description():
    classifier = Classifier(descriptions={"a": topic_texts("b", 1, seed=9)[0]})
    classifier.learn_many(*corpus(["a", "b"], 20))
    assert {each.label for each in classifier.tag_many(topic_texts("b", 50, seed=1))} == {"b"}


def test_a_description_does_not_overrule_an_example_with_its_words():
    classifier = Classifier()
    classifier.learn_one("lost card", "cards", id="1")
    model = classifier.model
    model.reconfigure(model.settings.updated({"descriptions": DESCRIBED}))
    assert classifier.tag_one("lost card").label == "cards"
    model.rebuild()
    assert classifier.tag_one("lost card").label == "cards"
    classifier.forget("1")
    assert classifier.tag_one("lost card").label == "lost_card"


@pytest.mark.parametrize("with_example", [False, True])
def test_a_description_follows_a_rename_and_a_merge(with_example):
    classifier = Classifier(descriptions=DESCRIBED)
    if with_example:
        classifier.learn_one("钱还没退回来", "售后/退款")
    classifier.rename("售后", "服务")
    assert classifier.tag_one("申请退款").label == "服务/退款"
    classifier.merge("服务/退款", "物流/延误")
    for _ in range(2):
        assert [each.label for each in classifier.tag_many(["申请退款", "快递太慢"])] == [
            "物流/延误"
        ] * 2
        classifier.model.rebuild()
    assert [*sizes(classifier)] == ["lost_card", "物流", "物流/延误"]


def test_a_description_goes_with_the_setting_and_not_with_the_examples(tmp_path):
    classifier = Classifier(descriptions=DESCRIBED)
    classifier.learn_one("钱还没退回来", "售后/退款")
    classifier.delete("售后/退款")
    assert classifier.tag_one("申请退款").label == "售后/退款"
    with pytest.raises(InputError, match="take it out of the config"):
        classifier.delete("售后/退款")
    classifier.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model", descriptions={}).tag_one("申请退款").label is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"descriptions": {"a": "x"}, "categories": ["b"]}, "not in model.categories"),
        ({"descriptions": {"a": "x", " a": "y"}}, "described twice"),
        ({"descriptions": {"a": "x" * 2001}}, "model.descriptions"),
        ({"descriptions": ["a"]}, "model.descriptions"),
    ],
)
def test_a_bad_description_is_named(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Classifier(**settings)
