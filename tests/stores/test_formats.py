"""Recorded states must always open whole. If this fails, mend the reader and not the recording."""

import json
import lzma
from pathlib import Path

import msgspec
import pytest

from knnstream import Classifier
from knnstream.errors import StateError
from knnstream.state.journal import Mark
from knnstream.state.migrations import FORMAT
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.operations.rebuilding import rebuild_now
from tests.pipeline.streams import feed, labelled, novel
from tests.stores.faults import snapshot
from tests.stores.formats.record import bookkeeping, contents, schema

FOLDER = Path(__file__).with_name("formats")
RECORDED = sorted(int(each.name) for each in FOLDER.iterdir() if each.name.isdigit())


def recording(format, name):
    return lzma.decompress((FOLDER / str(format) / f"{name}.xz").read_bytes())


@pytest.fixture(params=RECORDED)
def format(request):
    return request.param


@pytest.fixture
def expected(format):
    return json.loads(recording(format, "expected.json"))


@pytest.fixture(params=["file", "backup", "redis"])
def config(request, format, cli, tmp_path, unique_name):
    state = tmp_path / "state.db"
    if request.param == "file":
        state.write_bytes(recording(format, "state.db"))
    elif request.param == "backup":
        (tmp_path / "backup").write_bytes(recording(format, "backup"))
        cli("state", "import", tmp_path / "backup", "--catch-up", "--state", state)
    else:
        server = request.getfixturevalue("redis_server")
        for key, value in msgspec.msgpack.decode(recording(format, "redis.msgpack")).items():
            key = key.replace(b"knnstream", unique_name.encode())
            if isinstance(value, dict):
                server.client().hset(key, mapping=value)
            else:
                server.client().rpush(key, *value)
        return StateConfig(url=server.url, prefix=unique_name)
    return StateConfig(url=str(state))


def unordered(contents):
    """A merge under format 1 moved its examples to the end."""
    return {**contents, "examples": sorted(contents["examples"])}


def assert_whole(model, expected):
    assert unordered(contents(model)) == unordered(expected["contents"])
    if "bookkeeping" in expected:
        assert bookkeeping(model) == expected["bookkeeping"]
    settings = model.settings
    assert (settings.min_confidence, settings.margin) == (0.25, 0.1)
    assert (settings.user_words, settings.discovery.max_categories) == (("极速退款",), 50)
    assert model.is_forgotten("e1")


def test_a_state_opens_whole_and_goes_on(connect, config, expected):
    replica = open_replica(connect(config))
    assert_whole(replica.model, expected)
    mark = Mark(*expected["marks"]["topic:0"])
    assert replica.marks == {"topic:0": mark}

    rebuild_now(replica.journal, replica)
    late, [discovered] = labelled(3, seed=1, prefix="later")[2], expected["contents"]["discovered"]
    results = feed(replica, [late, novel(16, "kept")[-1]], mark.observed).results
    assert [result.label for result in results] == ["shipping/late", discovered]
    assert replica.model.examples[late["id"]].labels == ("shipping/late",)
    snapshot(replica, config)
    assert open_replica(connect(config)).model.digest() == replica.model.digest()


def test_a_saved_classifier_opens_whole(format, expected, tmp_path):
    (tmp_path / "saved").write_bytes(recording(format, "saved"))
    classifier = Classifier.load(tmp_path / "saved")
    assert_whole(classifier.model, expected)
    assert classifier.tag_one(labelled(3, seed=1)[2]["text"]).label == "shipping/late"


def test_a_journal_teaches_the_same_after_discovery_has_changed(
    connect, config, expected, monkeypatch
):
    monkeypatch.setattr("knnstream.model.discovery.clusters._REPEAT_OVERLAP", 0.3)
    model = open_replica(connect(config)).model
    assert sorted(contents(model)["examples"]) == sorted(expected["contents"]["examples"])


def test_a_journal_may_span_an_upgrade(connect, config, expected):
    writer = open_replica(connect(config))
    writer.append([writer.model.rename("account", "customer", "token")])
    follower = open_replica(connect(config))
    assert follower.model.examples == writer.model.examples
    assert len(follower.model.examples) == len(expected["contents"]["examples"])
    assert follower.model.examples["e0"].labels == ("customer",)


def test_an_entry_of_a_newer_format_is_refused_by_name(connect, tmp_path):
    store = connect(StateConfig(url=str(tmp_path / "state.db")))
    entry = {"format": FORMAT + 1, "id": "x", "events": [{"type": "unheard of"}], "marks": {}}
    with pytest.raises(StateError, match=f"format {FORMAT + 1}.*upgrade"):
        store._decode_entries([msgspec.msgpack.encode(entry)])


def test_every_format_is_recorded_and_a_recorded_one_is_not_changed():
    assert RECORDED in (list(range(1, FORMAT)), list(range(1, FORMAT + 1)))
    if FORMAT in RECORDED:
        recorded = json.loads(recording(FORMAT, "schema.json"))
        assert schema() == recorded, "raise FORMAT, and add a step to migrations.py"
