"""Revisions through real Kafka and Redis: from people at every door, and from the teacher."""

import json
import threading
from functools import partial

from knnstream_daemon import connect
from tests.daemon.deployment import LESSONS, SHORT_SESSION
from tests.servers import wait_until
from tests.servers.teacher import HANG, KEY
from tests.servers.web import served
from tests.teacher.topics import CATEGORIES, LISTED, odd_messages, odd_text, true_label


def revised(deployment, topic, count):
    """The revisions on a topic, once so many messages have one."""

    def enough():
        found = [each for each in deployment.results(topic) if "answered_by" in each]
        return len({each["id"] for each in found}) >= count and found

    return wait_until(enough, f"{count} revisions")


def answers(results):
    return [(each["id"], each["label"], each["answered_by"]) for each in results]


def classifier(deployment):
    return deployment.enter_context(connect(deployment.state_url, prefix=deployment.name))


def test_a_label_from_any_door_revises_the_result(deployment, cli):
    topic, refunds = f"{deployment.name}.revisions", f"{deployment.name}.refunds"
    routes = f"[{{label: 售后, topic: {refunds}}}]"
    deployment.start(
        kafka__topics__revisions=topic, kafka__topics__routes=routes, messages__copy="[shop]"
    )
    deployment.process(LESSONS)
    messages = [each | {"shop": 7} for each in odd_messages(8)]
    deployment.process(messages, key=b"customer", headers=[("trace", b"abc")])
    deployment.process([{"id": "right", "text": LESSONS[0]["text"]}])

    live, label = classifier(deployment), "售后/退款"
    live.learn_one(LESSONS[0]["text"], label, id="right")  # It changes no answer.
    live.learn_one("a file has used this id for another text", label, id="m5")
    live.learn_one(odd_text(6), label, id="m6", source="machine")
    live.learn_one(odd_text(0), label, id="m0")
    deployment.process([{"id": "m1", "label": label}, messages[2] | {"label": label}])
    row = json.dumps(messages[3] | {"label": label})
    assert cli("learn", "-", "-c", deployment.config_file(), stdin=row).code == 0
    with served(deployment.state_url, **deployment.settings) as server:
        server.api.post("/v1/messages", json={"id": "m4", "label": label}).raise_for_status()

    found = revised(deployment, topic, 5)
    assert sorted(answers(found)) == [(f"m{n}", label, "person") for n in range(5)]
    first = {each["id"]: each for each in reversed(deployment.results())}
    assert all((x["source"], x["shop"]) == (first[x["id"]]["source"], 7) for x in found)
    [record, *_] = deployment.kafka.read(topic)
    assert (record.key, record.headers) == (b"customer", [("trace", b"abc")])
    assert sorted(answers(revised(deployment, refunds, 5))) == sorted(answers(found))
    assert not any("answered_by" in each for each in deployment.results())


def test_labels_given_while_no_daemon_runs_are_sent_once_one_does(deployment, cli):
    settings = {"kafka__topics__revisions": deployment.output}
    daemon = deployment.start(**settings)
    deployment.process(odd_messages(4))
    live = classifier(deployment)
    live.learn_one(odd_text(0), "old name", id="m0")
    revised(deployment, deployment.output, 1)
    daemon.child.terminate()
    daemon.child.wait()

    live.rename("old name", "new name")
    for number in (1, 2):
        live.learn_one(odd_text(number), "login", id=f"m{number}")
    # The snapshot after a forget also takes these labels out of the journal.
    forget = json.dumps({"id": "m2", "forget": True})
    assert cli("tag", "--learn", "-c", deployment.config_file(), stdin=forget).code == 0
    deployment.start(**settings)
    revised(deployment, deployment.output, 2)
    live.relabel("m1", "billing")
    live.learn_one(odd_text(3), "login", id="m3")
    wait_until(lambda: len(revised(deployment, deployment.output, 3)) >= 4, "the correction")
    assert sorted(answers(revised(deployment, deployment.output, 3))) == [
        ("m0", "old name", "person"),
        ("m1", "billing", "person"),
        ("m1", "login", "person"),
        ("m3", "login", "person"),
    ]


def latest(deployment):
    return {x["id"]: (x["label"], x.get("answered_by")) for x in deployment.results()}


def test_an_undo_takes_its_revisions_back_also_while_no_daemon_runs(deployment):
    settings, refund = {"kafka__topics__revisions": deployment.output}, LESSONS[0]["label"]
    daemon = deployment.start(**settings)
    deployment.process(LESSONS)
    texts = {id: f"{LESSONS[0]['text']} {id}" for id in ("now", "later", "forgotten", "over")}
    deployment.process([{"id": id, "text": text} for id, text in texts.items()])
    first, live = latest(deployment), classifier(deployment)
    assert {first[id] for id in texts} == {(refund, None)}

    def label(id, label, by):
        live.learn_one(texts[id], label, id=id, by=by)
        wait_until(lambda: latest(deployment)[id] == (label, "person"), f"a revision of {id}")

    label("over", "better", by="lead")
    label("over", "wrong", by="trainee")
    label("now", "wrong", by="trainee")
    live.undo(by="trainee")
    wait_until(lambda: latest(deployment)["now"][1] is None, "the model's answer")
    assert latest(deployment)["now"][0] != "wrong"
    wait_until(lambda: latest(deployment)["over"] == ("better", "person"), "the earlier label")
    wait_until(lambda: daemon.metric("revisions_total", answered_by="model") == 1, "its count")

    label("later", "wrong", by="trainee")
    label("forgotten", "wrong", by="trainee")
    daemon.terminate()
    sent = len(deployment.results())
    live.undo(by="trainee")
    live.forget("forgotten")
    daemon = deployment.start(**settings)
    wait_until(lambda: latest(deployment)["later"][1] is None, "the model's answer")
    label("now", "again", by="lead")
    assert deployment.result_ids()[sent:] == ["later", "now"]


def test_an_undo_leaves_another_message_with_the_same_id_its_revision(deployment):
    deployment.start(kafka__topics__revisions=deployment.output)
    deployment.process(LESSONS)
    live, texts = classifier(deployment), [odd_text(0), "quite another producer's message"]
    for count, (text, by) in enumerate(zip(texts, ("lead", "trainee"), strict=True)):
        deployment.process([{"id": "1", "text": text}])
        live.learn_one(text, f"by {by}", id="1", by=by)
        wait_until(lambda n=count: len(deployment.results()) == 5 + 2 * n, "its revision")
    live.undo(by="trainee")
    wait_until(lambda: "answered_by" not in deployment.results()[-1], "the model's answer")
    by_offset = {x["source"]["offset"]: x["label"] for x in deployment.results()[3:]}
    assert by_offset == {3: "by lead", 4: None}


def test_a_label_in_review_follows_the_earlier_answers_in_their_partition(deployment, endpoint):
    output, partitions = deployment.output, {"kafka__new_topics__partitions": 6}
    deployment.start(**LISTED, **endpoint.settings, **partitions, kafka__topics__revisions=output)
    deployment.process(odd_messages(12))  # They have no key.
    revised(deployment, output, 12)
    with served(deployment.state_url, **deployment.settings) as server:
        take = partial(server.api.post, "/v1/review/take", json={"who": "a"})
        [item] = wait_until(lambda: take().json(), "a label to check")
        [label, *_] = set(CATEGORIES) - {true_label(item["text"])}
        labelling = {"who": "a", "id": item["id"], "labels": [label]}
        server.api.post("/v1/review/label", json=labelling).raise_for_status()
    wait_until(lambda: len(revised(deployment, output, 12)) == 13, "the person")
    own = [each for each in deployment.results() if each["id"] == item["id"]]
    assert [each.get("answered_by") for each in own] == [None, "teacher", "person"]
    places = {(json.loads(x.value)["id"], x.partition) for x in deployment.kafka.read(output)}
    assert len(places) == 12


def test_without_the_key_or_a_teacher_no_topic_gets_anything_new(deployment):
    route = f"{deployment.name}.login"
    daemon = deployment.start(kafka__topics__routes=f"[{{label: login, topic: {route}}}]")
    deployment.process(odd_messages(1))
    deployment.process([{"id": "m0", "label": "login"}])
    daemon.child.terminate()
    daemon.child.wait()
    assert (deployment.result_ids(), deployment.results(route)) == (["m0"], [])


def test_the_teacher_revises_along_the_routes(deployment, endpoint):
    topic, sure = f"{deployment.name}.revisions", f"{deployment.name}.sure"
    routes = f"[{{min_confidence: 1, topic: {sure}}}]"
    settings = {"kafka__topics__revisions": topic, "kafka__topics__routes": routes}
    daemon = deployment.start(**LISTED, **endpoint.settings, **settings, teacher__below=1)
    deployment.process(
        [{"text": "wrong invoice", "label": "billing"}, {"text": "late", "label": "delivery"}]
    )
    endpoint.answer = lambda text: "none of these" if "joke" in text else "billing"
    texts = {"a": "a wrong invoice joke", "b": "wrong invoice again", "c": "qwerty", "d": "qwerty"}
    deployment.process([{"id": id, "text": text} for id, text in texts.items()])
    assert [each["label"] for each in deployment.results()[2:]] == [
        "billing",
        "billing",
        None,
        None,
    ]
    billed = [(id, "billing", "teacher") for id in "bcd"]
    assert sorted(answers(revised(deployment, topic, 4))) == [("a", None, "teacher"), *billed]
    assert sorted(answers(revised(deployment, sure, 3))) == billed
    assert len(endpoint.texts) == 3

    deployment.process([{"id": "c", "label": "login"}])
    wait_until(lambda: ("c", "login", "person") in answers(deployment.results(topic)), "the person")
    assert KEY not in daemon.log + daemon.get("/metrics")[1]


def test_with_replicas_killed_the_budget_holds_and_no_revision_is_lost(deployment, endpoint):
    topic, budget, turns = f"{deployment.name}.revisions", 80, threading.Semaphore(20)
    endpoint.answer = lambda text: true_label(text) if turns.acquire(blocking=False) else HANG
    settings = LISTED | endpoint.settings | SHORT_SESSION
    settings |= {"kafka__topics__revisions": topic, "teacher__calls_per_day": budget}
    settings |= {"teacher__below": 1}
    daemons = deployment.start_replicas(2, partitions=4, **settings)
    messages = odd_messages(50)
    for number, message in enumerate(messages):
        deployment.send([message], partition=number % 4)
    wait_until(lambda: len(endpoint.texts) >= 30, "calls that hang")
    for daemon in daemons:
        daemon.kill()
    turns.release(1000)

    survivor = deployment.start(**settings)
    found = revised(deployment, topic, len(messages))
    assert set(answers(found)) == {(x["id"], true_label(x["text"]), "teacher") for x in messages}
    deployment.process(odd_messages(50, start=50))
    wait_until(
        lambda: survivor.metric("teacher_waiting") == survivor.metric("teacher_calls_left") == 0,
        "the budget to be spent",
    )
    assert 50 < len(endpoint.texts) <= budget
