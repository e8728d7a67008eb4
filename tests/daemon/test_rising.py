"""Rising topics through real Kafka and Redis."""

import json

from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from tests.daemon.deployment import SHORT_SESSION
from tests.rising.traffic import OUTAGE, about, mixed, taught, unlabelled, usual
from tests.servers import wait_until


def test_three_replicas_announce_a_topic_and_its_end_once_though_the_announcer_is_killed(
    deployment, cli
):
    def send(rows):
        for partition in range(3):
            deployment.send(unlabelled(rows[partition::3]), partition=partition)

    def events():
        return [e for e in deployment.results(deployment.events) if e["event"].startswith("topic")]

    store = open_store(StateConfig(url=deployment.state_url, prefix=deployment.name))
    deployment.enter_context(store).create(taught().model, {})
    daemons = deployment.start_replicas(3, partitions=3, **SHORT_SESSION)
    send(usual(2400) + mixed(about(OUTAGE, 60), usual(540, seed=2)))
    deployment.wait_for_commit(3000)
    wait_until(lambda: any(t.announced for t in store.rising.read_topics()[1].topics), "the event")
    [event] = events()
    assert (event["event"], event["name"], event["repeats"]) == ("topic_rising", OUTAGE, False)
    assert all(OUTAGE in sample for sample in event["samples"])
    for daemon in daemons:
        wait_until(lambda d=daemon: d.metric("rising_topic_rate", topic=event["id"]), "the metric")
        assert "gateway" not in daemon.get("/metrics")[1] + daemon.log
    listed = cli("categories", "list", "--rising", "--json", "-c", deployment.config_file())
    assert [topic["id"] for topic in json.loads(listed.out)] == [event["id"]]

    [announcer] = [daemon for daemon in daemons if daemon.metric("rising_events_total")]
    announcer.kill()
    send(mixed(about(OUTAGE, 30), usual(270, seed=3)) + usual(2100, seed=4))
    deployment.wait_for_commit(5400)
    wait_until(lambda: len(events()) > 1, "the end")
    assert [(each["event"], each["id"]) for each in events()] == [
        ("topic_rising", event["id"]),
        ("topic_ended", event["id"]),
    ]


def test_a_topic_that_a_killed_replica_could_not_announce_is_announced_by_the_next(deployment):
    deployment.kafka.create_topic(deployment.events, max_message_bytes=10)  # No event gets out.
    store = open_store(StateConfig(url=deployment.state_url, prefix=deployment.name))
    deployment.enter_context(store).create(taught().model, {})
    first = deployment.start(**SHORT_SESSION)
    # Committed first: read again, these would be enough quiet messages to end the topic.
    deployment.process(unlabelled(usual(600)))
    deployment.send(unlabelled(about(OUTAGE, 15)))
    wait_until(lambda: b"rise-" in store.records.read("births", known="").body, "the outbox")
    first.kill()

    events = f"{deployment.events}-that-works"
    deployment.start(kafka__topics__events=events, **SHORT_SESSION)
    wait_until(lambda: deployment.results(events), "the event")
    deployment.wait_for_commit(615)
    assert [(e["event"], e["name"]) for e in deployment.results(events)] == [
        ("topic_rising", OUTAGE)
    ]
