"""`model.fields` in the library: as evidence, for rules, and among the examples."""

import pickle
import random

import pandas as pd
import pytest

from knnstream import Classifier
from knnstream.errors import InputError, SettingsError
from knnstream.model.taxonomy import Taxonomy
from knnstream.side_fields import fields_in
from tests.texts import corpus, requests, topic_texts

LABELS = [f"topic{number}" for number in range(12)]
CANCEL = "please cancel it today"


def rows(count, seed, field):
    texts, labels = requests(count, seed, LABELS)
    rng = random.Random(seed)
    values = [field(label, rng) for label in labels]
    return pd.DataFrame({"text": texts, "shop": values, "email": "a@example.com"}), labels


def accuracy(field, **settings):
    classifier = Classifier(fields=["shop"], **settings)
    classifier.learn_many(*rows(100, 1, field))
    frame, labels = rows(600, 2, field)
    answers = (each.candidates[0].label for each in classifier.tag_many(frame))
    return sum(map(str.__eq__, answers, labels)) / len(labels)


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_informative_field_helps_and_a_useless_one_costs_nothing(multi_label):
    alone = accuracy(lambda *_: None, multi_label=multi_label)
    assert accuracy(lambda x, _: LABELS.index(x) % 4, multi_label=multi_label) > alone + 0.03
    for values in (3, 40):
        useless = accuracy(lambda _, rng, n=values: rng.randrange(n), multi_label=multi_label)
        assert useless == pytest.approx(alone, abs=0.015)


def cancellations():
    classifier = Classifier(fields=["product"])
    for label in ("card", "loan"):
        texts = [{"text": each, "product": label} for each in topic_texts(label, 40)]
        classifier.learn_many(texts, [label] * 40)
        classifier.learn_one({"text": CANCEL, "product": label}, label)
    return classifier


def test_one_text_has_other_labels_with_other_fields():
    classifier = pickle.loads(pickle.dumps(cancellations()))
    assert len(classifier) == 82
    for text in (CANCEL, f"{CANCEL} now"):
        for label in ("card", "loan"):
            assert classifier.tag_one({"text": text, "product": label.upper()}).label == label


def test_an_example_decides_its_own_text_against_the_field():
    classifier, odd = cancellations(), {"text": "an odd one", "product": "card"}
    classifier.learn_one(odd, "loan")
    assert classifier.tag_one(odd).label == "loan"


def test_fields_are_no_words():
    classifier = cancellations()
    assert classifier.tag_one({"text": "", "product": "card"}).reason == "blank"
    assert classifier.tag_one({"text": "量子纠缠", "product": "card"}).reason == "novel"
    storm = [{"text": each, "product": "umbrella"} for each in topic_texts("storm", 20)]
    found = classifier.model.category(classifier.observe_many(storm)[-1].label)
    assert "umbrella" not in str([found.name, found.keywords])


def test_only_the_named_fields_are_stored_and_another_value_is_an_edit():
    classifier = Classifier(fields=["tags", "user.tier"])
    message = {"title": "Hi", "text": "late", "tags": ["a", None, 7.0], "user": {"phone": "555"}}
    classifier.learn_one(message, "x", id=1)
    assert fields_in(classifier.show(1).title) == {"tags": "a | 7"}
    classifier.learn_one(message | {"tags": "NULL", "user": {"tier": "very\nimportant"}}, "x", id=1)
    [example] = classifier.search()
    assert fields_in(example.title) == {"user.tier": "very important"}


def test_the_counts_follow_every_change():
    classifier = Classifier(fields=["shop"])
    ids = classifier.learn_many(*rows(200, 1, lambda _, rng: rng.randrange(60)))
    classifier.merge(LABELS[0], LABELS[1])
    classifier.rename(LABELS[2], "other")
    classifier.relabel(ids[0], ["other", "more"])
    classifier.split(LABELS[3], ["left", "right"])
    classifier.delete(LABELS[4])
    taxonomy = classifier.model.taxonomy
    assert taxonomy.field_counts == Taxonomy(taxonomy.examples.values()).field_counts != {}
    for id in ids:
        classifier.forget(id)
    assert taxonomy.field_counts == {}


def test_a_field_that_is_no_longer_named_no_longer_counts(tmp_path):
    cancellations().save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model", fields=[])
    assert classifier.tag_one(CANCEL).confidence >= 0.99  # It is a copy again.
    with pytest.raises(InputError, match="must be a string"):
        classifier.tag_one({"text": CANCEL, "product": "card"})


def test_rules_test_fields():
    rules = [
        {"label": "crash", "words": "closes", "when": {"channel": "app"}},
        {"label": "vip", "when": {"tier": ["Gold", "2"], "channel": "phone"}},
        {"label": "jeweller", "words": "gold"},
    ]
    classifier = Classifier(fields=["tier", "channel"], rules=rules)
    classifier.learn_many(*corpus(["a", "b"], 3))

    def rule(text, **fields):
        return classifier.tag_one({"text": text} | fields).rule

    assert rule("it closes", channel="App") == "closes channel=app"
    assert rule("it closes", channel="application") is rule("it opens", channel="app") is None
    for tier in ("gold", 2.0, "2.0", ["new", "gold"]):
        assert rule("hello", tier=tier, channel="phone") == "tier=Gold channel=phone"
    assert rule("hello", tier="gold") is None


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"fields": ["label"]}, "'label' is no path of a field beside the text"),
        ({"fields": ["channel, tier"]}, "is no path"),
        ({"fields": "channel"}, "write a list"),
        ({"rules": [{"label": "a", "when": {"tier": "x"}}]}, "list 'tier', which a rule tests"),
        ({"fields": ["a"], "rules": [{"label": "a", "when": {"a": []}}]}, "has no value"),
    ],
)
def test_a_wrong_setting_is_refused(settings, refusal):
    with pytest.raises(SettingsError, match=refusal):
        Classifier(**settings)


def test_an_array_in_a_frame_gives_several_values_as_a_list_does():
    classifier = Classifier(fields=["shop"], rules=[{"label": "north", "when": {"shop": "oslo"}}])
    frame = pd.DataFrame({"text": ["hello"], "shop": [pd.Series(["rome", "oslo"]).to_numpy()]})
    assert classifier.tag_many(frame)[0].label == "north"
