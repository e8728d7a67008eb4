"""`replay --changes`: the messages to which compared runs gave different answers."""

import csv
import json
from collections import Counter

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.cli.message_files import from_lines, write


@pytest.fixture
def configs(tmp_path):
    def write_both(proposed):
        (tmp_path / "today.yaml").write_text("model: {}")
        (tmp_path / "proposed.yaml").write_text(f"model: {proposed}", encoding="utf-8")
        return ["-c", tmp_path / "today.yaml", "-c", tmp_path / "proposed.yaml"]

    return write_both


@pytest.mark.parametrize("feedback", ["all", "mistakes"])
def test_lists_exactly_the_messages_whose_results_differ(cli, tmp_path, configs, feedback):
    files = {name: tmp_path / f"{name}.jsonl" for name in ("changes", "predictions", "json")}
    options = [f"--{name}={path}" for name, path in files.items()]
    both = configs("{min_confidence: 0.8}")
    out = cli("replay", SAMPLE_STREAM, *both, *options, "--feedback", feedback).out

    answers = {"today": {}, "proposed": {}}
    for each in from_lines(files["predictions"].read_text("utf-8")):
        is_discovered = each["status"] == "discovered"
        answers[each["run"]][each["id"]] = "discovered" if is_discovered else each["label"]
    differing = [id for id, label in answers["today"].items() if answers["proposed"][id] != label]
    rows = from_lines(files["changes"].read_text("utf-8"))
    assert [row["id"] for row in rows] == differing != []

    first, second = json.loads(files["json"].read_bytes())["runs"]
    changes, effects = second["changes"], Counter(row["effect"] for row in rows)
    assert first["changes"] is None
    assert (changes["better"], changes["worse"]) == (effects["better"], effects["worse"])
    assert f"From today to proposed, {len(rows)} of {second['tagged']} answers changed" in out


def test_a_label_that_comes_later_judges_the_change(cli, tmp_path, configs):
    train = write(tmp_path / "train.jsonl", [{"text": "退款什么时候到账", "label": "退款"}])
    stream = [
        {"id": "a", "text": "退款什么时候到账 12315"},
        {"id": "b", "text": "退款什么时候到账啊 12315", "label": "退款"},
        {"id": "c", "text": "12315"},
        {"id": "same", "text": "退款什么时候到账"},
        {"id": "a", "label": "投诉"},
    ]
    both, path = configs("{rules: [{words: [12315], label: 投诉}]}"), tmp_path / "changes.csv"
    cli("replay", write(tmp_path / "a.jsonl", stream), "--train", train, *both, "--changes", path)
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert [(r["id"], r["before"], r["after"], r["truth"], r["effect"]) for r in rows] == [
        ("a", "退款", "投诉", "投诉", "better"),
        ("b", "退款", "投诉", "退款", "worse"),
        ("c", "(unknown)", "投诉", "", ""),
    ]


def test_refuses_one_run_and_a_name_of_no_format(cli, tmp_path, configs):
    assert "runs to compare" in cli("replay", SAMPLE_STREAM, "--changes", tmp_path / "a.csv").err
    refusal = cli("replay", SAMPLE_STREAM, *configs("{}"), "--changes", tmp_path / "a.txt")
    assert (refusal.code, refusal.out) == (1, "")
    assert "must end in .csv" in refusal.err
