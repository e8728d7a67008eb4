"""Record a small state in today's format: `python -m tests.stores.formats.record`.

Run it once for each new format, when that is released. A recording is never made again, because
every later version must open it as it is. Format 1 was recorded by commit 6de2908, unchanged.
The texts are the bundled sample's, and those that `tests/pipeline/streams.py` makes up.
"""

import json
import lzma
import tempfile
from pathlib import Path
from unittest import mock

import msgspec

from knnstream import Classifier
from knnstream.events import Import, Learn, Origin, Relabel, SpotCheck, Undo
from knnstream.model.records import ModelRecord
from knnstream.sample import SAMPLE_STREAM
from knnstream.settings import ModelSettings
from knnstream.state.journal import Checkpoint
from knnstream.state.migrations import FORMAT, EntryRecord
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.backup import export_state
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import feed, labelled, novel
from tests.servers import RedisServer
from tests.stores.faults import snapshot

SETTINGS = {"margin": 0.1, "user_words": ["极速退款"], "discovery": {"max_categories": 50}}


def fill(config):
    """A snapshot, then a journal with each kind of event that needs no encoder."""
    sample = map(json.loads, SAMPLE_STREAM.read_text(encoding="utf-8").splitlines())
    with open_store(config) as store:
        replica = open_replica(store, ModelSettings().updated(SETTINGS))
        model = replica.model

        def send(rows):
            start = replica.marks["topic:0"].observed if replica.marks else 0
            return feed(replica, rows, start)

        def discover(topic, count=15):
            return send(novel(count, topic)).births[0].label

        send([row for row in sample if row.get("label")][:80] + labelled(40))
        send([{"id": "e2", "forget": True}])
        discover("kept")
        early, twin = discover("early"), discover("twin")
        replica.append([model.rename("delivery", "shipping", "1")])
        replica.append(reviewing("first"))
        snapshot(replica, config)

        titled = {
            "id": "t",
            "title": "极速退款",
            "text": "没到账 😞",
            "labels": ["account", "shop"],
        }
        send([titled, {"id": "e0", "label": "account"}, {"id": "e1", "forget": True}])
        send([{"id": "e4", "text": "an edited text", "label": "delivery/late"}])
        send(novel(20, "early")[15:])  # Its members are now in the snapshot and in the journal.
        replica.append(reviewing("second"))
        replica.append([Undo("first", ("first-row",))])
        replica.append([model.merge(twin, early, "2")])
        late, unwanted = discover("late"), discover("unwanted")
        send([{"id": "early-0", "label": "account"}, {"id": "late-0", "label": "account"}])
        send([{"id": "late-1", "forget": True}])
        replica.append([model.rename(early, "adopted/early", "3", leave_out=["early-1"])])
        replica.append([model.rename(late, "adopted/late", "4"), model.delete(unwanted, "5")])
        send([{"id": "by-old-name", "text": "labelled as it was discovered", "label": late}])
        replica.append([model.delete("shop/exchange", "6"), model.rename("shop", "store", "7")])
        replica.append([model.merge("store/refund", "account", "8")])
        replica.append([model.configure(model.settings.updated({"min_confidence": 0.25}))])
        return replica


def reviewing(name):
    """A table's rows, an import that changes them, a spot check and a label that is kept."""
    account, late = ("account",), ("shipping/late",)
    return [
        Learn(f"{name}-row", f"the {name} row of a table", account, from_row=True),
        Learn(f"{name}-other", f"another {name} row", account, from_row=True),
        Import(name, f"{name}.csv", at=1_700_000_000_000),
        Learn(
            f"{name}-new", f"a text that the {name} import adds", late, origin=Origin(token=name)
        ),
        Relabel(f"{name}-row", late, origin=Origin(token=name)),
        Relabel(f"{name}-other", late, origin=Origin(token=name)),
        Learn(f"{name}-picked", f"the {name} random pick", account),
        SpotCheck(f"{name}-picked", right=name == "first"),
        Learn(f"{name}-kept", f"the {name} label that looked wrong", account),
        Relabel(f"{name}-kept", account),
    ]


def contents(model):
    """What a later version must find again."""
    [discovered] = [each.label for each in model.categories() if each.kind == "discovered"]
    examples = model.examples.values()
    return {
        "examples": [[each.id, each.title, each.text, list(each.labels)] for each in examples],
        "discovered": {discovered: [member.text for member in model.members(discovered)]},
        "renamed": {label: model.resolve(label) for label in ("delivery/late", "shop/refund")},
    }


def bookkeeping(model):
    """What a later version must also find again in format 2 and after."""
    return {
        "imports": {
            each.name: {id: kept and list(kept.labels) for id, kept in each.before.items()}
            for each in model.changes.imports
        },
        "spot_checks": {id: each.right for id, each in model.checks.spot_checks.items()},
        "kept": list(model.checks.kept),
        "from_rows": [each.id for each in model.examples.values() if each.from_row],
        "overruled": {id: list(labels) for id, labels in model.overruled.items()},
    }


def schema():
    """The fields, types and defaults of all that is stored."""
    _, types = msgspec.json.schema_components([ModelRecord, EntryRecord, Checkpoint])
    for each in types.values():
        each.pop("description", None)
    return msgspec.json.decode(msgspec.json.encode(types))


def record(work, folder):
    replica = fill(StateConfig(url=str(work / "state.db")))
    export_state(replica, work / "backup")
    Classifier.load(work / "backup").save(work / "saved")
    with RedisServer(work / "redis") as server:
        assert contents(fill(StateConfig(url=server.url)).model) == contents(replica.model)
        client = server.client()
        keys = {
            key: client.hgetall(key) if client.type(key) == b"hash" else client.lrange(key, 0, -1)
            for key in client.scan_iter()
        }
    (work / "redis.msgpack").write_bytes(msgspec.msgpack.encode(keys))
    expected = {
        "contents": contents(replica.model),
        "bookkeeping": bookkeeping(replica.model),
        "marks": replica.marks,
    }
    (work / "expected.json").write_bytes(msgspec.json.encode(expected))
    (work / "schema.json").write_bytes(msgspec.json.encode(schema()))

    folder.mkdir()
    for name in ("state.db", "backup", "saved", "redis.msgpack", "expected.json", "schema.json"):
        (folder / f"{name}.xz").write_bytes(lzma.compress((work / name).read_bytes()))


if __name__ == "__main__":
    # So that a state this small has compressed sections, as a real one does.
    compressing = mock.patch("knnstream.state.snapshot._COMPRESSED_FROM", 1024)
    with compressing, tempfile.TemporaryDirectory() as work:
        record(Path(work), Path(__file__).with_name(str(FORMAT)))
