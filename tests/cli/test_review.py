import csv
import json

from tests.cli.message_files import from_lines
from tests.messages.files.reading import read_rows
from tests.texts import corpus, topic_texts


def test_a_round_of_labelling_in_a_table_from_no_state(cli, tmp_path):
    texts, labels = corpus(["refund", "login", "parcel"], 20)
    pool, table, state = tmp_path / "pool.jsonl", tmp_path / "next.csv", tmp_path / "state.db"
    pool.write_text("\n".join(json.dumps({"id": n, "text": t}) for n, t in enumerate(texts)))
    code, _, err = cli("review", pool, "--state", state, "--limit", "10", "-o", table)
    assert (code, "no such state" in err, state.exists()) == (0, True, False)

    with table.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with table.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([row | {"label": labels[int(row["id"])]} for row in rows[:8]] + rows[8:])
    assert cli("learn", table, "--state", state).out.startswith("8 added")

    _, out, err = cli("review", pool, "--state", state)
    items = from_lines(out)
    assert {item["id"] for item in items} == {str(n) for n in range(60)} - {
        row["id"] for row in rows[:8]
    }
    assert items[0].keys() == {"id", "text", "random", "candidates"}
    assert "Of 60 messages, 52 can be labelled" in err


def test_groups_of_a_file_need_no_state(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.operations.opening.open_store", None)
    texts = topic_texts("refund", 30) + [f"{text} \x1b[2J" for text in topic_texts("login", 20)]
    pool = tmp_path / "pool.jsonl"
    pool.write_text("\n".join(json.dumps({"id": n, "text": t}) for n, t in enumerate(texts)))
    groups = json.loads(cli("groups", pool, "--count", "2", "--json").out)
    assert [sorted(map(int, each["ids"])) for each in groups] == [[*range(30)], [*range(30, 50)]]
    code, out, err = cli("groups", pool, "--count", "2")
    assert out.splitlines()[:2] == [
        f"{groups[0]['name']}  (30 messages)",
        f"  {texts[int(groups[0]['ids'][0])]}",
    ]
    assert (code, err, "\x1b" in out) == (0, "2 groups among 50 messages\n", False)


def test_the_file_to_fill_in_keeps_each_id_and_text(cli, tmp_path):
    message = {"id": "1.0", "text": "refund \r\nplease"}
    pool, table = tmp_path / "pool.jsonl", tmp_path / "next.csv"
    pool.write_text(json.dumps(message))
    cli("review", pool, "--state", tmp_path / "state.db", "-o", table)
    assert [row.fields for row in read_rows(table)] == [message]


def test_without_a_file_it_reads_the_latest_records_of_the_input_topic(
    cli, kafka_server, unique_name, tmp_path, monkeypatch
):
    monkeypatch.setenv("KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS", kafka_server.address)
    monkeypatch.setenv("KNNSTREAM_KAFKA__TOPICS__INPUT", unique_name)
    kafka_server.create_topic(unique_name, partitions=3)
    records = [(0, {"id": n, "text": text}) for n, text in enumerate(topic_texts("refund", 30))]
    records += [(0, "no object"), (0, {"id": 29, "forget": True}), (0, {"id": 28, "label": "x"})]
    records += [(1, {"id": "quiet", "text": "the only one in its partition"})]
    for partition, record in records:
        kafka_server.send(unique_name, [json.dumps(record).encode()], partition=partition)

    code, out, err = cli("review", "--recent", "10", "--state", tmp_path / "state.db")
    assert code == 0, err
    assert {item["id"] for item in from_lines(out)} == {"24", "25", "26", "27", "quiet"}
    out = cli("groups", "--recent", "10", "--json", "--state", tmp_path / "state.db").out
    assert {id for each in json.loads(out) for id in each["ids"]} >= {"24", "27", "quiet"}
