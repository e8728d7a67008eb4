"""Routes, and whole messages with their results, through Kafka."""

import json

from tests.daemon.deployment import LESSONS, questions


def test_results_follow_their_routes_with_the_outputs_guarantees(deployment, cli):
    kafka, name = deployment.kafka, deployment.name
    refunds, small, review = (f"{name}.{topic}" for topic in ("refunds", "small", "review"))
    kafka.create_topic(refunds, cleanup_policy="compact")
    kafka.create_topic(small, max_message_bytes=4000)
    routes = [
        {"label": "售后", "topic": refunds},
        {"label": "售后/退款", "topic": small},
        {"status": "unknown", "topic": review},
    ]
    daemon = deployment.start(
        kafka__topics__routes=json.dumps(routes, ensure_ascii=False), messages__result_field="tags"
    )
    assert [entry["label"] for entry in daemon.logged("a route's label")] == ["售后", "售后/退款"]
    deployment.process(LESSONS)
    text = LESSONS[0]["text"]
    exact = f'{{"id":"exact","text":"{text}","n":123456789012345678901234567890,"price":1.10}}'
    deployment.process(
        [
            exact.encode(),
            {"id": "large", "text": text, "note": "x" * 5000},
            {"id": "clash", "text": text, "tags": ["vip"]},
            {"id": "blank", "text": ""},
        ]
    )
    assert cli("categories", "rename", "售后", "服务", "-c", deployment.config_file()).code == 0
    deployment.process([{**questions(1)[0], "text": text}])

    def labels(topic):
        return {each["id"]: each["tags"]["label"] for each in deployment.results(topic)}

    assert labels(small).items() >= {"exact": "售后/退款", "q0": "服务/退款"}.items()
    assert labels(refunds) == labels(small) | {"large": "售后/退款"}
    assert labels(review)["blank"] is None
    assert labels(deployment.output).items() >= (labels(refunds) | labels(review)).items()
    routed = {record.key: record.value.decode() for record in kafka.read(refunds)}
    assert routed[b"exact"].startswith(exact[:-1] + ',"tags":{')
    errors = {
        json.loads(letter.value)["id"]: dict(letter.headers)["knnstream.error"].decode()
        for letter in kafka.read(deployment.dead_letter)
    }
    assert errors.keys() == {"large", "clash"}
    assert small in errors["large"] and "'tags'" in errors["clash"]
    assert daemon.metric("outages_total") == 0
