import json
import struct

import pytest
from msgspec.structs import replace

from knnstream import Classifier
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import TAUGHT, feed, labelled, novel


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def daemon(state):
    """A live replica, with taught and discovered categories."""
    with open_store(StateConfig(url=str(state))) as store:
        replica = open_replica(store, ModelSettings())
        feed(replica, labelled(37) + TAUGHT + novel(20))
        yield replica


@pytest.fixture
def backup(cli, daemon, state, tmp_path):
    assert cli("state", "export", tmp_path / "backup", "--state", state).code == 0
    return tmp_path / "backup"


def info(cli, state):
    return json.loads(cli("state", "info", "--json", "--state", state).out)


def assert_refused(outcome, named):
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert named in outcome.err


def test_info_agrees_with_a_live_replica(cli, daemon, state):
    facts = info(cli, state)
    entries = daemon.position.sequence
    assert facts["digest"] == daemon.model.digest()
    assert (facts["examples"], facts["discovered"], facts["journal_entries"]) == (40, 1, entries)
    assert facts["marks"] == {"topic:0": {"taught": 60, "observed": 60}}
    assert f"digest               {facts['digest']}\n" in cli("state", "info", "--state", state).out


@pytest.mark.parametrize(
    "command",
    [
        "state info",
        "state export backup",
        "state skip",
        "categories list",
        "categories show a",
        "categories rename a b",
        "categories delete a --yes",
    ],
)
def test_an_absent_state_is_an_error_and_stays_absent(cli, state, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert_refused(cli(*command.split(), "--state", state), f"no state at {state}")
    assert list(tmp_path.iterdir()) == []


def test_a_backup_moves_between_a_file_and_redis(
    cli, daemon, backup, redis_server, unique_name, tmp_path, monkeypatch
):
    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", unique_name)
    assert cli("state", "import", backup, "--state", redis_server.url).code == 0
    assert cli("state", "export", tmp_path / "again", "--state", redis_server.url).code == 0
    assert cli("state", "import", tmp_path / "again", "--state", tmp_path / "new.db").code == 0
    assert info(cli, tmp_path / "new.db")["digest"] == daemon.model.digest()
    assert backup.stat().st_mode & 0o077 == 0


def test_the_library_reads_a_backup_and_its_files_can_be_imported(cli, backup, tmp_path):
    classifier = Classifier.load(backup)
    classifier.learn_one("发票抬头写错了", "财务/发票", id="d")
    classifier.save(tmp_path / "saved")
    arguments = ("state", "import", tmp_path / "saved", "--state", tmp_path / "new.db")
    assert_refused(cli(*arguments, "--catch-up"), "no Kafka offsets")
    assert cli(*arguments).code == 0
    assert info(cli, tmp_path / "new.db")["examples"] == 41


def test_nothing_is_overwritten_unless_told(cli, daemon, backup, state):
    feed(daemon, labelled(1, prefix="later"), 60)
    before = backup.read_bytes()
    assert_refused(cli("state", "import", backup, "--state", state), "--force")
    assert_refused(cli("state", "export", backup, "--state", state), "--force")
    assert_refused(cli("state", "export", state, "--force", "--state", state), "the state itself")
    assert (info(cli, state)["examples"], backup.read_bytes()) == (41, before)
    assert cli("state", "export", backup, "--force", "--state", state).code == 0
    assert backup.read_bytes() != before


@pytest.mark.parametrize(("flags", "seek"), [((), {}), (("--catch-up",), {"topic:0": 60})])
def test_a_daemon_follows_an_import_and_reads_again_only_if_asked(
    cli, daemon, backup, state, flags, seek
):
    digest = daemon.model.digest()
    feed(daemon, labelled(5, prefix="bad"), 60)
    assert cli("state", "import", backup, "--force", *flags, "--state", state).code == 0
    assert daemon.resume({"topic:0": 65}) == seek
    assert daemon.model.digest() == digest


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: data[:10] + struct.pack("<H", 99) + data[12:], "format 99"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "checksum"),
        (lambda data: b"", "not a knnstream snapshot"),
        (lambda data: b'{"id": "1", "text": "t", "labels": ["a"]}\n', "not a knnstream snapshot"),
    ],
)
def test_a_bad_backup_is_refused_and_nothing_changes(cli, backup, state, tmp_path, damage, named):
    before = info(cli, state)
    backup.write_bytes(damage(backup.read_bytes()))
    assert_refused(cli("state", "import", backup, "--force", "--state", state), named)
    assert_refused(cli("state", "import", backup, "--state", tmp_path / "new.db"), named)
    assert info(cli, state) == before
    assert not (tmp_path / "new.db").exists()


def test_an_import_mends_a_damaged_state(cli, backup, redis_server, unique_name, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", unique_name)
    arguments = ("state", "import", backup, "--state", redis_server.url)
    cli(*arguments)
    redis_server.client().delete(f"{unique_name}:{{state}}:head")
    assert_refused(cli(*arguments), "{state}:head")
    assert cli(*arguments, "--force").code == 0
    assert info(cli, redis_server.url)["examples"] == 40


def test_learn_reads_exported_examples_back(cli, daemon, state, tmp_path):
    awkward = {"id": "007", "title": "标题", "text": ' a\n"b"\u2028😀\0 ', "labels": ["x/y", "1.0"]}
    feed(daemon, [awkward], 60)
    assert cli("state", "export", tmp_path / "examples.jsonl", "--state", state).code == 0
    assert cli("learn", tmp_path / "examples.jsonl", "--state", tmp_path / "new.db").code == 0
    with open_store(StateConfig(url=str(tmp_path / "new.db"))) as store:
        examples = open_replica(store).model.examples
    for id, exported in daemon.model.examples.items():
        read = examples.pop(id)
        assert read.origin.at == exported.origin.at
        assert replace(read, origin=exported.origin) == exported
    assert not examples


@pytest.mark.parametrize("flags", [(), ("--examples",)])
def test_forgotten_text_is_in_no_export(cli, daemon, state, tmp_path, flags):
    feed(daemon, [{"id": "a", "forget": True}], 60)
    cli("state", "export", tmp_path / "out", *flags, "--state", state)
    exported = (tmp_path / "out").read_bytes()
    assert [row["text"].encode() in exported for row in TAUGHT] == [False, True, True]


def test_skip_lets_a_daemon_go_on_from_a_later_offset(cli, daemon, state):
    assert daemon.resume({"topic:0": 1000}) == {"topic:0": 60}
    assert cli("state", "skip", "--state", state).code == 0
    assert daemon.resume({"topic:0": 1000}) == {}


def test_examples_can_go_to_standard_output(cli, daemon, state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = cli("state", "export", "-", "--examples", "--state", state).out
    assert [json.loads(line)["id"] for line in out.splitlines()] == list(daemon.model.examples)
    assert_refused(cli("state", "export", "-", "--state", state), "--examples")
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("name", ["examples.csv", "examples.xlsx"])
def test_examples_can_go_to_a_table(cli, daemon, state, tmp_path, name):
    cli("state", "export", tmp_path / name, "--state", state)
    learned = cli("learn", tmp_path / name, "--state", state, "--dry-run").out
    assert learned.startswith(f"0 added, 0 relabelled, {len(daemon.model.examples)} unchanged")


@pytest.mark.parametrize("name", ["examples.tsv", "examples.jsonl.gz"])
def test_an_export_is_not_named_after_another_format(cli, daemon, state, tmp_path, name):
    assert_refused(cli("state", "export", tmp_path / name, "--state", state), "FILE.jsonl")
    assert not (tmp_path / name).exists()


def test_importing_a_state_file_or_examples_names_the_right_command(cli, daemon, state, tmp_path):
    examples, new = tmp_path / "examples.jsonl", tmp_path / "new.db"
    cli("state", "export", examples, "--state", state)
    assert_refused(cli("state", "import", examples, "--state", new), "knnstream learn")
    assert_refused(cli("state", "import", state, "--state", new), "knnstream state export")


def test_prune_shows_a_long_name_whole(cli, daemon, state):
    label = "家用电器和厨房用品/厨房小电器/多功能电压力锅"
    texts = [f"第{number}款家用多功能大容量智能预约不粘内胆电压力锅" for number in range(3)]
    feed(daemon, [{"text": text, "label": label} for text in texts], 60)
    assert label in cli("state", "prune", "--keep", 1, "--state", state).out
