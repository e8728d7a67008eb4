"""Examples, categories and the review queue."""

from tests.servers.process import wait_until
from tests.servers.web import served
from tests.texts import corpus, topic_texts
from tests.web.calls import label_of, refusal, send, status, stored, take, upload


def test_search_show_relabel_and_forget(api):
    id = "a/b?c=d#e %"
    send(api, {"id": id, "text": "退款到哪张卡", "label": "物流"})
    found = api.get("/v1/examples", params={"query": "退款", "label": "物流"}).json()
    assert ([each["id"] for each in found["examples"]], found["total"]) == ([id], 1)
    assert api.get("/v1/examples/show", params={"id": id}).json()["neighbors"][0]["id"] == "refund"

    send(api, {"id": id, "text": "another producer uses this id too"})
    assert api.post("/v1/examples/relabel", json={"id": id, "labels": ["卡"]}).status_code == 204
    assert label_of(api, "退款到哪张卡") == "卡"

    assert api.post("/v1/examples/forget", json={"id": id}).status_code == 204
    assert refusal(api.get("/v1/examples/show", params={"id": id})) == (404, "not_found")
    assert refusal(send(api, {"id": id, "label": "卡"})) == (422, "unknown_id")
    assert refusal(api.post("/v1/examples/forget", content=b"[" * 50_000)) == (400, "too_deep")
    misspelt = api.post("/v1/examples/relabel", json={"id": "late", "label": "卡"})
    assert (misspelt.status_code, "label" in misspelt.json()["error"]) == (400, True)


def test_suspects_and_quality_follow_the_examples(api):
    assert api.get("/v1/examples/suspects").json() == []
    send(api, {"id": "twin", "text": "退款什么时候到账", "label": "物流/延误"})
    assert "refund" in [each["id"] for each in api.get("/v1/examples/suspects").json()]
    assert api.get("/v1/categories/quality").json()["物流/延误"]["examples"] == 2
    api.post("/v1/examples/forget", json={"id": "twin"})
    assert api.get("/v1/examples/suspects").json() == []


def test_a_split_is_placed_in_the_background(api):
    texts, topics = corpus(["cards", "loans"], 120)
    send(api, [{"id": n, "text": text, "label": "money"} for n, text in enumerate(texts)])
    body = {"label": "money", "into": ["cards", "loans"]}
    assert api.post("/v1/categories/split", json=body | {"into": ["cards"]}).status_code == 422
    assert api.post("/v1/categories/split", json=body).status_code == 204
    send(api, [{"id": n, "label": topic} for n, topic in enumerate(topics[:8])])

    def is_placed():
        sizes = [
            each["size"] for each in api.get("/v1/categories").json() if each["label"] in topics
        ]
        return sizes == [120, 120]

    wait_until(is_placed, "the placings")
    assert label_of(api, topic_texts("loans", 1, seed=1)[0]) == "loans"


def test_curating_categories(tmp_path):
    with served(tmp_path / "state.db", sample=True) as server:
        api = server.api

        def sizes():
            return {each["label"]: each["total"] for each in api.get("/v1/categories").json()}

        def curate(action, **body):
            return api.post(f"/v1/categories/{action}", json=body).status_code

        before = sizes()
        (new,) = [label for label in before if "new-" in label]
        members = api.get("/v1/categories/show", params={"label": new}).json()["members"]
        chosen = {"only": [*members[:-2], members[-2]["id"]], "leave_out": [members[0]["id"]]}
        assert curate("rename", source=new, target="抽奖", **chosen) == 204
        assert curate("rename", source="物流", target="售后") == 422
        assert curate("merge", source="物流", target="售后") == 204
        assert curate("delete", label="账号") == 204
        after = sizes()
    assert after["抽奖"] == len(members) - 2
    assert after["售后"] == before["售后"] + before["物流"]
    assert after.keys().isdisjoint({new, "物流", "账号"})


def test_reviewing_an_uploaded_file(api):
    rows = "id,内容\n1,会员怎么续费\n2,积分能换什么\n3,发票开错了\n".encode("gbk")
    job = upload(api, "/v1/review/file", rows, name="工单.csv", encoding="gbk", text_field="内容")
    assert job["result"]["messages"] == status(api)["to_review"] == 3

    [mine], theirs = take(api, "first"), take(api, "second", 5)
    assert sorted(each["id"] for each in [mine, *theirs]) == ["1", "2", "3"]
    label = {"id": mine["id"], "labels": ["新的"]}
    assert api.post("/v1/review/label", json={"who": "second", **label}).status_code == 422
    assert api.post("/v1/review/label", json={"who": "first", **label}).status_code == 204
    assert label_of(api, mine["text"]) == "新的"
    api.post("/v1/review/undo", json={"who": "first"})
    assert (mine["id"] in stored(api), take(api, "first")[0]["id"]) == (False, mine["id"])

    api.post("/v1/review/skip", json={"who": "second", "id": theirs[0]["id"]})
    api.post("/v1/examples/forget", json={"id": theirs[1]["id"]})
    assert take(api, "second", 5) == []
    api.post("/v1/review/clear")
    assert take(api, "first") == []


def test_the_sample_has_something_to_do(sample):
    found = status(sample.api)
    assert found["counts"]["examples"] > 100 and found["to_review"] > 100
    assert (found["counts"]["categories"], found["counts"]["discovered"]) == (12, 1)


def test_unlabelled_messages_wait_for_review_until_they_are_taught_or_forgotten(api):
    texts = ["会员怎么续费", "积分能换什么", "发票开错了"]
    send(api, [{"id": id, "text": text} for id, text in enumerate(texts)])
    api.post("/v1/tag", json={"text": "只是问问"})
    send(api, [{"id": 0, "label": "会员"}, {"id": 1, "forget": True}])
    assert [each["text"] for each in take(api, "someone", 5)] == texts[2:]


def test_a_suspect_can_be_kept(api):
    send(api, {"id": "twin", "text": "退款什么时候到账", "label": "物流/延误"})
    assert api.post("/v1/examples/keep", json={"id": "refund"}).status_code == 204
    assert "refund" not in [each["id"] for each in api.get("/v1/examples/suspects").json()]
    assert refusal(api.post("/v1/examples/keep", json={"id": "nobody"})) == (404, "not_found")


def test_a_label_by_id_finds_a_message_whose_review_was_undone(api):
    send(api, {"id": "a", "text": "会员怎么续费"})
    take(api, "someone")
    api.post("/v1/review/label", json={"who": "someone", "id": "a", "labels": ["错了"]})
    api.post("/v1/review/undo", json={"who": "someone"}).raise_for_status()
    send(api, {"id": "a", "label": "会员"}).raise_for_status()
    assert stored(api)["a"] == ["会员"]


def test_the_console_shows_a_described_category_and_says_that_it_stays(api, cli, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("model: {descriptions: {发票/抬头: 改抬头, 售后/退款: 退钱}}", "utf-8")
    assert cli("state", "configure", "-c", config, "--state", tmp_path / "state.db").code == 0
    assert ">抬头</a>" in api.get("/categories").text
    assert '<option value="发票/抬头">' in api.get("/example?id=late").text
    for source, status_code in (("售后", 200), ("发票", 422)):
        page = api.post(
            "/category/delete", data={"source": source}, headers={"accept": "text/html"}
        )
        assert (page.status_code, "The config describes it" in page.text) == (status_code, True)
