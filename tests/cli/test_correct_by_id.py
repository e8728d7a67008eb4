"""Labels with only an id, for messages that an earlier run of `tag --learn` saw."""

import pytest

from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.cli.message_files import STARTERS, to_lines, write

ASKED = [{"id": f"t-{number}", "text": f"退款什么时候到账 ticket{number}x"} for number in range(3)]


@pytest.fixture
def state(cli, tmp_path):
    path = tmp_path / "state.db"
    assert cli("tag", "--learn", "--state", path, stdin=to_lines([*STARTERS, *ASKED])).code == 0
    return path


def examples(state):
    with open_store(StateConfig(url=str(state))) as store:
        return open_replica(store).model.examples


@pytest.mark.parametrize("command", [["tag", "--learn"], ["learn"]])
def test_a_later_run_teaches_the_text(cli, state, tmp_path, command):
    labels = write(tmp_path / "labels.jsonl", [{"id": "t-1", "label": "财务"}])
    assert cli(*command, labels, "--state", state).code == 0
    example = examples(state)["t-1"]
    assert (example.text, example.labels) == (ASKED[1]["text"], ("财务",))


@pytest.mark.parametrize("command", [["tag", "--learn"], ["learn"]])
def test_a_forget_erases_the_remembered_text(cli, state, tmp_path, command):
    forget = write(tmp_path / "forget.jsonl", [{"id": "t-1", "forget": True}])
    assert cli(*command, forget, "--state", state).code == 0
    on_disk = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*"))
    assert (b"ticket1x" in on_disk, b"ticket2x" in on_disk) == (False, True)
    code, _, err = cli("tag", "--learn", "--state", state, stdin='{"id": "t-1", "label": "财务"}\n')
    assert (code, "was forgotten" in err) == (1, True)
