"""Further questions in files, on the command line and in change streams."""

import csv
import itertools
import json

import pytest

from knnstream.messages.changes import UNAVAILABLE
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream_daemon import connect
from knnstream_daemon.kafka.parsing import RecordParser
from tests.questions.test_library import MOOD, PARCEL, REFUND, reviews, stored
from tests.topics.records import Reader, debezium, row

ROWS = f"id,text,label,Mood\n1,{REFUND},refund,cross\n2,{PARCEL},parcel,\n3,Thanks a lot,,glad\n"
TOPICS, MOODS = {"1": "refund", "2": "parcel"}, {"1": "cross", "3": "glad"}


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """A command on a state with one further question, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    config = {"state": {"url": "state.db"}, "model": {"questions": MOOD}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))

    def run(*arguments, stdin="", code=0):
        outcome = cli(*arguments, "-c", "config.yaml", stdin=stdin)
        assert outcome.code == code, outcome.err
        return outcome

    return run


def labels(path="state.db"):
    with connect(path) as classifier:
        return stored(classifier), stored(classifier, "mood")


def test_a_row_labels_any_of_the_questions_and_an_import_is_undone_as_one(run):
    assert run("learn", "-", stdin=ROWS).out == "4 added, 0 relabelled, 0 unchanged\n"
    assert run("learn", "-", stdin=ROWS).out == "0 added, 0 relabelled, 4 unchanged\n"
    run("learn", "-", stdin="id,text,mood\n2,,cross\n1,,glad\n")
    assert labels() == (TOPICS, {"1": "glad", "2": "cross", "3": "glad"})
    later, first = json.loads(run("imports", "list", "--json").out)
    assert (later["taught"], first["taught"]) == (2, 4)
    run("imports", "undo", later["id"])
    assert labels() == (TOPICS, MOODS)


def test_a_forget_in_a_file_erases_what_came_before_it_and_no_more(run):
    rows = [{"id": 1, "forget": True}, {"id": 1, "text": REFUND, "mood": "cross"}]
    rows += [{"id": 4, "text": PARCEL, "mood": "glad"}, {"id": 4, "forget": True}]
    rows += [{"id": 5, "text": "Hello there", "label": "chat"}, {"id": 5, "mood": "glad"}]
    run("learn", "-", stdin=ROWS)
    for _ in range(2):
        run("learn", "-", stdin="".join(json.dumps(each) + "\n" for each in rows))
        assert labels() == ({"2": "parcel", "5": "chat"}, MOODS | {"5": "glad"})


def test_question_picks_its_own_column_or_else_that_of_the_label(run):
    rows = [{"id": 2, "text": PARCEL, "label": "parcel"}, {"id": 1, "text": REFUND, "mood": "sad"}]
    run("learn", "-", "--question", "mood", stdin="".join(json.dumps(x) + "\n" for x in rows))
    run("learn", "-", "--question", "mood", stdin="id,text,label\n3,Thanks a lot,glad\n")
    assert labels() == ({}, {"1": "sad", "3": "glad"})
    run("categories", "rename", "sad", "cross", "--question", "mood")
    assert run("examples", "search", "refund", "--question", "mood").out.startswith("1  cross")
    assert json.loads(run("tag", "--question", "mood", stdin=REFUND).out)["label"] == "cross"
    assert "[mood] rename sad -> cross" in run("history").out
    assert "no question 'urgency'" in run("learn", "-", "--question", "urgency", code=1).err


def test_labels_joined_in_a_cell_are_noticed_in_each_questions_own_column(run):
    rows = "id,text,label,mood\n1,one,refund,cross;sad\n2,two,parcel,cross\n3,three,parcel,sad\n"
    for picked in ((), ("--question", "mood")):
        refusal = run("learn", "-", *picked, stdin=rows, code=1).err
        assert "stdin:2: mood 'cross;sad' may be one label or several" in refusal
    beside_a_list = rows.replace("refund,cross;sad", "parcel;parcel,[sad]")
    assert "label 'parcel;parcel' may be" in run("learn", "-", stdin=beside_a_list, code=1).err
    run("learn", "-", "--dry-run", stdin=rows.replace("cross;sad", "refund;parcel"))
    run("learn", "-", "--dry-run", stdin=rows.replace("cross;sad", '"[""cross;sad""]"'))
    run("learn", "-", "--label-delimiter", ";", stdin=rows)
    with connect("state.db") as classifier:
        assert classifier.show(1, question="mood").labels == ("cross", "sad")
    alone = "id,text,mood\n4,four,cross;sad\n"
    for command in (["learn"], ["tag", "--learn"], ["tag", "--learn", "--question", "mood"]):
        assert "'cross;sad' may be one" in run(*command, "-", stdin=alone, code=1).err


def test_a_doubtful_cell_is_a_label_only_of_the_question_that_has_such_a_category(run):
    def learn(label, mood, code=0):
        return run("learn", "-", stdin=f"text,label,mood\none,{label},{mood}\n", code=code)

    learn('"[""NA""]"', '"[""-""]"')
    assert "'mood'" in learn("EU", "NA", code=1).err
    assert "'label'" in learn("-", "glad", code=1).err
    assert "2 unchanged" in learn("NA", "-").out


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_an_export_gives_back_every_label_with_its_author(run, suffix):
    run("learn", "-", "--by", "support", stdin=ROWS)
    run("learn", "-", "--by", "rules", "--source", "machine", stdin="id,text,mood\n2,,None?\n")
    run("state", "export", f"export{suffix}")
    run("learn", f"export{suffix}", "--state", "other.db")
    assert labels("other.db") == labels() == (TOPICS, MOODS | {"2": "None?"})
    with connect("other.db") as other:
        authors = {id: x.origin.by for id, x in other.model.of("mood").examples.items()}
    assert authors == {"1": "support", "2": "rules", "3": "support"}


def test_a_cell_that_is_filled_in_an_export_counts_wherever_its_row_stands(run, tmp_path):
    run("learn", "-", stdin=ROWS)
    run("learn", "-", "--by", "other", stdin="id,text,mood\n2,,glad\n")
    run("state", "export", "export.csv")
    edited = (tmp_path / "export.csv").read_text("utf-8-sig").replace("parcel,,", "parcel,cross,")
    run("learn", "-", stdin=edited)
    assert labels() == (TOPICS, MOODS | {"2": "cross"})


def test_tagged_rows_and_a_table_for_review_have_columns_for_each_question(run, tmp_path):
    run("learn", "-", stdin=ROWS)
    for command in "tag", "review":
        run(command, "-", "-o", f"{command}.csv", stdin=f"id,text\n2,{PARCEL}\n1,{REFUND}\n")
    tagged, to_review = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("tag.csv", "review.csv")
    )
    assert (tagged[1]["result_label"], tagged[1]["result_mood_label"]) == ("refund", "cross")
    assert [(each["text"], each["mood"]) for each in to_review] == [(PARCEL, "")]


def test_a_question_cannot_have_the_name_that_messages_give_their_text(run, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_MESSAGES__FIELDS__TEXT", "mood")
    refusal = run("learn", "-", stdin=f"mood,label\n{REFUND},refund\n", code=1).err
    assert "'mood' cannot name a question" in refusal


def test_questions_are_added_and_removed_on_a_state_that_is_open(run, tmp_path):
    def configure(questions, *options, code=0):
        config = {"state": {"url": "state.db"}, "model": {"questions": questions}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return run("state", "configure", *options, code=code)

    run("learn", "-", stdin=ROWS)
    with connect("state.db") as live:
        configure(MOOD | {"urgency": {"descriptions": {"high": "urgent, at once"}}})
        assert live.tag_one("urgent: at once").answers["urgency"].label == "high"
        assert "This deletes 2 labels of mood" in configure({}, "--dry-run").out
        assert "all labels of mood; --yes goes ahead" in configure({"mod": {}}, code=1).err
        configure(MOOD)  # Urgency has no labels to lose.
        assert stored(live, "mood") == MOODS
        configure({}, "--yes")
        assert live.tag_one(REFUND).answers is None and stored(live) == TOPICS
    assert not [x for x in tmp_path.glob("state.db*") if b"Thanks a lot" in x.read_bytes()]


def test_a_replay_scores_every_question_or_the_one_that_is_named(run, tmp_path):
    keys = "text", "label", "mood"
    rows = (dict(zip(keys, each, strict=True)) for each in zip(*reviews(300, 0), strict=True))
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    [both] = json.loads(run("replay", "rows.jsonl", "--json", "-").out)["runs"]
    [one] = json.loads(run("replay", "rows.jsonl", "--json", "-", "--question", "mood").out)["runs"]
    assert both["questions"]["mood"]["accuracy"] == one["scores"]["accuracy"] > 0.9
    assert {each["label"] for each in one["scores"]["categories"]} == {"glad", "cross"}
    assert {each["label"] for each in both["scores"]["categories"]} == {"refund", "parcel", "login"}
    assert "mood" in run("replay", "rows.jsonl").out


@pytest.mark.parametrize("has_before", [True, False])
def test_each_column_of_a_table_is_followed_by_its_own_question(has_before):
    settings, reader = ModelSettings().updated({"questions": MOOD}), Reader(envelope="debezium")
    reader.parser = RecordParser(reader.config, lambda: settings)
    pipeline, present = Pipeline(Replica.scratch(Model(settings))), row("7", REFUND, mood="cross")

    def send(change):
        outcome = pipeline.process(reader.all(change))
        assert not outcome.refused
        models = pipeline.model.by_question.values()
        return [[(x.text, *x.labels) for x in own.examples.values()] for own in models]

    def update(**columns):
        before = dict(present)
        present.update(columns)
        after = present if has_before or "text" in columns else present | {"text": UNAVAILABLE}
        return send(debezium("u", before if has_before else None, after))

    assert send(debezium("c", after=present)) == [[], [(REFUND, "cross")]]
    assert update(label="refund") == [[(REFUND, "refund")], [(REFUND, "cross")]]
    assert update(mood=None) == [[(REFUND, "refund")], []]
    assert update(mood="glad", text=PARCEL) == [[(PARCEL, "refund")], [(PARCEL, "glad")]]
    assert update(label=None) == [[], [(PARCEL, "glad")]]
    assert send(debezium("d", {"id": "7"})) == [[], []]


def test_a_prune_thins_only_the_question_that_is_named(run):
    run("learn", "-", stdin=ROWS + "4,My money is still missing,refund,cross\n")
    run("state", "prune", "--keep", "1", "--question", "mood", "--apply")
    topics, moods = labels()
    assert (topics, sorted(moods.values())) == (TOPICS | {"4": "refund"}, ["cross", "glad"])


def test_filling_in_one_column_of_an_export_decides_nothing_about_the_others(run, tmp_path):
    run("learn", "-", "--source", "machine", stdin=ROWS.replace("cross", ""))
    run("state", "export", "export.csv")
    run("learn", "-", stdin="id,label\n1,payment\n")
    export = (tmp_path / "export.csv").read_text("utf-8-sig")
    run("learn", "-", stdin=export.replace("refund,,", "refund,sad,").replace("el,,", "el,glad,"))
    assert labels() == (TOPICS | {"1": "payment"}, {"1": "sad", "2": "glad", "3": "glad"})
    with connect("state.db") as state:
        sources = [own.examples["2"].origin.source for own in state.model.by_question.values()]
    assert sources == ["machine", "person"]


def test_a_row_is_exported_as_one_and_keeps_its_source_without_a_question(run, cli, monkeypatch):
    for module in "pipeline", "plan":  # As in a large import, the clock moves between two labels.
        monkeypatch.setattr(f"knnstream.pipeline.{module}.now", itertools.count(10**12).__next__)
    run("learn", "-", "--source", "machine", stdin=ROWS)
    export = run("state", "export", "-", "--examples").out
    assert len(export.splitlines()) == 3
    cli("learn", "-", "--state", "plain.db", stdin=export)
    with connect("plain.db") as plain:
        assert [x.origin.source for x in plain.model.examples.values()] == ["machine"] * 2
