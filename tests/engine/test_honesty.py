"""Answers stay honest whichever messages get labelled, in whatever order, and from few examples."""

import random

import numpy as np
import pytest
from msgspec import msgpack

from knnstream import Classifier
from knnstream.text.cleaning import clean
from tests.texts import SHARED, corpus, made_up_words, requests, starter

LABELS = [f"topic{number}" for number in range(8)]
FOOTER = "\nAcme Widgets values your privacy.\nConsider the planet before printing this note."


def hard_corpus(each, seed):
    """Each text has one word of its topic, and a fifth also have one of a random topic."""
    texts, labels = corpus(LABELS, each, seed, own=1, shared=5)
    for place in range(0, len(texts), 5):
        texts[place] += " " + made_up_words(labels[place - 1], 10)[place % 7]
    return texts, labels


def figures(classifier, texts, labels):
    """The shares of right labels and right best candidates, and the mean confidence."""
    results = classifier.tag_many(texts)
    best = [result.candidates[0] for result in results]
    return (
        np.mean([each.label == label for each, label in zip(results, labels, strict=True)]),
        np.mean([each.label == label for each, label in zip(best, labels, strict=True)]),
        np.mean([each.confidence for each in best]),
    )


def assert_honest(classifier):
    given, best, confidence = figures(classifier, *hard_corpus(100, seed=9))
    assert given > best - 0.06 > 0.7
    assert confidence == pytest.approx(best, abs=0.08)


@pytest.mark.parametrize(
    "is_labelled",
    [
        lambda result, label: result.label != label,
        lambda result, label: result.confidence < 0.7,
    ],
    ids=["mistakes", "doubts"],
)
def test_labels_picked_by_their_answers_neither_silence_nor_mislead(is_labelled):
    classifier = Classifier()
    classifier.learn_many(*hard_corpus(100, seed=0))
    for text, label in zip(*hard_corpus(500, seed=1), strict=True):
        if is_labelled(classifier.tag_one(text), label):
            latest = classifier.learn_one(text, label)
    assert len(classifier) > 1000
    assert not classifier.model.is_fair(latest)
    assert_honest(classifier)

    latest = classifier.learn_many(*hard_corpus(20, seed=2))[-1]
    assert classifier.model.is_fair(latest)


def test_examples_sorted_by_label_give_honest_answers():
    classifier = Classifier()
    texts, labels = hard_corpus(200, seed=0)
    labels, texts = zip(*sorted(zip(labels, texts, strict=True), key=lambda x: x[0]), strict=True)
    classifier.learn_many(texts, labels)
    assert_honest(classifier)


def test_answers_stay_honest_after_most_examples_are_forgotten():
    classifier = Classifier()
    for id in classifier.learn_many(*hard_corpus(400, seed=0))[:2400]:
        classifier.forget(id)
    assert_honest(classifier)


def test_with_few_examples_min_confidence_decides_what_is_answered():
    texts, labels = corpus(LABELS, 10, own=1, shared=5)
    probes = corpus(LABELS, 30, seed=1, own=1, shared=5)[0]
    answered = []
    for least in (0, 0.8):
        classifier = Classifier(min_confidence=least, margin=0)
        classifier.learn_many(texts, labels)
        answered.append(np.mean([each.label is not None for each in classifier.tag_many(probes)]))
    assert answered[0] > 0.85
    assert answered[1] < 0.7


SUPPORT = {
    "refund": "refund my order; money back please; charged two times, refund one; my refund;"
    " refund the double charge; can I get a refund; refund for the broken item; return my payment",
    "login": "I cannot log in; password rejected; account locked; the login page shows an error;"
    " I forgot my password; no code arrives; cannot sign in; nothing happens when I log in",
    "invoice": "send the invoice; I need a VAT invoice; wrong address on the invoice; a receipt;"
    " download my invoice; add my tax number; invoice for March is missing; change billing details",
    "thanks": "thanks a lot; that worked; great, thanks; thank you for everything; many thanks;"
    " all good now; perfect, that solved it; cheers, it works",
    "delivery": "where is my parcel; my order has not arrived; tracking has not moved; it is late;"
    " delivered to the wrong house; when will it ship; the courier never came; delivery is slow",
}


def test_a_small_model_does_not_know_a_text_by_an_everyday_word():
    rows = [(text, label) for label, texts in SUPPORT.items() for text in texts.split("; ")]
    classifier = Classifier()
    classifier.learn_many(*zip(*random.Random(0).sample(rows, len(rows)), strict=True))
    strangers = classifier.tag_many(["Two things.", "One more thing.", "Good morning everyone."])
    assert [each.status for each in strangers] == ["unknown"] * 3
    assert classifier.tag_one("parcel lost").label == "delivery"


def test_confidence_grows_with_a_model_that_learns_only_from_its_mistakes():
    labels, classifier = [f"topic{number}" for number in range(60)], Classifier()

    def with_slips(count, seed):  # As in real data, some labels are wrong.
        (texts, true), rng = requests(count, seed, labels), random.Random(seed)
        return texts, [rng.choice(labels) if rng.random() < 0.06 else each for each in true]

    classifier.learn_many(*with_slips(200, 0))
    for text, label in zip(*with_slips(5000, 1), strict=True):
        if classifier.tag_one(text).candidates[0].label != label:
            classifier.learn_one(text, label)
    _, best, confidence = figures(classifier, *with_slips(2000, 2))
    assert confidence == pytest.approx(best, abs=0.08)


def test_an_unknown_result_says_why():
    results = starter(min_confidence=0.99).tag_many(["……", "量子纠缠实验", "退款了，快递没有"])
    assert [each.reason for each in results] == ["blank", "novel", "unsure"]
    assert starter().tag_one("退款多久能到账").reason is None


def test_min_confidence_holds_with_one_example_a_category():
    assert starter().tag_one("什么时候开门营业").reason == "novel"
    assert starter(min_confidence=0).tag_one("什么时候开门营业").label == "售后/退款"


def test_the_traffic_shows_what_a_lone_category_is_not():
    def mixed(topic, seed):  # A topic has many words, and most are shared.
        rng, words = random.Random(seed), made_up_words(topic, 150)
        return [" ".join(rng.sample(words, 2) + rng.sample(SHARED, 6)) for _ in range(400)]

    def known(texts):
        return np.mean([each.status == "known" for each in classifier.tag_many(texts)])

    classifier = Classifier(discovery={"mode": "off"})
    classifier.learn_many(mixed("ours", 0), ["ours"] * 400)
    before = known(mixed("topic1", 20))
    traffic = [mixed(topic, seed) for seed, topic in enumerate(["ours", *LABELS[:4]], 1)]
    classifier.observe_many([text for texts in zip(*traffic, strict=True) for text in texts])
    assert known(mixed("topic1", 20)) < before - 0.1
    assert known(mixed("ours", 20)) > 0.9


def test_a_footer_neither_silences_nor_forms_a_category():
    classifier = Classifier()
    classifier.learn_many(*corpus(LABELS, 100))
    texts, labels = corpus(LABELS, 20, seed=1)
    signed = [text + FOOTER for text in texts]
    assert figures(classifier, signed, labels)[0] > 0.9  # Its sentences are novel.
    strangers = [" ".join(made_up_words(seed, 4)) for seed in range(60)]
    classifier.observe_many([text + FOOTER for text in strangers + corpus(LABELS, 30, seed=2)[0]])
    assert figures(classifier, signed, labels)[0] > 0.9
    assert {each.kind for each in classifier.categories()} == {"taught"}

    classifier.learn_one(signed[0], "corrected")
    assert [each.label for each in classifier.tag_many([signed[0], texts[0]])] == ["corrected"] * 2


@pytest.mark.parametrize("ending", ["Host %s", "Reported by host %s in the western region"])
def test_templates_that_recur_in_the_traffic_can_be_taught(ending):
    templates = {
        "disk": "Disk almost full. Free some space. " + ending,
        "load": "Load too high. Check running jobs. " + ending,
        "expiry": "Certificate expires soon. Renew it today. " + ending,
    }
    hosts = made_up_words("host", 12)
    classifier = Classifier()
    classifier.observe_many([text % host for host in hosts for text in templates.values()])
    for host in hosts[:3]:
        classifier.learn_many([text % host for text in templates.values()], list(templates))
    for host in hosts:
        results = classifier.tag_many([text % host for text in templates.values()])
        assert [each.label for each in results] == list(templates)


def test_copies_come_back_in_turn_after_their_footer_has_become_boilerplate():
    classifier = starter()
    text = "my card is lost and gone." + FOOTER
    classifier.learn_many([text] * 3, ["a", "b", "c"], ["a", "b", "c"])
    classifier.learn_many(["my card is lost and gone."] * 2, ["bare"] * 2, ["d", "e"])
    classifier.observe_many([" ".join(made_up_words(seed, 4)) + FOOTER for seed in range(9)])
    for forgotten, label in [("c", "b"), ("b", "a")]:
        classifier.forget(forgotten)
        assert classifier.tag_one(text).label == label
        assert classifier.tag_one("my card is lost and gone.").label == "bare"


def test_a_footer_seen_before_the_first_label_is_not_learned():
    classifier = Classifier()
    classifier.observe_many([text + FOOTER for text in corpus(LABELS, 5, seed=2)[0]])
    texts, labels = corpus(LABELS, 5)
    classifier.learn_many([text + FOOTER for text in texts], labels)
    assert set(map(clean, classifier.model.engine._scorer.slots.shortened.values())) == set(texts)


def test_templates_are_clustered_by_their_wording_and_not_by_what_fills_them():
    openings = ["Disk almost full. Free space. ", "Load too high. Check jobs. ", "No link. Retry. "]
    texts = [openings[n % 3] + host for n, host in enumerate(made_up_words("host", 36))]
    clusters = [each.cluster for each in Classifier().observe_many(texts)]
    assert clusters[-3:] == clusters[3:6]
    assert len(set(clusters[-3:])) == 3


def test_a_forget_reaches_the_sample_of_the_traffic():
    classifier = starter(discovery={"mode": "off"})
    classifier.observe_one("我的电话是什么，请回电", id="private")
    assert classifier.model.holds("private")
    assert classifier.forget("private")
    assert not classifier.model.traffic.counts.any()
    assert b"private" not in msgpack.encode(classifier.model.saved().record.traffic)
