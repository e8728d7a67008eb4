"""Further questions in the library: each is a model of its own behind the same door."""

import copy
import random

import msgspec
import pytest

from knnstream import Classifier
from knnstream.errors import InputError, SettingsError
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from tests.texts import corpus, topic_texts

REFUND, PARCEL = "Where is the refund for my order?", "The parcel has not moved for three days"
MOOD = {"mood": {"closed": True}}


@pytest.fixture
def classifier():
    return Classifier(questions=MOOD)


def stored(classifier, question=None):
    return {each.id: each.labels[0] for each in classifier.search(question=question)}


def send(classifier, *records):
    parser = Parser(model=classifier.model.settings)
    return classifier._pipeline.process([parser.parse_fields(each) for each in records])


def reviews(count, seed):
    """Texts with a topic and a mood, which different words tell."""
    texts, topics = corpus(["refund", "parcel", "login"], count // 3, seed)
    moods = random.Random(seed).choices(["glad", "cross"], k=len(texts))
    words = (topic_texts(mood, 1, n + seed, own=2, shared=0)[0] for n, mood in enumerate(moods))
    return [f"{text} {more}" for text, more in zip(texts, words, strict=True)], topics, moods


def test_each_question_answers_as_a_model_of_its_own_would(classifier):
    texts, topics, moods = reviews(150, seed=0)
    records = [{"text": text, "label": topic} for text, topic in zip(texts, topics, strict=True)]
    send(classifier, *(x | {"mood": moods[n]} if n % 3 else x for n, x in enumerate(records)))
    classifier._pipeline.settle()
    topic_alone, mood_alone = Classifier(), Classifier(closed=True)
    topic_alone.learn_many(texts, topics)
    mood_alone.learn_many(*([x for n, x in enumerate(xs) if n % 3] for xs in (texts, moods)))

    asked, _, truths = reviews(60, seed=1000)
    results = classifier.tag_many(asked)
    for question, alone in ("", topic_alone), ("mood", mood_alone):
        expected = [each.as_answer() for each in alone.tag_many(asked)]
        assert [each.of(question).as_answer() for each in results] == expected
    assert [each.answers["mood"].label for each in results] == truths
    assert [each.label for each in classifier.tag_many(asked, question="mood")] == truths


def test_a_result_has_answers_only_where_there_are_further_questions(classifier):
    assert b"answers" not in msgspec.json.encode(Classifier().tag_one(REFUND))
    classifier.learn_one(REFUND, "cross", question="mood")
    result = msgspec.to_builtins(classifier.tag_one(REFUND))
    assert (result["status"], result["answers"]["mood"]["label"]) == ("unknown", "cross")
    assert {"status", "label", "confidence", "candidates"} < result["answers"]["mood"].keys()


def test_a_label_leaves_the_other_questions_alone_and_finds_their_text(classifier):
    classifier.learn_one(REFUND, "refund", 1)
    classifier.learn_one(PARCEL, "cross", 2, question="mood")
    classifier.relabel(1, "glad", question="mood")
    classifier.relabel(2, "parcel")
    classifier.relabel(1, "cross", question="mood")
    assert stored(classifier) == {"1": "refund", "2": "parcel"}
    assert stored(classifier, "mood") == {"1": "cross", "2": "cross"}
    assert classifier.show(1, question="mood").text == REFUND


def test_a_text_is_saved_once_and_a_forget_erases_it_from_all(classifier):
    def copies():
        return dict(classifier.model.saved().sections())["data"].count(REFUND.encode())

    send(classifier, {"id": 1, "text": REFUND, "label": "refund", "mood": "cross"})
    classifier.learn_one(PARCEL, "glad", 2, question="mood")
    assert copies() == 1
    loaded = copy.copy(classifier)
    assert loaded.model.digest() == classifier.model.digest()
    assert [each.text for each in loaded.search(question="mood")] == [PARCEL, REFUND]
    classifier.relabel(1, "glad", question="mood")
    assert classifier.forget(1) and classifier.forget(2) and not classifier.forget(2)
    assert copies() == 0 and not stored(classifier, "mood")


def test_a_bad_answer_refuses_the_whole_message():
    classifier = Classifier(questions={"mood": {"categories": ["glad", "cross"]}})
    outcome = send(classifier, {"text": REFUND, "label": "refund", "mood": "furious"})
    assert "'furious' is not in model.questions.mood.categories" in str(outcome.refused[0])
    assert len(classifier) == 0
    with pytest.raises(InputError, match=r"no question 'urgency': model\.questions has mood"):
        classifier.learn_one(REFUND, "high", question="urgency")


def test_one_message_is_one_change_and_an_undo_reaches_every_question(classifier):
    first = {"id": 1, "text": REFUND, "label": "refund", "mood": "glad"}
    send(classifier, first, {"id": 1, "label": "parcel", "mood": "cross", "labelled_by": "new"})
    latest = classifier.history(by="new")
    assert [(x.question, x.labels) for x in latest] == [("", ("parcel",)), ("mood", ("cross",))]
    assert latest[0].id == latest[1].id
    assert classifier.undo(by="new", question="mood").to_restore == 1
    assert (stored(classifier), stored(classifier, "mood")) == ({"1": "parcel"}, {"1": "glad"})
    classifier.undo(*{each.id for each in classifier.history(1)})
    assert not stored(classifier) and not stored(classifier, "mood")


def test_curation_and_rules_keep_to_their_question():
    rules = [{"words": ["lawyer"], "label": "other"}]
    classifier = Classifier(questions={"mood": {"rules": rules}})
    send(classifier, {"id": 1, "text": REFUND, "label": "other", "mood": "other"})
    classifier.rename("other", "cross", question="mood")
    assert (stored(classifier), stored(classifier, "mood")) == ({"1": "other"}, {"1": "cross"})
    result = classifier.tag_one("my lawyer will call")
    assert (result.rule, result.answers["mood"].label) == (None, "cross")
    classifier.undo(classifier.history()[0].id)
    assert stored(classifier, "mood") == {"1": "other"}
    classifier.delete("other", question="mood")
    assert (stored(classifier), stored(classifier, "mood")) == ({"1": "other"}, {})


def test_a_split_of_a_further_question_places_its_examples(classifier):
    texts, halves = corpus(["glad", "cross"], 10)
    classifier.learn_many(texts, ["any"] * 20, range(20), question="mood")
    classifier.split("any", ["glad", "cross"], question="mood")
    for id in range(8):
        classifier.relabel(id, halves[id], question="mood")
    assert stored(classifier, "mood") == {str(id): half for id, half in enumerate(halves)}


def test_messages_that_answer_only_a_further_question_still_found_categories(classifier):
    send(classifier, *({"text": text, "mood": "glad"} for text in topic_texts("storm", 20)))
    assert [each.kind for each in classifier.categories()] == ["discovered"]
    assert [each.label for each in classifier.categories(question="mood")] == ["glad"]


def test_how_a_stream_is_cut_changes_nothing():
    settings, rng = ModelSettings().updated({"questions": MOOD}), random.Random(0)
    records = []
    for number, (text, topic, mood) in enumerate(zip(*reviews(450, seed=2), strict=True)):
        earlier = rng.randrange(number + 1)
        given = [{}, {}, {"label": topic}, {"mood": mood}, {"label": topic, "mood": mood}]
        records.append({"id": number, "text": text, **rng.choice(given)})
        records += rng.sample(
            [{"id": earlier, "mood": mood}, {"id": earlier, "forget": True}], number % 7 == 0
        )

    def run(size):
        pipeline, parser = Pipeline(Replica.scratch(Model(settings))), Parser(model=settings)
        batches = (records[at : at + size] for at in range(0, len(records), size))
        outcomes = [pipeline.process([*map(parser.parse_fields, each)]) for each in batches]
        return [result for each in outcomes for result in each.results], pipeline.model.digest()

    assert run(1) == run(37) == run(1000)


@pytest.mark.parametrize(
    ("questions", "problem"),
    [
        ({"label": {}}, "'label' cannot name a question"),
        ({"a b": {}}, "'a b' cannot name a question"),
        ({"mood": {"encoder": "x"}}, "model.questions.mood.encoder: all questions share this key"),
        ({"mood": {"closd": True}}, "model.questions.mood.closd: unknown key; did you mean"),
        ({"mood": {"rules": [{"label": "x"}]}}, "model.questions.mood.rules[0]: a rule needs"),
        ({"mood": ["glad"]}, "model.questions.mood: Expected `object`"),
        (["mood"], "model.questions: Expected `object`"),
    ],
)
def test_a_wrong_setting_is_named(questions, problem):
    with pytest.raises(SettingsError) as refusal:
        Classifier(questions=questions)
    assert problem in str(refusal.value)
