"""A retried request teaches once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from knnstream.pipeline import pipeline
from tests.servers.web import served
from tests.web.calls import label_of, refusal, send, stored, version

TEXT = "会员怎么续费"


def test_a_repeat_changes_nothing(api):
    for body in [
        {"id": "a", "text": TEXT, "label": "会员"},
        {"text": "积分能换什么", "labels": ["积分", "会员"]},
        {"id": "late", "label": "物流"},
        [
            {"id": "b", "text": "优惠券不能用"},
            {"id": "b", "label": "一"},
            {"id": "b", "label": "二"},
        ],
        [{"id": n, "text": "包装破了", "label": label} for n, label in enumerate("甲乙")],
        [{"id": "c", "text": "发票开错了", "label": "发票"}, {"id": "d", "text": "你们几点下班"}],
        [{"id": "e", "text": text, "label": "丙"} for text in ("想换个颜色", "where is my parcel")],
    ]:
        before = version(api)
        send(api, body).raise_for_status()
        once = version(api), stored(api)
        send(api, body).raise_for_status()
        assert (version(api), stored(api)) == once, body
        assert once[0] > before


@pytest.mark.parametrize(
    "overruling",
    [
        {"id": "a", "label": "续费"},
        {"id": "b", "text": TEXT, "label": "续费"},
        {"id": "a", "forget": True},
    ],
)
def test_without_a_key_a_retry_undoes_nothing_until_it_is_too_late_to_be_one(
    api, overruling, monkeypatch
):
    first = {"id": "a", "text": TEXT, "label": "会员"}
    for body in (first, overruling, first):
        send(api, body).raise_for_status()
    assert label_of(api, TEXT) != "会员"
    monkeypatch.setattr(pipeline, "RETRY_MS", 0)
    send(api, first)
    assert label_of(api, TEXT) == "会员"


def test_the_same_body_is_no_retry_if_it_forgets_or_its_id_has_another_text(api):
    for text in (TEXT, "where is my parcel"):
        send(api, {"id": "a", "text": text})
        send(api, {"id": "a", "label": "会员"})
        assert label_of(api, text) == "会员"
    for number in range(2):
        send(api, {"id": "a", "text": TEXT, "label": f"会员{number}"})
        send(api, {"id": "a", "forget": True})
        assert "a" not in stored(api)


def test_with_a_key_a_late_retry_undoes_no_correction_or_forget_even_on_another_server(tmp_path):
    first = [{"id": "a", "text": TEXT, "label": "会员"}, {"id": "b", "text": "秘密", "label": "x"}]
    with served(tmp_path / "state.db", state__recent_texts=0) as server:
        send(server.api, first, key="k")
        send(server.api, [{"id": "a", "label": "续费"}, {"id": "b", "forget": True}])
    with served(tmp_path / "state.db") as server:
        assert send(server.api, first, key="k").json()[0]["label"] == "续费"
        assert stored(server.api) == {"a": ["续费"]}
        assert refusal(send(server.api, {"id": "b", "label": "x"})) == (422, "unknown_id")
        assert refusal(send(server.api, first[:1], key="k")) == (422, "refused")


def test_a_retried_import_leaves_a_correction_alone(api):
    request = {"content": f"id,text,label\na,{TEXT},会员\n", "headers": {"idempotency-key": "k"}}
    for expected in ("会员", "续费"):
        assert api.post("/v1/imports?wait=60", **request).json()["state"] == "done"
        assert stored(api)["a"] == [expected]
        send(api, {"id": "a", "label": "续费"})


def test_a_refused_request_leaves_its_key_free(api):
    assert send(api, {"id": "a", "label": "会员"}, key="k").status_code == 422
    send(api, {"id": "a", "text": TEXT})
    assert send(api, {"id": "a", "label": "会员"}, key="k").status_code == 200
    assert stored(api)["a"] == ["会员"]


def test_retries_that_overlap(api):
    before = version(api)
    many = [{"id": n, "text": f"第{n}号订单没收到", "label": "物流"} for n in range(150)]

    def rename(_):
        move = {"source": "售后", "target": "服务"}
        return api.post("/v1/categories/rename", json=move, headers={"idempotency-key": "k"})

    with ThreadPoolExecutor(4) as pool:
        assert {each.status_code for each in pool.map(rename, range(4))} == {204}
        assert {each.status_code for each in pool.map(send, [api] * 4, [many] * 4)} == {200}
    assert version(api) == before + 1 + len(many)

    rows = "".join(f'{{"text": "包装{n}破了", "label": "包装"}}\n' for n in range(200))
    jobs = [api.post("/v1/imports", content=rows).json()["id"] for _ in range(2)]
    reports = [api.get(f"/v1/jobs/{id}?wait=60").json()["result"] for id in jobs]
    assert [each["counts"] for each in reports] == [{"added": 200}, {"unchanged": 200}]


def test_with_a_key_an_unlabelled_text_is_not_stored_again_after_its_forget(api):
    for body, key in [({"text": TEXT}, "k"), ({"forget": True}, None), ({"text": TEXT}, "k")]:
        send(api, {"id": "a", **body}, key).raise_for_status()
    assert refusal(send(api, {"id": "a", "label": "会员"})) == (422, "unknown_id")
