"""What correction by id costs the daemon, and how many corrections it takes.

    python -m benchmarks.corrections DATA [--examples 20000] [--ids 1000000] [--repeats 9]

DATA and the set-up are those of `support/rig.py`. One daemon remembers ids and starts with its
id log full; the other remembers none. They take turns at a backlog of unlabelled messages. Then
the first gets labels, on a feedback topic, for ids drawn at random from all that it was sent.
"""

import json
import random
import time
from statistics import median

from benchmarks.support.rig import BACKLOG, PARTITIONS, Rig, option_parser
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from knnstream_daemon.stores.recent import NO_PARTITION

FEEDBACK = "remembering.feedback"
RATE = 100
STEADY_SECONDS = 20
BURST = 2000


def fill_id_log(redis, count):
    with open_store(StateConfig(url=redis.url, prefix="remembering", recent_ids=count)) as store:
        for start in range(0, count, 500):
            numbers = range(start, start + 500)
            store.recent.ids.append((f"old{n}", NO_PARTITION, n, n, False) for n in numbers)


def bytes_an_id(redis, count):
    keys = redis.client().keys("remembering:*:ids*")
    return sum(redis.client().memory_usage(key, samples=0) for key in keys) / count


class Corrections:
    def __init__(self, kafka, daemon, ids, labels):
        self._kafka, self._daemon, self._ids, self._labels = kafka, daemon, ids, labels
        self._random = random.Random(0)
        self._version = daemon.metric("model_version")

    def seconds(self, count, rate=None):
        """Send labels by id. Returns the time that took, and the time until all were learned."""
        started = time.monotonic()
        for number in range(count):
            if rate:
                time.sleep(max(0.0, started + number / rate - time.monotonic()))
            id, label = f"m{self._random.choice(self._ids)}", self._random.choice(self._labels)
            value = json.dumps({"id": id, "label": label}).encode()
            self._kafka.producer.send(FEEDBACK, value, id.encode())
        sent = time.monotonic()
        self._version += count
        self._daemon.wait_for(
            lambda: self._daemon.metric("model_version") >= self._version, "the corrections"
        )
        return sent - started, time.monotonic() - started


def main():
    parser = option_parser(__doc__, repeats=9)
    parser.add_argument("--ids", type=int, default=1_000_000)
    options = parser.parse_args()
    with Rig(options.data, options.examples) as rig:
        subjects = []
        for name, ids in [("remembering", options.ids), ("plain", 0)]:
            rig.store_model(name)
            if ids:
                fill_id_log(rig.redis, ids)
            feedback = rig.kafka.create_topic(f"{name}.feedback", PARTITIONS)
            subjects.append(
                rig.launch(name, state__recent_ids=ids, kafka__topics__feedback=feedback)
            )
            subjects[-1].process.wait_until_ready()
            subjects[-1].throughput(0)  # warms up the broker, and fills the novel clusters
        rates = [[each.throughput(0) for each in subjects] for _ in range(options.repeats)]
        size = bytes_an_id(rig.redis, options.ids)

        ids = range(BACKLOG * (options.repeats + 1))[-options.ids :]
        labels = sorted({row.labels[0] for row in rig.train})
        corrections = Corrections(rig.kafka, subjects[0].process, ids, labels)
        corrections.seconds(1)  # reads the id log
        sending, learning = corrections.seconds(RATE * STEADY_SECONDS, RATE)
        _, burst = corrections.seconds(BURST)

    behind = learning - sending
    shares = sorted(remembering / plain for remembering, plain in rates)
    print(f"| with {options.ids:,} ids remembered | |\n|---|--:|")
    print(f"| throughput, beside a daemon that remembers none | {median(shares):.0%} |")
    print(f"| bytes of Redis an id | {size:.1f} |")
    print(f"| behind after {sending:.0f} s of {RATE} corrections a second | {behind:.1f} s |")
    print(f"| corrections a second, from a backlog | {BURST / burst:,.0f} |")
    print(f"\nThe repeats' throughputs ran from {shares[0]:.0%} to {shares[-1]:.0%}.")


if __name__ == "__main__":
    main()
