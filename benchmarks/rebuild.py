"""The longest gap in the results while two replicas get a new index.

    python -m benchmarks.rebuild DATA [--examples 200000] [--earlier CHECKOUT]

The examples are derived from weibo-hot-stream, as in `scale.py`. Messages arrive at a steady rate
on six partitions, a tenth of them labelled. A gap is the time between two results of one
partition, by the broker's clock. With --earlier, the replicas first run that checkout of another
version and are replaced one at a time. Then `state configure` changes the index.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.scale import WEIBO, derived
from benchmarks.support.corpora import Data, header, row
from tests.servers import Daemon, KafkaServer, RedisServer, wait_until
from tests.servers.daemon import KNNSTREAM

PARTITIONS, REPLICAS = 6, 2
RATE, MESSAGES_A_TICK = 500, 25
SETTLE_SECONDS = 8
PATIENCE_SECONDS = 1800


class Fleet:
    """Daemons on one state, and a thread that keeps sending them messages."""

    def __init__(self, servers, folder):
        self._servers, self._folder = servers, folder
        self._kafka = servers.enter_context(KafkaServer(folder / "kafka"))
        self._url = servers.enter_context(RedisServer(folder / "redis")).url
        self._kafka.create_topic("knnstream.input", PARTITIONS)
        self._kafka.create_topic(
            "knnstream.output", PARTITIONS, message_timestamp_type="LogAppendTime"
        )
        self._numbers = itertools.count()
        self._stopped = threading.Event()
        servers.callback(self._stopped.set)

    def command(self, *arguments, environment=None):
        subprocess.run(
            [*KNNSTREAM, *arguments, "--state", self._url],
            env=os.environ | (environment or {}),
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )

    def launch(self, environment=None):
        daemon = Daemon(
            self._folder / f"daemon-{next(self._numbers)}",
            environment=environment,
            kafka__bootstrap_servers=self._kafka.address,
            state__url=self._url,
        )
        self._servers.callback(daemon.kill)
        return daemon.launch()

    def send_steadily(self, rows):
        started = time.monotonic()
        for number, example in enumerate(itertools.cycle(rows)):
            due = started + number / RATE - time.monotonic()
            if number % MESSAGES_A_TICK == 0 and self._stopped.wait(max(0.0, due)):
                return
            label = {"label": example.labels[0]} if number % 10 == 0 else {}
            message = json.dumps({"id": f"m{number}", "text": example.text, **label})
            self._kafka.producer.send(
                "knnstream.input", message.encode(), partition=number % PARTITIONS
            )

    def arrivals(self):
        """Stop sending, and return the times of each input partition's results."""
        self._stopped.set()
        times = defaultdict(list)
        for record in self._kafka.read("knnstream.output"):
            times[json.loads(record.value)["source"]["partition"]].append(record.timestamp / 1000)
        return [sorted(each) for each in times.values()]


def wait_for(condition):
    wait_until(lambda: time.sleep(0.2) or condition(), "the replicas", PATIENCE_SECONDS)


def upgrade(fleet, old):
    new = []
    for daemon in old:
        new.append(fleet.launch())
        wait_for(lambda: new[-1].ready)
        daemon.terminate()
    return new


def change_index(fleet, daemons, folder):
    switches = [len(each.logged("switched")) for each in daemons]
    (folder / "config.yaml").write_text("model: {user_words: [极速退款]}", encoding="utf-8")
    fleet.command("state", "configure", "-c", folder / "config.yaml")
    pairs = list(zip(daemons, switches, strict=True))
    wait_for(lambda: all(len(each.logged("switched")) > before for each, before in pairs))


def rebuilds(daemons):
    return sum(
        entry["indexed"] == 0 for each in daemons for entry in each.logged("rebuilding the index")
    )


def longest_gap(arrivals, start, end):
    """A partition whose results never resume counts as silent up to the end."""
    pairs = (pair for times in arrivals for pair in itertools.pairwise([*times, end]))
    return max(later - earlier for earlier, later in pairs if later > start and earlier < end)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, default=200_000)
    parser.add_argument("--earlier", type=Path, help="a checkout of the version to upgrade from")
    options = parser.parse_args()
    train, test = Data(options.data, dev=False).split(WEIBO)
    source = options.earlier and options.earlier.resolve()
    first = source and {"PYTHONPATH": os.pathsep.join(map(str, [source, source / "daemon"]))}

    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        folder = Path(name)
        with (folder / "examples.jsonl").open("w") as file:
            for each in derived(train, options.examples):
                print(
                    json.dumps({"id": each.id, "text": each.text, "labels": each.labels}), file=file
                )
        fleet = Fleet(servers, folder)
        fleet.command("learn", folder / "examples.jsonl", environment=first)
        daemons = [fleet.launch(first) for _ in range(REPLICAS)]
        wait_for(lambda: all(each.ready for each in daemons))
        threading.Thread(target=fleet.send_steadily, args=[test], daemon=True).start()
        time.sleep(SETTLE_SECONDS)

        phases = {}
        for phase in ("nothing", *["an upgrade"] * bool(first), "`state configure`"):
            start, before = time.time(), rebuilds(daemons)
            if phase == "an upgrade":
                daemons = upgrade(fleet, daemons)
            elif phase != "nothing":
                change_index(fleet, daemons, folder)
            seconds = time.time() - start
            time.sleep(SETTLE_SECONDS)
            phases[phase] = start, time.time(), seconds, rebuilds(daemons) - before
        arrivals = fleet.arrivals()

    header("what changes", "longest gap, s", "until all have switched, s", "rebuilds")
    for phase, (start, end, seconds, count) in phases.items():
        row(phase, longest_gap(arrivals, start, end), seconds, count)
    print(f"\n{options.examples:,} examples, {RATE} messages a second, {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
