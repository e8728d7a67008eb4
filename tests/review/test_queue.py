import copy

import pytest

from knnstream import Classifier, InputError
from knnstream.errors import TryLater
from knnstream.events import Document, Forget
from knnstream.pipeline import Pipeline
from knnstream.review.accuracy import accuracy
from knnstream.review.queue import LEASE_SECONDS, ReviewQueue
from knnstream.state.replica import Replica
from tests.texts import corpus, topic_texts

LABELS = ["refund", "login", "invoice", "parcel"]


class Desk:
    """A queue on a classifier, with a clock that the test moves."""

    def __init__(self, texts=(), **options):
        self.classifier, self.now = Classifier(), 0.0
        self.replica = Replica.scratch(self.classifier.model)
        self.queue = ReviewQueue(Pipeline(self.replica), clock=lambda: self.now, **options)
        self.add(texts)

    def add(self, texts, first=0):
        self.queue.add(Document(str(number), text) for number, text in enumerate(texts, first))
        while self.queue.work():
            pass

    def take(self, who, count=1):
        return [item.id for item in self.queue.take(who, count)]


@pytest.fixture
def desk():
    return Desk(corpus(LABELS, 10)[0])


def test_people_are_handed_different_messages_and_keep_their_own(desk):
    first, second = desk.take("a", 15), desk.take("b", 30)
    assert len({*first, *second}) == 40
    assert desk.take("a", 15) == first
    assert desk.take("c") == []
    with pytest.raises(InputError, match="no longer waiting"):
        desk.queue.label("b", first[0], ["refund"])


def test_someone_who_is_away_loses_only_what_another_is_handed():
    desk = Desk(topic_texts("refund", 2))
    held = desk.take("away", 2)
    desk.now += LEASE_SECONDS + 1
    [taken] = desk.take("here")
    assert desk.take("away", 2) == [id for id in held if id != taken]


def test_a_skipped_message_goes_to_the_others():
    desk = Desk(topic_texts("refund", 1))
    desk.queue.skip("a", *desk.take("a"))
    assert (desk.take("a"), desk.take("b")) == ([], ["0"])
    with pytest.raises(InputError, match="someone else"):
        desk.queue.undo("a")


def test_undo_takes_labels_and_skips_back_in_turn(desk):
    first, second, third = desk.take("a", 3)
    desk.queue.label("a", first, ["x/ y", "z"])
    desk.queue.skip("a", second)
    assert desk.classifier.model.examples[first].labels == ("x/y", "z")
    assert [desk.queue.undo("a").id, desk.queue.undo("a").id] == [second, first]
    assert (len(desk.classifier), len(desk.queue), desk.queue.can_undo("a")) == (0, 40, False)
    assert desk.take("a", 3) == [first, second, third]
    desk.queue.label("a", first, ["refund"])
    assert first in desk.classifier.model.examples


def test_undo_leaves_a_later_correction_alone_but_follows_a_rename(desk):
    first, second = desk.take("a", 2)
    desk.queue.label("a", first, ["old name"])
    desk.queue.label("a", second, ["old name"])
    desk.classifier.rename("old name", "new name")
    desk.classifier.relabel(second, "corrected")
    with pytest.raises(InputError, match="someone else"):
        desk.queue.undo("a")
    desk.queue.undo("a")
    assert list(desk.classifier.model.examples) == [second]


def test_a_refused_label_or_a_store_that_is_down_leaves_the_message_waiting(desk, monkeypatch):
    def fail(events):
        raise TryLater("down")

    [id] = desk.take("a")
    with pytest.raises(InputError, match="empty level"):
        desk.queue.label("a", id, ["a//b"])
    monkeypatch.setattr(desk.replica, "append", fail)
    with pytest.raises(TryLater):
        desk.queue.label("a", id, ["refund"])
    assert (desk.take("a"), desk.queue.can_undo("a")) == ([id], False)


def test_a_message_does_not_replace_an_unrelated_example_with_its_id():
    desk = Desk(["where is my parcel"])
    desk.classifier.learn_one("退款什么时候到账", "refund", id="0")
    desk.queue.label("a", *desk.take("a"), ["parcel"])
    assert len(desk.classifier) == 2
    desk.queue.undo("a")
    assert [(each.id, each.labels) for each in desk.classifier.search()] == [("0", ("refund",))]


def test_what_is_taught_elsewhere_is_not_handed_out():
    texts = topic_texts("refund", 200)
    desk = Desk(texts)
    desk.take("a", 5)
    desk.classifier.learn_many(texts[:-1], ["refund"] * 199)
    assert desk.take("a", 5) in ([], ["199"])
    while desk.queue.work():
        pass
    assert (desk.take("a", 5), len(desk.queue)) == (["199"], 1)


def test_a_forget_reaches_every_place_where_a_text_waits(desk):
    labelled, skipped, held = desk.take("a", 3)
    desk.queue.label("a", labelled, ["refund"])
    desk.queue.skip("a", skipped)
    desk.queue.add([Document("arrived", "not ranked yet")])
    gone = {
        labelled,
        skipped,
        held,
        "arrived",
        min({"0", "1", "2", "3"} - {labelled, skipped, held}),
    }
    desk.replica.append([Forget(id, sent_at=1) for id in gone])
    desk.queue.work()
    assert (len(desk.queue), desk.queue.can_undo("a")) == (36, False)
    desk.queue.add([Document("arrived", "sent once more")])
    assert gone.isdisjoint(desk.take("a", 100))


def test_new_messages_push_out_the_oldest_and_a_large_file_is_sampled():
    desk = Desk(topic_texts("refund", 500), capacity=50)
    assert min(sampled := [int(id) for id in desk.take("a", 100)]) < 100 < 400 < max(sampled)
    desk.add(topic_texts("login", 50), first=1000)
    assert sorted(desk.take("b", 100)) == [str(number) for number in range(1000, 1050)]


def test_random_picks_give_the_accuracy_on_new_messages_also_after_a_restart():
    texts, labels = corpus([f"topic {number}" for number in range(20)], 50, own=1, shared=7)
    desk = Desk(texts[:700])
    desk.classifier.learn_many(texts[700:], labels[700:])
    outcomes = {True: [], False: []}
    for _ in range(200):
        [item] = desk.queue.take("a")
        outcomes[item.random].append(item.candidates[0].label == labels[int(item.id)])
        desk.queue.label("a", item.id, [labels[int(item.id)]])
        desk.queue.work()
    figure = accuracy(desk.classifier.model)
    assert (figure.checked, figure.right) == (17, sum(outcomes[True][3:]))  # Three are too old.
    assert figure.low < figure.share < figure.high
    assert figure.share > sum(outcomes[False]) / 180
    assert accuracy(copy.deepcopy(desk.classifier).model) == figure

    for _ in range(10):
        desk.queue.undo("a")
    assert len(desk.classifier.model.checks.spot_checks) == 19
    desk.classifier.learn_many(*corpus(LABELS, 150))
    assert accuracy(desk.classifier.model).share is None


def test_only_random_picks_count_as_fair_and_only_while_the_model_is_much_the_same():
    texts, labels = corpus([f"topic {number}" for number in range(20)], 20, own=1, shared=7)
    desk = Desk(texts[:300])
    desk.classifier.learn_many(texts[300:], labels[300:])
    model, picks = desk.classifier.model, set()
    for _ in range(10):
        [item] = desk.queue.take("a")
        desk.queue.label("a", item.id, [labels[int(item.id)]])
        picks.add((item.random, model.examples[item.id].origin.drawn, model.is_fair(item.id)))
    assert picks == {(True, "random", True), (False, "doubt", False)}
    assert accuracy(model).checked == 1
    desk.classifier.learn_many(texts[:70], labels[:70])
    assert accuracy(model).checked == 0
