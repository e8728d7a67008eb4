"""Rules in `replay`, `tag` and `state configure`."""

import json

import pytest

from tests.daemon.deployment import LESSONS

CONFIG = """
model:
  rules:
    - {name: <hotline>, words: [12315], label: 投诉}
    - {pattern: 'SF\\d{3}', label: 物流}
    - {words: 律师, label: 法务}
"""
STREAM = [
    {"text": "退款不到账，我打12315", "label": "投诉"},
    {"text": "退款没到账就打１２３１５", "label": "投诉"},
    {"text": "退款12315元什么时候到账", "label": "售后/退款"},
    {"text": "12315"},
    {"text": "快递sf123没有更新", "label": "物流/延误"},
    {"text": "登录收不到验证码啊", "label": "账号/登录"},
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.yaml").write_text(CONFIG, encoding="utf-8")
    (tmp_path / "none.yaml").write_text("model: {rules: []}")
    for name, rows in (("train", LESSONS), ("stream", STREAM)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def test_replay_scores_each_rule_and_gives_the_model_no_credit(cli, tmp_path):
    configs = ("-c", "rules.yaml", "-c", "none.yaml")
    outputs = ("--json", "-", "--html", "page.html")
    done = cli("replay", "stream.jsonl", "--train", "train.jsonl", *configs, *outputs)
    ruled, plain = json.loads(done.out)["runs"]
    hotline, waybill, unused = ruled["rules"]
    assert [hotline[key] for key in ("fired", "scored", "right", "model_right")] == [4, 3, 2, 1]
    assert hotline["model_said"][0] == {"label": "售后/退款", "count": 3}
    assert hotline["true_when_wrong"] == [{"label": "售后/退款", "count": 1}]
    assert (waybill["name"], waybill["accuracy"]) == (r"SF\d{3}", 1)
    assert (unused["fired"], unused["accuracy"], plain["rules"]) == (0, None, [])
    assert ruled["scores"]["accuracy"] == plain["scores"]["accuracy"] == 3 / 5
    assert "<hotline>" in done.err and "66.7%" in done.err
    assert "&lt;hotline&gt;" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_people_correct_the_label_that_a_rule_gave(cli):
    options = ("--train", "train.jsonl", "--feedback", "unsure", "--json", "-")
    ruled = "\n".join(map(json.dumps, STREAM[:3]))

    def taught(*options):
        done = cli("replay", "-", "-c", "rules.yaml", *options, stdin=ruled)
        return json.loads(done.out)["runs"][0]["taught"]

    assert taught(*options) == 0
    assert taught(*options, "--feedback", "mistakes") == 1


def test_a_config_has_its_own_rules_and_the_state_has_the_fallback(cli):
    def rule(*options):
        done = cli("tag", "--state", "state.db", *options, stdin=json.dumps(STREAM[3]))
        return json.loads(done.out).get("rule")

    assert cli("learn", "train.jsonl", "--state", "state.db").code == 0
    assert rule("-c", "rules.yaml") == rule("-c", "rules.yaml", "--learn") == "<hotline>"
    assert rule() is None
    assert "12315" in cli("state", "configure", "-c", "rules.yaml", "--state", "state.db").out
    assert rule() == "<hotline>"
    assert rule("-c", "none.yaml") is rule("-c", "none.yaml", "--learn") is None
