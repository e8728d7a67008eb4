import json
import select
import subprocess
import sys

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.cli.message_files import SAMPLE, STARTERS, from_lines, to_lines, write


@pytest.fixture
def state(cli, tmp_path):
    path = tmp_path / "state.db"
    cli("learn", write(tmp_path / "starters.jsonl", STARTERS), "--state", path)
    return path


def test_tags_plain_lines_and_json_from_standard_input(cli, state):
    code, out, _ = cli("tag", "--state", state, stdin='退款多久能到账\n{"id": 7, "text": ""}\n')
    first, second = from_lines(out)
    assert (code, first["status"], first["label"]) == (0, "known", "售后/退款")
    assert (second["id"], second["status"], second["label"]) == ("7", "unknown", None)
    assert "neighbors" not in first


def test_explain(cli, state):
    (result,) = from_lines(cli("tag", "--state", state, "--explain", stdin="退款多久能到账").out)
    assert result["neighbors"][0]["id"] == "1"
    assert "退款" in result["terms"]


@pytest.mark.parametrize("learn", [(), ("--learn",)])
def test_only_the_explain_option_shows_the_neighbours_texts(cli, state, tmp_path, learn):
    config = tmp_path / "explain.yaml"
    config.write_text("messages: {explain: true}")
    by_option, by_config = (
        from_lines(cli("tag", "--state", state, *learn, *how, stdin="退款多久能到账").out)[0]
        for how in (["--explain"], ["-c", config])
    )
    assert by_option["neighbors"][0]["text"] == "退款什么时候到账"
    assert set(by_config["neighbors"][0]) == {"id", "label", "similarity"}


def test_without_learn_nothing_changes(cli, state):
    before = state.read_bytes()
    code, out, err = cli("tag", SAMPLE_STREAM, "--state", state)
    results = from_lines(out)
    assert code == 0
    assert [result["id"] for result in results] == [m["id"] for m in SAMPLE if "text" in m]
    assert {result["model_version"] for result in results} == {3}
    assert "1 row without a text" in err
    assert state.read_bytes() == before


def test_a_missing_state_or_file_creates_nothing(cli, tmp_path):
    assert cli("tag", "--state", tmp_path / "typo.db", stdin="退款").code == 1
    assert cli("tag", "--learn", tmp_path / "typo.csv", "--state", tmp_path / "new.db").code == 1
    assert not list(tmp_path.iterdir())


def test_settings_apply_to_this_run_only(cli, state, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("KNNSTREAM_MODEL__MIN_CONFIDENCE", "1")
        assert json.loads(cli("tag", "--state", state, stdin="退款多久").out)["status"] != "known"
    assert json.loads(cli("tag", "--state", state, stdin="退款多久能到账").out)["status"] == "known"


def test_learn_tags_first_and_the_next_message_sees_the_label(cli, state):
    invoice = {"id": "9", "text": "发票抬头写错了", "label": "财务/发票"}
    rows = [invoice, {"text": invoice["text"]}, {"id": "9", "forget": True}, {"text": "发票抬头"}]
    results = from_lines(cli("tag", "--learn", "--state", state, stdin=to_lines(rows)).out)
    assert [result["label"] for result in results] == [None, "财务/发票", None]


def test_learn_gives_the_same_results_in_two_sittings(cli, tmp_path):
    _, whole, err = cli("tag", "--learn", SAMPLE_STREAM, "--state", tmp_path / "a")
    parts = [
        cli("tag", "--learn", "--state", tmp_path / "b", stdin=to_lines(part)).out
        for part in (SAMPLE[:240], SAMPLE[240:])
    ]
    assert "".join(parts) == whole
    assert '"discovered"' in whole
    assert "New category" in err


@pytest.mark.parametrize("mode", [[], ["--learn"]])
def test_bad_rows_are_named_and_the_rest_is_tagged(cli, state, mode):
    good = to_lines([{"text": "退款多久能到账"}]).encode()
    lines = good + b'null\n{"text": "cut\n' + '{"text": "退款"}\n'.encode("gbk") + b"[]\n" + good
    code, out, err = cli("tag", *mode, "--state", state, stdin=lines)
    assert (code, len(from_lines(out))) == (1, 2)
    assert [line.split(": ")[0] for line in err.splitlines()[:4]] == [
        f"stdin:{number}" for number in (2, 3, 4, 5)
    ]
    assert cli("tag", *mode, "--skip-bad-rows", "--state", state, stdin=lines).code == 0


def test_a_label_for_an_unknown_id_asks_for_the_text(cli, state):
    code, _, err = cli("tag", "--learn", "--state", state, stdin='{"id": "x", "label": "a"}')
    assert code == 1
    assert "stdin:1:" in err
    assert "text too" in err


def test_the_configs_field_names_and_copies_apply(cli, state, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("messages: {fields: {text: ticket.body, id: key}, copy: [shop]}")
    row = {"key": 5, "ticket": {"body": "退款多久能到账"}, "shop": "north", "phone": "555"}
    result = json.loads(cli("tag", "-c", config, "--state", state, stdin=to_lines([row])).out)
    assert (result["id"], result["label"], result["shop"]) == ("5", "售后/退款", "north")
    assert "phone" not in result


def test_a_jira_export_is_tagged_whatever_its_label_columns_hold(cli, state):
    table = "Summary,Labels,Labels,Labels\n退款多久能到账,None,a,[a; 'b']\n"
    code, out, _ = cli("tag", "--text-field", "Summary", "--state", state, stdin=table)
    assert (code, json.loads(out)["label"]) == (0, "售后/退款")


def test_a_pattern_in_copy_is_refused(cli, state, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_MESSAGES__COPY", "['*']")
    code, _, err = cli("tag", "--state", state, stdin="退款")
    assert (code, "'*' is a pattern" in err) == (1, True)


def test_a_pipe_is_answered_line_by_line(state):
    command = [sys.executable, "-m", "knnstream_daemon", "tag", "--state", state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as tag:
        for message in STARTERS:
            tag.stdin.write(f"{message['text']}\n".encode())
            assert select.select([tag.stdout], [], [], 120)[0], "no answer while the pipe is open"
            assert json.loads(tag.stdout.readline())["label"] == message["label"]
    assert tag.returncode == 0


def test_corrections_are_acknowledged(cli, state):
    first, second = STARTERS[:2]
    rows = [{"id": first["id"], "label": "财务"}, {"id": second["id"], "forget": True}]
    outcome = cli("tag", "--learn", "--state", state, stdin=to_lines(rows))
    assert outcome == (0, "", "Applied 2 corrections.\n")


def test_an_id_that_is_stored_with_another_text_is_pointed_out(cli, state):
    rows = to_lines([{"id": STARTERS[0]["id"], "text": "直播间抽奖怎么参与"}, STARTERS[1]])
    code, _, err = cli("tag", "--learn", "--state", state, stdin=rows)
    assert (code, err.startswith("1 row had the id of an example")) == (0, True)
    assert cli("tag", "--learn", "--id-prefix", "b-", "--state", state, stdin=rows).err == ""
