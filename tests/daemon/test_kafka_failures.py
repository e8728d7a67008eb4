"""Kafka refuses a result, hangs, or has its topics and offsets changed."""

import json

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import LESSONS, examples, questions
from tests.servers import wait_until


def set_offset(deployment, offset):
    offsets = {TopicPartition(deployment.input, 0): OffsetAndMetadata(offset, "", -1)}
    deployment.kafka.admin.alter_group_offsets(deployment.name, offsets)
    assert deployment.committed() == offset


def test_the_offset_never_passes_a_result_that_was_not_delivered(deployment):
    kafka = deployment.kafka
    kafka.create_topic(deployment.input)
    # Neither the result nor a dead letter in its place can be written.
    kafka.create_topic(deployment.output, max_message_bytes=4000)
    kafka.create_topic(deployment.dead_letter, max_message_bytes=100)
    messages = examples(10)
    deployment.send(messages[:4])
    deployment.send(messages[4:5], headers=[("ballast", b"x" * 5000)])
    deployment.send(messages[5:])
    daemon = deployment.launch(daemon__batch_size=2)
    daemon.wait_for(lambda: len(daemon.logged("reading")) >= 3, "a few attempts")
    assert daemon.get("/readyz")[0] == 503
    assert deployment.dead_letter in daemon.logged("not ready")[0]["cause"]
    assert daemon.terminate() == 0
    assert deployment.committed() <= 4

    limit = ConfigResource("topic", deployment.output, {"max.message.bytes": "100000"})
    kafka.admin.alter_configs([limit])
    daemon.start()
    deployment.wait_for_commit(10)
    assert set(deployment.result_ids()) == {message["id"] for message in messages}
    assert deployment.replica().model.version == 10


def test_a_hung_broker_means_not_ready_until_it_is_back(deployment):
    daemon = deployment.start(kafka__timeout_seconds=10)
    deployment.process(LESSONS)
    deployment.kafka.pause()
    try:
        wait_until(lambda: daemon.get("/readyz") == (503, "kafka\n"), "readiness to fail")
        assert daemon.get("/healthz")[0] == 200
    finally:
        deployment.kafka.resume()
    daemon.wait_until_ready()
    deployment.process(questions(1))
    assert deployment.result_ids() == ["refund", "late", "login", "q0"]


def test_a_topic_that_is_created_again_is_learned_from(deployment):
    kafka = deployment.kafka
    deployment.start()
    deployment.process(examples(3))
    # First with fewer records than the old offset, then with more.
    for start, count in [(3, 2), (5, 6)]:
        kafka.admin.delete_topics([deployment.input])
        kafka.create_topic(deployment.input)
        producer = KafkaProducer(bootstrap_servers=kafka.address)
        for message in examples(count, start):
            producer.send(deployment.input, json.dumps(message).encode())
        producer.close()
        wanted = {f"e{n}" for n in range(start + count)}
        wait_until(lambda ids=wanted: set(deployment.result_ids()) == ids, "the new results")
        deployment.wait_for_commit(count)
        assert set(deployment.replica().model.examples) == wanted


def test_added_partitions_are_read(deployment):
    daemon = deployment.start(kafka__consumer_options__metadata_max_age_ms=300)
    assert daemon.logged("reading")[0]["offsets"] == {f"{deployment.input}:0": 0}
    deployment.kafka.admin.create_partitions({deployment.input: 2})
    wait_until(lambda: len(daemon.partitions) == 2, "the new partition")
    deployment.process(LESSONS, partition=1)
    assert deployment.replica().model.version == 3


def test_rewinding_the_group_tags_again_without_learning_again(deployment):
    daemon = deployment.start()
    deployment.process([*LESSONS, {"id": "late", "label": "物流/丢件"}])
    daemon.terminate()
    digest = deployment.replica().model.digest()

    set_offset(deployment, 0)
    daemon.start()
    deployment.wait_for_commit(4)
    assert [r["label"] for r in deployment.results()[3:]] == ["售后/退款", "物流/丢件", "账号/登录"]
    assert deployment.replica().model.digest() == digest
    assert daemon.metric("scored_total") == 0


def test_records_are_skipped_only_when_expired_or_on_purpose(deployment, cli):
    daemon = deployment.start()
    deployment.process(examples(1))
    daemon.terminate()

    # e1 expires unread. Moving the offset alone, past e2, looks just like lost writes.
    deployment.send(examples(3, start=1))
    deployment.kafka.admin.delete_records({TopicPartition(deployment.input, 0): 2})
    set_offset(deployment, 3)
    daemon.start()
    deployment.wait_for_commit(4)
    daemon.terminate()
    assert daemon.logged("records expired")

    deployment.send(examples(2, start=4))
    set_offset(deployment, 5)
    assert cli("state", "skip", "-c", deployment.config_file()).code == 0
    daemon.start()
    deployment.wait_for_commit(6)
    assert list(deployment.replica().model.examples) == ["e0", "e2", "e3", "e5"]


def test_a_category_is_announced_although_its_replica_died_first(deployment):
    kafka = deployment.kafka
    kafka.create_topic(deployment.events, max_message_bytes=10)  # so that no event gets out
    daemon = deployment.start()
    lines = SAMPLE_STREAM.read_bytes().splitlines()
    deployment.send(lines)
    daemon.wait_for(lambda: daemon.logged("not ready"), "the event to be refused")
    daemon.kill()
    assert deployment.replica().model.counts().discovered == 1

    kafka.admin.alter_configs(
        [ConfigResource("topic", deployment.events, {"max.message.bytes": "100000"})]
    )
    daemon.start()
    deployment.wait_for_commit(len(lines))
    (discovered,) = {r["label"] for r in deployment.results() if r["status"] == "discovered"}
    events = deployment.results(deployment.events)  # Rising topics are announced there too.
    assert {e["label"] for e in events if e["event"] == "category_discovered"} == {discovered}
