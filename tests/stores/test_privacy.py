"""Users' texts are readable by their owner alone, and what is erased stays erased."""

import os
import stat
import time

import pytest

from knnstream.events import Document, Forget, Learn
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream_daemon import connect
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.backup import export_examples, export_state
from knnstream_daemon.operations.snapshotter import SnapshotPolicy
from tests.pipeline.streams import TAUGHT, feed, novel
from tests.stores.faults import snapshot, stored_bytes
from tests.texts import starter


@pytest.fixture
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.usefixtures("_usual_umask")
def test_only_the_owner_may_read_files_with_texts(join, tmp_path):
    replica = join(StateConfig(url=str(tmp_path / "state.db")))
    feed(replica, TAUGHT)
    export_state(replica, tmp_path / "backup")
    export_examples(replica.model, tmp_path / "examples")
    starter().save(tmp_path / "saved")
    names = ["state.db", "state.db-wal", "state.db-shm", "backup", "examples", "saved"]
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(names, 0o600)


PRIVATE = "my passport is qx4471"


def teach(replica, text, sent_at):
    """As the daemon does with a labelled record that was produced at that time."""
    message = Message(Document("p", text), Learn("p", text, ("account",), sent_at=sent_at))
    return Pipeline(replica).process([message])


def test_a_copy_that_was_sent_before_a_forget_is_answered_but_never_stored(join, config):
    forgetting = join(config)
    forgetting.append([Forget("p", sent_at=2000)])
    snapshot(forgetting, config)
    replica = join(config)
    outcome = teach(replica, PRIVATE, sent_at=1000)
    assert (outcome.results[0].id, outcome.taught, outcome.refused) == ("p", [], {})
    feed(replica, [*TAUGHT, {"id": "p", "text": PRIVATE}])
    assert b"qx4471" not in stored_bytes(config)

    teach(replica, "taught anew", sent_at=3000)
    teach(replica, PRIVATE, sent_at=1000)
    assert replica.model.examples["p"].text == "taught anew"


def test_a_copy_that_races_with_its_forget_is_erased_like_it(join, config):
    racing, forgetting = join(config), join(config)
    forgetting.append([Forget("p", sent_at=2000)])
    snapshot(forgetting, config)
    racing.append([Learn("p", PRIVATE, ("account",), sent_at=1000)])
    assert not racing.model.examples
    policy = SnapshotPolicy(config)
    assert [policy.is_due(racing, 0, now) for now in (0, 60)] == [False, True]


def test_a_forget_from_a_file_bars_what_waits_in_kafka(join, config):
    replica, before = join(config), time.time_ns() // 1_000_000 - 1
    feed(replica, [{"id": "p", "forget": True}])
    assert teach(replica, PRIVATE, sent_at=before).taught == []
    feed(replica, [{"id": "p", "text": "taught anew", "label": "account"}], 1)
    assert "p" in replica.model.examples


def test_a_deleted_discovery_leaves_only_its_common_words(join, config):
    replica, rows = join(config), novel(15)
    [born] = feed(replica, TAUGHT + rows).births
    replica.append([replica.model.delete(born.label, "token")])
    snapshot(replica, config)
    left = stored_bytes(config)
    assert not [row for row in rows if row["text"].split()[-1].encode() in left]
    assert not [row for row in rows if row["id"].encode() in left]
    assert feed(join(config), novel(60)[15:], 18).births == []


@pytest.mark.parametrize(("options", "ids"), [([], "bc"), (["--with-forgotten"], "abc")])
def test_restoring_a_backup_undoes_a_prune_but_no_forget(join, cli, tmp_path, options, ids):
    config = StateConfig(url=str(tmp_path / "state.db"))
    replica = join(config)
    feed(replica, TAUGHT)
    export_state(replica, tmp_path / "backup")
    feed(replica, [{"id": "a", "forget": True}], 3)
    replica.append([Forget("b")])  # as a prune does
    done = cli("state", "import", tmp_path / "backup", "--force", *options, "--state", config.url)
    assert ("left out 1" in done.err) == (not options)
    assert list(join(config).model.examples) == list(ids)


@pytest.mark.parametrize("door", ["learn", "tag", "library", "kafka", "delete"])
def test_erasing_reaches_the_review_queue_with_no_server_running(join, config, cli, tmp_path, door):
    replica = join(config)
    feed(replica, TAUGHT)
    review = replica.journal.review
    review.write("upload", [Document("p", PRIVATE), Document("other", "this one stays")])
    review.write("traffic", [Document("p", PRIVATE)])
    assert b"qx4471" in stored_bytes(config)
    (settings := tmp_path / "config.yaml").write_text(
        f"state: {{url: '{config.url}', prefix: '{config.prefix}'}}"
    )
    (file := tmp_path / "rows.jsonl").write_text('{"id": "p", "forget": true}')
    commands = {
        "learn": ["learn", file],
        "tag": ["tag", "--learn", file],
        "delete": ["categories", "delete", "account", "-y"],
    }
    if door == "delete":
        teach(replica, PRIVATE, sent_at=1)
    if door == "library":
        with connect(config.url, prefix=config.prefix) as classifier:
            classifier.forget("p")
    elif door == "kafka":
        feed(replica, [{"id": "p", "forget": True}], 3)
        snapshot(replica, config)
    else:
        assert cli(*commands[door], "-c", settings).code == 0
    left = stored_bytes(config)
    assert (b"qx4471" in left, b"this one stays" in left) == (False, True)
