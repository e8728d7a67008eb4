"""The server as one replica among others, and while its store fails."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from knnstream.errors import SettingsError, StateMissing
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import read_state
from tests.daemon.deployment import LESSONS
from tests.encoders import build_encoder
from tests.pipeline.streams import TAUGHT, novel
from tests.servers import wait_until
from tests.servers.web import served
from tests.web.calls import label_of, refusal, send, status, stored, take

TEXT = "退款什么时候到账"


def test_beside_a_daemon(deployment):
    deployment.start()
    asked = {"q1": "发票抬头写错了", "q2": "会员怎么续费", "q3": "积分能换什么", "q4": "我的秘密"}
    deployment.process([*LESSONS, *({"id": id, "text": text} for id, text in asked.items())])
    with served(deployment.state_url, **deployment.settings) as server:
        api = server.api
        assert label_of(api, TEXT) == "售后/退款"
        items = wait_until(lambda: take(api, "someone", 10), "the input topic to be read")
        assert {each["id"]: each["text"] for each in items} == asked

        api.post("/v1/review/label", json={"who": "someone", "id": "q1", "labels": ["发票"]})
        send(api, [{"id": "q2", "label": "会员"}, {"id": "q4", "forget": True}]).raise_for_status()
        api.post("/v1/categories/rename", json={"source": "售后/退款", "target": "退款"})
        # The very next messages that the daemon reads get the new answers.
        deployment.process([{"text": text} for text in (asked["q1"], asked["q2"], TEXT)])
        assert [each["label"] for each in deployment.results()[-3:]] == ["发票", "会员", "退款"]

        for id in ("q4", "never-sent"):
            assert refusal(send(api, {"id": id, "label": "会员"})) == (422, "unknown_id")
        send(api, {"id": "h1", "text": "优惠券不能用"})
        deployment.process([{"id": "h1", "label": "优惠券"}, {"id": "q3", "forget": True}])
        wait_until(lambda: "h1" in stored(api), "the daemon's label")
        assert "q3" not in [each["id"] for each in take(api, "someone", 10)]

        send(api, TAUGHT)
        born = {each["label"] for each in send(api, novel(15)).json()} - {None}
        events = wait_until(lambda: deployment.results(deployment.events), "the announcement")
        assert [each["label"] for each in events if "label" in each] == list(born)
        deployment.stop_and_compare_digests()

    lost = deployment.settings | {"state__prefix": f"{deployment.name}-lost"}
    with pytest.raises(StateMissing, match="--start-empty"), served(deployment.state_url, **lost):
        pass


def test_it_tags_while_the_store_hangs_and_teaches_again_afterwards(start_redis):
    redis = start_redis()
    with served(redis.url, state__timeout_seconds=300) as server, ThreadPoolExecutor() as pool:
        api = server.api
        send(api, LESSONS)
        redis.pause()
        teaching = pool.submit(send, api, {"id": "refund", "label": "退款"})
        assert label_of(api, TEXT) == send(api, {"text": TEXT}).json()["label"] == "售后/退款"
        assert len(stored(api)) == 3 and not teaching.done()
        redis.resume()
        assert teaching.result().is_success and label_of(api, TEXT) == "退款"


def test_it_says_that_it_cannot_teach_and_refills_a_store_that_comes_back_empty(start_redis):
    redis = start_redis()
    with served(redis.url) as server:
        api = server.api
        send(api, LESSONS)
        redis.kill()
        for refused in (send(api, LESSONS[0]), api.post("/v1/examples/forget", json={"id": "a"})):
            assert (refusal(refused), refused.headers["retry-after"]) == (
                (503, "cannot_teach"),
                "1",
            )
        assert label_of(api, TEXT) == send(api, {"text": TEXT}).json()["label"] == "售后/退款"
        assert not status(api)["can_teach"] and "knnstream_can_teach 0" in api.get("/metrics").text
        assert "cannot teach" in api.get("/readyz").raise_for_status().text

        start_redis(port=redis.port)
        wait_until(lambda: status(api)["can_teach"], "the store")
        send(api, {"id": "refund", "label": "退款"}).raise_for_status()
    with served(redis.url) as server:
        assert stored(server.api).keys() == {"refund", "late", "login"}


def test_it_follows_commands_and_takes_on_the_rebuild(api, cli, tmp_path):
    state, config = tmp_path / "state.db", tmp_path / "config.yaml"
    cli("learn", "-", "--state", state, stdin='{"text": "会员怎么续费", "label": "会员"}')
    wait_until(lambda: label_of(api, "会员怎么续费") == "会员", "the command's example")
    config.write_text("model: {title_weight: 2}")
    assert cli("state", "configure", "-c", config, "--state", state).code == 0
    wanted = ('key="model.title_weight",value="2"', "knnstream_rebuilding 0")
    wait_until(lambda: all(each in api.get("/metrics").text for each in wanted), "the new index")
    assert label_of(api, "会员怎么续费") == "会员"


def test_a_port_that_is_taken(server, tmp_path):
    other = served(tmp_path / "other.db", serve__port=server.url.rpartition(":")[2])
    with pytest.raises(SettingsError, match=r"serve\.port"), other:
        pass
    assert not (tmp_path / "other.db").exists()


def test_an_encoder_that_is_turned_on_while_it_serves(api, cli, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"model: {{encoder: '{build_encoder(tmp_path)}'}}")
    assert cli("state", "configure", "-c", config, "--state", tmp_path / "state.db").code == 0
    lessons = [{"text": f"第{n}张发票开错了", "label": "发票"} for n in range(12)]
    assert len(send(api, lessons).json()) == len(api.post("/v1/tag", json=lessons).json()) == 12

    def encoded():
        examples = read_state(StateConfig(url=str(tmp_path / "state.db"))).model.examples
        return sum(bool(each.vector) for each in examples.values())

    wait_until(lambda: encoded() == 15, "the encoder, which loads in the background")
