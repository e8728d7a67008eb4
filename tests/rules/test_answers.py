"""What rules do to results, and what they leave alone."""

import pickle

from knnstream import Classifier
from tests.daemon.deployment import LESSONS

RULES = [
    {"name": "hotline", "words": ["12315"], "label": "投诉 / 热线"},
    {"pattern": "律师函?", "label": "法务"},
]


def taught(**settings):
    classifier = Classifier(**settings)
    for lesson in LESSONS:
        classifier.learn_one(lesson["text"], lesson["label"], lesson["id"])
    return classifier


def test_the_first_rule_decides_and_the_models_candidates_stay():
    text = "退款什么时候到账，不然发律师函，打12315"
    ruled, plain = taught(rules=RULES).tag_one(text), taught().tag_one(text)
    assert (ruled.status, ruled.labels, ruled.confidence) == ("known", ["投诉/热线"], 1)
    assert (ruled.rule, ruled.reason, plain.rule) == ("hotline", None, None)
    assert ruled.candidates == plain.candidates != []


def test_other_texts_are_answered_as_without_rules():
    texts = ["退款多久能到账", "量子纠缠", ""]
    assert taught(rules=RULES).tag_many(texts) == taught().tag_many(texts)


def test_with_several_labels_every_rule_adds_its_own():
    rules = [{"words": "到账", "label": "财务"}, {"words": "退款", "label": "售后/退款"}]
    rules += [{"words": "快递", "label": "物流"}]
    classifier = taught(rules=rules, multi_label=True)
    assert classifier.tag_one(LESSONS[0]["text"]).labels == ["财务", "售后/退款"]
    assert classifier.tag_one(LESSONS[1]["text"]).labels == ["物流", "物流/延误"]


def test_a_rule_needs_no_example_teaches_nothing_and_clusters_nothing():
    texts = [f"直播间抽奖中奖了怎么兑奖，第{n}次问，再不理就找律师" for n in range(20)]
    ruled, plain = taught(rules=RULES), taught()
    assert {result.rule for result in ruled.observe_many(texts)} == {"律师函?"}
    plain.observe_many(texts)
    assert plain.model.counts().novel_clusters > 0 == ruled.model.counts().novel_clusters
    assert ruled.categories() == taught().categories()
    assert Classifier(rules=RULES).tag_one("12315").label == "投诉/热线"


def test_a_rule_follows_a_rename_and_is_saved_with_the_model(tmp_path):
    classifier = taught(rules=[{"words": "12315", "label": "售后/退款"}])
    classifier.rename("售后", "服务")
    assert pickle.loads(pickle.dumps(classifier)).tag_one("12315").label == "服务/退款"
    classifier.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model", rules=[]).tag_one("12315").rule is None
