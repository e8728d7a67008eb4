"""The examples follow a real table, by the records that a real Debezium gave for its changes."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from knnstream.events import Learn, Relabel
from knnstream.messages.message import BadMessage
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.state.replica import Replica
from tests.servers import wait_until
from tests.topics.records import Reader, debezium, stored

COLUMNS = {"text": ["subject", "body", "notes"], "label": "category", "forget": "deleted_at"}
POSTGRES = ["postgres", "postgres-flattened", "postgres-rewrite"]
POSTGRES_FULL = ["postgres-full", "postgres-rewrite-full"]
UNDELETE_LONG = "UPDATE tickets SET deleted_at = NULL WHERE id = 24"


class Step(NamedTuple):
    """A statement, its records as (topic, value, key, headers), and the table after it."""

    statement: str
    records: list
    table: list

    def labelled(self, id, texts=COLUMNS["text"]):
        return {
            str(row[id]): ("\n".join(filter(None, map(row.get, texts))), row["category"])
            for row in self.table
            if "category" in row and "body" in row and "deleted_at" not in row
        }


def recorded(name):
    def record(topic, value, key, headers):
        pairs = [(name, content.encode()) for name, content in headers.items()]
        return topic, value and value.encode(), key.encode(), pairs

    lines = (Path(__file__).parent / "debezium" / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [
        Step(step["statement"], [record(**each) for each in step["records"]], step["table"])
        for step in map(json.loads, lines)
    ]


def envelope_of(name):
    return "flattened" if "flattened" in name or "rewrite" in name else "debezium"


class Follower:
    """A model that is fed the records, and can find no earlier one: as if those had expired."""

    def __init__(self, **messages):
        self.reader, self.model, self.tagged = Reader(**messages), Model(), []

    def read(self, *steps):
        """Returns the refusals."""
        records = [record for step in steps for record in step.records]
        parsed = [m for t, v, k, h in records for m in self.reader.all(v, k, topic=t, headers=h)]
        messages = [each for each in parsed if not isinstance(each, BadMessage)]
        self.tagged += [each.document.text for each in messages if each.document]
        outcome = Pipeline(Replica.scratch(self.model)).process(messages)
        return [*(each for each in parsed if each not in messages), *outcome.refused.values()]


@pytest.mark.parametrize("id", ["id", "ticket_no"])
@pytest.mark.parametrize("name", POSTGRES_FULL)
def test_whole_rows_need_no_earlier_record(name, id):
    follower = Follower(envelope=envelope_of(name), fields=COLUMNS | {"id": id})
    for step in recorded(name):
        assert follower.read(step) == []
        assert stored(follower.model) == step.labelled(id), step.statement


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("name", "id"),
    [*((n, id) for n in POSTGRES for id in ("id", "ticket_no")), ("postgres-index", "ticket_no")],
)
def test_an_example_follows_its_row_after_the_earlier_records_have_expired(name, id, at_once):
    follower = Follower(envelope=envelope_of(name), fields=COLUMNS | {"id": id})
    steps = recorded(name)
    steps = steps[: [step.statement for step in steps].index(UNDELETE_LONG) - 1]
    for batch in [steps] if at_once else zip(steps):
        assert follower.read(*batch) == []
        assert stored(follower.model) == batch[-1].labelled(id), batch[-1].statement
        follower.model = Model.from_saved(follower.model.saved())


@pytest.mark.parametrize("name", POSTGRES)
def test_a_record_that_nothing_completes_is_refused_and_touches_no_example(name):
    follower = Follower(envelope=envelope_of(name), fields=COLUMNS | {"id": "ticket_no"})
    refused = {}
    for step in recorded(name):
        before = stored(follower.model)
        if problems := follower.read(step):
            refused[step.statement] = {problem.reason for problem in problems}
            assert stored(follower.model) == before
    assert refused[UNDELETE_LONG] == {"unknown_id"}
    assert refused[step.statement] == {"missing_id"}
    assert "only its primary key" in str(problems[0])


@pytest.mark.parametrize("taught", ["before", "after"])
def test_a_delete_finds_an_example_that_was_labelled_another_way(taught):
    follower = Follower(envelope="debezium", fields=COLUMNS | {"id": "ticket_no"})
    snapshot, *steps = recorded("postgres")
    imported = Learn("1", snapshot.labelled("ticket_no")["1"][0], ("account",))
    follower.model.apply([imported] * (taught == "before"))
    follower.read(snapshot)
    follower.model.apply([Relabel("1", ("login",))] * (taught == "after"))
    assert follower.read(*(s for s in steps if s.statement.endswith("WHERE id = 2"))) == []
    assert list(follower.model.examples) == ["0"]


@pytest.mark.parametrize(
    ("name", "forget"),
    [("postgres-flattened", "deleted_at"), ("postgres-rewrite-full", "__deleted")],
)
def test_a_flattened_topic_that_is_read_as_messages_forgets_and_keeps_its_texts(name, forget):
    fields = {"text": "body", "label": "category", "forget": forget}
    follower, steps = Follower(id_from_key=True, fields=fields), recorded(name)
    soft = ["SET deleted_at = '2026-03-01"] * (forget == "deleted_at")
    chosen = [
        "snapshot",
        "id = 13 WHERE",
        *soft,
        "WHERE id = 2",
        "'Invoice',",
        "views",
        "'invoices'",
    ]
    steps = [next(step for step in steps if words in step.statement) for words in chosen]
    for step in steps:  # Older versions of Debezium set no headers.
        step.records[:] = [(*record[:3], []) for record in step.records]
    assert follower.read(*steps) == []
    expected = steps[-1].labelled("id", ["body"])
    assert stored(follower.model) == {id: expected[id] for id in ["1", "4", *["13"] * (not soft)]}
    assert not any("unavailable" in text for text in follower.tagged)


@pytest.mark.parametrize("id", ["id", "views"])
def test_a_delete_that_has_only_an_index_is_refused_and_spares_the_row_with_id_0(id):
    follower = Follower(envelope="debezium", fields=COLUMNS | {"id": id})
    follower.model.apply([Learn("0", "Where is my parcel?", ("delivery",))])
    for step in recorded("postgres-index"):
        if deletes := [each for each in step.records if b'"after":{' not in (each[1] or b"")]:
            (problem,) = follower.read(step._replace(records=deletes))
            assert problem.reason == "missing_id" and "REPLICA IDENTITY" in str(problem)
    assert list(follower.model.examples) == ["0"]


def test_a_row_whose_primary_key_is_0_can_be_deleted():
    before = {"id": 0, "body": "", "category": "triage", "at": "1970-01-01T00:00:00.000000Z"}
    reader = Reader(envelope="debezium", fields=COLUMNS)
    assert reader.one(debezium("d", before), {"id": 0}).teaching.id == "0"


def test_the_keys_of_two_flattened_topics_are_of_different_rows():
    follower = Follower(envelope="flattened", fields={"id": "number"})
    for topic, number in ("tickets", "t-1"), ("calls", "c-1"):
        value = {"pk": 1, "number": number, "text": f"about {topic}", "label": "a"}
        follower.read(Step("", [(topic, value, {"pk": 1}, [])], []))
    assert list(follower.model.examples) == ["t-1", "c-1"]


def test_debeziums_headers_tell_that_a_keyed_record_is_a_row():
    follower = Follower(id_from_key=True, fields=COLUMNS)
    for step in recorded("postgres-flattened")[:18]:
        assert follower.read(step) == []
        assert stored(follower.model) == step.labelled("id"), step.statement


def test_a_row_that_is_read_late_leaves_alone_the_one_that_has_its_id_now():
    follower = Follower(envelope="debezium", fields=COLUMNS | {"id": "ticket_no"})
    _, insert, _, _, _, rekey, *_ = recorded("postgres")
    follower.read(rekey._replace(records=rekey.records[2:]), insert)
    follower.read(rekey._replace(records=rekey.records[:2]))
    assert stored(follower.model) == {"2": rekey.labelled("ticket_no")["2"]}


@pytest.mark.parametrize(("name", "labels"), [("postgres-defaults", 3), ("postgres", 2)])
def test_the_converters_setting_keeps_a_null_label_from_becoming_the_default(name, labels):
    follower = Follower(envelope="debezium", fields=COLUMNS)
    follower.read(*recorded(name)[:2])
    assert len(follower.model.examples) == labels


@pytest.mark.parametrize("settings", [{"id_from_key": True}, {"id": "_id"}])
@pytest.mark.parametrize("name", ["mongodb", "mongodb-flattened"])
def test_the_examples_follow_a_collection(name, settings):
    fields = COLUMNS | {"text": "body", "id": settings.get("id", "id")}
    follower = Follower(envelope=envelope_of(name), id_from_key="id" not in settings, fields=fields)
    for step in recorded(name):
        assert {problem.reason for problem in follower.read(step)} <= {"missing_text"}
        assert stored(follower.model) == step.labelled("_id"), step.statement


def daemon_settings(name, id):
    fields = {f"messages__fields__{field}": path for field, path in (COLUMNS | {"id": id}).items()}
    table = {"messages__table": "tickets"} if envelope_of(name) == "debezium" else {}
    return fields | table | {"messages__envelope": envelope_of(name)}


def produce(deployment, step):
    for _, value, key, headers in step.records:
        deployment.send([value], key=key, headers=headers)
    return len(step.records)


@pytest.mark.parametrize(("name", "id"), [("postgres", "id"), ("postgres-flattened", "ticket_no")])
def test_a_daemon_keeps_the_examples_equal_to_the_labelled_rows(deployment, name, id):
    deployment.start(kafka__new_topics__partitions=3, **daemon_settings(name, id))
    replica, sent = deployment.replica(), 0
    for step in recorded(name):
        sent += produce(deployment, step)
        deployment.wait_for_commit(sent)
        replica.catch_up()
        assert stored(replica.model) == step.labelled(id), step.statement
    assert deployment.kafka.read(deployment.dead_letter) == []
    assert not replica.model.holds("6" if id == "id" else "5")  # a row that never had a label


@pytest.mark.parametrize(("name", "id"), [("postgres", "ticket_no"), ("postgres-rewrite", "id")])
def test_a_backlog_on_several_partitions_ends_in_the_same_examples(deployment, name, id):
    deployment.kafka.create_topic(deployment.input, partitions=5)
    steps = recorded(name)[:-2]
    sent = sum(produce(deployment, step) for step in steps)
    deployment.start(**daemon_settings(name, id))
    deployment.wait_for_commit(sent)
    assert stored(deployment.replica().model) == steps[-1].labelled(id)
    assert deployment.kafka.read(deployment.dead_letter) == []


def test_a_label_by_id_teaches_a_whole_row_but_no_deleted_one(deployment, command, tmp_path):
    settings, steps = daemon_settings("postgres", "id"), recorded("postgres")
    steps = steps[: [step.statement for step in steps].index(UNDELETE_LONG)]
    deployment.start(**settings)
    sent = sum(produce(deployment, step) for step in steps)
    (file := tmp_path / "labels.csv").write_text("id,category\n1,other\n2,other\n24,other\n")
    command(settings, "send", file)
    deployment.wait_for_commit(sent + 3)
    expected = steps[-1].labelled("id")
    assert stored(deployment.replica().model) == expected | {"1": (expected["1"][0], "other")}
    assert len(deployment.kafka.read(deployment.dead_letter)) == 2


def test_naming_the_table_recovers_the_rows_from_their_dead_letters(deployment, command):
    settings, steps = daemon_settings("postgres", "ticket_no"), recorded("postgres")[:18]
    daemon = deployment.start(**{k: value for k, value in settings.items() if "table" not in k})
    deployment.wait_for_commit(sum(produce(deployment, step) for step in steps))
    assert stored(deployment.replica().model) == {}
    assert daemon.get("/readyz") == (503, "dead letters\n")
    wait_until(lambda: daemon.logged("nothing but dead letters: check messages.table"), "the alarm")
    assert "refused" not in command(settings, "dead-letters", "learn")
    assert stored(deployment.replica().model) == steps[-1].labelled("ticket_no")
