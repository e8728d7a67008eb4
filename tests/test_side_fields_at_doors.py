"""The fields beside a text come in through every door, and stay with it until it is forgotten."""

import json
from pathlib import Path

import pytest

from knnstream.side_fields import fields_in, own_title, with_fields
from knnstream_daemon import connect
from tests.daemon.deployment import Deployment
from tests.servers.web import served
from tests.web.calls import take, upload

CANCEL = "please cancel it today"
LESSONS = [
    {"id": "1", "text": CANCEL, "label": "card", "user": {"plan": "card"}, "tags": ["a", "007"]},
    {"id": "2", "text": CANCEL, "label": "loan", "user": {"plan": "=loan"}, "title": "Hi"},
]
STORED = {
    "1": ("card", "", {"tags": "a | 007", "user.plan": "card"}),
    "2": ("loan", "Hi", {"user.plan": "=loan"}),
}
ASKED = {"id": "3", "text": "where is my statement", "user": {"plan": "zanzibar"}}
CORRECTED = {"3": ("other", "", {"user.plan": "zanzibar"})}
RULES = "[{label: vip, when: {tags: 12}}]"
MODEL = {"model__fields": "[tags, user.plan]", "model__rules": RULES}


def stored(url, **settings):
    with connect(url, **settings) as classifier:
        examples = classifier.search()
    return {x.id: (*x.labels, own_title(x.title), fields_in(x.title)) for x in examples}


def unlabelled(rows):
    return [each | {"id": f"q{each['id']}", "label": None} for each in rows]


def lines(rows):
    return "".join(json.dumps(each) + "\n" for each in rows)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.yaml").write_text(f"model: {{fields: [tags, user.plan], rules: {RULES}}}")
    return "-c", "model.yaml"


def test_through_kafka_with_a_correction_by_id(kafka_server, redis_server, unique_name, tmp_path):
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as deployment:
        deployment.start(**MODEL)
        deployment.process([*LESSONS, ASKED, *unlabelled(LESSONS), {"text": "hi", "tags": [12]}])
        assert [each["label"] for each in deployment.results()[-3:]] == ["card", "loan", "vip"]
        deployment.process([{"id": "3", "label": "other"}])
        assert stored(redis_server.url, prefix=unique_name) == STORED | CORRECTED


def test_send_writes_them_as_fields(kafka_server, redis_server, unique_name, tmp_path, cli, config):
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as deployment:
        deployment.start(**MODEL)
        kafka = {"bootstrap_servers": kafka_server.address, "topics": {"input": deployment.input}}
        with Path("model.yaml").open("a") as file:
            file.write(f"\nkafka: {json.dumps(kafka)}")
        assert cli("send", "-", *config, stdin=lines(LESSONS)).code == 0
        deployment.wait_for_commit(2)
        assert stored(redis_server.url, prefix=unique_name) == STORED


def test_through_http_and_the_review_queue_until_a_forget(tmp_path):
    state = tmp_path / "state.db"
    with served(str(state), **MODEL) as server:
        api = server.api
        upload(api, "/v1/imports", lines(LESSONS[:1]).encode())
        api.post("/v1/messages", json=[LESSONS[1], ASKED]).raise_for_status()
        results = api.post("/v1/tag", json=unlabelled(LESSONS)).json()
        assert [each["label"] for each in results] == ["card", "loan"]
        assert [each["id"] for each in take(api, "me", 5)] == ["3"]
        answer = {"who": "me", "id": "3", "labels": ["other"]}
        api.post("/v1/review/label", json=answer).raise_for_status()
        assert stored(state) == STORED | CORRECTED
        api.post("/v1/messages", json={"id": "3", "forget": True}).raise_for_status()
    with connect(state) as classifier:
        assert "zanzibar" not in repr(
            [classifier.model.saved().record, vars(classifier.model.taxonomy)]
        )


def test_a_title_cannot_pass_for_a_field(cli, config):
    forged = {"text": "hello", "title": with_fields("Hi", {"tags": "12"})}
    done = cli("tag", "--learn", "--state", "a.db", *config, stdin=lines([*LESSONS, forged]))
    assert "rule" not in json.loads(done.out.splitlines()[-1])


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx", ".parquet"])
def test_an_export_has_a_column_for_each_and_is_learned_again(cli, config, suffix):
    assert cli("learn", "-", "--state", "a.db", *config, stdin=lines(LESSONS)).code == 0
    assert cli("state", "export", f"out{suffix}", "--state", "a.db").code == 0
    assert cli("learn", f"out{suffix}", "--state", "b.db", *config).code == 0
    assert stored("a.db") == stored("b.db") == STORED


def test_a_table_is_tagged_and_reviewed_by_the_fields_that_the_state_names(cli, config):
    cli("learn", "-", "--state", "a.db", *config, stdin=lines(LESSONS))
    Path("new.csv").write_text(
        f"id,text,Tags,user.plan\n3,{ASKED['text']},NULL,zanzibar\n4,hi,12,\n"
    )
    assert (
        json.loads(cli("tag", "new.csv", "--state", "a.db").out.splitlines()[1])["label"] == "vip"
    )
    assert cli("review", "new.csv", "-o", "todo.jsonl", "--state", "a.db").code == 0
    rows = map(json.loads, Path("todo.jsonl").read_text().splitlines())
    done = [each | {"label": "other"} for each in rows if each["id"] == "3"]
    cli("learn", "-", "--state", "a.db", stdin=lines(done))
    assert stored("a.db") == STORED | CORRECTED


def test_each_question_has_its_own_evidence_from_a_field_named_on_a_live_state(cli, config):
    Path("model.yaml").write_text("model: {questions: {mood: {closed: true}}}")
    cli("learn", "-", "--state", "a.db", *config, stdin=lines(LESSONS[:1]))
    Path("model.yaml").write_text("model: {fields: [stars], questions: {mood: {closed: true}}}")
    assert cli("state", "configure", "--state", "a.db", *config).code == 0
    moods = {1: "cross", 5: "glad"}
    rows = [
        {"text": f"it came w{n}", "stars": x, "mood": moods[x]} for n in range(30) for x in moods
    ]
    cli("learn", "-", "--state", "a.db", stdin=lines(rows))
    with connect("a.db") as classifier:
        results = classifier.tag_many({"text": "it came today", "stars": x} for x in moods)
    assert [each.answers["mood"].label for each in results] == [*moods.values()]
