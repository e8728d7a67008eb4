"""The daemon at work, with nothing failing."""

import json
import math

from kafka import KafkaProducer

from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import LESSONS, examples, questions
from tests.servers import PATIENCE, wait_until
from tests.servers.proxy import Proxy


def test_tags_learns_and_answers_the_same_after_being_killed(deployment):
    daemon = deployment.start(messages__copy="[user.tier]", log__level="debug")
    created = daemon.logged("starting")[0]["created_topics"]
    assert {deployment.input, deployment.output, deployment.dead_letter} < set(created)

    question = {"id": 7, "text": "退款多久能到账", "user": {"tier": 2, "phone": "555"}}
    deployment.send(LESSONS)
    deployment.send([question], key=b"key", headers=[("trace", b"abc")])
    deployment.wait_for_commit(4)
    *lessons, record = deployment.kafka.read(deployment.output)
    assert json.loads(lessons[0].value)["status"] == "unknown"  # tagged before it was learned
    assert (record.key, record.headers) == (b"key", [("trace", b"abc")])
    first = json.loads(record.value)
    assert (first["id"], first["label"], first["model_version"]) == ("7", "售后/退款", 3)
    assert first["source"] == {"topic": deployment.input, "partition": 0, "offset": 3}
    assert first["user"] == {"tier": 2}

    wait_until(lambda: daemon.metric("consumer_lag") == 0, "the lag to be measured")
    assert daemon.metric("examples") == daemon.metric("scored_total") == 3
    assert daemon.metric("messages_total") == daemon.metric("latency_seconds_count") == 4
    assert daemon.metric("labels_total", label="售后/退款") >= 1
    for stage in ("parse", "journal", "tag", "learn", "produce", "acknowledge"):
        assert daemon.metric("stage_seconds_sum", stage=stage) > 0
    assert daemon.get("/healthz") == (200, "ok\n")
    for shown in (json.dumps(daemon.logged(), ensure_ascii=False), daemon.get("/metrics")[1]):
        assert "到账" not in shown

    daemon.kill()
    daemon.start()
    deployment.process([question])
    assert deployment.results()[-1] == first | {"source": first["source"] | {"offset": 4}}


def test_bad_records_become_dead_letters_and_a_restart_emits_nothing(deployment):
    deployment.kafka.create_topic(deployment.input)
    bad = [None, b'{"id": "a", "te', '{"text": "退款"}'.encode("gbk"), b"[]"]
    headers = [("trace", b"abc")]
    deployment.send([*questions(1), *bad, *questions(1, 1)], key=b"key", headers=headers)
    daemon = deployment.start()
    deployment.wait_for_commit(6)

    letters = deployment.kafka.read(deployment.dead_letter)
    assert [(letter.key, letter.value) for letter in letters] == [(b"key", value) for value in bad]
    notes = [dict(letter.headers) for letter in letters]
    assert [(n["knnstream.reason"], n["knnstream.offset"], n["trace"]) for n in notes] == [
        (b"empty", b"1", b"abc"),
        (b"not_json", b"2", b"abc"),
        (b"not_utf8", b"3", b"abc"),
        (b"not_object", b"4", b"abc"),
    ]
    assert daemon.metric("dead_letters_total", reason="not_utf8") == 1
    assert daemon.terminate() == 0

    daemon.start()
    deployment.process(questions(1, 2))
    assert deployment.result_ids() == ["q0", "q1", "q2"]
    assert len(deployment.kafka.read(deployment.dead_letter)) == 4


def test_oversized_compressed_and_aborted_records_do_not_block_a_partition(deployment):
    kafka = deployment.kafka
    kafka.create_topic(deployment.input, max_message_bytes=8_000_000)
    daemon = deployment.start()
    deployment.send([b"x" * (2 * MAX_MESSAGE_BYTES)])
    deployment.send(questions(1), headers=[("baggage", b"x" * 1_500_000)])
    deployment.send([{"id": "nobody", "label": "a"}, {"id": "long", "text": "哈" * 100_000}])
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        producer = KafkaProducer(bootstrap_servers=kafka.address, compression_type=codec)
        producer.send(deployment.input, json.dumps({"id": codec, "text": "退款" * 99}).encode())
        producer.close()
    producer = KafkaProducer(bootstrap_servers=kafka.address, transactional_id=deployment.name)
    producer.init_transactions()
    for id, end in [("kept", producer.commit_transaction), ("undone", producer.abort_transaction)]:
        producer.begin_transaction()
        producer.send(deployment.input, json.dumps({"id": id, "text": "退款"}).encode()).get(30)
        end()
    producer.close()

    deployment.wait_for_commit(12)  # past both transactions' markers
    assert deployment.result_ids() == ["long", "gzip", "snappy", "lz4", "zstd", "kept"]
    notes = [dict(letter.headers) for letter in kafka.read(deployment.dead_letter)]
    assert [(note["knnstream.reason"], note.get("knnstream.truncated")) for note in notes] == [
        (b"too_large", b"true"),
        (b"too_large", b"true"),
        (b"unknown_id", None),
    ]
    assert daemon.metric("outages_total") == 0


def test_a_run_of_dead_letters_is_loud(deployment):
    daemon = deployment.start(messages__fields__text="body")
    deployment.process(questions(100))
    assert daemon.get("/readyz") == (503, "dead letters\n")
    assert daemon.metric("dead_letter_run") == 100
    alarm = wait_until(lambda: daemon.logged("nothing but dead letters"), "the alarm")[0]
    assert (alarm["level"], list(alarm["reasons"])) == ("error", ["missing_text"])

    deployment.process([{"body": "退款"}])
    assert daemon.ready


def test_only_the_feedback_topic_teaches_and_it_gives_no_results(deployment):
    feedback = f"{deployment.name}.feedback"
    daemon = deployment.start(kafka__topics__feedback=feedback)
    deployment.process([*LESSONS, *examples(3)], feedback)
    deployment.process([{"id": "e0", "forget": True}, {"id": "e1", "label": "物流/丢件"}], feedback)
    deployment.process([{"id": "asked", "text": "登录收不到验证码", "label": "ignored"}])

    assert [(r["id"], r["label"]) for r in deployment.results()] == [("asked", "账号/登录")]
    stored = deployment.replica().model.examples
    assert set(stored) == {"refund", "late", "login", "e1", "e2"}
    assert stored["e1"].labels == ("物流/丢件",)
    # It is wrong on each new label, and right on its repeat. So few give no figure.
    assert 2 * daemon.metric("scored_correct_total") == daemon.metric("scored_total") > 0
    assert math.isnan(daemon.metric("rolling_accuracy"))


def test_gives_the_results_of_tag_learn_and_announces_births(deployment, cli, tmp_path):
    deployment.state_url = str(tmp_path / "daemon.db")
    daemon = deployment.start(daemon__batch_size=37)
    deployment.process(SAMPLE_STREAM.read_bytes().splitlines())

    offline = cli("tag", "--learn", SAMPLE_STREAM, "--state", tmp_path / "offline.db")
    expected = [json.loads(line) | {"source": None} for line in offline.out.splitlines()]
    results = deployment.results()
    assert [result | {"source": None} for result in results] == expected

    events = deployment.results(deployment.events)
    discovered = {result["label"] for result in results if result["status"] == "discovered"}
    assert {event["label"] for event in events} == discovered != set()
    assert all(event["keywords"] and event["samples"] for event in events)
    assert daemon.metric("births_total") == len(events) == len(discovered)


def test_sigterm_in_the_middle_repeats_and_loses_nothing(deployment, redis_server):
    messages = [*examples(50), {**LESSONS[0], "id": "midway"}, *examples(50, start=50)]
    deployment.kafka.create_topic(deployment.input)
    deployment.send(messages)
    with Proxy(redis_server) as proxy:
        with proxy.holding_replies(b"midway"):
            daemon = deployment.launch(
                state__url=proxy.url, state__timeout_seconds=PATIENCE, daemon__batch_size=1
            )
            daemon.wait_for(lambda: proxy.marker_was_seen, "it to be in mid-stream")
            daemon.child.terminate()
        assert daemon.child.wait(PATIENCE) == 0
    assert 0 < deployment.committed() == len(deployment.results()) < len(messages)

    deployment.start()
    deployment.wait_for_commit(len(messages))
    assert deployment.result_ids() == [message["id"] for message in messages]
    assert deployment.replica().model.version == len(messages)
