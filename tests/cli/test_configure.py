"""`state configure` changes a state's settings, and no other command does."""

import pytest

from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.cli.message_files import STARTERS, from_lines, to_lines, write


@pytest.fixture
def state(cli, tmp_path):
    (tmp_path / "first.yaml").write_text("model: {min_confidence: 0.25, title_weight: 2}")
    rows, state = write(tmp_path / "rows.jsonl", STARTERS), tmp_path / "state.db"
    assert cli("learn", rows, "--state", state, "-c", tmp_path / "first.yaml").code == 0
    return state


@pytest.fixture
def run(cli, state, tmp_path):
    def run(model, *arguments, **options):
        (tmp_path / "next.yaml").write_text(f"model: {model}", encoding="utf-8")
        return cli(*arguments, "-c", tmp_path / "next.yaml", "--state", state, **options)

    return run


def stored(state):
    with open_store(StateConfig(url=str(state))) as store:
        return open_replica(store)


def test_a_dry_run_shows_what_would_change(run, state):
    before = stored(state).model.digest()
    model = "{title_weight: 2, max_examples: 1, user_words: [极速退款], index: {neighbors: 5}}"
    code, out, _ = run(model, "state", "configure", "--dry-run")
    assert code == 0
    assert out.splitlines() == [
        "model.min_confidence: 0.25 -> 0.3",
        "model.max_examples: null -> 1",
        'model.user_words: adds "极速退款"',
        "model.index.neighbors: 30 -> 5",
        "This deletes 2 examples; only a backup can bring them back.",
        "This rebuilds the index from 1 example.",
    ]
    assert stored(state).model.digest() == before


def test_the_config_becomes_the_states_with_defaults_for_the_rest(run, state):
    assert run("{user_words: [极速退款]}", "state", "configure").code == 0
    replica = stored(state)
    assert replica.model.settings == ModelSettings(user_words=("极速退款",))
    assert (replica.needs_rebuild, len(replica.model.examples)) == (False, 3)
    assert "极速退款" in replica.model.engine.analyzer.words("极速退款到账了")

    assert "already" in run("{user_words: [极速退款]}", "state", "configure").out
    assert stored(state).position == replica.position


def test_a_list_that_leaves_out_taught_labels_is_pointed_out(run):
    out = run("{categories: [售后/退款, 物流/延误]}", "state", "configure", "--dry-run").out
    assert "leaves out 1 taught label, such as 账号/登录" in out


def test_it_creates_no_state_and_needs_a_config(cli, run, state, tmp_path):
    assert cli("state", "configure", "--state", state).code == 2
    absent = tmp_path / "absent.db"
    code, _, err = cli("state", "configure", "-c", tmp_path / "first.yaml", "--state", absent)
    assert (code, "no state" in err, absent.exists()) == (1, True, False)


def test_teaching_commands_leave_the_settings_alone(run, state, tmp_path):
    before, model = stored(state).model.settings, "{max_examples: 1, min_confidence: 1}"
    learned = run(model, "learn", tmp_path / "rows.jsonl")
    tagged = run(model, "tag", "--learn", stdin=to_lines([{"text": "退款多久能到账"}]))
    for outcome in (learned, tagged):
        assert outcome.err.count("model.max_examples: null -> 1") == 1
    assert from_lines(tagged.out)[0]["status"] == "unknown"
    assert (stored(state).model.settings, len(stored(state).model.examples)) == (before, 3)
