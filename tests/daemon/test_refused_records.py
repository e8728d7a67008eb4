"""No single record holds up its partition, whatever the topics refuse."""

import json

from kafka import KafkaProducer

from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import examples, questions


def reasons(letters):
    return [dict(letter.headers)["knnstream.reason"].decode() for letter in letters]


def test_a_result_too_large_for_its_topic_is_a_dead_letter(deployment):
    kafka = deployment.kafka
    kafka.create_topic(deployment.output, max_message_bytes=4000)
    kafka.create_topic(deployment.dead_letter, max_message_bytes=8000)
    daemon = deployment.start(messages__copy="[note]")
    messages = examples(60)
    messages[4]["note"] = "x" * 5000
    messages[30]["note"] = "x" * 100_000  # too large for a dead letter too
    deployment.process(messages)
    deployment.process(questions(1), headers=[("baggage", b"x" * 50_000)])
    deployment.process(questions(1, start=1))

    expected = [message["id"] for message in messages if "note" not in message]
    assert list(dict.fromkeys(deployment.result_ids())) == [*expected, "q1"]
    whole, cut, without_headers = letters = kafka.read(deployment.dead_letter)
    assert reasons(letters) == ["result_refused"] * 3
    assert deployment.output in dict(whole.headers)["knnstream.error"].decode()
    assert json.loads(whole.value) == messages[4]
    assert json.dumps(messages[30]).encode().startswith(cut.value)
    assert json.loads(without_headers.value) == questions(1)[0]
    assert ["knnstream.truncated" in dict(letter.headers) for letter in letters] == [0, 1, 1]
    assert deployment.replica().model.version == 60
    assert daemon.metric("dead_letters_total", reason="result_refused") == 3
    assert daemon.metric("outages_total") == 0


def test_a_result_past_the_clients_own_limit_is_a_dead_letter(deployment):
    deployment.start(messages__copy="[note]", kafka__producer_options__max_request_size=3000)
    deployment.process([{**questions(1)[0], "note": "x" * 5000}, *questions(1, start=1)])
    assert deployment.result_ids() == ["q1"]
    assert reasons(deployment.kafka.read(deployment.dead_letter)) == ["result_refused"]


def test_compacted_topics_get_keys(deployment):
    kafka = deployment.kafka
    kafka.create_topic(deployment.input)
    for topic in (deployment.output, deployment.dead_letter):
        kafka.create_topic(topic, cleanup_policy="compact")
    deployment.send(questions(1), key=b"own")
    deployment.send([*questions(2, start=1), b"not JSON"])
    deployment.send(questions(1, start=3), key=b"own")
    daemon = deployment.start()
    deployment.wait_for_commit(5)
    deployment.process(questions(1, start=4))

    latest = {
        record.key: json.loads(record.value)["id"] for record in kafka.read(deployment.output)
    }
    assert latest == {b"own": "q3", b"q1": "q1", b"q2": "q2", b"q4": "q4"}
    (letter,) = kafka.read(deployment.dead_letter)
    assert (letter.key.decode(), letter.value) == (f"{deployment.input}:0:3", b"not JSON")
    assert daemon.metric("outages_total") == 0


def test_an_event_too_large_for_its_topic_loses_its_samples(deployment):
    deployment.kafka.create_topic(deployment.events, max_message_bytes=350)
    deployment.start()
    deployment.process(SAMPLE_STREAM.read_bytes().splitlines())
    (event,) = deployment.results(deployment.events)
    assert (event["event"], event["samples"]) == ("category_discovered", [])


def test_a_header_name_that_is_not_utf8_is_read(deployment):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    deployment.start()
    producer = KafkaProducer(bootstrap_servers=deployment.kafka.address)
    producer.send(deployment.input, b'{"id": "odd", "text": "a"}', headers=[(Latin1("é"), b"1")])
    producer.close()
    deployment.wait_for_commit(1)
    (result,) = deployment.kafka.read(deployment.output)
    assert (json.loads(result.value)["id"], result.headers) == ("odd", [("\ufffd", b"1")])
