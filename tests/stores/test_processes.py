"""Separate processes on one state."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

from knnstream.model.model import Model
from knnstream.state.replica import Replica
from tests.pipeline.streams import feed, mixed

WORKER = """
import os, signal, sys
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import feed, mixed

url, prefix, ending = sys.argv[1:]
config = StateConfig(url=url, prefix=prefix, timeout_seconds=30)
print("ready", flush=True)
sys.stdin.read()
with open_store(config) as store:
    replica, rows = open_replica(store, ModelSettings()), mixed(500, seed=7)
    for start in range(0, 250, 10):
        feed(replica, rows[start : start + 10], start)
    if ending == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    Snapshotter(store, replica, config).save()
"""


def run_together(*jobs):
    """Each worker has its own hash seed, and all start on their states at the same moment."""
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, config.url, config.prefix, ending],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for seed, (config, ending) in enumerate(jobs, 1)
    ]
    for worker in workers:
        with worker.stdout:
            worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    return [worker.wait(300) for worker in workers]


def test_snapshots_kills_hash_seeds_and_rivals_change_no_later_result(join, config):
    rows, straight = mixed(500, seed=7), Replica.scratch(Model())
    feed(straight, rows[:250])
    expected = feed(straight, rows[250:], 250).results

    on_redis = config.url.startswith("redis")
    other = replace(config, prefix=f"2{config.prefix}", url=config.url + ("" if on_redis else "2"))
    codes = run_together((config, "snapshot"), (config, "snapshot"), (other, "kill"))
    assert codes == [0, 0, -signal.SIGKILL]

    from_snapshot, from_journal = join(config), join(other)
    assert from_snapshot.saved > 0 == from_journal.saved
    for replica in (from_snapshot, from_journal):
        assert feed(replica, rows[250:], 250).results == expected
        assert replica.model.digest() == straight.model.digest()
