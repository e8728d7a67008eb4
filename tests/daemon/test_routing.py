"""Which topics a result goes to, and which routes a config may have."""

import pytest
from msgspec.structs import replace

from knnstream.errors import SettingsError
from knnstream.events import Learn
from knnstream.model.model import Model
from knnstream.results import Result
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.service.routing import Router, check_routes

ROUTES = """[
    {label: 售后 / 退款, topic: refunds}, {label: [售后, 物流], topic: service},
    {label: 物流/延误, topic: service}, {status: [unknown, partial], topic: review},
    {label: 售后, status: discovered, topic: news}, {label: new-3fa2c1, topic: lottery}]"""


def topics(routes=ROUTES, **keys):
    keys |= {"routes": routes, "output": "out"}
    environment = {f"KNNSTREAM_KAFKA__TOPICS__{key.upper()}": v for key, v in keys.items()}
    return load_config(environment=environment).kafka.topics


def result(status, *labels):
    return Result("1", status, labels[0] if labels else None, list(labels), 1, [], None, 0)


@pytest.fixture
def model():
    model = Model()
    labels = ["售后/退款", "售后/换货", "物流/延误", "账号"]
    model.apply([Learn(label, f"关于{label}的问题", (label,)) for label in labels])
    return model


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (["known", "售后/退款"], ["refunds", "service"]),
        (["known", "物流/延误"], ["service"]),
        (["known", "账号", "售后/换货"], ["service"]),
        (["known", "售后服务"], []),
        (["partial", "售后"], ["service", "review"]),
        (["unknown"], ["review"]),
        (["discovered", "售后/new-3fa2c1"], ["service", "news", "lottery"]),
    ],
)
def test_every_matching_topic_gets_a_result_once(model, answer, expected):
    assert Router(topics(), model).topics(result(*answer)) == ["out", *expected]
    only_routed = Router(topics(routed_to_output="false"), model)
    assert only_routed.topics(result(*answer)) == (expected or ["out"])


def test_routes_test_the_confidence(model):
    routes = "[{min_confidence: 0.9, topic: sure}, {label: 账号, below: 0.9, topic: check}]"
    router, answer = Router(topics(routes), model), result("known", "账号")
    found = [router.topics(replace(answer, confidence=x))[1:] for x in (0.89, 0.9, 1, 0)]
    assert found == [["check"], ["sure"], ["sure"], ["check"]]


def test_a_route_follows_its_category(model):
    def routed(label):
        return Router(topics(), model).topics(result("known", label))[1:]

    model.apply([model.rename("售后/退款", "财务/退款", "1")])
    assert routed("财务/退款") == ["refunds"]
    model.apply([model.rename("财务", "钱", "2")])
    assert routed("钱/退款") == routed("财务/退款") == ["refunds"]
    model.apply([model.merge("物流/延误", "账号", "3")])
    assert routed("账号") == ["service"]
    model.apply([model.split("钱/退款", ["到账", "金额"], "4")])
    assert routed("到账") == routed("金额") == ["refunds"]


@pytest.mark.parametrize(
    ("route", "problem"),
    [
        ("{label: a, topic: knnstream.input}", "two are named knnstream.input"),
        ("{label: a, topic: out}", "two are named out"),
        ("{topic: a}", "needs a label or a status"),
        ("{min_confidence: 0.9, below: 0.5, topic: a}", "no result can fit"),
        ("{label: a}", "missing required field `topic`"),
        ("{label: a, topic: 投诉}", r"routes\[0\].topic"),
        ("{status: novel, topic: a}", r"routes\[0\].status"),
        ("{label: a, status: unknown, topic: a}", "has no label"),
        ("{label: a/*, topic: a}", "leave out the"),
        ("{label: a//b, topic: a}", "empty level"),
    ],
)
def test_a_route_that_cannot_work_is_refused(model, route, problem):
    with pytest.raises(SettingsError, match=problem):
        check_routes(topics(f"[{route}]"), model)
