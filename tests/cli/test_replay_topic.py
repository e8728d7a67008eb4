import json
import time
from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.reading import TopicScan
from tests.cli.message_files import LABELLED, SAMPLE, STARTERS, from_lines
from tests.daemon.deployment import Deployment

# Recent enough for the broker's retention to leave the records alone.
EPOCH = int(time.time()) - 3600


@pytest.fixture
def replay(cli, kafka_server, tmp_path, monkeypatch):
    """Returns the report and the predictions."""
    monkeypatch.setenv("KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS", kafka_server.address)

    def run(topic, *options):
        predictions = tmp_path / "predictions.jsonl"
        outputs = ["--json", "-", "--predictions", predictions]
        code, out, err = cli("replay", "--topic", topic, *options, *outputs)
        assert code == 0, err
        return json.loads(out), from_lines(predictions.read_text(encoding="utf-8"))

    return run


def produce(server, topic, timed_messages):
    """Each message is (second, partition, content)."""
    deliveries = [
        server.producer.send(
            topic, json.dumps(content).encode(), partition=at, timestamp_ms=(EPOCH + second) * 1000
        )
        for second, at, content in timed_messages
    ]
    for delivery in deliveries:
        delivery.get(60)


def moment(second):
    return datetime.fromtimestamp(EPOCH + second, UTC).isoformat()


def ids(predictions):
    return [prediction["id"] for prediction in predictions]


def test_gives_the_very_results_of_one_daemon(
    replay, kafka_server, redis_server, unique_name, tmp_path
):
    draws = [message for message in SAMPLE if "抽奖" in message.get("text", "")]
    stream = [
        *SAMPLE,
        b"not JSON",
        {"id": draws[3]["id"], "label": "活动/抽奖"},
        {"id": draws[4]["id"], "forget": True},
        {"id": LABELLED[0]["id"], "forget": True},
        {"id": "never sent", "label": "售后/退款"},
        *({"text": message["text"]} for message in SAMPLE[-40:]),
    ]
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as live:
        live.start(daemon__batch_size=37)
        live.process(stream)
        results = live.results()
        digest = live.replica().model.digest()
        assert {"known", "discovered", "unknown"} <= {result["status"] for result in results}

        for batch_size in (1, 500):
            assert replay(live.input, "--batch-size", batch_size)[1] == results
        assert live.results() == results
        assert (live.committed(), live.replica().model.digest()) == (len(stream), digest)


def test_ends_by_itself_counts_committed_records_and_leaves_the_group_alone(
    replay, kafka_server, unique_name, monkeypatch
):
    topic = kafka_server.create_topic(partitions=3)
    producer = KafkaProducer(bootstrap_servers=kafka_server.address, transactional_id=unique_name)
    producer.init_transactions()
    for partition, messages, end in (
        (1, LABELLED[:3], producer.commit_transaction),
        (2, LABELLED[3:5], producer.commit_transaction),
        (2, LABELLED[5:9], producer.abort_transaction),
    ):
        producer.begin_transaction()
        for message in messages:
            producer.send(topic, json.dumps(message).encode(), partition=partition).get(60)
        end()
    # Markers are written after a transaction has ended, and before the next one can begin.
    producer.begin_transaction()
    producer.send(topic, json.dumps(LABELLED[9]).encode(), partition=1).get(60)
    live = {TopicPartition(topic, 1): OffsetAndMetadata(2, "", -1)}
    kafka_server.admin.alter_group_offsets(unique_name, live)
    monkeypatch.setenv("KNNSTREAM_KAFKA__GROUP_ID", unique_name)
    topics = set(kafka_server.admin.list_topics())

    report, predictions = replay(topic)
    producer.abort_transaction()
    producer.close()
    assert ids(predictions) == ids(LABELLED[:5])
    assert (report["messages"], report["unreadable"]) == (5, 0)
    assert kafka_server.committed(unique_name) == {(topic, 1): 2}
    assert set(kafka_server.admin.list_topics()) == topics


def test_partitions_are_merged_by_time_within_the_bounds(replay, kafka_server):
    topic = kafka_server.create_topic(partitions=3)
    timed = [(second, second * 2 % 3, message) for second, message in enumerate(LABELLED[:30])]
    produce(kafka_server, topic, sorted(timed, key=lambda entry: entry[1]))
    _, predictions = replay(topic)
    assert ids(predictions) == ids(LABELLED[:30])
    assert predictions[4]["source"] == {"topic": topic, "partition": 2, "offset": 1}
    assert ids(replay(topic, "--from", moment(4), "--to", moment(11))[1]) == ids(LABELLED[4:11])
    assert ids(replay(topic, "--from", 2, "--to", 5)[1]) == ids(LABELLED[6:15])
    assert ids(replay(topic, "--from", "2h", "--to", 999)[1]) == ids(LABELLED[:30])


def test_a_partition_that_is_far_ahead_waits_its_turn(replay, kafka_server, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.kafka.reading._ALL_FETCHED", 20)
    topic = kafka_server.create_topic(partitions=2)
    timed = [(number, 1 - number // 300, {"id": str(number), "text": ""}) for number in range(600)]
    produce(kafka_server, topic, timed)
    assert ids(replay(topic)[1]) == [str(number) for number in range(600)]


def test_records_that_expire_during_a_scan_are_not_skipped_unseen(kafka_server):
    topic = kafka_server.create_topic()
    kafka_server.send(topic, [b"a", b"b", b"c"])
    with TopicScan(KafkaConfig(kafka_server.address), [topic], pytest.fail) as scan:
        kafka_server.admin.delete_records({TopicPartition(topic, 0): 2})
        with pytest.raises(KafkaUnavailable, match="expired or were lost"):
            list(scan)


def test_feedback_teaches_and_scores_the_earlier_answer(replay, kafka_server, monkeypatch):
    topic, feedback = kafka_server.create_topic(), kafka_server.create_topic()
    monkeypatch.setenv("KNNSTREAM_KAFKA__TOPICS__FEEDBACK", feedback)
    refund = {"id": "a", "text": "退款多久能到账"}
    parcel = {"id": "b", "text": "快递没有更新"}
    produce(kafka_server, topic, [(5, 0, {**refund, "label": "ignored"}), (6, 0, parcel)])
    lessons = [*STARTERS, {**refund, "label": "售后/退款"}, {"id": "b", "label": "物流/丢件"}]
    produce(kafka_server, feedback, zip((0, 1, 2, 7, 8), [0] * 5, lessons, strict=True))

    report, predictions = replay(topic)
    (run,) = report["runs"]
    assert [(p["label"], p["model_version"]) for p in predictions] == [
        ("售后/退款", 3),
        ("物流/延误", 3),
    ]
    assert (run["tagged"], run["scored"], run["scores"]["accuracy"]) == (2, 5, 1 / 5)
    assert replay(topic, "--from", 0, "--to", 2)[0]["messages"] == 2


def test_unreadable_records_are_counted(replay, kafka_server):
    topic = kafka_server.create_topic()
    kafka_server.send(topic, [None, b'{"text": "cut', b'{"text": "ok"}'], key=b"k")
    report, predictions = replay(topic)
    assert (report["messages"], report["unreadable"], len(predictions)) == (1, 2, 1)


def test_a_missing_or_empty_topic_is_an_error(cli, kafka_server, unique_name, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS", kafka_server.address)
    assert "does not exist" in cli("replay", "--topic", unique_name).err
    assert unique_name not in kafka_server.admin.list_topics()
    assert "holds no message" in cli("replay", "--topic", kafka_server.create_topic()).err
    assert "--from: 'yesterday'" in cli("replay", "--topic", "t", "--from", "yesterday").err


def test_a_copy_from_before_a_forget_is_not_learned_as_in_the_daemon(replay, kafka_server):
    topic, refund = kafka_server.create_topic(), STARTERS[0]
    forget, question = {"id": refund["id"], "forget": True}, {"text": refund["text"]}
    produce(kafka_server, topic, [(2, 0, forget), (1, 0, refund), (3, 0, question)])
    _, predictions = replay(topic)
    assert predictions[-1]["status"] == "unknown"
