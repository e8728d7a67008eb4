import pytest

from knnstream_daemon.cli.models import read_model
from knnstream_daemon.config.loader import load_config
from tests.cli.message_files import LABELLED, STARTERS, write


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def learn(cli, tmp_path, state):
    def run(messages, *options):
        return cli("learn", write(tmp_path / "rows.jsonl", messages), "--state", state, *options)

    return run


def stored(state):
    return read_model(load_config(None, str(state)))


def test_counts_added_relabelled_and_unchanged(learn, state):
    assert learn(STARTERS)[:2] == (0, "3 added, 0 relabelled, 0 unchanged\n")
    before = stored(state).digest()
    assert learn(STARTERS).out == "0 added, 0 relabelled, 3 unchanged\n"
    assert stored(state).digest() == before

    rows = [
        {**STARTERS[0], "label": "售后/换货"},
        {"id": 2, "label": "物流/丢件"},
        {"id": 3, "forget": True},
        {"text": "怎么开发票", "label": "发票"},
        {"text": "在吗"},
    ]
    _, out, err = learn(rows)
    assert out == "1 added, 2 relabelled, 0 unchanged, 1 forgotten\n"
    assert "1 row without a label" in err
    assert {example.text: example.labels for example in stored(state).examples.values()} == {
        "退款什么时候到账": ("售后/换货",),
        "快递三天没有更新": ("物流/丢件",),
        "怎么开发票": ("发票",),
    }


def test_learns_into_redis(cli, redis_server, unique_name, tmp_path, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", unique_name)
    assert (
        cli("learn", write(tmp_path / "a.jsonl", STARTERS), "--state", redis_server.url).code == 0
    )
    assert "售后/退款" in cli("tag", "--state", redis_server.url, stdin="退款多久能到账").out


def test_the_order_of_the_file_does_not_matter(cli, tmp_path):
    by_label = sorted(LABELLED, key=lambda message: message["label"])
    models = []
    for name, rows in (("as-sent", LABELLED), ("by-label", by_label)):
        cli("learn", write(tmp_path / f"{name}.jsonl", rows), "--state", tmp_path / name)
        models.append(stored(tmp_path / name))
    assert models[0].digest() == models[1].digest()
    assert len({example.labels for example in list(models[1].examples.values())[:20]}) > 5


def taught_order(state):
    return list(stored(state).examples)


def test_rows_of_one_text_keep_their_order_also_through_an_export(cli, learn, state, tmp_path):
    texts = ["账号 无法登录", "账号无法登录！", "账号無法登錄"] * 2
    rows = [
        {"id": id, "text": t, "label": f"类{id}"} for id, t in zip("caebfd", texts, strict=True)
    ]
    learn([*rows[:3], *STARTERS, *rows[3:]])
    cli("state", "export", tmp_path / "out.jsonl", "--state", state)
    cli("learn", tmp_path / "out.jsonl", "--state", tmp_path / "copy")
    for each in (state, tmp_path / "copy"):
        assert [id for id in taught_order(each) if id.isalpha()] == list("caebfd")


@pytest.mark.parametrize("last", [STARTERS[0], {"id": "1", "label": "售后/催款"}])
def test_the_last_row_of_a_text_is_taught_last_even_if_it_is_stored(learn, state, last):
    learn(STARTERS[:1])
    learn([{**STARTERS[0], "id": "9", "label": "财务"}, last])
    assert taught_order(state) == ["9", "1"]


def test_subject_and_body_are_both_learned(learn, state):
    rows = [{"id": 1, "subject": "退款", "body": "没到账", "label": "售后"}]
    learn(rows, "--text-field", "subject", "--text-field", "body")
    assert stored(state).examples["1"].text == "退款\n没到账"


def test_a_file_without_texts_is_told_so(learn):
    code, _, err = learn([{"id": 1, "msg": "退款", "label": "售后"}])
    assert code == 1
    assert "rows.jsonl:1: no 'text' among 'id', 'msg', 'label'" in err


def test_a_joined_label_is_found_in_a_pipe(cli, state):
    table = "text,label\na,物流#投诉\n" + "b,物流\n" * 2000 + "c,投诉\n"
    code, _, err = cli("learn", "-", "--state", state, stdin=table)
    assert (code, "stdin:2: label '物流#投诉'" in err) == (1, True)


def test_labels_that_look_alike_are_pointed_out(learn):
    assert "separate" not in learn([{"text": "wrong VAT", "label": "Billing"}]).err
    rows = [{"text": "no invoice", "label": "billing."}, {"text": "late", "label": "Shipping"}]
    assert "'Billing', 'billing.' are separate categories" in learn(rows).err


def test_a_hopeless_file_is_not_read_to_its_end(learn):
    assert "rows.jsonl:1000, so nothing" in learn([{"body": "a"}] * 1500).err


def test_a_correction_in_the_same_file_wins(learn, state):
    _, out, err = learn([*STARTERS, {"id": "2", "label": "物流/丢件"}])
    assert out.startswith("3 added")
    assert "last label counts" in err
    assert stored(state).examples["2"].labels == ("物流/丢件",)


def test_dry_run_changes_and_creates_nothing(learn, state, monkeypatch):
    assert learn(STARTERS, "--dry-run").out.startswith("3 added")
    assert not state.exists()
    learn(STARTERS[:1])
    before = stored(state).digest()
    with monkeypatch.context() as patch:
        patch.setenv("KNNSTREAM_MODEL__MIN_CONFIDENCE", "0.9")
        assert learn(STARTERS, "--dry-run").out.startswith("2 added, 0 relabelled, 1 unchanged")
    assert stored(state).digest() == before


def test_another_text_for_a_stored_id_needs_replace(learn, state):
    learn(STARTERS)
    other = [
        {"id": 1, "text": "怎么开发票", "label": "发票"},
        {"id": 9, "text": "好", "label": "表扬"},
    ]
    code, _, err = learn(other)
    assert code == 1
    assert "rows.jsonl:1: id '1' is stored with another text" in err
    assert set(stored(state).examples) == {"1", "2", "3"}

    assert learn(other, "--id-prefix", "b-").out.startswith("2 added")
    assert learn(other, "--replace").out == "1 added, 0 relabelled, 0 unchanged, 1 replaced\n"
    assert stored(state).examples["1"].text == "怎么开发票"


def test_two_files_that_number_their_rows_alike(cli, tmp_path, state):
    first = write(tmp_path / "a.jsonl", STARTERS)
    second = write(tmp_path / "b.jsonl", [{"id": 2, "text": "怎么开发票", "label": "发票"}])
    code, _, err = cli("learn", first, second, "--state", state)
    assert code == 1
    assert f"b.jsonl:1: id '2' stands at {first}:2 with another text" in err
    cli("learn", first, second, "--state", state, "--id-prefix", "{file}-")
    assert {"a.jsonl-2", "b.jsonl-2"} < set(stored(state).examples)


def test_a_bad_row_stops_everything_unless_skipped(learn, state):
    rows = [*STARTERS, {"text": "a", "label": "售后//退款"}, {"id": "x", "label": "a"}]
    code, _, err = learn(rows)
    assert code == 1
    assert not state.exists()
    assert "rows.jsonl:4: 'label'" in err
    assert "rows.jsonl:5" in err
    assert "nothing was learned" in err

    code, out, err = learn(rows, "--skip-bad-rows")
    assert (code, out[:7]) == (0, "3 added")
    assert "rows.jsonl:4" in err
    assert "Left out 2 bad rows" in err


def test_a_file_without_labels_is_an_error(learn, state):
    code, _, err = learn([{"text": "退钱", "category": "售后"}])
    assert code == 1
    assert "--label-field" in err
    assert not state.exists()


def test_an_empty_export_among_the_files_is_named(learn, tmp_path):
    (tmp_path / "failed.csv").write_text("text,label\n")
    assert "failed.csv has no rows" in learn(STARTERS, tmp_path / "failed.csv").err


def test_an_excel_export_teaches_what_clean_json_does(cli, learn, state, tmp_path):
    learn(STARTERS)
    rows = [f"{m['id']};{m['text']};{m['label'].replace('/', ';')}" for m in STARTERS]
    export = tmp_path / "工单.CSV"
    export.write_bytes(
        "\r\n".join(["三月工单;;;", "ID;内容 ;一级;二级", *rows, ";;;"]).encode("gbk")
    )
    fields = ["--text-field", "内容", "--label-field", "一级", "--label-field", "二级"]
    assert "--encoding" in cli("learn", export, "--state", tmp_path / "b", *fields).err
    cli("learn", export, "--state", tmp_path / "b", "--encoding", "gbk", *fields)
    assert stored(tmp_path / "b").digest() == stored(state).digest()
