"""The longest gap in the results while two replicas get a new index, or a large change.

    python -m benchmarks.rebuild DATA [--examples 155000] [--earlier CHECKOUT]

The examples are derived from weibo-hot-stream, as in `scale.py`. Messages arrive at a steady rate
on six partitions, a tenth of them labelled. A gap is the time between two results of one
partition, by the broker's clock. With --earlier, the replicas first run that checkout of another
version and are replaced one at a time. Then `state configure` changes the index. Last, an import
that relabels a tenth is undone, the second and third largest categories are merged, and the largest
is deleted.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec.structs import replace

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
        return subprocess.run(
            [*KNNSTREAM, *arguments, "--state", self._url],
            env=os.environ | (environment or {}),
            cwd=self._folder,
            stdout=subprocess.PIPE,
            check=True,
        ).stdout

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


def upgrade(fleet, daemons):
    for place, old in enumerate(daemons):
        daemons[place] = new = fleet.launch()
        wait_for(lambda new=new: new.ready)
        old.terminate()


def change_index(fleet, daemons, folder):
    switches = [len(each.logged("switched")) for each in daemons]
    (folder / "config.yaml").write_text("model: {user_words: [极速退款]}", encoding="utf-8")
    fleet.command("state", "configure", "-c", folder / "config.yaml")
    pairs = list(zip(daemons, switches, strict=True))
    wait_for(lambda: all(len(each.logged("switched")) > before for each, before in pairs))


def fit_again(fleet, daemons, *command):
    """Run a command. Return when it ended or, if later, when the fit last caught up."""
    fleet.command(*command)
    ended, count = time.time(), len(daemons[0].logged("the fit"))
    while time.time() < ended + SETTLE_SECONDS:
        time.sleep(0.2)
        if count != (count := len(daemons[0].logged("the fit"))):
            ended = time.time()
    return ended


def write(path, rows):
    lines = (json.dumps({"id": r.id, "text": r.text, "labels": r.labels}) + "\n" for r in rows)
    path.write_text("".join(lines))
    return path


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
    parser.add_argument("--examples", type=int, default=155_000)
    parser.add_argument("--earlier", type=Path, help="a checkout of the version to upgrade from")
    options = parser.parse_args()
    train, test = Data(options.data, dev=False).split(WEIBO)
    source = options.earlier and options.earlier.resolve()
    first = source and {"PYTHONPATH": os.pathsep.join(map(str, [source, source / "daemon"]))}

    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        folder = Path(name)
        examples = list(derived(train, options.examples))
        fleet = Fleet(servers, folder)
        fleet.command("learn", write(folder / "examples.jsonl", examples), environment=first)
        daemons = [fleet.launch(first) for _ in range(REPLICAS)]
        wait_for(lambda: all(each.ready for each in daemons))
        threading.Thread(target=fleet.send_steadily, args=[test], daemon=True).start()
        time.sleep(SETTLE_SECONDS)

        phases = {}

        def measure(phase, change):
            start, before = time.time(), rebuilds(daemons)
            ended = change() or time.time()
            time.sleep(SETTLE_SECONDS)
            phases[phase] = start, time.time(), ended - start, rebuilds(daemons) - before

        measure("nothing", lambda: None)
        if first:
            measure("an upgrade", partial(upgrade, fleet, daemons))
        measure("`state configure`", partial(change_index, fleet, daemons, folder))
        pairs = zip(examples[::10], examples[1::10], strict=False)
        wrong = write(folder / "wrong.jsonl", (replace(a, labels=b.labels) for a, b in pairs))
        command = partial(partial, fit_again, fleet, daemons)
        measure("an import", command("learn", wrong))
        latest = json.loads(fleet.command("imports", "list", "--json"))[0]["id"]
        measure("its undo", command("imports", "undo", latest))
        sizes = Counter(each.labels[0] for each in examples).most_common(3)
        largest, second, third = (label for label, _ in sizes)
        measure("a merge", command("categories", "merge", second, third, "-y"))
        measure("a delete", command("categories", "delete", largest, "-y"))
        arrivals = fleet.arrivals()

    header("what changes", "longest gap, s", "until it is done, s", "rebuilds")
    for phase, (start, end, seconds, count) in phases.items():
        row(phase, longest_gap(arrivals, start, end), seconds, count)
    print(f"\n{options.examples:,} examples, {RATE} messages a second, {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
