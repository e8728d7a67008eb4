"""Term vectors, on topics with so many words that a few examples hold hardly any of them."""

import copy
import random

import numpy as np
import pytest
from msgspec import msgpack

from knnstream import Classifier
from knnstream.engine import tuning
from knnstream.engine.traffic.graph import learn_vectors
from knnstream.events import Document, Forget, TermVectors
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.state.replica import Replica
from tests.texts import TOPICS, headlines, topic_texts

OTHER_TOPICS = ["cooking", "travel", "health", "cars"]


def taught(classifier, each=2, topics=TOPICS):
    classifier.learn_many(*headlines(each * len(topics), 1, topics))
    return classifier


def observed(texts):
    classifier = Classifier(discovery={"mode": "off"})
    classifier.observe_many(texts, map(str, range(len(texts))))
    return classifier


def accuracy(classifier, topics=TOPICS):
    texts, labels = headlines(400, 2, topics)
    results = classifier.tag_many(texts)
    return np.mean([each.label == label for each, label in zip(results, labels, strict=True)])


@pytest.fixture(scope="module")
def traffic():
    return observed(headlines(3000, 0)[0])


def test_unlabelled_messages_make_few_examples_enough_in_either_order(traffic):
    assert accuracy(taught(Classifier())) < 0.4
    assert accuracy(taught(copy.copy(traffic))) > 0.9
    later = taught(Classifier())
    later.observe_many(headlines(3000, 0)[0])
    assert accuracy(later) > 0.9


def test_a_label_still_counts_at_once(traffic):
    classifier, [text] = taught(copy.copy(traffic), each=10), headlines(1, 5)[0]
    assert classifier.tag_one(text).label == TOPICS[0]
    classifier.learn_one(text, TOPICS[1])
    assert classifier.tag_one(text).label == TOPICS[1]


def test_topics_that_nobody_taught_are_declined_though_they_are_most_of_the_traffic(traffic):
    classifier = taught(copy.copy(traffic), each=30, topics=TOPICS[:1])
    assert accuracy(classifier, TOPICS[:1]) > 0.85
    others = classifier.tag_many(headlines(300, 2, TOPICS[1:])[0])
    assert np.mean([each.status == "known" for each in others]) < 0.1


def test_vectors_that_do_not_help_lose_their_say(traffic):
    """The labels go by one marker, and not by the topic."""
    markers = ["yes", "no", "maybe"]

    def marked(count, seed):
        labels = random.Random(seed).choices(markers, k=count)
        pairs = zip(headlines(count, seed)[0], labels, strict=True)
        return [f"{text} {label}" for text, label in pairs], labels

    def mistakes(classifier):
        classifier.learn_many(*marked(90, 1))
        texts, labels = marked(400, 2)
        pairs = zip(classifier.tag_many(texts), labels, strict=True)
        return sum(each.candidates[0].label != label for each, label in pairs)

    assert mistakes(copy.copy(traffic)) <= mistakes(Classifier()) + 2


@pytest.mark.parametrize("template", ["服务器暂时不可用", "订单 {} 已发货，请注意查收"])
def test_a_flood_of_one_text_spoils_nothing(template, monkeypatch):
    monkeypatch.setattr(tuning, "POOL_SIZE", 4000)
    flood = [template.format(number) for number in range(6000)]
    texts = headlines(3000, 0)[0]
    assert accuracy(taught(observed(texts[:1500] + flood + texts[1500:]))) > 0.9


def test_the_vectors_follow_traffic_that_moves(monkeypatch):
    monkeypatch.setattr(tuning, "POOL_SIZE", 4000)
    classifier = observed(headlines(12_000, 0)[0])
    assert classifier.model.traffic.offered < 5000  # It has stopped taking every message.
    classifier.observe_many(headlines(5000, 0, OTHER_TOPICS)[0])
    assert accuracy(taught(classifier, topics=OTHER_TOPICS), OTHER_TOPICS) > 0.9
    assert classifier.model.traffic.pool_size == 4000


def test_a_model_with_many_examples_keeps_no_vectors(monkeypatch, traffic):
    monkeypatch.setattr(tuning, "POOL_SIZE", 100)
    classifier = taught(copy.copy(traffic), each=30)
    classifier.observe_many(headlines(600, 3)[0])
    assert not classifier.model.saved().record.traffic.vectors.messages


def test_a_forget_takes_back_all_that_a_message_gave(traffic, tmp_path):
    classifier = taught(copy.copy(traffic))
    classifier.observe_many(headlines(2000, 3)[0], [f"private-{n}" for n in range(2000)])
    assert "private-7" in classifier.model.saved().record.traffic.vectors.messages
    assert all(classifier.forget(f"private-{n}") for n in range(2000))
    assert b"private" not in msgpack.encode(classifier.model.saved().record.traffic)
    asked = [Document("", text) for text in headlines(50, 3)[0]]
    afresh = copy.copy(classifier).model.engine.embeddings(asked)
    assert afresh.any()
    assert (classifier.model.engine.embeddings(asked) == afresh).all()


def test_the_sample_keeps_no_order_of_words():
    [sketch] = Model().engine.sketches([Document("", "my card was stolen at the station")])
    terms = np.frombuffer(sketch.terms, "<u4").tolist()
    assert len(terms) > 7 and terms == sorted(terms)


def test_a_message_that_is_forgotten_while_vectors_are_made_stays_out_of_them(traffic):
    replica = Replica.scratch(copy.copy(traffic).model)
    vectors = replica.model.renewal()()
    assert "7" in vectors.messages
    replica.append([Forget("7"), vectors])
    assert replica.model.traffic.generation == vectors.generation
    assert not replica.model.holds("7")


def test_of_two_replicas_vectors_the_first_count(traffic):
    model = copy.copy(traffic).model
    model.apply([model.renewal()()])
    digest = model.digest()
    model.apply([TermVectors(model.traffic.generation)])
    assert model.digest() == digest


def test_a_copy_a_rebuild_and_a_merge_keep_the_vectors(traffic):
    classifier = taught(copy.copy(traffic), each=4)
    twin = copy.copy(classifier)
    for each in (classifier, twin):
        each.learn_many(*headlines(8, 4))
        each.merge(TOPICS[3], TOPICS[2])
    texts = headlines(100, 5)[0]
    assert twin.tag_many(texts) == classifier.tag_many(texts)
    merged = twin.tag_many(headlines(50, 2, TOPICS[3:])[0])
    assert {each.candidates[0].label for each in merged} == {TOPICS[2]}
    twin.model.rebuild()
    assert accuracy(twin, TOPICS[:3]) > 0.9


def test_batch_cuts_change_nothing():
    messages = [Message(Document(str(n), text)) for n, text in enumerate(headlines(800, 0)[0])]
    outcomes = []
    for size in (800, 37):
        pipeline = Pipeline(Replica.scratch(taught(Classifier()).model))
        cuts = range(0, len(messages), size)
        results = [r for at in cuts for r in pipeline.process(messages[at : at + size]).results]
        outcomes.append((results, pipeline.model.digest()))
    assert pipeline.model.traffic.generation > 1
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    "texts", [[], ["a b"], ["a b", "c d"], ["a b", "a b", "a c"], [f"a w{n}" for n in range(500)]]
)
def test_messages_with_next_to_nothing_in_common_give_usable_vectors(texts):
    model = Model()
    sketches = model.engine.sketches([Document(str(n), text) for n, text in enumerate(texts)])
    with np.errstate(invalid="raise", divide="raise"):
        model.apply([learn_vectors({each.id: each.terms for each in sketches}, 1)])
    classifier = Classifier.from_pipeline(Pipeline(Replica.scratch(model)))
    classifier.learn_many(["a b", "c d"], ["first", "second"])
    assert [each.label for each in classifier.tag_many(["a b", "c d"])] == ["first", "second"]


def test_vectors_keep_apart_the_subjects_that_share_their_commonest_words():
    """Each request has its firm's two words, which alone would gather all in one category."""
    texts, labels = headlines(3000, 0, size=40, words=3)
    requests = [f"{text} acme account" for text in texts]
    results = Classifier().observe_many(requests)
    found = {}
    for result, label in zip(results[1500:], labels[1500:], strict=True):
        if result.status == "discovered":
            found.setdefault(result.label, []).append(label)
    right = sum(max(map(each.count, TOPICS)) for each in found.values())
    assert right > 0.9 * sum(map(len, found.values())) > 500


def test_a_topic_that_is_newer_than_the_vectors_still_gathers(traffic):
    classifier = copy.copy(traffic)
    classifier.model.reconfigure(classifier.model.settings.updated({"discovery": {"mode": "auto"}}))
    pairs = zip(topic_texts("new", 60, shared=0), headlines(60, 7, words=2)[0], strict=True)
    texts = list(map(" ".join, pairs))
    assert len({each.label for each in classifier.observe_many(texts)[20:]} - {None}) == 1
    assert classifier.observe_one(texts[0] + " again").status == "discovered"
