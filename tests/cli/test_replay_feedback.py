"""`replay --feedback`: the model gets the labels that people with that habit would send."""

import json

import pytest

from tests.cli.message_files import LABELLED, STARTERS, from_lines, write

LABELS = {
    "mistakes": lambda result, label: result["label"] != label,
    "unsure": lambda result, _: result["status"] != "known" or result["confidence"] < 0.6,
    "all": lambda *_: True,
}


@pytest.fixture
def replay(cli, tmp_path):
    """Returns the runs and the predictions."""

    def run(rows, *options):
        predictions = tmp_path / "predictions.jsonl"
        stream = write(tmp_path / "stream.jsonl", rows)
        code, out, err = cli(
            "replay", stream, *options, "--json", "-", "--predictions", predictions
        )
        assert code == 0, err
        return json.loads(out)["runs"], from_lines(predictions.read_text(encoding="utf-8"))

    return run


def labelled(feedback, predictions, rows):
    return [LABELS[feedback](p, row["label"]) for p, row in zip(predictions, rows, strict=True)]


@pytest.mark.parametrize("delay", [0, 25])
@pytest.mark.parametrize("feedback", LABELS)
def test_only_those_labels_are_taught_and_all_are_scored(replay, feedback, delay):
    options = ["--feedback", feedback, "--label-delay", delay]
    (run,), predictions = replay(LABELLED, *options)
    flags = labelled(feedback, predictions, LABELLED)
    versions = [sum(flags[: max(n - delay, 0)]) for n in range(len(flags))]
    assert [p["model_version"] for p in predictions] == versions
    assert run["taught"] == run["growth"][-1]["examples"] == sum(flags[: len(flags) - delay])
    assert all(flags) == (feedback == "all")
    assert run["tagged"] == run["scored"] == len(LABELLED)
    assert replay(LABELLED, *options, "--batch-size", 3)[1] == predictions


@pytest.mark.parametrize("feedback", LABELS)
def test_it_goes_on_teaching_after_train_and_at_a_rate(replay, tmp_path, feedback):
    options = ["--train", write(tmp_path / "train.jsonl", LABELLED[:40]), "--feedback", feedback]
    (run,), predictions = replay(LABELLED[40:], *options)
    assert run["growth"][-1]["examples"] == 40 + sum(labelled(feedback, predictions, LABELLED[40:]))
    (run,), predictions = replay(LABELLED[40:], *options, "--label-rate", 0.5)
    assert 0.25 < run["taught"] / sum(labelled(feedback, predictions, LABELLED[40:])) < 0.75


def test_each_run_gets_the_labels_of_its_own_mistakes(replay):
    runs, predictions = replay(
        LABELLED, "--feedback", "mistakes", "--method", "default", "--method", "knn"
    )
    for run in runs:
        own = [p for p in predictions if p["run"] == run["name"]]
        assert run["taught"] == sum(labelled("mistakes", own, LABELLED))


def test_a_taught_label_can_be_corrected_and_forgotten(replay):
    """The correction agrees with the result, so it is no mistake, yet must undo the slip."""
    known = STARTERS[0]
    copies = [known | {"id": f"copy {n}"} for n in range(30)]
    slip = known | {"id": "slip", "label": "slip"}
    rows = [*STARTERS, *copies, slip, {"id": "slip", "label": known["label"]}]
    (before,), predictions = replay(rows[:-1], "--feedback", "mistakes")
    assert predictions[-1]["label"] == known["label"]
    (after,), _ = replay(rows, "--feedback", "mistakes")
    assert after["growth"][-1]["categories"] == before["growth"][-1]["categories"] - 1
    (gone,), _ = replay([*rows, {"id": "slip", "forget": True}], "--feedback", "mistakes")
    assert gone["growth"][-1]["examples"] == after["growth"][-1]["examples"] - 1


def test_a_label_with_only_an_id_teaches_the_text_that_was_tagged(replay):
    rows = [
        part
        for row in LABELLED
        for part in (
            {"id": row["id"], "text": row["text"]},
            {"id": row["id"], "label": row["label"]},
        )
    ]
    (run,), predictions = replay(rows, "--feedback", "mistakes")
    assert (run["refused"], predictions) == (0, replay(LABELLED, "--feedback", "mistakes")[1])
