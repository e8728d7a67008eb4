"""A sentence encoder is turned on, changed and turned off while two daemons work."""

import json
import shutil
import signal
from pathlib import Path

from knnstream.meaning import encoding_threads
from tests.encoders import SYNONYMS, build_encoder, slow_to_load
from tests.servers import wait_until

LABELS = ("refund", "delivery", "login")
LOADED = "the encoder is loaded"


def lessons(start, count=30):
    return [
        {"id": f"e{n}", "text": f"{SYNONYMS[n % 3][n % 2]} {n}", "label": LABELS[n % 3]}
        for n in range(start, start + count)
    ]


def test_the_encoder_changes_on_a_live_state_and_nothing_is_lost(deployment, cli, tmp_path):
    daemons = deployment.start_replicas(2, partitions=2)
    config, sent = deployment.config_file(), []

    def send(messages, partition=0):
        sent.extend(message["id"] for message in messages)
        deployment.send(messages, partition=partition)

    def configure(**model):
        send(lessons(len(sent)), partition=0)
        send(lessons(len(sent)), partition=1)
        config.write_text(json.dumps(json.loads(config.read_text()) | {"model": model}))
        assert cli("state", "configure", "-c", config).code == 0

    def best(text):
        """The best candidate of each partition's daemon, once all earlier labels are in."""
        deployment.wait_for_commit(len(sent))
        for partition in (0, 1):
            send([{"id": f"q{len(sent)}", "text": text}], partition)
        deployment.wait_for_commit(len(sent))
        asked = [each for each in deployment.results() if each["id"] in sent[-2:]]
        return {first["label"] for each in asked for first in each["candidates"][:1]}

    def wait_for_loads(count):
        deployment.wait_for_commit(len(sent))
        wait_until(lambda: all(len(d.logged(LOADED)) == count for d in daemons), LOADED)
        wait_until(
            lambda: all(e.vector for e in deployment.replica().model.examples.values()), "vectors"
        )

    configure(encoder=build_encoder(tmp_path / "first"))
    wait_for_loads(1)
    assert best("courier") == {"delivery"}
    assert all(daemon.metric("encoded_total") >= 1 for daemon in daemons)

    # A model that only the machine which ran `state configure` has.
    second = Path(build_encoder(tmp_path / "second", seed=1, dimensions=96))
    replica = deployment.replica()
    event = replica.model.configure(replica.model.settings.updated({"encoder": str(second)}))
    shutil.move(second, tmp_path / "away")
    replica.append([event])
    for daemon in daemons:
        daemon.wait_for(lambda d=daemon: d.metric("outages_total", service="encoder"), "an outage")
        assert "no such folder" in daemon.logged("not ready")[0]["cause"]
    shutil.move(tmp_path / "away", second)
    configure(encoder=str(second))
    wait_for_loads(2)
    assert best("repayment") == {"refund"}

    configure()
    assert best("password") == {"login"}
    examples = deployment.replica().model.examples
    assert sorted(examples) == sorted(id for id in sent if id.startswith("e"))
    assert not any(each.vector for each in examples.values())
    assert set(deployment.result_ids()) == set(sent)
    deployment.stop_and_compare_digests()


def test_results_and_labels_flow_while_an_encoder_loads(deployment, tmp_path):
    daemon, encoder = deployment.start(), build_encoder(tmp_path / "encoder")
    deployment.process(lessons(0))
    replica = deployment.replica()
    event = replica.model.configure(replica.model.settings.updated({"encoder": encoder}))
    with slow_to_load(encoder) as until_awaited:
        replica.append([event])
        replica.encode_missing()
        until_awaited()
        deployment.process([*lessons(30), {"id": "words", "text": "courier"}])
        assert (daemon.ready, daemon.metric("encoded_total")) == (True, 0)

    def has_all_vectors():
        replica.catch_up()
        return sum(bool(each.vector) for each in replica.model.examples.values()) == 60

    wait_until(has_all_vectors, "the labels that came meanwhile to be encoded")
    deployment.process([{"id": "meaning", "text": "courier"}])
    assert deployment.results()[-1]["candidates"][0]["label"] == "delivery"
    deployment.stop_and_compare_digests()


def test_labels_that_a_stopped_daemon_left_without_vectors_are_encoded(deployment, tmp_path):
    daemon, encoder = deployment.start(), build_encoder(tmp_path / "encoder")
    replica = deployment.replica()
    event = replica.model.configure(replica.model.settings.updated({"encoder": encoder}))
    with slow_to_load(encoder) as until_awaited:
        replica.append([event])
        until_awaited()
        deployment.process(lessons(0))
        daemon.kill()
    assert not any(each.vector for each in deployment.replica().model.examples.values())
    deployment.start()
    wait_until(
        lambda: sum(bool(e.vector) for e in deployment.replica().model.examples.values()) == 30,
        "vectors",
    )


def test_a_backlog_is_answered_in_small_batches(deployment, tmp_path):
    daemon = deployment.start(model__encoder=build_encoder(tmp_path / "encoder"))
    daemon.child.send_signal(signal.SIGSTOP)
    deployment.send([{"id": n, "text": f"courier {n}"} for n in range(1000)])
    daemon.child.send_signal(signal.SIGCONT)
    deployment.wait_for_commit(1000)
    assert daemon.metric("batches_total") >= 1000 / (32 * encoding_threads())


def test_a_daemon_without_its_model_creates_no_state_and_no_topic(deployment, tmp_path):
    assert "no such folder" in deployment.refusal(model__encoder=str(tmp_path / "missing"))
    assert deployment.input not in deployment.kafka.admin.list_topics()
