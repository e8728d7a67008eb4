import time
from collections import deque
from contextlib import ExitStack
from datetime import date
from unittest.mock import Mock

import pytest

from knnstream import InputError
from knnstream.errors import TryLater
from knnstream.events import Document, Forget
from knnstream.pipeline import plan
from knnstream.review import pool
from knnstream.review.accuracy import accuracy
from knnstream_daemon import connect
from knnstream_daemon.operations import review_queue
from knnstream_daemon.operations.live import connected
from knnstream_daemon.operations.review_queue import LEASE_SECONDS, Reviewer, ReviewQueue
from tests.stores.conftest import config  # noqa: F401
from tests.texts import corpus, topic_texts

LABELS = ["refund", "login", "invoice", "parcel"]
TOPICS = [f"topic {number}" for number in range(20)]
A, B = Reviewer("a"), Reviewer("b")


class Desk:
    """One server's queue on a state, with a clock that the test moves."""

    def __init__(self, keys, **options):
        self.pipeline, self.now = connected(keys), 0.0
        self.queue = ReviewQueue(self.pipeline, clock=lambda: time.time() + self.now, **options)
        self.backlog = self.queue.backlog
        self.rank()

    @property
    def examples(self):
        self.pipeline.replica.catch_up()
        return self.pipeline.model.examples

    def upload(self, texts, first=0):
        waiting, left_out = deque(documents(texts, first)), []
        while waiting:
            left_out += self.backlog.upload(waiting)
        return left_out

    def rank(self):
        self.pipeline.replica.catch_up()
        self.queue.sync()
        while self.backlog.work():
            pass
        self.queue.sync()
        return len(self.backlog)

    def items(self, reviewer, count=1, **options):
        self.pipeline.replica.catch_up()
        return self.queue.take(reviewer, count, **options)

    def take(self, reviewer, count=1):
        return [item.id for item in self.items(reviewer, count)]

    def undo(self, reviewer):
        self.pipeline.replica.catch_up()
        self.queue.undo(reviewer, self.queue.progress(reviewer).last_action)

    def review(self, labels, count, **options):
        """Give each message the label that its id is the position of."""
        done = []
        for _ in range(count):
            done += self.items(A, **options)
            self.queue.label(A, done[-1].id, [labels[int(done[-1].id)]])
            self.backlog.work()
        return done


def documents(texts, first=0):
    return [Document(str(number), text) for number, text in enumerate(texts, first)]


@pytest.fixture
def state(tmp_path):
    return str(tmp_path / "state.db")


@pytest.fixture
def start(state):
    with ExitStack() as on_exit:

        def start(config=None, recent_texts=100_000, **options):
            keys = {"url": config.url, "prefix": config.prefix} if config else {"url": state}
            desk = Desk(keys | {"recent_texts": recent_texts}, **options)
            on_exit.callback(desk.pipeline.close)
            return desk

        yield start


@pytest.fixture
def desk(start):
    desk = start()
    desk.upload(corpus(LABELS, 10)[0])
    return desk


@pytest.fixture
def library(state):
    """Another door to the same state."""
    with connect(state) as classifier:
        yield classifier


def test_people_and_windows_are_handed_different_messages_and_keep_their_own(desk):
    window = Reviewer("a", "second window")
    first, second, third = desk.take(A, 15), desk.take(window, 5), desk.take(B, 30)
    assert len({*first, *second, *third}) == 40
    assert desk.take(A, 15) == first
    assert desk.take(Reviewer("c")) == []
    with pytest.raises(InputError, match="no longer waiting"):
        desk.queue.label(B, first[0], ["refund"])
    desk.queue.label(A, first[0], ["refund"])
    with pytest.raises(InputError, match="nothing to undo"):
        desk.undo(window)


def test_a_closed_window_does_not_keep_the_last_message_from_its_owner(start):
    desk = start()
    desk.upload(["where is my parcel"])
    assert desk.take(Reviewer("a", "closed")) == desk.take(Reviewer("a", "new")) == ["0"]


def test_any_server_serves_any_reviewer_also_after_a_restart(start, config):  # noqa: F811
    one, two = start(config), start(config)
    one.upload(corpus(LABELS, 5)[0])
    one.backlog.add(documents(topic_texts("sent", 5), 100), may_store=True)
    assert one.rank() == two.rank() == 25
    first, second, third = one.take(A, 3)
    assert {first, second, third}.isdisjoint(two.take(B, 5))
    two.queue.label(A, first, ["refund"])
    two.queue.skip(A, second)

    later = start(config)
    assert (later.take(A), later.rank(), one.rank()) == ([third], 24, 24)
    later.undo(A)
    one.undo(A)
    assert (two.take(A, 3), two.rank(), two.examples) == ([first, second, third], 25, {})
    later.backlog.clear()
    assert (one.rank(), two.take(A)) == (0, [])


def test_traffic_does_not_make_a_large_queue_read_all_its_names_each_time(start, monkeypatch):
    monkeypatch.setattr(review_queue, "_NAMES_A_SECOND", 1)
    one, two = start(), start()
    one.upload(topic_texts("refund", 100))
    assert one.rank() == two.rank() == 100
    store = one.pipeline.store.review
    store.names = names = Mock(wraps=store.names)
    one.backlog.add(documents(topic_texts("sent", 5), 100), may_store=True)
    assert (one.rank(), names.call_count) == (105, 0)
    two.backlog.clear()
    assert one.rank() == 0


def test_someone_who_is_away_loses_only_what_another_is_handed(start):
    desk = start()
    desk.upload(topic_texts("refund", 2))
    held = desk.take(A, 2)
    desk.now += LEASE_SECONDS + 1
    [taken] = desk.take(B)
    with pytest.raises(InputError, match="no longer waiting"):
        desk.queue.label(A, taken, ["refund"])
    desk.queue.label(A, *{*held} - {taken}, ["refund"])


def test_a_skipped_message_goes_to_the_others_and_can_be_gone_back_to(start):
    desk = start()
    desk.upload(topic_texts("refund", 2))
    for id in desk.take(A, 2):
        desk.queue.skip(A, id)
    assert (desk.take(Reviewer("a", "new window")), desk.queue.progress(A).skipped) == ([], 2)
    desk.take(B, 2)
    with pytest.raises(InputError, match="someone else"):
        desk.undo(A)
    desk.now += LEASE_SECONDS + 1
    desk.queue.unskip(A)
    assert sorted(desk.take(A, 2)) == ["0", "1"]


def test_an_action_that_is_sent_twice_reaches_no_other_message_with_its_id(start):
    desk = start()
    for text in ("where is my parcel", "退款什么时候到账", "how do I log in"):
        desk.upload([text])
    [first] = desk.items(A)
    for _ in range(2):
        desk.queue.label(A, "0", ["one"], first.token)
        [second] = desk.items(A)
    with pytest.raises(InputError, match="no longer waiting"):
        desk.queue.label(A, "0", ["other"], first.token)
    for _ in range(2):
        desk.queue.skip(A, "0", second.token)
        assert desk.take(A) == ["0"]
    assert [(each.text, each.labels) for each in desk.examples.values()] == [(first.text, ("one",))]
    desk.queue.undo(A, first.token)
    with pytest.raises(InputError, match="nothing to undo"):
        desk.queue.undo(A, first.token)
    assert desk.queue.progress(A).skipped == 1


def test_undo_takes_labels_and_skips_back_in_turn(desk):
    first, second, third = desk.take(A, 3)
    desk.queue.label(A._replace(name="Ann"), first, ["x/ y", "z"])
    desk.queue.skip(A, second)
    assert (desk.examples[first].labels, desk.examples[first].origin.by) == (("x/y", "z"), "Ann")
    with pytest.raises(InputError, match="nothing to undo"):
        desk.queue.undo(B, desk.examples[first].origin.token)
    for id in (second, first):
        desk.undo(A)
        assert desk.take(A) == [id]
    assert (desk.examples, desk.rank(), desk.queue.progress(A).last_action) == ({}, 40, "")
    assert desk.take(A, 3) == [first, second, third]
    desk.queue.label(A, first, ["refund"])
    assert first in desk.examples


def test_undo_leaves_a_later_correction_alone_but_follows_a_rename(desk, library):
    first, second = desk.take(A, 2)
    desk.queue.label(A, first, ["old name"])
    desk.queue.label(A, second, ["old name"])
    library.rename("old name", "new name")
    library.relabel(second, "corrected")
    with pytest.raises(InputError, match="someone else"):
        desk.undo(A)
    desk.undo(A)
    assert {id: each.labels for id, each in desk.examples.items()} == {second: ("corrected",)}


def test_labels_that_are_undone_in_the_history_leave_their_messages_waiting(desk, library):
    for id in desk.take(A, 3):
        desk.queue.label(A._replace(name="careless"), id, ["wrong"])
    library.relabel(id, "corrected")
    assert desk.rank() == 37
    library.undo(by="careless")
    assert (desk.rank(), list(desk.examples)) == (39, [id])


def test_a_refused_label_or_a_store_that_is_down_leaves_the_message_waiting(desk, monkeypatch):
    def fail(events):
        raise TryLater("down")

    [id] = desk.take(A)
    with pytest.raises(InputError, match="empty level"):
        desk.queue.label(A, id, ["a//b"])
    monkeypatch.setattr(desk.pipeline.replica, "append", fail)
    with pytest.raises(TryLater):
        desk.queue.label(A, id, ["refund"])
    assert (desk.take(A), desk.queue.progress(A).last_action) == ([id], "")


def test_a_message_does_not_replace_an_unrelated_example_with_its_id(start, library):
    library.learn_one("退款什么时候到账", "refund", id="0")
    desk = start()
    desk.upload(["where is my parcel"])
    desk.queue.label(A, *desk.take(A), ["parcel"])
    assert len(desk.examples) == 2
    desk.undo(A)
    assert [(id, each.labels) for id, each in desk.examples.items()] == [("0", ("refund",))]
    assert [item.text for item in desk.items(A)] == ["where is my parcel"]


def test_what_is_taught_elsewhere_stops_waiting_and_leaves_the_store(start, library):
    desk, texts = start(), topic_texts("refund", 200)
    desk.upload(texts)
    library.learn_many(texts[:-1], ["refund"] * 199)
    assert (desk.rank(), len(desk.pipeline.store.review.names())) == (1, 1)
    assert desk.take(A, 5) == ["199"]


def test_a_forget_reaches_every_place_where_a_text_waits(desk):
    labelled, skipped, held = desk.take(A, 3)
    desk.queue.label(A, labelled, ["refund"])
    desk.queue.skip(A, skipped)
    desk.backlog.add([Document("arrived", "not ranked yet")], may_store=True)
    gone = {labelled, skipped, held, "arrived", min({*"0123"} - {labelled, skipped, held})}
    desk.pipeline.teach([Forget(id) for id in gone])
    assert desk.rank() == 36
    desk.backlog.add([Document("arrived", "sent once more")], may_store=True)
    assert gone.isdisjoint(desk.take(A, 100))


def test_a_deleted_categorys_texts_are_taken_from_those_who_hold_them(start, library):
    library.learn_one("where is my parcel", "doomed", source="machine")
    desk = start()
    desk.upload(["how do I log in"])
    assert len(desk.take(A, 2)) == 2
    library.learn_one("how do I log in", "doomed", id="0")
    library.delete("doomed")
    assert desk.take(A, 2) == []


def test_traffic_pushes_out_the_oldest_of_itself_but_no_upload_and_nothing_held(start):
    desk = start(capacity=50)
    desk.backlog.add(documents(["an early message"], 999), may_store=False)
    assert desk.take(A) == ["999"]
    desk.upload(topic_texts("refund", 30))
    desk.backlog.add(documents(topic_texts("login", 200), 1000), may_store=False)
    assert desk.rank() == 80
    assert {*map(int, desk.take(B, 100))} == {*range(30), *range(1150, 1200)}
    desk.queue.label(A, "999", ["early"])


@pytest.mark.parametrize(("may_store", "recent_texts"), [(False, 1000), (True, 0)])
def test_traffic_that_is_not_to_be_stored_is_not(start, tmp_path, may_store, recent_texts):
    desk = start(recent_texts=recent_texts)
    desk.backlog.add(documents(["zebra crossing", "zebra stripes"]), may_store)
    desk.queue.skip(A, desk.take(A, 2)[0])
    assert desk.rank() == 2
    desk.queue.sync(everything=True)
    assert not any(b"zebra" in path.read_bytes() for path in tmp_path.iterdir())


def test_an_upload_waits_whole_or_says_which_messages_do_not(start, library, monkeypatch):
    monkeypatch.setattr(pool, "MAX_UPLOADED", 5)
    library.learn_one("how do I log in", "login", id="0")
    library.forget("1")
    desk = start()
    desk.upload(["the first file"])
    texts = ["a used id", "a forgotten id", "The first file!", "How do I log in?", "!!!"]
    assert desk.upload([*texts, *topic_texts("refund", 4)]) == [
        ("1", "forgotten"),
        ("2", "repeat"),
        ("3", "example"),
        ("4", "no_words"),
        ("8", "no_room"),
    ]
    assert sorted(start().take(A, 10)) == ["0", "0", "5", "6", "7"]


def test_a_share_of_the_picks_are_the_machine_labels_that_the_model_believes_least(start, library):
    library.learn_many(*corpus(LABELS, 20))
    texts, labels = corpus(LABELS, 10, seed=1)
    wrong = [next(n for n, each in enumerate(labels) if each == label) for label in LABELS[:3]]
    said = ["parcel" if number in wrong else label for number, label in enumerate(labels)]
    library.learn_many(texts, said, range(40), source="machine")
    desk = start()
    desk.upload(corpus(LABELS, 25, seed=2)[0], first=100)
    assert (desk.rank(), desk.queue.progress(A).to_check) == (100, 40)

    checks = [item for item in desk.items(A, 10) if item.machine_labels]
    assert {(int(each.id), each.machine_labels, each.candidates[0].label) for each in checks} == {
        (number, ("parcel",), labels[number]) for number in wrong
    }
    id = checks[0].id
    desk.queue.label(A, id, [labels[int(id)]])
    assert (desk.examples[id].origin.source, desk.queue.progress(A).to_check) == ("person", 39)
    desk.undo(A)
    assert (desk.examples[id].labels, desk.take(A), desk.rank()) == (("parcel",), [id], 100)
    assert desk.queue.progress(A).to_check == 40


def test_a_random_pick_that_a_machine_has_labelled_still_tests_the_model(start, library):
    desk, texts = start(), topic_texts("unheard of", 60)
    desk.upload(texts)
    library.learn_many(*corpus(LABELS, 10))
    [pick] = desk.items(B, only_random=True)
    desk.queue.skip(B, pick.id)
    library.learn_one(pick.text, "new", id=pick.id, source="machine")
    desk.rank()
    assert [each.id for each in desk.review(["new"] * 60, 1, only_random=True)] == [pick.id]
    assert (library.accuracy().checked, library.accuracy().right) == (1, 0)


def test_an_empty_model_gets_each_subject_first_and_plans_anew_after_labels_from_elsewhere(
    start, library, monkeypatch
):
    plans, typical = [], review_queue.typical
    monkeypatch.setattr(
        review_queue, "typical", lambda *a, **k: plans.append(1) or typical(*a, **k)
    )
    texts, labels = corpus(TOPICS[:12], 25)
    desk = start()
    desk.upload(texts)
    first = {labels[int(each.id)] for each in desk.review(labels, 4)}
    assert (len(first), len(plans)) == (4, 1)
    assert {each.origin.drawn for each in desk.examples.values()} == {""}
    left, *others = sorted({*labels} - first)
    library.learn_many(*corpus(others, 10, seed=1))
    assert ([labels[int(id)] for id in desk.take(A)], len(plans)) == ([left], 2)


def test_only_random_picks_give_the_accuracy_and_only_while_the_model_is_much_the_same(
    start, library, monkeypatch
):
    monkeypatch.setattr("knnstream.review.ranking._YOUNG", 0)
    texts, labels = corpus(TOPICS, 50, own=1, shared=7)
    library.learn_many(texts[700:], labels[700:])
    desk = start()
    desk.upload(texts[:700])
    items = desk.review(labels, 200)
    model = desk.pipeline.model
    kinds = {(each.random, model.examples[each.id].origin.drawn) for each in items}
    assert kinds == {(True, "random"), (False, "doubt")}
    assert not any(model.is_fair(each.id) for each in items if not each.random)
    right = [each.candidates[0].label == labels[int(each.id)] for each in items if each.random]
    figure = library.accuracy()
    assert (figure.checked, figure.right) == (17, sum(right[3:]))  # Three are too old.
    assert figure.low < figure.share < figure.high
    library.learn_many(*corpus(LABELS, 150))
    assert library.accuracy().share is None


def test_from_an_empty_state_each_random_pick_counts_towards_the_first_figure(start):
    texts, labels = corpus(TOPICS, 15)
    desk, counts = start(), []
    desk.upload(texts)
    for _ in range(10):
        assert sum(each.random for each in desk.review(labels, 10)) == 1
        counts.append(accuracy(desk.pipeline.model).checked)
    assert counts == list(range(1, 11))


def test_the_interval_allows_for_what_the_model_has_learned_since_its_picks(start, library):
    texts, labels = corpus([f"topic {number}" for number in range(300)], 12)
    library.learn_many(texts[:300], labels[:300])
    desk = start()
    desk.upload(texts[:3000])
    assert all(each.random for each in desk.review(labels, 100, only_random=True))
    before = library.accuracy()
    assert before.checked == 100
    library.learn_many(texts[3000:3045], labels[3000:3045])
    figure = library.accuracy()
    assert (figure.share, figure.low) == (before.share, before.low)
    assert figure.high > before.high > before.weeks[0].high


def test_accuracy_is_dated_and_given_by_week(start, library, monkeypatch):
    texts, labels = corpus(LABELS, 50)
    desk = start()
    desk.upload(texts)
    for day, count in [(date(2025, 5, 6), 2), (date(2025, 5, 11), 1), (date(2025, 5, 12), 4)]:
        monkeypatch.setattr(plan, "now", lambda day=day: (day - date(1970, 1, 1)).days * 86_400_000)
        desk.review(labels, count, only_random=True)
    figure = library.accuracy()
    assert [(each.checked, each.since.day, each.until.day) for each in (figure, *figure.weeks)] == [
        (7, 6, 12),
        (4, 12, 12),
        (3, 6, 11),
    ]


def test_the_examples_of_a_new_split_come_first(start, state):
    texts, labels = corpus(LABELS, 10)
    with connect(state) as classifier:
        classifier.learn_many(texts, ["all"] * len(texts), range(len(texts)))
        desk = start()
        desk.upload(corpus(TOPICS, 3)[0], first=len(texts))
        classifier.split("all", LABELS)
    desk.rank()
    assert sum(int(id) < len(labels) for id in desk.take(A, 10)) == 7
