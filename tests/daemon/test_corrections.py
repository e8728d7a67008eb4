"""Labels that come with only an id, through Kafka."""

import time

from kafka import TopicPartition

from tests.cli.message_files import to_lines
from tests.daemon.deployment import LESSONS
from tests.servers import wait_until


def asked(id):
    return {"id": id, "text": f"退款什么时候到账 {id}"}


def label(id):
    return {"id": id, "label": "财务"}


def corrected(deployment):
    examples = deployment.replica().model.examples.values()
    return {example.id: example.text for example in examples if example.labels == ("财务",)}


def texts(*ids):
    return {id: asked(id)["text"] for id in ids}


def dead_letters(deployment):
    headers = [dict(record.headers) for record in deployment.kafka.read(deployment.dead_letter)]
    assert {each["knnstream.reason"] for each in headers} <= {b"unknown_id"}
    return [each["knnstream.error"].decode() for each in headers]


def test_any_replica_teaches_the_latest_text_and_redis_holds_no_other(deployment, own_redis):
    first, _ = deployment.start_replicas(2, partitions=2, model__discovery__mode="off")
    edited = {"id": "a", "title": "请问", "text": "退款什么时候到账啊"}
    untaught = {"id": "c", "text": "退款什么时候到账 confidential"}
    deployment.process([*LESSONS, asked("a"), edited, asked("b"), untaught], partition=0)
    deployment.process([label("a")], partition=1)
    assert first.terminate() == 0
    deployment.process([label("b"), asked("b") | {"text": "too late"}], partition=0)

    assert corrected(deployment) == {"a": edited["text"]} | texts("b")
    assert deployment.replica().model.examples["a"].title == "请问"
    assert len(deployment.results()) == 8
    on_disk = b"".join(path.read_bytes() for path in own_redis.folder.rglob("*.aof"))
    assert edited["text"].encode() in on_disk
    assert b"confidential" not in on_disk


def test_an_id_that_is_too_old_expired_or_forgotten_is_a_dead_letter_that_says_so(deployment):
    deployment.start(state__recent_ids=4, model__discovery__mode="off")
    deployment.process([*LESSONS, *map(asked, ["old", "expired", "gone", "kept"])])
    deployment.process([{"id": "gone", "forget": True}])
    deployment.kafka.admin.delete_records({TopicPartition(deployment.input, 0): 5})
    deployment.process([*map(label, ["old", "expired", "gone", "kept", "refund"])])

    old, expired, gone = dead_letters(deployment)
    assert "'old' is not among the last 4 messages" in old
    assert "too old" in old
    assert "'expired' belongs to a record that has expired" in expired
    assert "'gone' was forgotten" in gone
    assert corrected(deployment) == texts("kept") | {"refund": LESSONS[0]["text"]}


def test_labels_on_other_partitions_than_their_messages_wait_for_them(deployment):
    deployment.kafka.create_topic(deployment.input, partitions=3)
    ids, now = [f"q{number}" for number in range(60)], int(time.time() * 1000)
    for number, id in enumerate(ids):
        at = now + number // 4
        deployment.send([asked(id)], partition=number % 3, timestamp_ms=at)
        deployment.send([label(id)], partition=(number + 1) % 3, timestamp_ms=at)
    for partition in range(3):  # each would wait for the others for ever
        deployment.send([label("unsent"), LESSONS[0]], partition=partition, timestamp_ms=now + 99)
    deployment.start(daemon__batch_size=7)
    deployment.wait_for_commit(126)
    assert corrected(deployment) == texts(*ids)
    assert len(dead_letters(deployment)) == 3


def test_feedback_is_not_lost_when_it_comes_first_or_is_read_again(deployment, cli, tmp_path):
    feedback, backup = f"{deployment.name}.feedback", tmp_path / "backup.knn"
    options = {"kafka__topics__feedback": feedback, "model__discovery__mode": "off"}
    daemon = deployment.start(**options)
    deployment.process([*map(asked, ["before", "edited", "gone"])])
    deployment.process([{"id": "gone", "forget": True}], feedback)
    assert cli("state", "export", backup, "-c", deployment.config_file()).code == 0

    deployment.send([label("early")], feedback)
    time.sleep(0.5)
    filler = [asked(f"q{number}") for number in range(300)]
    deployment.process([asked("early"), *filler, {"id": "edited", "text": "第二版"}])
    deployment.send([label("edited"), label("before")], feedback)
    deployment.wait_for_commit(4, feedback)
    deployment.process([{"id": "edited", "text": "第三版"}])
    expected = texts("early", "before") | {"edited": "第二版"}
    assert corrected(deployment) == expected
    assert daemon.terminate() == 0

    deployment.state_url = str(tmp_path / "restored.db")
    assert cli("state", "import", backup, "--catch-up", "-c", deployment.config_file()).code == 0
    deployment.send([label("gone")], feedback)
    deployment.start(daemon__batch_size=5, **options)
    [gone] = wait_until(lambda: dead_letters(deployment), "the last label")
    assert "'gone' was forgotten" in gone
    assert corrected(deployment) == expected


def test_the_daemon_and_commands_reach_each_others_memory(deployment, cli):
    deployment.start(model__discovery__mode="off")
    deployment.process([*LESSONS, asked("from-kafka")])
    rows = to_lines([asked("taught"), asked("gone"), {"id": "from-kafka", "forget": True}])
    assert cli("tag", "--learn", "-c", deployment.config_file(), stdin=rows).code == 0
    deployment.process([{"id": "gone", "forget": True}])
    deployment.process([*map(label, ["taught", "gone", "from-kafka"])])
    assert corrected(deployment) == texts("taught")
    assert ["was forgotten" in each for each in dead_letters(deployment)] == [True, True]
