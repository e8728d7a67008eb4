"""Record a small state in today's format: `python -m tests.stores.formats.record`.

Run it once for each new format. A recording is never made again, because every later version
must open it as it is. The texts are made up by `tests/pipeline/streams.py`.
"""

import lzma
import tempfile
from pathlib import Path

import msgspec

from knnstream import fingerprint
from knnstream.records import FORMAT
from knnstream.settings import ModelSettings
from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores import open_replica, open_store
from knnstream_daemon.stores.backup import export_state
from tests.pipeline.streams import TAUGHT, feed, labelled, novel
from tests.servers import RedisServer
from tests.stores.faults import snapshot


def fill(config):
    """A snapshot, then a journal with each kind of event."""
    with open_store(config) as store:
        replica = open_replica(store, ModelSettings())
        model = replica.model
        feed(replica, labelled(40) + novel(15, "kept"))
        adopted = feed(replica, novel(15, "adopted"), 55).births[0].label
        replica.append([model.rename("delivery", "shipping", "1")])
        snapshot(replica, config)

        changes = [{"id": "e0", "label": "account"}, {"id": "e1", "forget": True}]
        feed(replica, TAUGHT + changes + novel(1, "lonely"), 70)
        replica.append([model.rename(adopted, "adopted", "2")])
        replica.append([model.delete("shop/exchange", "3"), model.rename("shop", "store", "4")])
        replica.configure(model.settings.updated({"min_confidence": 0.25}))
        return replica


def record(work):
    replica = fill(StateConfig(url=str(work / "state.db")))
    export_state(replica, work / "backup")
    with RedisServer(work / "redis") as server:
        fill(StateConfig(url=server.url))
        client = server.client()
        keys = {
            key: client.hgetall(key) if client.type(key) == b"hash" else client.lrange(key, 0, -1)
            for key in client.scan_iter()
        }
    (work / "redis.msgpack").write_bytes(msgspec.msgpack.encode(keys))

    folder = Path(__file__).with_name(str(FORMAT))
    folder.mkdir()
    for name in ("state.db", "backup", "redis.msgpack"):
        (folder / f"{name}.xz").write_bytes(lzma.compress((work / name).read_bytes()))


if __name__ == "__main__":
    fingerprint.ALGORITHM = 0  # To any version, it is then the work of an earlier one.
    with tempfile.TemporaryDirectory() as work:
        record(Path(work))
