"""Imports and exports, which run on after their requests."""

import tempfile

import pytest

from tests.servers import wait_until
from tests.web.calls import label_of, refusal, send, stored, upload

ROWS = "id,text,label\na,会员怎么续费,会员\nlate,快递三天没有更新,快递\n"


@pytest.fixture(autouse=True)
def files_of_server(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return lambda: [path for path in folder.rglob("*") if path.is_file() and path.name != "locked"]


def test_an_import_and_its_undoing(api, files_of_server):
    before = stored(api)
    trial = upload(api, "/v1/imports", ROWS, dry_run=True)["result"]
    assert (trial["counts"], stored(api)) == ({"added": 1, "relabelled": 1}, before)

    report = upload(api, "/v1/imports", ROWS, name="../../工单.csv")["result"]
    assert stored(api) == before | {"a": ["会员"], "late": ["快递"]}
    assert upload(api, "/v1/imports", ROWS)["result"]["counts"] == {"unchanged": 2}
    [listed] = api.get("/v1/imports").json()
    assert (listed["id"], listed["name"], files_of_server()) == (report["id"], "工单.csv", [])

    undo = {"json": {"id": report["id"]}, "params": {"wait": 60}}
    assert api.post("/v1/imports/undo", **undo).json()["state"] == "done"
    assert stored(api) == before
    assert refusal(api.post("/v1/imports/undo", **undo)) == (404, "not_found")


def test_a_bad_file_teaches_nothing_and_is_named_as_its_sender_knows_it(api, files_of_server):
    before, rows = stored(api), ROWS + "b,积分,a//b\n"
    job = upload(api, "/v1/imports", rows, name="t.csv")
    assert (job["state"], job["result"]["problems"][0][0]) == ("failed", "t.csv:4")
    for content in (b"", ROWS.encode("gbk"), b"PK\x03\x04", b"text\nno label\n"):
        job = upload(api, "/v1/imports", content, name="t.csv")
        assert (job["state"], "temporary" in str(job), "bug" in job["error"]) == ("failed", 0, 0)
    assert refusal(api.post("/v1/imports", files={"file": rows})) == (400, "bad_request")
    assert refusal(api.post("/v1/imports?dry-run=true", content=ROWS)) == (400, "bad_request")
    assert "not a text encoding" in upload(api, "/v1/imports", ROWS, encoding="\0")["error"]
    assert (stored(api), files_of_server()) == (before, [])
    assert upload(api, "/v1/imports", rows, skip_bad_rows=True)["result"]["learned"]


def test_tagging_and_teaching_go_on_during_a_job(api):
    rows = "".join(f'{{"text": "订单{n}的包装破了", "label": "包装"}}\n' for n in range(2500))
    job, seen = api.post("/v1/imports", content=rows).json(), []
    while job["state"] == "running":
        label = f"第{len(seen)}次"
        send(api, {"id": "refund", "label": label})
        assert label_of(api, "退款什么时候到账") == label
        job = api.get(f"/v1/jobs/{job['id']}").json()
        seen.append(job["done"])
    assert job["result"]["counts"] == {"added": 2500}
    assert seen == sorted(seen) and len({done for done in seen if 30 < done < 100}) > 1


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_an_export_reads_back_and_goes_with_a_forget(api, files_of_server, format):
    job = api.post("/v1/exports", json={"format": format}, params={"wait": 60}).json()
    file = api.get(f"/v1/exports/{job['id']}")
    assert upload(api, "/v1/imports", file.content)["result"]["counts"] == {"unchanged": 3}
    assert len(files_of_server()) == 1
    send(api, {"id": "late", "forget": True})
    wait_until(lambda: not files_of_server(), "the export to go")
    assert refusal(api.get(f"/v1/exports/{job['id']}")) == (404, "not_found")


def test_an_export_goes_with_a_forget_though_its_id_is_taught_again(api):
    job = api.post("/v1/exports?wait=60", json={}).json()
    send(api, [{"id": "late", "forget": True}, {"id": "late", "text": "已删除", "label": "物流"}])
    assert refusal(api.get(f"/v1/exports/{job['id']}")) == (404, "not_found")


@pytest.mark.parametrize(
    ("content", "parameter", "on_the_page"),
    [
        ("a,b\n退款,售后\n", "text_field", "column"),
        ('text,label\n"退款,售后\n发票,售后\n', "quotes=false", "More options"),
        ('text,label\n"退款,售后\n发票",售后\n', "quotes=true", "More options"),
        ('text,labels\n退款,"[售后, 退款]"\n', "label_delimiter", "More options"),
        ("id,text,label\nlate,发票开错了,发票\n", "replace=true", "More options"),
    ],
)
def test_an_error_names_no_option_of_the_command_line(api, content, parameter, on_the_page):
    job = upload(api, "/v1/imports", content, name="t.csv")
    error = job["result"]["problems"][0][1] if job["result"] else job["error"]
    assert parameter in error and "--" not in error
    assert on_the_page in api.get("/job", params={"job": job["id"]}).text
