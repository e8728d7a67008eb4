"""POST /v1/tag and POST /v1/messages."""

import json

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.servers.web import served
from tests.web.calls import label_of, refusal, send, status, stored, version


def test_the_results_are_those_of_the_command_line(cli, tmp_path):
    messages = [json.loads(line) for line in SAMPLE_STREAM.read_bytes().splitlines()]
    texts = [each for each in messages if "text" in each]
    learned = cli("tag", "--learn", SAMPLE_STREAM, "--state", tmp_path / "command.db").out
    tagged = cli("tag", SAMPLE_STREAM, "--state", tmp_path / "command.db").out
    with served(tmp_path / "served.db") as server:
        answers = send(server.api, messages).json()
        before = version(server.api), status(server.api)["counts"]
        results = server.api.post("/v1/tag", json=texts).json()
        assert (version(server.api), status(server.api)["counts"]) == before
    assert [each for each in answers if "label" in each] == parse_lines(learned)
    assert [each["status"] for each in answers if "label" not in each] == ["taught"]
    assert results == parse_lines(tagged)


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_teach_correct_and_forget(api):
    text = "发票抬头写错了怎么改"
    assert send(api, {"id": 7, "text": text}).json()["id"] == "7"
    assert send(api, {"id": 7, "label": "发票"}).json() == {"id": "7", "status": "taught"}
    assert label_of(api, text) == "发票"
    assert send(api, {"id": 7, "forget": True}).json() == {"id": "7", "status": "forgotten"}
    assert label_of(api, text) != "发票"
    assert refusal(send(api, {"id": 7, "label": "发票"})) == (422, "unknown_id")
    assert send(api, []).json() == []


def test_one_bad_message_keeps_the_others_from_being_taught(api):
    good, before = {"id": "a", "text": "会员怎么续费", "label": "会员"}, version(api)
    for bad, expected in [
        ([{"text": 5}], (400, "bad_field")),
        ([{"id": "nobody", "label": "会员"}], (422, "unknown_id")),
        ([{"text": " ", "label": "会员"}], (422, "not_teachable")),
        ([{"id": "late", "forget": True}, {"id": "late", "label": "会员"}], (422, "unknown_id")),
    ]:
        response = send(api, [good, *bad])
        assert (refusal(response), response.json()["index"]) == (expected, len(bad))
    assert version(api) == before
    again = [{"id": "late", "forget": True}, {"id": "late", "text": "还没发货"}]
    assert send(api, [*again, {"id": "late", "label": "物流"}]).status_code == 200


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", (400, "empty")),
        (b"hello", (400, "not_json")),
        (b'[{"text": "a"},', (400, "not_json")),
        (b'"hello"', (400, "not_object")),
        (b'["hello"]', (400, "not_object")),
        ('{"text": "退款"}'.encode("gbk"), (400, "not_utf8")),
        ('[{"text": "退款"}]'.encode("gbk"), (400, "not_utf8")),
        (b'[{"text": "\\ud83d"}]', (400, "not_json")),
        (b"[" * 100_000, (400, "too_deep")),
        (b'{"id": 1, "forget": true}', (400, "teaching_off")),
        (b'{"text": "%s"}' % (b"a" * 2**20), (413, "too_large")),
        (b"[%s1]" % (b"1," * 10_000), (413, "too_large")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_is_refused_with_its_reason(sample, body, expected):
    assert refusal(sample.api.post("/v1/tag", content=body)) == expected


def test_a_body_as_windows_saves_it(sample):
    body = '\ufeff[\r\n{"text": "退款什么时候到账"}\r\n]\r\n'.encode()
    assert sample.api.post("/v1/tag", content=body).json()[0]["label"] == "售后/退款"


def test_the_configs_field_names_and_result_field(tmp_path):
    settings = {"messages__fields__text": "ticket.body", "messages__result_field": "tags"}
    with served(tmp_path / "state.db", **settings) as server:
        message = {"ticket": {"body": "退款什么时候到账"}, "shop": 3}
        taken = send(server.api, {**message, "label": "退款", "tags": "mine"})
        assert (refusal(taken), stored(server.api)) == ((400, "result_refused"), {})
        send(server.api, {**message, "label": "退款"})
        answer = server.api.post("/v1/tag", json=message).json()
    assert (answer.pop("tags")["label"], answer) == ("退款", message)


def test_bad_messages_can_be_skipped_as_the_bad_rows_of_a_file(api):
    body = [
        {"text": 5},
        {"id": "a", "text": "会员怎么续费", "label": "会员"},
        {"id": "nobody", "label": "会员"},
        {"id": "late", "forget": True},
        {"text": "会员怎么续费"},
    ]
    for _ in range(2):
        answers = api.post(
            "/v1/messages?skip_bad_rows=true", json=body, headers={"idempotency-key": "k"}
        ).json()
        errors = [(each["index"], each["reason"]) for each in answers if "error" in each]
        assert errors == [(0, "bad_field"), (2, "unknown_id")]
        assert (answers[3]["status"], answers[4]["label"]) == ("forgotten", "会员")
    assert stored(api).keys() == {"a", "refund", "login"}
    answers = api.post("/v1/tag?skip_bad_rows=true", json=body).json()
    assert [each.get("label") for each in answers] == [None, "会员", None, None, "会员"]
    assert refusal(api.post("/v1/tag?skip_bad_rows=true", json=body[0])) == (400, "bad_field")
