"""`replay --state`: the settings that would really run, and a backup as a state to read."""

import json

import pytest

from tests.cli.message_files import LABELLED, write


@pytest.fixture
def state(cli, tmp_path, monkeypatch):
    """A state that was made with a.yaml, and has been backed up."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text("model: {min_confidence: 0.9, index: {neighbors: 2}}")
    write(tmp_path / "test.jsonl", LABELLED[150:])
    cli("learn", write(tmp_path / "train.jsonl", LABELLED[:150]), "-c", "a.yaml", "--state", "s.db")
    assert cli("state", "export", "backup.knn", "--state", "s.db").code == 0
    return "s.db"


def replay(cli, *options):
    code, out, err = cli("replay", "test.jsonl", *options, "--json", "-")
    assert code == 0, err
    return [(run["settings"], run["scores"]) for run in json.loads(out)["runs"]], err


@pytest.mark.parametrize("section", ["{}", "{min_confidence: 0.9}", "{title_weight: 1}"])
def test_a_config_that_changes_the_state_is_replayed_as_configured(cli, state, tmp_path, section):
    (tmp_path / "b.yaml").write_text(f"model: {section}")
    (a, b), err = replay(cli, "-c", "a.yaml", "-c", "b.yaml", "--state", state)
    assert a[1] != b[1]
    assert "b.yaml is replayed as after `knnstream state configure`" in err
    assert replay(cli, "--state", state)[0] == [a]
    assert cli("state", "configure", "-c", "b.yaml", "--state", state).code == 0
    assert replay(cli, "--state", state)[0] == [b]


def test_an_answer_setting_that_is_left_out_keeps_the_stored_value(cli, state, tmp_path):
    (tmp_path / "b.yaml").write_text("model: {index: {neighbors: 2}}")
    (a, b), err = replay(cli, "-c", "a.yaml", "-c", "b.yaml", "--state", state)
    assert a == b
    assert "b.yaml leaves out model.min_confidence" in err


def test_a_backup_replays_as_its_state(cli, state):
    assert replay(cli, "--state", "backup.knn")[0] == replay(cli, "--state", state)[0]


@pytest.mark.parametrize(
    "command",
    [
        "tag test.jsonl",
        "categories list",
        "state prune --keep 3 --ids",
        "state export - --examples",
    ],
)
def test_commands_that_only_read_take_a_backup(cli, state, command):
    code, out, _ = cli(*command.split(), "--state", "backup.knn")
    assert (code, out) == (0, cli(*command.split(), "--state", state).out)


def test_a_backup_is_described_but_never_changed(cli, state, tmp_path):
    before = (tmp_path / "backup.knn").read_bytes()
    infos = [cli("state", "info", "--json", "--state", name).out for name in (state, "backup.knn")]
    assert len({json.loads(info)["digest"] for info in infos}) == 1
    for command in ("learn test.jsonl", "tag --learn test.jsonl", "state prune --keep 3 --apply"):
        code, _, err = cli(*command.split(), "--state", "backup.knn")
        assert (code, "knnstream state import" in err) == (1, True)
    assert (tmp_path / "backup.knn").read_bytes() == before


@pytest.mark.parametrize("start", ["--state", "--train"])
@pytest.mark.parametrize("without_ids", ["", "taught", "replayed"])
def test_messages_that_were_taught_before_are_not_scored(cli, tmp_path, start, without_ids):
    def file(name, more=()):
        rows = [row | {"id": None} if name == without_ids else row for row in LABELLED[:60]]
        return write(tmp_path / f"{name}.jsonl", [*rows, *more])

    source = file("taught")
    if start == "--state":
        cli("learn", source, "--state", source := tmp_path / "state.db")
    late_label = [] if without_ids else [{"id": LABELLED[0]["id"], "label": LABELLED[1]["label"]}]
    _, out, err = cli("replay", file("replayed", late_label), start, source, "--json", "-")
    [run] = json.loads(out)["runs"]
    assert (run["taught_before"], run["scored"], run["scores"]) == (60, 0, None)
    assert "Not scored" in err
    assert "has a label" not in err
