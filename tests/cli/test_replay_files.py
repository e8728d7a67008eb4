import json

import pytest
from sklearn.metrics import accuracy_score

from knnstream.methods import create_method
from knnstream.sample import SAMPLE_STREAM
from tests.cli.message_files import LABELLED, SAMPLE, STARTERS, from_lines, write
from tests.texts import headlines


@pytest.fixture
def replay(cli, tmp_path):
    """Returns the report and the predictions."""

    def run(*arguments):
        predictions = tmp_path / "predictions.jsonl"
        code, out, err = cli("replay", *arguments, "--json", "-", "--predictions", predictions)
        assert code == 0, err
        return json.loads(out), from_lines(predictions.read_text(encoding="utf-8"))

    return run


@pytest.fixture
def split(tmp_path):
    train = write(tmp_path / "train.jsonl", LABELLED[:150])
    return train, write(tmp_path / "test.jsonl", LABELLED[150:])


@pytest.mark.parametrize("batch_size", [1, 7, 500])
def test_gives_the_results_of_tag_learn(cli, replay, tmp_path, batch_size):
    live = from_lines(cli("tag", "--learn", SAMPLE_STREAM, "--state", tmp_path / "s").out)
    assert replay(SAMPLE_STREAM, "--batch-size", batch_size)[1] == live


def test_traffic_passes_first_and_neither_teaches_nor_is_scored(replay, tmp_path):
    def file(name, count, seed):
        pairs = zip(*headlines(count, seed), strict=True)
        return write(tmp_path / name, [{"text": text, "label": label} for text, label in pairs])

    arguments = file("test.jsonl", 200, 2), "--train", file("train.jsonl", 8, 1)
    (without,) = replay(*arguments)[0]["runs"]
    report, predictions = replay(*arguments, "--traffic", file("traffic.jsonl", 3000, 0))
    (run,) = report["runs"]
    assert (len(predictions), run["scored"], run["growth"][-1]["examples"]) == (200, 200, 8)
    assert without["scores"]["accuracy"] < 0.6 and run["scores"]["accuracy"] > 0.9


def test_scores_each_message_against_its_last_label(replay):
    report, predictions = replay(SAMPLE_STREAM)
    (run,) = report["runs"]
    truths = {message["id"]: message["label"] for message in SAMPLE if "label" in message}
    best = {p["id"]: p["candidates"][0]["label"] if p["candidates"] else "" for p in predictions}
    expected = accuracy_score(list(truths.values()), [best[id] for id in truths])
    assert run["scores"]["accuracy"] == pytest.approx(expected)
    assert (report["messages"], run["tagged"], run["scored"]) == (304, 303, len(truths))
    assert "抽奖" in run["discovery"]["categories"][0]["keywords"]
    assert run["growth"][-1]["examples"] == len(truths)


def test_train_scores_what_learn_and_tag_would_answer(cli, replay, split, tmp_path):
    train, test = split
    cli("learn", train, "--state", tmp_path / "s")
    tagged = from_lines(cli("tag", test, "--state", tmp_path / "s").out)
    report, predictions = replay(test, "--train", train)

    def ranking(result):  # Unlike `tag`, a replay samples its messages, which moves confidence.
        return [candidate["label"] for candidate in result["candidates"]]

    assert list(map(ranking, predictions)) == list(map(ranking, tagged))
    assert report["runs"][0]["scored"] == len(tagged)


def test_a_state_is_copied_and_known_messages_are_flagged(cli, replay, split, tmp_path):
    train, _ = split
    state = tmp_path / "s"
    cli("learn", train, "--state", state)
    before = state.read_bytes()
    report, predictions = replay(SAMPLE_STREAM, "--state", state)
    assert (predictions[0]["model_version"], report["runs"][0]["taught_before"]) == (150, 150)
    assert state.read_bytes() == before
    best = {p["id"]: p["candidates"][0]["label"] for p in predictions if p["candidates"]}
    truths = {message["id"]: message["label"] for message in SAMPLE if "label" in message}
    unseen = truths.keys() - {message["id"] for message in LABELLED[:150]}
    expected = sum(best.get(id) == truths[id] for id in unseen) / len(unseen)
    assert report["runs"][0]["scores"]["accuracy"] == pytest.approx(expected)
    assert report["runs"][0]["scored"] == len(unseen)


def test_the_configs_state_is_not_used_unasked(replay, tmp_path, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_STATE__URL", str(tmp_path / "live.db"))
    assert replay(SAMPLE_STREAM)[1][0]["model_version"] == 0
    assert not (tmp_path / "live.db").exists()


def test_a_stream_with_few_labels_is_flagged(cli, tmp_path):
    rows = [*STARTERS, *({"text": row["text"]} for row in LABELLED[:10])]
    assert "Only 3 of 13 messages" in cli("replay", write(tmp_path / "a.jsonl", rows)).err


def test_labels_that_come_late(replay, split):
    report, predictions = replay(split[0], "--label-delay", 40)
    assert [p["model_version"] for p in predictions] == [max(n - 40, 0) for n in range(150)]
    assert report["runs"][0]["scored"] == 150


def test_labels_that_come_seldom(replay, split):
    report, predictions = replay(split[0], "--label-rate", 0.3)
    assert 30 <= predictions[-1]["model_version"] <= 60
    assert report["runs"][0]["scored"] == 150
    assert replay(split[0], "--label-rate", 0.3, "--batch-size", 3)[1] == predictions


def test_no_labels_at_all_scores_the_clusters(replay):
    (run,) = replay(SAMPLE_STREAM, "--label-rate", 0)[0]["runs"]
    assert run["scores"]["accuracy"] == 0
    assert run["discovery"]["nmi"] > 0.5


def test_multi_label_is_scored_on_the_labels_given(replay, tmp_path, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_MODEL__MULTI_LABEL", "true")
    rows = [
        {"text": f"{a['text']}，{b['text']}", "labels": sorted({a["label"], b["label"]})}
        for a, b in zip(LABELLED, LABELLED[1:] + LABELLED[:1], strict=True)
    ]
    report, predictions = replay(write(tmp_path / "pairs.jsonl", rows))
    given = [sorted(p["labels"]) if p["status"] == "known" else [] for p in predictions]
    assert any(len(labels) > 1 for labels in given)
    exact = sum(labels == row["labels"] for labels, row in zip(given, rows, strict=True))
    assert report["runs"][0]["scores"]["multi_label"]["subset_accuracy"] == exact / len(rows)


def test_predictions_can_be_whole_messages(replay, tmp_path):
    (tmp_path / "c.yaml").write_text("messages: {result_field: tags}")
    rows = [{"ID": 7, "text": "退款", "shop": "a"}, {"text": "快递", "tags": "taken"}]
    _, (prediction,) = replay(write(tmp_path / "a.jsonl", rows), "-c", tmp_path / "c.yaml")
    assert (prediction.pop("tags")["id"], prediction) == ("7", rows[0])


def test_configs_side_by_side(cli, replay, tmp_path):
    (tmp_path / "lax.yaml").write_text("model: {min_confidence: 0.1}")
    (tmp_path / "strict.yaml").write_text("model: {min_confidence: 0.9}")
    configs = ["-c", tmp_path / "lax.yaml", "-c", tmp_path / "strict.yaml"]
    report, predictions = replay(SAMPLE_STREAM, *configs)
    lax, strict = report["runs"]
    assert lax["scores"]["coverage"] > strict["scores"]["coverage"]
    alone = replay(SAMPLE_STREAM, *configs[2:])[1]
    assert [p for p in predictions if p.pop("run") == "strict"] == alone
    assert ["lax", "strict"] in [
        line.split() for line in cli("replay", SAMPLE_STREAM, *configs).out.splitlines()
    ]


def test_following_the_advice_gives_that_precision(replay, monkeypatch):
    before = replay(SAMPLE_STREAM)[0]["runs"][0]["scores"]
    advice = before["advice"][2]
    monkeypatch.setenv("KNNSTREAM_MODEL__MIN_CONFIDENCE", str(advice["cutoff"]["min_confidence"]))
    scores = replay(SAMPLE_STREAM)[0]["runs"][0]["scores"]
    assert before["known_accuracy"] < 0.99 <= scores["known_accuracy"]


def test_methods_side_by_side(replay, split):
    train, test = split
    methods = ["default", "knn:k=3", "ml-knn"]
    report, _ = replay(test, "--train", train, *(f"--method={name}" for name in methods))
    assert [run["name"] for run in report["runs"]] == methods
    knn = report["runs"][1]
    assert (knn["settings"]["k"], knn["scores"]["calibration_error"]) == (3, None)
    texts, labels = zip(*((message["text"], message["label"]) for message in LABELLED), strict=True)
    own = create_method("knn:k=3").fit(texts[:150], labels[:150]).predict(texts[150:])
    expected = accuracy_score(labels[150:], [label or "" for label in own])
    assert knn["scores"]["accuracy"] == pytest.approx(expected, abs=0.03)  # ties go by order
    assert 0 < knn["speed"]["comparisons_per_message"] <= 150


def test_a_method_without_train_is_refitted_and_never_sees_its_answer(replay, tmp_path):
    report, predictions = replay(SAMPLE_STREAM, "--method", "knn:k=3")
    assert report["runs"][0]["scores"]["accuracy"] > 0.4
    assert replay(SAMPLE_STREAM, "--method", "knn:k=3", "--batch-size", 1)[1] == predictions
    unique = [{"text": f"word{number} text", "label": f"c{number}"} for number in range(60)]
    report, _ = replay(write(tmp_path / "unique.jsonl", unique), "--method", "knn")
    assert report["runs"][0]["scores"]["accuracy"] == 0


@pytest.mark.parametrize(
    ("floor", "code"), [("0.5", 0), ("99", 1), ("macro_f1=50%", 0), ("jaccard=0.1", 1)]
)
def test_fail_under(cli, tmp_path, floor, code):
    outcome = cli("replay", SAMPLE_STREAM, "--fail-under", floor, "--html", tmp_path / "r.html")
    assert (outcome.code, "failed:" in outcome.err) == (code, code == 1)
    assert (tmp_path / "r.html").exists()


def test_bad_rows_are_named_and_counted(cli, tmp_path):
    path = write(tmp_path / "a.jsonl", [*STARTERS, [], {"id": "x", "label": "a"}])
    code, out, err = cli("replay", path, "--json", "-")
    report = json.loads(out)
    assert (code, report["unreadable"], report["runs"][0]["refused"]) == (0, 1, 1)
    assert "a.jsonl:4" in err
    assert "a.jsonl:5" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--predictions", "a.jsonl"], "choose another output"),
        (["--json", "r", "--html", "r"], "choose another output"),
        (["--html", "nowhere/r.html"], "existing folder"),
        (["--fail-under", "luck=1"], "no measure 'luck'"),
        (["--topic", "t"], "do not go with files"),
        (["--method", "knn:depth=3"], "depth"),
        (["--state", "typo.db"], "typo.db"),
    ],
)
def test_refusals_leave_the_folder_as_it_was(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    before = write(tmp_path / "a.jsonl", STARTERS).read_bytes()
    code, _, err = cli("replay", "a.jsonl", *options)
    assert (code, err.count("\n")) == (1, 1)
    assert message in err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
