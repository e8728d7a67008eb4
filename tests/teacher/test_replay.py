"""Recorded answers stand in for the teacher."""

import json

import pytest

from tests.teacher.topics import CATEGORIES, odd_text, true_label


@pytest.fixture
def replay(cli, tmp_path):
    def run(rows, *options, categories=CATEGORIES, **teacher):
        config = {"model": {"categories": categories}, "teacher": {"random_share": 0, **teacher}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        files = tmp_path / "rows.jsonl", "-c", tmp_path / "config.yaml"
        outputs = "--json", tmp_path / "report.json", "--predictions", tmp_path / "final.jsonl"
        outcome = cli("replay", *files, "--teacher-field", "llm", *outputs, *options)
        if outcome.code:
            return outcome.err
        finals = map(json.loads, (tmp_path / "final.jsonl").read_text().splitlines())
        return json.loads((tmp_path / "report.json").read_text())["runs"][0], [*finals], outcome.out

    return run


def tickets(count):
    """Each names its category among words that say nothing."""
    labels = [true_label(odd_text(n)) for n in range(count)]
    texts = [f"{odd_text(n)} {label} {odd_text(n % 7 + 500)}" for n, label in enumerate(labels)]
    return [{"text": text, "label": x, "llm": x} for text, x in zip(texts, labels, strict=True)]


def test_only_the_recorded_answers_are_taught(replay):
    row = {"text": "where is my parcel", "label": "delivery", "llm": "login"}
    run, finals, _ = replay([row | {"id": "1"}, row | {"id": "2"}])
    assert [(x["label"], x.get("answered_by")) for x in finals] == [
        ("login", "teacher"),
        ("login", None),
    ]
    assert (run["teacher"]["calls"], run["scores"]["accuracy"]) == (1, 0)


def test_answers_that_are_no_category_teach_nothing_and_are_asked_once(replay):
    answers = ["spam", None, "none of these", "login"]
    rows = [{"text": odd_text(n), "llm": answer} for n, answer in enumerate(answers)]
    run, finals, _ = replay(rows * 2)
    assert [each["label"] for each in finals] == [None, None, None, "login"] * 2
    assert (run["teacher"]["calls"], run["teacher"]["unusable"]) == (4, 2)


def test_each_threshold_has_the_figures_of_its_own_replay(replay):
    run, finals, shown = replay(tickets(80), below=0.55)
    by_threshold = {row["below"]: row for row in run["teacher"]["thresholds"]}
    calls = sum("answered_by" in each for each in finals)
    assert by_threshold[0.55] == {
        "below": 0.55,
        "calls": calls,
        "accuracy": run["scores"]["accuracy"],
    }
    assert calls < 40
    strict = replay(tickets(80), "--batch-size", 1, below=0.9)[0]
    assert by_threshold[0.9]["calls"] == strict["teacher"]["calls"] > calls
    assert "teacher.below" in shown


def test_the_budget_holds(replay):
    scores = replay([{"text": odd_text(n), "llm": "login"} for n in range(5)], calls_per_day=2)[0]
    assert (scores["teacher"]["calls"], scores["teacher"]["skipped"]) == (2, 3)


def test_what_cannot_work_is_refused(replay):
    assert "model.categories" in replay(tickets(3), categories=[])
    assert "no message has a category in 'llm'" in replay([{"text": "hello", "gpt": "login"}])
    assert "--method" in replay(tickets(3), "--method", "knn")
