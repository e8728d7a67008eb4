"""The log of changes and its undo, through the library. Each undo is compared with a rerun."""

import copy
import json
import pickle
import random
import time
from unittest.mock import Mock

import pytest
import typer

from knnstream import Classifier, InputError
from knnstream.events import Learn, Origin
from knnstream.model import changes
from knnstream.review.history import labellers
from knnstream.sample import SAMPLE_STREAM
from knnstream.state.steps import finish
from knnstream_daemon import connect
from knnstream_daemon.cli.commands import history as history_command
from tests.pipeline.streams import novel
from tests.review.test_imports import contents, stored
from tests.texts import topic_texts

TEXTS = topic_texts("any", 12)
OTHER = "快递三天没有更新"


def labels(classifier):
    return {id: "+".join(labels) for id, (_, labels) in contents(classifier).items()}


def latest(classifier):
    return classifier.history()[0].id


@pytest.fixture
def classifier():
    classifier = Classifier()
    classifier.learn_many(TEXTS[:4], ["a", "a", "b", "c"], range(4), by="lead")
    return classifier


def test_the_history_says_who_gave_each_label_and_who_was_overruled(classifier):
    classifier.relabel(0, "b", by="trainee")
    classifier.relabel(0, "a", by="lead")
    classifier.relabel(2, "b", by="trainee")
    classifier.learn_one(TEXTS[4], "a", 4, by="teacher", source="machine")
    classifier.merge("c", "b")
    assert [(e.by, e.via, e.former_labels, e.labels) for e in classifier.history(0)] == [
        ("lead", "library", ("b",), ("a",)),
        ("trainee", "library", ("a",), ("b",)),
        ("lead", "library", (), ("a",)),
    ]
    assert [each.example for each in classifier.history(by="trainee")] == ["2", "0"]
    merge = classifier.history(since="1m")[0]
    assert (merge.kind, merge.name, merge.target, merge.examples) == ("merge", "c", "b", 1)
    assert classifier.history(since="2999-01-01") == []
    counts = [(e.by, e.source, e.labels, e.overruled) for e in finish(labellers(classifier.model))]
    assert counts == [
        ("lead", "person", 5, 1),
        ("trainee", "person", 2, 1),
        ("teacher", "machine", 1, 0),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_any_changes_undone_in_any_order_leave_what_the_others_would_have(seed):
    rng, names = random.Random(seed), list("abcdef")
    start = Classifier()
    start.learn_many(TEXTS[6:], names, range(6, 12))
    merges = [("a", "b"), ("c", "b"), ("b", "d")]
    steps = [(rng.randrange(6), rng.sample(names, rng.choice([1, 1, 2]))) for _ in range(20)]
    for at, merge in zip(sorted(rng.sample(range(20), 3)), merges, strict=True):
        steps.insert(at, merge)

    def run(steps):
        classifier, done = copy.deepcopy(start), {}
        for what, how in steps:
            if isinstance(what, str):
                classifier.merge(what, how)
            else:
                classifier.learn_one(TEXTS[what], how, what)
            done[latest(classifier)] = what, how
        return classifier, done

    classifier, standing = run(steps)
    chosen = {*rng.sample(list(standing), 4), *(k for k, v in standing.items() if v in merges)}
    for change in rng.sample([each for each in standing if each in chosen], len(chosen)):
        classifier = pickle.loads(pickle.dumps(classifier))
        assert classifier.undo(change, dry_run=True) == classifier.undo(change)
        del standing[change]
        expected = run(standing.values())[0]
        assert contents(classifier) == contents(expected)
        assert [*map(classifier.model.resolve, names)] == [*map(expected.model.resolve, names)]


def test_one_undo_takes_back_a_bad_afternoon_and_another_a_merge():
    rows = map(json.loads, SAMPLE_STREAM.read_text(encoding="utf-8").splitlines())
    rows = [(row["text"], row["label"]) for row in rows if row.get("label") and row.get("text")]
    rng, categories = random.Random(0), sorted({label for _, label in rows})
    # Pairs of one category's texts make enough examples, and enough texts to tell half a point.
    pairs = [(f"{a} {b}", x) for a, x in rows for b, y in rows if x == y and a != b]
    rng.shuffle(pairs)
    taught, (texts, truth) = pairs[:2250], zip(*pairs[2250:3250], strict=True)
    clean, spoiled = Classifier(), Classifier()
    for id, (text, label) in enumerate(taught[:2000]):
        for each in (clean, spoiled):
            each.learn_one(text, label, id, by="lead")
        if id % 4 == 0:
            wrong = rng.randrange(2000, 2250) if id % 8 else rng.randrange(min(id + 50, 2000))
            spoiled.learn_one(taught[wrong][0], categories[0], wrong, by="trainee")

    def accuracy(classifier):
        answers = [each.candidates[0].label for each in classifier.tag_many(texts)]
        return 100 * sum(map(str.__eq__, answers, truth)) / len(truth)

    assert accuracy(spoiled) < accuracy(clean) - 1
    spoiled.undo(by="trainee")
    assert contents(spoiled) == contents(clean)
    assert accuracy(spoiled) == pytest.approx(accuracy(clean), abs=0.5)
    spoiled.merge(categories[1], categories[2])
    spoiled.undo(latest(spoiled))
    assert contents(spoiled) == contents(clean)
    assert accuracy(spoiled) == pytest.approx(accuracy(clean), abs=0.5)


@pytest.mark.parametrize("seed", range(12))
def test_a_label_that_was_outranked_returns_when_those_that_it_lost_to_are_undone(seed):
    rng = random.Random(seed)
    sent = [
        Learn("0", TEXTS[0], (f"label {n}",), origin=Origin(at, True, by=str(n), source=source))
        for n, at in enumerate(rng.sample(range(1, 9), 8))
        for source in [rng.choice(["person", "machine"])]
    ]

    def run(events):
        classifier = Classifier()
        classifier.model.apply(events)
        return classifier

    classifier = run(sent)
    for event in rng.sample(sent, len(sent)):
        classifier = pickle.loads(pickle.dumps(classifier))
        classifier.undo(by=event.origin.by)
        sent.remove(event)
        assert labels(classifier) == labels(run(sent))


@pytest.mark.parametrize("erase", [lambda it: it.forget(2), lambda it: it.delete("b")])
def test_an_erasure_reaches_a_label_that_was_outranked(classifier, erase):
    classifier.learn_one(TEXTS[2] + " edited", "machine's", 2, source="machine")
    assert classifier.undo(by="lead", dry_run=True).to_restore == 1
    erase(classifier)
    assert b" edited" not in stored(classifier)


@pytest.mark.parametrize("name", ["", " "])
def test_a_name_that_was_left_blank_does_not_undo_all_that_has_no_name(classifier, name):
    classifier.learn_one(OTHER, "a")
    with pytest.raises(InputError, match="say what to undo"):
        classifier.undo(by=name, since="1h")


def test_only_what_came_since_the_time_is_undone(classifier):
    classifier.relabel(0, "early", by="trainee")
    time.sleep(0.003)
    classifier.relabel(0, "late", by="trainee")
    classifier.undo(by="trainee", since=str(classifier.history()[0].at))
    assert labels(classifier)["0"] == "early"
    undo = classifier.history()[0]
    assert (undo.kind, undo.name, undo.examples, undo.can_undo) == ("undo", "trainee", 1, False)


def test_a_machines_labels_are_all_withdrawn_though_the_log_has_let_go(classifier, monkeypatch):
    monkeypatch.setitem(changes.LIMITS, "addition", (3, 6))
    classifier.relabel(0, "b", by="trainee")
    classifier.learn_many(TEXTS[4:], ["a"] * 8, range(4, 12), by="teacher", source="machine")
    classifier.relabel(4, "b", by="lead")
    assert len(classifier.history(by="teacher")) == 3
    summary = classifier.undo(source="machine")
    assert (summary.to_remove, summary.past_log, summary.changed_since) == (7, 4, 1)
    classifier.undo(by="trainee")  # All those additions pushed out no correction.
    classifier.undo(classifier.history(4)[0].id)
    assert labels(classifier) == {"0": "a", "1": "a", "2": "b", "3": "c"}


@pytest.mark.parametrize("by_name", [True, False])
def test_a_label_whose_id_was_reused_is_not_older_than_the_log(classifier, by_name):
    classifier.relabel(0, "b", by="trainee")
    classifier.learn_one(TEXTS[4], "b", 4, by="trainee")
    own = [each.id for each in classifier.history(by="trainee")]
    classifier.learn_many([OTHER, OTHER + "啊"], ["c", "c"], [0, 4], by="lead")
    summary = classifier.undo(by="trainee") if by_name else classifier.undo(*own)
    assert (summary.to_remove, summary.to_restore, summary.past_log) == (1, 1, 0)
    by_text = dict(contents(classifier).values())
    assert (by_text[TEXTS[0]], by_text[OTHER], TEXTS[4] in by_text) == (("a",), ("c",), False)


def test_the_log_is_bounded_by_changes_by_characters_and_for_one_example(classifier, monkeypatch):
    monkeypatch.setitem(changes.LIMITS, "correction", (10, 20))
    for number in range(30):
        classifier.relabel(number % 2, f"label {number}")
    assert len(classifier.model.changes.section("correction")) == 10
    for number in range(30):
        classifier.learn_one(OTHER * 700, f"label {number}", "long")
    assert len(classifier.model.changes.section("correction")) == 2
    monkeypatch.setattr(changes, "MAX_OF_EXAMPLE", 3)
    for number in range(8):
        classifier.relabel(2, f"label {number}")
    assert [each.can_undo for each in classifier.history(2)] == [True, True, True, False]


def test_a_rename_goes_back_with_what_has_joined_the_category(classifier):
    classifier.rename("a", "x")
    first = latest(classifier)
    classifier.learn_one(TEXTS[4], "x/below", 4)
    classifier.rename("x", "y")
    with pytest.raises(InputError, match=f"undo {latest(classifier)} first"):
        classifier.undo(first)
    assert classifier.undo(first, latest(classifier)).to_move == 3
    classifier.learn_one(TEXTS[5], "x", 5)
    assert labels(classifier) == {"0": "a", "1": "a", "2": "b", "3": "c", "4": "a/below", "5": "x"}


def test_a_merge_goes_back_after_renames_unless_another_category_has_taken_its_name(classifier):
    before = labels(classifier)
    classifier.merge("a", "b")
    merge = latest(classifier)
    classifier.rename("b", "x")
    classifier.rename("c", "a")
    with pytest.raises(InputError, match=f"undo {latest(classifier)} first"):
        classifier.undo(merge)
    classifier.undo(merge, latest(classifier))
    assert labels(classifier) == before | {"2": "x"}


def test_an_adopted_category_is_discovered_again(classifier):
    rows = novel(15, "early")
    classifier.observe_many([row["text"] for row in rows], [row["id"] for row in rows])
    expected = labels(classifier)
    [found] = [each.label for each in classifier.categories() if each.kind == "discovered"]
    classifier.rename(found, "adopted")
    assert classifier.undo(latest(classifier)).to_remove == 15
    assert labels(classifier) == expected
    assert classifier.model.resolve(found) == found
    assert [each.size for each in classifier.categories() if each.kind == "discovered"] == [15]


@pytest.mark.parametrize("erase", [lambda it: it.forget(2), lambda it: it.delete("b")])
def test_an_erasure_is_final_and_reaches_every_earlier_text(classifier, erase):
    classifier.learn_one(TEXTS[2] + " edited", "b", 2, by="trainee")
    erase(classifier)
    assert TEXTS[2].encode() not in stored(classifier)
    with pytest.raises(InputError, match="is final"):
        classifier.undo(latest(classifier))
    classifier.undo(by="trainee")
    assert "2" not in labels(classifier)


SHARING_AN_ID = ["where is my parcel", "please refund the double charge", "I cannot log in"]


def texts_after(steps):
    """Each step is a person, a text, and whether it is labelled under the id that it has by now."""
    classifier = Classifier()
    for number, (by, text, in_place) in steps:
        held = {each.text: id for id, each in classifier.model.examples.items()}
        id = held.get(SHARING_AN_ID[text], "1") if in_place else "1"
        classifier.learn_one(SHARING_AN_ID[text], f"label{number}", id, by=by)
        time.sleep(0.002)
    if any(by == "trainee" for _, (by, *_) in steps):
        classifier.undo(by="trainee")
    return sorted((each.text, each.labels) for each in classifier.model.examples.values())


@pytest.mark.parametrize("seed", range(4))
def test_an_undo_among_texts_that_share_an_id_leaves_what_the_others_gave(seed):
    rng = random.Random(seed)
    for _ in range(50):
        people = rng.choices(["lead", "trainee"], k=rng.randint(3, 7))
        steps = [*enumerate((by, rng.randrange(3), rng.random() < 0.3) for by in people)]
        others = [step for step in steps if step[1][0] == "lead"]
        assert texts_after(steps) == texts_after(others), steps


@pytest.mark.parametrize("story", ["l0 t0 l1 t0", "t0 l1 t0 l0 l1", "t0 t2* l0 t2 l2 l2 l1 t2*"])
def test_an_undo_loses_no_label_of_a_text_that_took_its_id_back(story):
    people = {"l": "lead", "t": "trainee"}
    steps = [*enumerate((people[x[0]], int(x[1]), "*" in x) for x in story.split())]
    assert texts_after(steps) == texts_after([step for step in steps if step[1][0] == "lead"])


def test_an_undo_keeps_a_displaced_text_whose_successor_was_forgotten():
    classifier = Classifier()
    for text, by in zip(SHARING_AN_ID, ("lead", "lead", "trainee"), strict=True):
        classifier.learn_one(text, "label", "1", by=by)
    ids = {each.text: id for id, each in classifier.model.examples.items()}
    classifier.forget(ids[SHARING_AN_ID[1]])
    classifier.undo(by="trainee")
    assert [each.text for each in classifier.model.examples.values()] == SHARING_AN_ID[:1]


def test_a_displaced_text_is_not_lost_by_an_undo_and_not_kept_by_a_forget(classifier):
    classifier.learn_one(OTHER, "c", 0, by="trainee")
    classifier.relabel(0, "b", by="lead")
    classifier.undo(by="trainee")
    assert {(OTHER, ("b",)), (TEXTS[0], ("a",))} <= set(contents(classifier).values())
    classifier.learn_one(TEXTS[0], "a", 0)  # It takes its id back.
    classifier.forget(0)
    assert TEXTS[0].encode() not in stored(classifier)
    assert OTHER.encode() not in stored(classifier)


def test_the_command_shows_what_it_will_do_and_asks(cli, tmp_path):
    state, rows = ("--state", tmp_path / "state.db"), tmp_path / "rows.csv"
    rows.write_text(f"id,text,label,labelled_by\n1,{OTHER},a,lead\n2,{TEXTS[0]},b,trainee\n")
    cli("learn", rows, *state)
    cli("tag", "--learn", *state, stdin='{"id": 1, "label": "b", "labelled_by": "trainee"}')
    listed = json.loads(cli("history", "--by", "trainee", "--since", "1h", "--json", *state).out)
    assert [each["kind"] for each in listed] == ["label", "import"]
    assert f"trainee  file  label 1: a -> b  {OTHER}" in cli("history", "--id", 1, *state).out
    assert "lead  person  1 label, 1 overruled" in cli("history", "people", *state).out
    undo = "history", "undo", "--by", "trainee", *state
    assert "1 to remove, 1 to restore (dry run" in cli(*undo, "--dry-run").out
    assert "--yes goes ahead" in cli(*undo).err
    assert cli("history", "--by", "lead", *undo[1:], "-y").code == 2
    assert "say what to undo" in cli("history", "undo", "-y", *state).err
    assert "is not a time" in cli(*undo, "--since", "lunch", "-y").err
    assert cli(*undo, "-y").out == "1 change: 1 removed, 1 restored\n"
    assert "no change" in cli("history", "undo", listed[0]["id"], "-y", *state).err
    assert cli("examples", "search", *state).out == f"1  a  {OTHER}\n"


def test_the_command_undoes_no_more_than_it_asked_about(cli, tmp_path, monkeypatch):
    def label_meanwhile(question, **options):
        time.sleep(0.002)
        return other.learn_one(OTHER, "b", "later", by="trainee")

    with connect(tmp_path / "state.db") as other:
        other.learn_one(TEXTS[0], "a", "earlier", by="trainee")
        monkeypatch.setattr(typer, "confirm", label_meanwhile)
        monkeypatch.setattr(history_command, "sys", Mock())  # Its input is a terminal.
        cli("history", "undo", "--by", "trainee", "--state", tmp_path / "state.db")
        assert [each.id for each in other.search("")] == ["later"]
