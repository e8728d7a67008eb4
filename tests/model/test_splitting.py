import contextlib
import copy
import random
from collections import Counter

import pytest

from knnstream import Classifier, InputError, teacher
from knnstream.events import Assign
from knnstream.pruning import surplus
from knnstream_daemon import connect
from tests.encoders import build_encoder
from tests.texts import corpus, topic_texts

TOPICS = ["cards", "loans", "login", "parcel"]
TEXTS, TRUTHS = corpus(TOPICS, 30)
IDS = {topic: [str(n) for n, each in enumerate(TRUTHS) if each == topic] for topic in TOPICS}
MONEY = IDS["cards"] + IDS["loans"]
HALVES = ["cards", "loans"]


def taught(classifier=None, **settings):
    """Cards and loans are one category, money."""
    classifier = Classifier(**settings) if classifier is None else classifier
    labels = ["money" if each in HALVES else each for each in TRUTHS]
    classifier.learn_many(TEXTS, labels, range(len(TEXTS)), by="support")
    return classifier


def label_each(classifier, names=HALVES, count=2):
    for topic, name in zip(HALVES, names, strict=True):
        for id in IDS[topic][:count]:
            classifier.relabel(id, name, by="reviewer")


def labels(classifier, ids):
    return Counter(" ".join(classifier.model.examples[id].labels) for id in ids)


def answers(classifier, topic):
    return {each.label for each in classifier.tag_many(topic_texts(topic, 20, seed=1))}


def names(classifier):
    return {each.label: each.size for each in classifier.categories()}


def undo(classifier, kind):
    return classifier.undo(next(each.id for each in classifier.history() if each.kind == kind))


@pytest.fixture
def waiting():
    classifier = taught()
    classifier.split("money", HALVES)
    return classifier


@pytest.fixture
def placed(waiting):
    label_each(waiting)
    return waiting


def test_answers_stay_as_they_were_until_each_half_has_a_label(waiting):
    texts = [text for topic in TOPICS for text in topic_texts(topic, 5, seed=1)] + TEXTS
    pairs = zip(waiting.tag_many(texts), taught().tag_many(texts), strict=True)
    assert all(new.candidates == old.candidates for new, old in pairs)
    assert names(waiting) == {"money": 60, "cards": 0, "loans": 0, "login": 30, "parcel": 30}
    for id in IDS["cards"][:10]:
        waiting.relabel(id, "cards")
    assert answers(waiting, "loans") == {"money"}


def test_the_rest_are_placed_as_machine_labels(placed):
    assert names(placed) == dict.fromkeys(TOPICS, 30)
    assert [answers(placed, topic) for topic in TOPICS] == [{topic} for topic in TOPICS]
    sources = Counter(placed.model.examples[id].origin.source for id in MONEY)
    assert sources == {"person": 4, "machine": 56}
    assert [each.kind for each in placed.history()][:6] == ["label"] * 4 + ["split", "label"]


def test_placings_follow_a_correction_and_its_undo(waiting):
    for topic, name in zip(HALVES, HALVES[::-1], strict=True):
        waiting.learn_one(topic_texts(topic, 1, seed=2)[0], name, id=topic)
    assert labels(waiting, IDS["cards"]) == {"loans": 30}
    for topic in HALVES:
        waiting.relabel(topic, topic, by="reviewer")
    assert labels(waiting, IDS["cards"]) == {"cards": 30}
    waiting.undo(by="reviewer")
    assert labels(waiting, IDS["cards"]) == {"loans": 30}


def test_placings_go_back_when_a_half_loses_its_last_label(placed):
    for id in IDS["loans"][:2]:
        placed.forget(id)
    assert labels(placed, MONEY[:30] + IDS["loans"][2:]) == {"money": 56, "cards": 2}
    assert answers(placed, "loans") == {"money"}


def test_pruning_keeps_the_labels_that_placings_rest_on(placed):
    gone = surplus([*placed.model.examples.values()], placed.model.settings, keep=3)
    assert {each.origin.source for each in gone if each.id in MONEY} == {"machine"}


def test_placings_revise_no_answer():
    classifier = taught()
    classifier.learn_one("a teacher's", "money", id="t", by=teacher.NAME, source="machine")
    classifier.split("money", HALVES)
    assert {teacher.answerer(classifier.model.examples[id].origin) for id in ["t", *MONEY]} == {
        None
    }


def test_a_machine_may_choose_a_half_but_teaches_the_split_nothing(waiting):
    waiting.relabel(IDS["cards"][0], "cards", source="machine")
    waiting.relabel(IDS["loans"][0], "loans", source="machine")
    waiting.relabel(IDS["loans"][1], "login", source="machine")
    assert labels(waiting, MONEY) == {"money": 58, "cards": 1, "loans": 1}


def test_review_asks_for_the_examples_and_offers_the_halves(waiting):
    items = waiting.review(topic_texts("other", 50), limit=10)
    own = [each for each in items if each.id in MONEY]
    assert len(own) == 7
    for item in own:
        offered = [each.label for each in item.candidates]
        assert offered[:2] == HALVES
        assert "money" not in (*offered, *item.machine_labels)
    assert teacher.categories(waiting.model).keys() == set(TOPICS)


def test_undo_brings_back_labels_and_origins_and_later_labels_stand():
    classifier = taught()
    before = dict(classifier.model.examples)
    classifier.split("money", HALVES)
    label_each(classifier)
    summary = undo(classifier, "split")
    assert (summary.to_move, summary.changed_since) == (56, 4)
    assert labels(classifier, MONEY) == {"money": 56, "cards": 2, "loans": 2}
    classifier.undo(by="reviewer")
    assert dict(classifier.model.examples) == before
    assert answers(classifier, "cards") == {"money"}


def test_an_undo_by_author_sees_through_the_placings(placed):
    assert placed.undo(source="machine").examples == 0
    placed.undo(by="support")
    assert names(placed) == {"cards": 2, "loans": 2}


def test_a_later_label_with_the_old_name_is_placed_and_replaces_no_half(placed):
    placed.learn_one(topic_texts("loans", 1, seed=3)[0], "money", id="late", by="producer")
    placed.relabel(IDS["cards"][0], "money")
    assert names(placed) == dict.fromkeys(TOPICS, 30) | {"loans": 31}
    assert placed.model.examples[IDS["cards"][0]].origin.by == "reviewer"
    undo(placed, "split")
    late = placed.model.examples["late"]
    assert (late.labels, late.origin.by, late.origin.source) == (("money",), "producer", "person")


def test_other_labels_and_children_stay():
    classifier = taught()
    classifier.relabel(IDS["cards"][5], ["urgent", "money"])
    classifier.relabel(IDS["cards"][6], ["money", "loans"])
    classifier.relabel(IDS["cards"][7], "money/fraud")
    classifier.split("money", HALVES)
    label_each(classifier)
    assert [*labels(classifier, IDS["cards"][5:8])] == ["urgent cards", "loans", "money/fraud"]
    undo(classifier, "split")
    restored = ["urgent money", "money loans", "money/fraud"]
    assert [*labels(classifier, IDS["cards"][5:8])] == restored


@pytest.mark.parametrize("into", [["money", "loans"], ["money/cards", "money/loans"]])
def test_a_half_may_have_the_old_name_or_lie_below_it(into):
    classifier = taught()
    classifier.split("money", into)
    label_each(classifier, into)
    assert [answers(classifier, topic) for topic in HALVES] == [{name} for name in into]


def test_halves_that_have_examples_need_no_labels():
    classifier = taught()
    classifier.learn_many(topic_texts("cards", 200, seed=4), ["cards"] * 200)
    classifier.learn_many(topic_texts("loans", 2, seed=4), ["loans"] * 2)
    classifier.split("money", HALVES)
    assert (names(classifier)["cards"], names(classifier)["loans"]) == (230, 32)


def test_a_merged_name_can_be_split_off_again():
    classifier = Classifier()
    classifier.learn_many(TEXTS, TRUTHS, range(len(TEXTS)))
    classifier.merge("loans", "cards")
    classifier.split("cards", HALVES)
    label_each(classifier)
    assert names(classifier) == dict.fromkeys(TOPICS, 30)


def test_it_follows_a_rename_of_a_half(waiting):
    waiting.rename("loans", "credit")
    label_each(waiting)
    assert labels(waiting, IDS["loans"]) == {"credit": 30}


def test_halves_that_are_merged_count_as_one_until_that_is_undone(placed):
    placed.merge("loans", "cards")
    placed.learn_one(topic_texts("loans", 1, seed=3)[0], "money", id="late")
    assert names(placed)["cards"] == 61
    undo(placed, "merge")
    assert labels(placed, [*IDS["loans"], "late"]) == {"loans": 31}


def test_deleting_a_half_without_examples_lets_the_others_go_ahead():
    classifier = taught()
    classifier.split("money", [*HALVES, "typo"])
    label_each(classifier)
    assert names(classifier)["money"] == 56
    classifier.delete("typo")
    assert names(classifier) == dict.fromkeys(TOPICS, 30)


def test_a_half_can_be_split_in_its_turn():
    classifier = taught()
    classifier.merge("login", "money")
    classifier.split("money", ["bank", "login"])
    label_each(classifier, ["bank", "bank"])
    classifier.relabel(IDS["login"][0], "login")
    classifier.split("bank", HALVES)
    label_each(classifier)
    classifier.learn_one(topic_texts("loans", 1, seed=3)[0], "money")
    assert names(classifier) == dict.fromkeys(TOPICS, 30) | {"loans": 31}


def test_the_description_of_the_old_name_rests_until_an_undo():
    classifier = taught(descriptions={"money": "overdraft fees"})
    classifier.split("money", HALVES)
    label_each(classifier)
    assert "money" not in names(classifier)
    assert classifier.tag_one("money: overdraft fees").label != "money"
    undo(classifier, "split")
    assert classifier.tag_one("money: overdraft fees").label == "money"


def test_a_placing_whose_id_is_taken_still_follows(waiting):
    waiting.learn_one(topic_texts("parcel", 1, seed=5)[0], "parcel", id=IDS["cards"][9])
    label_each(waiting)
    assert names(waiting) == dict.fromkeys(TOPICS, 30) | {"parcel": 31}


def test_a_forgotten_placing_never_comes_back(placed, tmp_path):
    placed.forget(id := IDS["cards"][9])
    placed.save(tmp_path / "model")
    assert TEXTS[int(id)] not in repr(Classifier.load(tmp_path / "model").model.saved().record)
    undo(placed, "split")
    assert id not in placed.model.examples


def test_an_overtaken_round_of_placings_is_skipped(placed):
    stale = Assign(placed.model.splits[0].change.id, {IDS["cards"][9]: "loans"}, due_at=1)
    placed.model.apply([stale])
    assert labels(placed, IDS["cards"]) == {"cards": 30}


def test_it_works_beside_an_encoder(tmp_path):
    pytest.importorskip("onnxruntime")
    build_encoder(tmp_path)
    classifier = taught(encoder=str(tmp_path))
    classifier.split("money", HALVES)
    label_each(classifier, count=5)
    assert names(classifier) == dict.fromkeys(TOPICS, 30)


@pytest.mark.parametrize(
    ("label", "into", "cause"),
    [
        ("nothing", HALVES, "no category"),
        ("money", ["cards", " cards"], "two or more"),
        ("money", "cards", "must be a list"),
        ("money", ["cards", "a//b"], "empty level"),
        ("money", ["cards", "savings"], "not in model.categories"),
        ("loans", ["cards", "login"], "no examples of its own"),
    ],
)
def test_a_split_that_cannot_be_done_changes_nothing(label, into, cause):
    classifier = taught(categories=["money", *TOPICS])
    before = classifier.model.digest()
    with pytest.raises(InputError, match=cause):
        classifier.split(label, into)
    assert classifier.model.digest() == before


def test_a_category_that_waits_is_neither_split_again_nor_merged(waiting):
    for change in (
        lambda: waiting.split("money", ["a", "b"]),
        lambda: waiting.merge("money", "login"),
    ):
        with pytest.raises(InputError, match="has been split"):
            change()


@pytest.mark.parametrize("seed", range(12))
def test_any_changes_after_a_split_agree_on_replicas_and_can_all_be_undone(tmp_path, seed):
    rng, state = random.Random(seed), tmp_path / "state.db"
    with connect(state) as one, connect(state) as other:
        before = dict(taught(one).model.examples)
        known = {each.id for each in one.history()}
        one.split("money", HALVES)
        for step in range(40):
            it, pool = rng.choice([one, other]), ["money", "x", "y/z", *TOPICS, *HALVES]
            source, target, third = rng.choices(pool, k=3)
            with contextlib.suppress(InputError):
                match rng.randrange(12):
                    case 0:
                        it.rename(source, target)
                    case 1:
                        it.merge(source, target)
                    case 2:
                        it.split(source, [target, third])
                    case 3:
                        it.learn_one(topic_texts("cards", 1, seed=step + 9)[0], source)
                    case _:
                        it.relabel(rng.choice(MONEY), [source, target][: 1 + (step % 5 == 0)])
        assert len(one) == len(other)
        assert one.model.digest() == other.model.digest()
    with connect(state) as reopened:
        assert copy.deepcopy(reopened).model.digest() == one.model.digest()
        for change in reopened.history():
            if change.id not in known:
                reopened.undo(change.id)
        assert dict(reopened.model.examples) == before
