"""What the journal costs Redis."""

import tempfile
from pathlib import Path

from benchmarks.support.corpora import Data, header, main, row
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import feed
from tests.servers import RedisServer

MESSAGES = 20_000


def redis_time(data: Data) -> None:
    """Redis's CPU time for labelled headlines, with one replica writing and one following"""
    train = data.read("weibo-hot-stream", "train")[:MESSAGES]
    rows = [{"id": each.id, "text": each.text, "labels": each.labels} for each in train]
    header("messages a batch", "µs a batch", "µs a message")
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        for size in (1, 10, 500):
            config = StateConfig(url=server.url, prefix=f"size{size}")
            with open_store(config) as first, open_store(config) as second:
                writer, follower = open_replica(first, ModelSettings()), open_replica(second)
                before = _cpu_seconds(server)
                for start in range(0, MESSAGES, size):
                    feed(writer, rows[start : start + size], start)
                    follower.catch_up()
                each = 1e6 * (_cpu_seconds(server) - before) / MESSAGES
            row(size, round(each * size), each)


def _cpu_seconds(server: RedisServer) -> float:
    used = server.client().info("cpu")
    return float(used["used_cpu_sys"] + used["used_cpu_user"])


if __name__ == "__main__":
    main(__doc__, [redis_time])
