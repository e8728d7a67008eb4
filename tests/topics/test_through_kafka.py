"""Each format through real Kafka to a result, and through `send`, `replay` and dead letters."""

import json
from collections import Counter, defaultdict

import pytest
from confluent_kafka import Producer

from knnstream.messages.changes import UNAVAILABLE
from knnstream.messages.files.writing import write_rows
from knnstream.messages.message import MAX_ROWS
from knnstream.pipeline.marks import ROWS_SUFFIX
from tests.daemon.deployment import LESSONS, SHORT_SESSION
from tests.servers import PATIENCE, wait_until
from tests.servers.proxy import Proxy
from tests.servers.web import served
from tests.topics.records import canal, debezium, encoded, row, stored
from tests.topics.serialisers import CHANGE, CHANGE_KEY, TICKET, as_avro, as_protobuf

REFUND, LATE, LOGIN = ((each["text"], each["label"]) for each in LESSONS)


def answers(deployment):
    return [(result["id"], result["label"]) for result in deployment.results()]


def test_plain_text_is_corrected_by_its_key(deployment):
    feedback = f"{deployment.name}.feedback"
    deployment.start(
        messages__format="text", messages__id_from_key=True, kafka__topics__feedback=feedback
    )
    deployment.process([REFUND[0].encode()], key=b"first")
    deployment.process([{"id": "first", "label": REFUND[1]}], feedback)
    deployment.process([REFUND[0].encode()], key=b"second")
    assert answers(deployment) == [("first", None), ("second", REFUND[1])]


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_a_registrys_records_wait_out_its_outage(
    deployment, registry, protos, command, tmp_path, format
):
    def serialised(*fields):
        if format == "avro":
            return as_avro(registry, TICKET, row(*fields), deployment.input)
        return as_protobuf(registry, protos.Ticket(**row(*fields)), deployment.input)

    settings = {"messages__format": format, "messages__registry__url": registry.url}
    records = [serialised(1, *REFUND), serialised(2, REFUND[0]), serialised(3, *LATE)[:-3]]
    registry.failure = 503, {}
    daemon = deployment.start(**settings)
    deployment.send(records)
    wait_until(lambda: "registry" in daemon.get("/readyz")[1], "the outage")
    assert (deployment.committed(), daemon.metric("outages_total", service="registry")) == (0, 1)
    registry.failure = None
    deployment.wait_for_commit(3)
    daemon.wait_until_ready()

    (file := tmp_path / "more.csv").write_text(f"id,text,label\n4,{','.join(REFUND)}\n", "utf-8")
    command(settings, "send", file)
    deployment.wait_for_commit(4)
    assert answers(deployment) == [("1", None), ("2", REFUND[1]), ("4", REFUND[1])]
    (letter,) = deployment.kafka.read(deployment.dead_letter)
    assert letter.value == records[2]
    assert dict(letter.headers)["knnstream.reason"] == f"not_{format}".encode()

    command(settings, "replay", "--json", report := tmp_path / "report.json")
    (run,) = json.loads(report.read_text("utf-8"))["runs"]
    assert (run["tagged"], run["taught"]) == (3, 2)


def test_debezium_in_avro_from_postgres(deployment, registry, command, tmp_path):
    settings = {
        "messages__format": "avro",
        "messages__registry__url": registry.url,
        "messages__envelope": "debezium",
        "messages__table": "tickets",
    }
    deployment.start(**settings)
    changes = [
        (1, debezium("r", after=row(1, *REFUND))),
        (2, debezium("c", after=row(2, LATE[0]))),
        (3, debezium("c", after=row(3, *LOGIN))),
        (1, debezium("u", after=row(1, *REFUND))),
        (2, debezium("u", after=row(2, UNAVAILABLE))),
        (2, debezium("u", after=row(2, UNAVAILABLE, LATE[1]))),
        (2, debezium("u", after=row(2, UNAVAILABLE, LATE[1]))),
        (3, None),
    ]
    for id, change in changes:
        value = change and as_avro(registry, CHANGE, change)
        deployment.send([value], key=as_avro(registry, CHANGE_KEY, {"id": id}, field="key"))
    deployment.wait_for_commit(len(changes))
    assert deployment.result_ids() == ["1", "2", "3", "1"]
    assert stored(deployment.replica().model) == {"1": REFUND, "2": LATE}
    assert deployment.replica().model.version == 4
    assert deployment.kafka.read(deployment.dead_letter) == []

    command(settings, "replay", "--json", report := tmp_path / "report.json")
    (run,) = json.loads(report.read_text("utf-8"))["runs"]
    assert (run["tagged"], run["taught"]) == (3, 3)


@pytest.mark.parametrize("kind", ["text", "avro", "protobuf", "debezium", "canal"])
def test_a_workbook_that_is_sent_can_be_reviewed(
    deployment, registry, protos, command, tmp_path, kind
):
    settings = {"messages__envelope": kind}
    if kind == "text":
        settings = {"messages__format": kind, "messages__id_from_key": True}
    elif kind in ("avro", "protobuf"):
        settings = {"messages__format": kind, "messages__registry__url": registry.url}
    if kind == "avro":
        as_avro(registry, TICKET, row(1, ""), deployment.input)
    elif kind == "protobuf":
        as_protobuf(registry, protos.Ticket(), deployment.input)
    rows = [row(1, REFUND[0]), row(2, LATE[0])]
    write_rows(file := tmp_path / ("a.parquet" if kind == "canal" else "a.xlsx"), rows)
    command(settings, "send", file)

    settings |= {key: value for key, value in deployment.settings.items() if "kafka" in key}
    with served(tmp_path / "state.db", **settings) as server:
        wait_until(lambda: len(server.services.review) == 2, "the review queue")
        items = server.api.post("/v1/review/take", json={"who": "a", "count": 2}).json()
    assert {item["id"]: item["text"] for item in items} == {"1": REFUND[0], "2": LATE[0]}


def test_rows_are_learned_from_their_dead_letters(deployment, command):
    settings = {"messages__envelope": "canal", "messages__table": "tickets"}
    deployment.start(**settings, model__categories=f"[{REFUND[1]}, later]")
    inserts = [row("1", *REFUND), row("2", *LATE), row("3", *LOGIN), row("4", LATE[0], "a//b")]
    renamed = [{"id": "5", "body": LOGIN[0], "label": "later"}]
    deployment.process(
        [
            canal("INSERT", inserts),
            canal("UPDATE", [row("3", LOGIN[0], "later")], [{"label": LOGIN[1]}]),
            canal("INSERT", renamed),
        ]
    )
    letters = [dict(each.headers) for each in deployment.kafka.read(deployment.dead_letter)]
    assert [each["knnstream.row"] for each in letters] == [b"1", b"2", b"3", b"0"]

    settings["messages__fields__text"] = "[text, body]"
    command({}, "state", "configure", "-c", deployment.config_file())
    assert command(settings, "dead-letters", "learn").splitlines() == [
        "Learned from 2 dead letters.",
        "Already learned, or superseded by a later message: 1",
        "Still refused: 1 (bad_label 1)",
    ]
    later = (LOGIN[0], "later")
    assert stored(deployment.replica().model) == {"1": REFUND, "2": LATE, "3": later, "5": later}


def test_a_replica_is_killed_inside_a_record_whose_results_are_routed(deployment, own_redis):
    def label(number):  # A refused label cuts the batch, here in the middle of each record.
        return "new-3fa2c1" if number % 100 == 50 else LESSONS[number % 3]["label"]

    rows = [
        row(f"row-{n:04}", f"{LESSONS[n % 3]['text']} {n}", label(n) if n % 2 == 0 else None)
        for n in range(1200)
    ]
    records = [encoded(canal("INSERT", rows[at : at + 100])) for at in range(0, 1200, 100)]
    routed = f"{deployment.name}.refunds"
    settings = SHORT_SESSION | {
        "messages__envelope": "canal",
        "messages__table": "tickets",
        "kafka__topics__routes": f"[{{label: 售后, topic: {routed}}}]",
    }
    with Proxy(own_redis) as proxy:
        victim, survivor = deployment.start_replicas(2, 2, state__url=proxy.url, **settings)
        deployment.send(records[:2], partition=0)
        deployment.send(records[6:], partition=1)
        deployment.wait_for_commit(8)
        with proxy.holding_replies(b"row-0348"):
            deployment.send(records[2:6], partition=0)
            wait_until(lambda: "row-0348" in stored(deployment.replica().model), "half of a record")
            victim.kill()
        marks = deployment.replica().marks
        (mark,) = (mark for key, mark in marks.items() if key.endswith(f":0{ROWS_SUFFIX}"))
        assert divmod(mark.taught, MAX_ROWS) == (3, 50)
        deployment.wait_for_commit(12)
        survivor.child.terminate()

    good = {each["id"]: each for each in rows if each["label"] != "new-3fa2c1"}
    results = deployment.results()
    assert {result["id"] for result in results} == good.keys()
    sources = {(result["id"], *result["source"].values()) for result in results}
    assert len(sources) == len(good) == len({source[1:] for source in sources})
    refunds = Counter(result["id"] for result in results if result["label"] == REFUND[1])
    assert {result["id"] for result in deployment.results(routed)} == refunds.keys() != set()
    labelled = {id: (each["text"], each["label"]) for id, each in good.items() if each["label"]}
    assert stored(deployment.replica().model) == labelled
    assert deployment.replica().model.version == len(labelled)
    assert len({each.value for each in deployment.kafka.read(deployment.dead_letter)}) == 12


def produce_with_librdkafka(deployment, messages, **options):
    producer = Producer({"bootstrap.servers": deployment.kafka.address, **options})
    for message in messages:
        producer.produce(deployment.input, encoded(message), message["id"].encode())
    assert producer.flush(PATIENCE) == 0


def partitions_by_id(deployment):
    found = defaultdict(set)
    for record in deployment.kafka.read(deployment.input):
        found[json.loads(record.value)["id"]].add(record.partition)
    return found


def test_a_label_is_sent_to_the_partition_of_its_message(deployment, command, tmp_path):
    deployment.kafka.create_topic(deployment.input, partitions=6)
    # The first is librdkafka's default, the second Java's and the third Sarama's.
    for name in "consistent_random", "murmur2_random", "fnv1a_random":
        messages = [row(f"{name}-{n}", LATE[0]) for n in range(30)]
        produce_with_librdkafka(deployment, messages, partitioner=name)
    before = partitions_by_id(deployment)
    write_rows(file := tmp_path / "labels.csv", [{"id": id, "label": LATE[1]} for id in before])
    assert command({}, "send", file).startswith("Sent 90 messages")
    assert partitions_by_id(deployment) == before


@pytest.mark.parametrize("content", ["id,text\n1,late\n", "text,label\nlate,delivery\n"])
def test_the_topic_is_not_read_for_rows_that_follow_no_message(
    command, tmp_path, monkeypatch, content
):
    monkeypatch.delattr("knnstream_daemon.kafka.reading.TopicScan")
    (file := tmp_path / "rows.csv").write_text(content)
    assert command({}, "send", file).startswith("Sent 1 message")


def test_a_label_does_not_overtake_its_message_on_another_partition(deployment):
    deployment.kafka.create_topic(deployment.input, partitions=3)
    ids = [f"t-{n}" for n in range(30)]
    produce_with_librdkafka(deployment, [row(id, *LATE) for id in ids])
    for id in ids:
        deployment.send([{"id": id, "label": LOGIN[1]}], key=id.encode())
    assert any(len(numbers) > 1 for numbers in partitions_by_id(deployment).values())
    deployment.start()
    deployment.wait_for_commit(60)
    assert stored(deployment.replica().model) == dict.fromkeys(ids, (LATE[0], LOGIN[1]))
