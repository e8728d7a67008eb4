import json

import pytest

from tests.cli.message_files import SAMPLE, STARTERS, to_lines, write


@pytest.fixture
def send(cli, kafka_server, unique_name, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS", kafka_server.address)
    monkeypatch.setenv("KNNSTREAM_KAFKA__TOPICS__INPUT", unique_name)
    return lambda *arguments, **options: cli("send", *arguments, **options)


def values(records):
    return [json.loads(record.value) for record in records]


def test_creates_the_topic_and_keeps_each_id_in_order(send, kafka_server, unique_name, tmp_path):
    code, out, _ = send(write(tmp_path / "a.jsonl", SAMPLE))
    assert (code, out) == (0, f"Sent {len(SAMPLE)} messages to {unique_name}\n")
    records = kafka_server.read(unique_name)
    assert len({record.partition for record in records}) > 1
    assert [record.key.decode() for record in records] == [value["id"] for value in values(records)]

    def by_id(messages):
        return sorted(messages, key=lambda message: message["id"])

    assert by_id(values(records)) == by_id(SAMPLE)


def test_columns_go_under_the_names_that_the_daemon_reads(
    send, kafka_server, unique_name, tmp_path
):
    kafka_server.create_topic(unique_name)
    config = tmp_path / "config.yaml"
    config.write_text("messages: {fields: {text: ticket.body}}")
    table = tmp_path / "a.csv"
    table.write_text("ID,Content,kind,label,shop\n1,slow,a|b,stale,north\n2,dear,,stale,south\n")
    fields = ["--text-field", "content", "--label-field", "kind", "--label-delimiter", "|"]
    assert send(table, "-c", config, *fields, "--all-fields").code == 0
    assert values(kafka_server.read(unique_name)) == [
        {"id": "1", "ticket": {"body": "slow"}, "labels": ["a", "b"], "shop": "north"},
        {"id": "2", "ticket": {"body": "dear"}, "shop": "south"},
    ]


def test_only_the_fields_in_use_are_published(send, kafka_server, unique_name, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("messages: {copy: [customer.tier]}")
    row = {"id": "1", "text": "slow", "labels": ["null"], "customer": {"tier": 2}}
    private = {"phone": "555", "customer": {"tier": 2, "address": "1 North Road"}}
    assert send(write(tmp_path / "a.jsonl", [row | private]), "-c", config).code == 0
    assert values(kafka_server.read(unique_name)) == [row]


def test_a_pipe_without_labels_to_another_topic(send, kafka_server):
    topic = kafka_server.create_topic()
    rows = [{"text": "退钱", "label": "售后"}]
    assert send("-", "--topic", topic, "--no-labels", stdin=to_lines(rows)).code == 0
    (record,) = kafka_server.read(topic)
    assert json.loads(record.value) == {"id": record.key.decode(), "text": "退钱"}


def test_nothing_is_sent_from_a_file_with_a_bad_row(send, kafka_server, unique_name, tmp_path):
    kafka_server.create_topic(unique_name)
    path = write(tmp_path / "a.jsonl", [*STARTERS, {"text": "a", "label": {"a": 1}}])
    code, _, err = send(path)
    assert (code, kafka_server.read(unique_name)) == (1, [])
    assert "a.jsonl:4: 'label'" in err
    assert send(path, "--skip-bad-rows").code == 0
    assert values(kafka_server.read(unique_name)) == STARTERS


def test_a_record_that_the_broker_refuses_is_named(send, kafka_server, unique_name, tmp_path):
    kafka_server.create_topic(unique_name, max_message_bytes=1000)
    code, out, err = send(write(tmp_path / "a.jsonl", [*STARTERS, {"text": "长" * 2000}]))
    assert (code, out) == (1, "")
    assert "a.jsonl:4 did not reach" in err


@pytest.mark.parametrize("topic", ["工单", "two words", ".."])
def test_a_name_that_kafka_does_not_allow_is_one_line(send, cli, topic):
    for code, _, err in send("-", "--topic", topic), cli("replay", "--topic", topic):
        assert (code, err.count("\n")) == (1, 1)
        assert "not a topic's name" in err
