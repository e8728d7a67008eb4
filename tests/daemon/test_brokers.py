"""Brokers that are down, hang, move or are upgraded, and rights that are missing."""

import itertools
import json
import socket
import sys
from contextlib import closing
from functools import partial

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
)

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import connect_admin, connect_consumer, connect_producer
from knnstream_daemon.kafka.reading import TopicScan
from knnstream_daemon.kafka.topics import Cluster
from tests.daemon.deployment import examples, questions
from tests.servers import free_port, old_brokers, wait_until
from tests.servers.kafka_server import LIMITED_USERNAME, PASSWORD

ON_OLD_BROKERS = (sys.executable, old_brokers.__file__)


def test_a_partition_without_a_leader_is_reported_and_the_others_go_on(deployment, tmp_path, cli):
    kafka, topic = deployment.kafka, deployment.input
    for produced in (deployment.output, deployment.dead_letter, deployment.events):
        kafka.create_topic(produced)
    with kafka.second_broker(tmp_path / "broker") as second:
        kafka.close_clients()  # They know only the brokers that were there when they connected.
        layout = {"assignments": {0: [second.node_id], 1: [kafka.node_id]}}
        kafka.admin.create_topics({topic: layout}, wait_for_metadata=True)
        daemon = deployment.start()
        deployment.process(examples(1), partition=0)

        unread = []
        with TopicScan(
            KafkaConfig(kafka.address, timeout_seconds=10), [topic], unread.append
        ) as scan:
            second.kill()
            assert list(scan) == []
        assert unread == [f"{topic}:0 has lost its leader: nothing from 0 on is read"]
        wait_until(lambda: daemon.metric("offline_partitions") == 1, "the report")
        # On a busy machine, the other broker may have been slow to answer at first.
        reports = partial(daemon.logged, "partitions have no leader")
        wait_until(lambda: reports() and reports()[-1]["partitions"] == [f"{topic}:0"], "its log")
        assert daemon.metric("consumer_lag", partition="0") is None
        wait_until(lambda: kafka.leaders(topic)[0] == -1, "the broker to be fenced")
        kafka.close_clients()
        deployment.process(examples(1, start=1), partition=1)
        assert daemon.metric("outages_total") == 0

        daemon.terminate()
        daemon.start()
        assert daemon.partitions == [f"{topic}:1"]
        deployment.process(examples(1, start=2), partition=1)
        assert daemon.metric("offline_partitions") == 1

        config = tmp_path / "replay.yaml"
        config.write_text(json.dumps({"kafka": {"bootstrap_servers": kafka.address}}))
        replayed = cli("replay", "--topic", topic, "-c", config, "--json=-", "--fail-under", "0")
        assert (replayed.code, "only a part of the topic" in replayed.err) == (1, True)
        assert f"{topic}:0 has no leader" in replayed.out

        second.start()
        kafka.close_clients()
        deployment.process(examples(1, start=3), partition=0)
        wait_until(lambda: daemon.metric("offline_partitions") == 0, "the report to end")
        assert deployment.result_ids() == ["e0", "e1", "e2", "e3"]
        kafka.admin.delete_topics([topic])
        second.terminate()
        kafka.close_clients()

    def is_alone():  # so that no later test's topic is given to the second broker
        kafka.close_clients()
        return [b["is_fenced"] for b in kafka.admin.describe_cluster()["brokers"]].count(False) == 1

    wait_until(is_alone, "the second broker to be gone")
    kafka.close_clients()


def test_brokers_that_come_back_at_other_addresses_are_found(deployment):
    kafka, new_address = deployment.kafka, f"127.0.0.1:{free_port()}"
    deployment.start(kafka__bootstrap_servers=f"{kafka.address},{new_address}")
    deployment.process(examples(1))
    kafka.kill()
    kafka.address = kafka.addresses["PLAINTEXT"] = new_address
    kafka.start()
    deployment.process(examples(1, start=1))
    assert deployment.result_ids() == ["e0", "e1"]


@pytest.mark.parametrize("connect", [connect_admin, connect_consumer, connect_producer])
def test_bootstrap_servers_that_hang_are_passed_over(kafka_server, connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hung = [f"127.0.0.1:{silent.getsockname()[1]}"] * 3
        config = KafkaConfig((*hung, kafka_server.address), timeout_seconds=20)
        for _ in range(5):
            with closing(connect(config)) as client:
                assert client.config["bootstrap_servers"] == [kafka_server.address]


def test_topics_are_created_although_the_broker_first_asked_is_gone(kafka_server, unique_name):
    with closing(Cluster(KafkaConfig(kafka_server.address))) as cluster:
        cluster.admin._controller_id = 99
        assert cluster.create_missing([unique_name]) == [unique_name]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_topic_that_gains_an_id_is_not_read_again(deployment, restarted):
    (deployment.folder / "0").mkdir()
    (old := deployment.folder / "0" / "no-topic-ids").touch()
    daemon = deployment.start(command=ON_OLD_BROKERS)
    deployment.process(examples(3))
    assert list(deployment.replica().marks) == [f"{deployment.input}:0"]

    if restarted:
        daemon.terminate()
    old.unlink()
    if restarted:
        daemon.start()
    wait_until(lambda: len(daemon.logged("reading")) == 2, "the id to be seen")
    deployment.process(examples(1, start=3))
    if restarted:  # and meets a broker that is not upgraded yet
        daemon.terminate()
        old.touch()
        daemon.start()
    deployment.process(examples(1, start=4))
    assert deployment.result_ids() == ["e0", "e1", "e2", "e3", "e4"]
    assert deployment.replica().model.version == 5


def test_new_records_at_the_offsets_of_lost_ones_are_learned(deployment):
    (deployment.folder / "0").mkdir()
    (deployment.folder / "0" / "no-topic-ids").touch()  # so that it seems to be the same topic
    daemon = deployment.start(command=ON_OLD_BROKERS)
    deployment.process(examples(3))
    daemon.terminate()
    deployment.kafka.admin.delete_topics([deployment.input])
    deployment.kafka.create_topic(deployment.input)
    deployment.kafka.close_clients()
    deployment.send(examples(2, start=3))
    daemon.start()
    deployment.wait_for_commit(2)
    assert list(deployment.replica().model.examples) == ["e0", "e1", "e2", "e3", "e4"]
    assert daemon.logged("the partition is shorter")


def test_without_idempotent_write_it_is_not_ready_and_says_so(deployment):
    (deployment.folder / "0").mkdir()
    (denied := deployment.folder / "0" / "no-idempotent-write").touch()
    daemon = deployment.launch(command=ON_OLD_BROKERS)
    daemon.wait_for(lambda: daemon.logged("not ready"), "the refusal")
    assert "lacks IdempotentWrite" in daemon.logged("not ready")[0]["cause"]
    assert not daemon.ready
    assert not daemon.logged("recovered")
    denied.unlink()
    deployment.process(questions(1))
    daemon.wait_until_ready()


def test_the_documented_rights_are_enough_and_a_missing_one_is_named(deployment):
    kafka = deployment.kafka

    def allow(kind, name, *operations):
        resource = ResourcePattern(kind, name)
        rule = (f"User:{LIMITED_USERNAME}", "*")
        allowed = ACLPermissionType.ALLOW
        kafka.admin.create_acls(
            [ACL(*rule, ACLOperation[o], allowed, resource) for o in operations]
        )

    topic, group = ResourceType.TOPIC, ResourceType.GROUP
    allow(group, deployment.name, "READ", "DESCRIBE")
    allow(topic, kafka.create_topic(deployment.input), "READ", "DESCRIBE")
    allow(topic, kafka.create_topic(deployment.output), "DESCRIBE")
    for name in (deployment.dead_letter, deployment.events):
        allow(topic, kafka.create_topic(name), "WRITE", "DESCRIBE")
    daemon = deployment.launch(
        kafka__bootstrap_servers=kafka.addresses["SASL_PLAINTEXT"],
        kafka__security__protocol="SASL_PLAINTEXT",
        kafka__security__username=LIMITED_USERNAME,
        kafka__security__password=PASSWORD,
    )
    daemon.wait_for(lambda: daemon.logged("not ready"), "the refusal")
    assert f"lacks Write on topic {deployment.output}" in daemon.logged("not ready")[0]["cause"]
    assert not daemon.ready
    allow(topic, deployment.output, "WRITE")
    deployment.process([*questions(1), b"not JSON"])
    daemon.wait_until_ready()


def test_commits_that_fail_are_reported_while_results_go_on(deployment):
    def limit_commits(size):
        limit = ConfigResource("topic", "__consumer_offsets", {"max.message.bytes": str(size)})
        deployment.kafka.admin.alter_configs([limit])

    daemon = deployment.start(kafka__timeout_seconds=10)
    limit_commits(1)
    try:
        ids = (f"q{n}" for n in itertools.count())

        def send_until_not_ready():
            deployment.send([{"id": next(ids), "text": "a"}])
            return daemon.get("/readyz") == (503, "commits\n")

        wait_until(send_until_not_ready, "readiness to fail")
        assert daemon.logged("offsets were not committed")[0]["cause"]
        assert daemon.metric("commit_failures_total") > 0
        deployment.send([{"id": "last", "text": "a"}])
        wait_until(lambda: "last" in deployment.result_ids(), "a result")
    finally:
        limit_commits(1_000_000)
    deployment.wait_for_commit(len(deployment.result_ids()))
    daemon.wait_until_ready()
