"""The same teaching has the same effect through Kafka, HTTP, files and the library."""

import csv
import json
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from knnstream.messages.parser import Parser
from knnstream.pipeline.importing import ImportPlan
from knnstream_daemon import connect
from tests.daemon.deployment import Deployment
from tests.servers.web import served

REFUND, PARCEL = "Where is the refund for my order?", "The parcel has not moved for three days"
LETTER = "<html><body><p>Dear team, I have been your customer for years.</p><p>{}</p></body></html>"
DOORS = ["kafka", "http", "files", "library"]


class State(ExitStack):
    """One state with a daemon, a server and a connection. Labels go to its `question`."""

    def __init__(self, url, folder, kafka, question):
        super().__init__()
        self.question = question
        self.url, self.prefix = url, f"test-{uuid.uuid4().hex[:8]}"
        self._deployment = self.enter_context(Deployment(kafka, url, self.prefix, folder))
        self._deployment.start(
            **{f"model__questions__{question}__margin": 0.06} if question else {}
        )
        self.classifier = self.enter_context(connect(url, prefix=self.prefix))
        self.api = self.enter_context(served(url, **self._deployment.settings)).api

    def kafka(self, messages, at, _cli):
        self._deployment.process(messages, timestamp_ms=at and int(at * 1000))

    def http(self, messages, _at, _cli):
        self.api.post("/v1/messages", json=messages).raise_for_status()

    def files(self, messages, at, cli):
        dated = {"labelled_at": datetime.fromtimestamp(at, UTC).isoformat()} if at else {}
        rows = "".join(json.dumps(each | dated) + "\n" for each in messages)
        assert cli("tag", "--learn", "--state", self.url, stdin=rows).code == 0

    def library(self, messages, _at, _cli):
        for each in messages:
            origin = {"by": each.get("labelled_by", ""), "source": each.get("label_source", "")}
            origin["question"], label = self.question, each.get(self.question or "label")
            if each.get("forget"):
                self.classifier.forget(each["id"])
            elif "text" in each:
                self.classifier.learn_one(each["text"], label, each["id"], **origin)
            else:
                self.classifier.relabel(each["id"], label, **origin)


@pytest.fixture(scope="module", params=["redis", "file", "redis mood", "file mood"])
def state(request, kafka_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    is_redis, question = "redis" in request.param, request.param.partition(" ")[2]
    url = request.getfixturevalue("redis_server").url if is_redis else str(folder / "state.db")
    with State(url, folder, kafka_server, question) as state:
        yield state


@pytest.fixture
def send(state, door, cli, monkeypatch, unique_name):
    """Sends messages, whose ids it makes this test's own, to a state without examples."""
    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", state.prefix)
    for example in state.classifier.search(question=state.question):
        state.classifier.forget(example.id)

    def send(*messages, at=None, through=door):
        time.sleep(0.002)  # Decisions are dated to the millisecond.
        named = [each | {"id": f"{unique_name}-{each['id']}"} for each in messages]
        if state.question:
            named = [
                {state.question if k == "label" else k: v for k, v in x.items()} for x in named
            ]
        getattr(state, through)(named, at, cli)

    return send


def stored(state):
    assert not (state.question and state.classifier.search())
    examples = state.classifier.search(question=state.question)
    return sorted((each.text, *each.labels) for each in examples)


def answer_of(state, text):
    return state.classifier.tag_one(text).of(state.question).label


def label(id, text, label, **fields):
    return {"id": id, "label": label, **({"text": text} if text else {}), **fields}


@pytest.mark.parametrize("door", DOORS)
class TestEveryDoor:
    def test_an_edit_replaces_and_another_text_loses_nothing_until_a_forget(self, state, send):
        refund, parcel = LETTER.format(REFUND), LETTER.format(PARCEL)
        send(label(1, refund.replace("order", "ordr"), "a"), label(1, refund, "b"))
        send(label(1, parcel, "c"), label(1, None, "d"))
        assert stored(state) == [(parcel, "d"), (refund, "b")]
        send({"id": 1, "forget": True})
        assert stored(state) == []
        send(label(1, refund, "e"))
        assert stored(state) == [(refund, "e")]

    def test_a_persons_labels_can_be_undone(self, state, send, unique_name):
        send(label(1, REFUND, "a"))
        bad = label(1, None, "b"), label(2, PARCEL, "b")
        send(*(each | {"labelled_by": unique_name} for each in bad))
        assert [each for each in state.classifier.history(by=unique_name) if each.via]
        state.classifier.undo(by=unique_name)
        assert stored(state) == [(REFUND, "a")]

    def test_a_person_outranks_a_machine(self, state, send):
        send(label(1, REFUND, "a", label_source="machine"))
        send(label(1, None, "b", label_source="machine"))
        assert stored(state) == [(REFUND, "b")]
        send(label(1, REFUND, "c", labelled_by="support"))
        send(label(1, REFUND, "d", label_source="machine"))
        send(label(1, None, "e", label_source="machine"))
        assert stored(state) == [(REFUND, "c")]
        [example] = state.classifier.model.of(state.question).examples.values()
        assert (example.origin.by, example.origin.source) == ("support", "person")
        assert abs(example.origin.at / 1000 - time.time()) < 600

    def test_a_machine_pins_no_text_against_a_person(self, state, send):
        send(label(1, REFUND, "a"), label(2, REFUND.upper(), "b", label_source="machine"))
        send(label(3, REFUND, "c"), label(4, REFUND + "!", "d", label_source="machine"))
        for id, decides in (3, "c"), (1, "a"), (2, "d"):
            assert answer_of(state, REFUND) == decides
            send({"id": id, "forget": True})

    def test_a_repeat_stores_nothing_more(self, state, send):
        for _ in range(2):
            send(label(1, REFUND, "a"), label(1, PARCEL, "b"), label(2, REFUND, "c"))
            assert stored(state) == [(PARCEL, "b"), (REFUND, "a"), (REFUND, "c")]


@pytest.mark.parametrize("door", DOORS[:3])  # A call of the library is never late.
@pytest.mark.parametrize(
    ("since", "left", "answer"),
    [
        (label(1, None, "b"), [(REFUND, "b")], "b"),
        (label(2, REFUND, "b"), [(REFUND, "a"), (REFUND, "b")], "b"),
        ({"id": 1, "forget": True}, [], None),
    ],
    ids=["correction", "copy", "forget"],
)
def test_a_label_that_comes_late_undoes_no_later_decision(state, send, since, left, answer):
    first, sent = label(1, REFUND, "a"), time.time() - 60
    send(first, at=sent)
    send(since, through="library")
    send(first, at=sent)
    assert (stored(state), answer_of(state, REFUND)) == (left, answer)


@pytest.mark.parametrize("door", ["kafka"])
def test_a_partitions_order_stands_whatever_its_timestamps_say(state, send):
    for age, name in (10, "a"), (20, "b"):
        send(label(1, REFUND, name), at=time.time() - age)
    assert stored(state) == [(REFUND, "b")]
    send(label(1, REFUND, "c"), at=time.time() + 1800)
    send(label(1, None, "d"), through="http")
    assert stored(state) == [(REFUND, "d")]


@pytest.fixture
def classifier(tmp_path):
    with connect(tmp_path / "state.db") as classifier:
        yield classifier


@pytest.fixture
def learn(classifier, cli, tmp_path):
    def learn(rows, *options, name="rows.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return cli("learn", file.name, "--state", tmp_path / "state.db", *options)

    return learn


def labels(classifier):
    return {each.id: each.labels[0] for each in classifier.search()}


def test_an_edited_export_changes_only_the_edited_rows(classifier, learn, cli, tmp_path):
    texts = [REFUND] * 3 + [PARCEL, "I cannot log in"]
    classifier.learn_many(texts, ["a"] * 5, range(5), by="rules", source="machine")
    classifier.learn_many(texts[:3], ["a"] * 3, range(3), by="support")
    cli("state", "export", tmp_path / "export.csv", "--state", tmp_path / "state.db")
    with (tmp_path / "export.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header[3:7] == ["label", "labelled_by", "label_source", "labelled_at"]
    assert [row[4:6] for row in rows] == [["rules", "machine"]] * 2 + [["support", "person"]] * 3
    time.sleep(0.002)
    classifier.forget(3)
    classifier.learn_one(texts[4], "corrected", 4, source="machine")
    for edited in "bc":
        rows[2][3] = edited
        assert learn([header, *rows]).out == "0 added, 1 relabelled, 2 unchanged, 2 superseded\n"
        assert labels(classifier) == {"0": edited, "1": "a", "2": "a", "4": "corrected"}
        assert classifier.tag_one(REFUND).label == edited


def test_a_machines_import_leaves_peoples_labels(classifier, learn):
    classifier.learn_one(REFUND, "a", 1)
    rows = [["id", "text", "label"], [1, REFUND, "b"], [2, PARCEL, "b"]]
    assert "1 superseded" in learn(rows, "--by", "rules", "--source", "machine").out
    assert labels(classifier) == {"1": "a", "2": "b"}
    assert classifier.model.examples["2"].origin.by == "rules"


def test_a_label_without_a_text_is_refused_with_the_other_rows_that_clash(classifier, learn):
    classifier.learn_many([REFUND, PARCEL], ["a", "a"], [2, 3])
    rows = [["id", "text", "label"], [2, "I cannot log in", "b"], [3, "", "b"], [4, "Thanks", "b"]]
    assert "id '3' has no text here" in learn(rows, "--skip-bad-rows").err
    assert labels(classifier) == {"2": "a", "3": "a", "4": "b"}


def test_rows_that_a_later_import_shares_outlast_the_undo_of_the_first(classifier, learn):
    first = [["id", "text", "label"], [1, REFUND, "a"], [2, PARCEL, "b"]]
    for rows in (first, first, first[::2]):
        learn(rows)
    later, earlier = classifier.imports()
    classifier.undo_import(earlier.id)
    assert labels(classifier) == {"2": "b"}
    classifier.undo_import(later.id)
    assert labels(classifier) == {}


def test_an_import_that_was_cut_short_is_finished_and_undone_as_one(classifier, learn):
    rows = [["id", "text", "label"], [1, REFUND, "a"], [2, PARCEL, "b"]]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    plan = ImportPlan(map(Parser().parse_fields, records), print)
    events, _ = plan.changes(classifier.model)
    steps = classifier._pipeline.importing(events, "rows.csv", plan.content, step=3)
    next(steps), next(steps)
    assert [(each.taught, each.finished) for each in classifier.imports()] == [(1, False)]
    learn(rows)
    assert [(each.taught, each.finished) for each in classifier.imports()] == [(2, True)]
    classifier.undo_import(classifier.imports()[0].id)
    assert labels(classifier) == {}


def test_what_a_connection_forgot_is_out_of_the_file_once_it_is_closed(classifier, tmp_path):
    classifier.learn_one(REFUND, "a", 1)
    assert classifier.forget(1)
    classifier.close()
    assert not [path for path in tmp_path.iterdir() if REFUND.encode() in path.read_bytes()]
