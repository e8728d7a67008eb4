"""Further questions through Kafka and HTTP: routes, revisions, metrics and the teacher."""

import json

from knnstream_daemon import connect
from tests.questions.test_library import PARCEL, REFUND, stored
from tests.servers import wait_until
from tests.servers.teacher import MockTeacher, completion
from tests.servers.web import served
from tests.teacher.topics import LISTED, odd_messages

WITH_MOOD = {"model__questions__mood__closed": "true"}
WITH_MOOD["model__questions__mood__categories"] = "[glad, cross]"
LESSONS = [
    {"id": "1", "text": REFUND, "label": "refund", "mood": "cross"},
    {"id": "2", "text": PARCEL, "label": "parcel", "mood": "glad"},
]


def both(result):
    mood = result["answers"]["mood"]
    return result["label"], result.get("answered_by"), mood["label"], mood.get("answered_by")


def test_routes_revisions_and_metrics_follow_each_question(deployment):
    revisions, angry = f"{deployment.name}.revisions", f"{deployment.name}.angry"
    routes = f"[{{question: mood, label: cross, topic: {angry}}}]"
    daemon = deployment.start(
        kafka__topics__revisions=revisions, kafka__topics__routes=routes, **WITH_MOOD
    )
    deployment.process([*LESSONS, {"id": "a", "text": REFUND}, {"id": "b", "text": PARCEL}])
    assert [each["id"] for each in deployment.results(angry)][-1:] == ["a"]

    def revision(message, count):
        deployment.process([message])
        wait_until(lambda: len(deployment.results(revisions)) == count, "a revision")
        return both(deployment.results(revisions)[-1])

    deployment.process([{"id": "a", "mood": "cross"}])  # It changes no answer.
    assert revision({"id": "b", "mood": "cross"}, 1) == ("parcel", None, "cross", "person")
    assert deployment.results(angry)[-1]["id"] == "b"
    assert revision({"id": "b", "label": "late"}, 2) == ("late", "person", "cross", "person")
    changed = {"id": "a", "label": "other", "mood": "glad"}
    assert revision(changed, 3) == ("other", "person", "glad", "person")
    assert daemon.metric("answers_total", question="mood", status="known") >= 2
    wait_until(lambda: daemon.metric("question_examples", question="mood") == 4, "4")
    assert len(deployment.results(revisions)) == 3


def test_the_teacher_answers_the_questions_in_doubt_in_one_call(deployment):
    reply, revisions = {"label": "billing", "mood": "glad"}, f"{deployment.name}.revisions"
    with MockTeacher(lambda _: completion(json.dumps(reply))) as endpoint:
        settings = endpoint.settings | LISTED | WITH_MOOD | {"teacher__below": 1}
        deployment.start(kafka__topics__revisions=revisions, **settings)
        first, second = odd_messages(2)
        deployment.process([first, second | {"label": "login"}])
        wait_until(lambda: len(deployment.results(revisions)) == 2, "the revisions")
    schemas = (body["response_format"]["json_schema"]["schema"] for *_, body in endpoint.requests)
    asked = dict(zip(endpoint.texts, (each["properties"] for each in schemas), strict=True))
    assert (len(endpoint.texts), list(asked[first["text"]])) == (2, ["label", "mood"])
    assert asked[second["text"]] == {"mood": {"type": "string", "enum": ["cross", "glad"]}}
    assert {each["id"]: both(each) for each in deployment.results(revisions)} == {
        "m0": ("billing", "teacher", "glad", "teacher"),
        "m1": ("login", "person", "glad", "teacher"),
    }
    with connect(deployment.state_url, prefix=deployment.name) as live:
        live.undo(by="teacher")
        assert (stored(live), stored(live, "mood")) == ({"m1": "login"}, {})

    def answerers():
        return {each["id"]: both(each)[1::2] for each in deployment.results(revisions)}

    wait_until(lambda: answerers() == {"m0": (None, None), "m1": ("person", None)}, "the model")


def test_the_api_takes_a_question_wherever_it_takes_a_label(tmp_path):
    with served(tmp_path / "state.db", **WITH_MOOD) as server:

        def post(path, body, **query):
            answer = server.api.post(f"/v1/{path}", json=body, params=query).raise_for_status()
            return answer.json() if answer.content else None

        def labels(**query):
            found = server.api.get("/v1/examples", params=query).json()["examples"]
            return {each["id"]: each["labels"] for each in found}

        post("messages", [*LESSONS, {"id": "3", "text": "I cannot log in", "label": "login"}])
        assert both(post("tag", {"text": REFUND})) == ("refund", None, "cross", None)
        post("examples/relabel", {"id": "2", "labels": ["cross"]}, question="mood")
        [item] = post("review/take", {"who": "me"})
        assert (item["id"], list(item["answers"])) == ("3", ["mood"])
        for _ in range(2):
            body = {"who": "me", "id": "3", "token": item["token"], "answers": {"mood": ["glad"]}}
            post("review/label", body)
        assert labels(question="mood") == {"1": ["cross"], "2": ["cross"], "3": ["glad"]}
        post("review/undo", {"who": "me"})
        post("categories/delete", {"label": "cross"}, question="mood")
        assert labels(question="mood") == {}
        assert labels() == {"1": ["refund"], "2": ["parcel"], "3": ["login"]}
        refused = server.api.get("/v1/categories", params={"question": "urgency"})
        assert (refused.status_code, "no question 'urgency'" in refused.text) == (422, True)
