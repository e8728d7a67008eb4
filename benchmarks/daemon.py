"""The daemon's throughput and latency through real Kafka and Redis, beside a bare loop.

    python -m benchmarks.daemon DATA [--examples 20000] [--repeats 3]

DATA holds weibo-hot-stream/{train,test}.jsonl.gz. The model learns train; the messages are test
rows under fresh ids, keyed by id, on topics of six partitions. Throughput is the rate at which a
backlog's results reach the broker. Latency runs from a message's timestamp to its result's
arrival at the broker, at a steady rate. Each figure is the median of interleaved repeats.
"""

import argparse
import gc
import itertools
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from kafka import KafkaConsumer, TopicPartition

from benchmarks.support.corpora import Data, row, taught
from benchmarks.support.encodings import as_json, with_schema
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from tests.servers import Daemon, KafkaServer, RedisServer
from tests.servers.schema_registry import SchemaRegistry

PARTITIONS = 6
BACKLOG = 20_000
RATE = 1000
MESSAGES_A_TICK = 4  # one request a message would take the broker a core of its own
STEADY_SECONDS = 10  # longer than a snapshot takes
SETTLE_SECONDS = 12  # for the last snapshot, and the digest that an idle daemon logs

BARE, USUAL = "bare loop", "daemon, no labels"
NO_RISING, AVRO = f"{USUAL}, rising topics off", f"{USUAL}, Avro"
# Which process, one label in how many messages, and whether latency is measured too.
CASES = {
    BARE: ("bare", 0, True),
    NO_RISING: ("no-rising", 0, False),
    USUAL: ("usual", 0, True),
    AVRO: ("avro", 0, False),
    "daemon, 10% labelled": ("usual", 10, True),
    "daemon, 10% labelled, one snapshot after another": ("snapshots", 10, True),
}


class Subject:
    """A running process with its own topics, and the messages that it is sent."""

    def __init__(self, kafka, process, rows, encode=as_json):
        self._kafka, self.process, self._encode = kafka, process, encode
        self._input = process.settings["kafka__topics__input"]
        self._rows = enumerate(itertools.cycle(rows))
        self._output = KafkaConsumer(bootstrap_servers=kafka.address, auto_offset_reset="earliest")
        output = process.settings["kafka__topics__output"]
        self._partitions = [TopicPartition(output, number) for number in range(PARTITIONS)]
        self._output.assign(self._partitions)
        self._sent = 0

    def throughput(self, labelled_every, count=BACKLOG):
        self.process.pause()
        for message in self._messages(count, labelled_every):
            self._kafka.producer.send(self._input, *message)
        self._kafka.producer.flush()
        started = time.time()
        self.process.resume()
        return count / (max(self._arrivals(count).values()) / 1000 - started)

    def latencies_ms(self, labelled_every):
        messages, sent_at = self._messages(RATE * STEADY_SECONDS, labelled_every), {}
        started = time.monotonic()
        for number, (value, key) in enumerate(messages):
            if number % MESSAGES_A_TICK == 0:
                time.sleep(max(0.0, started + number / RATE - time.monotonic()))
            sent_at[key] = int(time.time() * 1000)
            self._kafka.producer.send(self._input, value, key, timestamp_ms=sent_at[key])
        return [at - sent_at[key] for key, at in self._arrivals(len(messages)).items()]

    def _messages(self, count, labelled_every):
        self._sent += count
        messages = []
        for number, example in itertools.islice(self._rows, count):
            message = {"id": f"m{number}", "text": example.text}
            if labelled_every and number % labelled_every == 0:
                message["label"] = example.labels[0]
            messages.append((self._encode(message), b"m%d" % number))
        return messages

    def _arrivals(self, count):
        """When the broker appended each result. They are read afterwards, to disturb nothing."""

        def all_arrived():
            time.sleep(0.2)
            return sum(self._output.end_offsets(self._partitions).values()) >= self._sent

        self.process.wait_for(all_arrived, "the results")
        arrivals = {}
        while len(arrivals) < count:
            for records in self._output.poll(1000, count).values():
                arrivals |= {record.key: record.timestamp for record in records}
        return arrivals


def store_model(train, redis, prefixes):
    classifier = taught(train)
    for prefix in prefixes:
        with open_store(StateConfig(url=redis.url, prefix=prefix)) as store:
            store.create(classifier.model, {})


def launch(servers, kafka, redis, folder, **options):
    """Start a process whose topics, group and state are named after its folder."""
    name = folder.name
    topics = {role: f"{name}.{role}" for role in ("input", "output", "dead_letter", "events")}
    kafka.create_topic(topics["input"], PARTITIONS)
    kafka.create_topic(topics["output"], PARTITIONS, message_timestamp_type="LogAppendTime")
    process = Daemon(
        folder,
        kafka__bootstrap_servers=kafka.address,
        kafka__group_id=name,
        state__url=redis.url,
        state__prefix=name,
        **{f"kafka__topics__{role}": topic for role, topic in topics.items()},
        **options,
    )
    servers.callback(process.kill)
    return process.launch()


def start_subjects(servers, folder, train, test):
    """The bare loop and the daemons, by name."""
    avro, as_avro = with_schema(servers.enter_context(SchemaRegistry()), "avro")
    daemons = {
        "usual": {},
        "no-rising": {"rising__enabled": "false"},
        "avro": avro,
        "snapshots": {"state__snapshot_events": 1},
    }
    redis = servers.enter_context(RedisServer(folder / "redis"))
    store_model(train, redis, daemons)
    kafka = servers.enter_context(KafkaServer(folder / "kafka"))

    bare = {"command": [sys.executable, "-P", Path(__file__).parent / "support/bare_loop.py"]}
    subjects = {}
    for name, options in {"bare": bare, **daemons}.items():
        process = launch(servers, kafka, redis, folder / name, **options)
        subjects[name] = Subject(kafka, process, test, as_avro if name == "avro" else as_json)
    for name in daemons:
        subjects[name].process.wait_until_ready()
    return subjects


def measure(subjects, repeats):
    """For each case and repeat, the throughput and any percentiles of the latency."""
    for subject in subjects.values():
        subject.throughput(0, count=5000)  # joins the group, and warms up the broker
    runs = {name: [] for name in CASES}
    for _ in range(repeats):
        time.sleep(SETTLE_SECONDS)
        for name, (subject, labelled_every, with_latency) in CASES.items():
            figures = [subjects[subject].throughput(labelled_every)]
            if with_latency:
                percentiles = quantiles(subjects[subject].latencies_ms(labelled_every), n=100)
                figures += percentiles[49], percentiles[98]
            runs[name].append(figures)
            print(name, *map(round, figures), file=sys.stderr)
    return runs


def print_table(runs):
    print("| | messages a second | of the bare loop | p50 ms | p99 ms | p99 above the bare loop |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, own in runs.items():
        rate, *percentiles = map(median, zip(*own, strict=True))
        cells = [f"{rate:,.0f}", f"{share(own, runs[BARE]):.0%}", "", "", ""]
        if percentiles:
            above = median(mine[2] - bare[2] for mine, bare in zip(own, runs[BARE], strict=True))
            cells[2:] = *map(round, percentiles), f"{above:+.0f}"
        row(name, *cells)
    print(
        f"\nWith rising topics, the daemon has {share(runs[USUAL], runs[NO_RISING]):.0%} of the "
        f"throughput without. Avro has {share(runs[AVRO], runs[USUAL]):.0%} of that of JSON."
    )


def share(own, other):
    return median(mine[0] / theirs[0] for mine, theirs in zip(own, other, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, help="learn only the last so many")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    train, test = Data(options.data, dev=False).split("weibo-hot-stream")
    train = train[-(options.examples or 0) :]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        subjects = start_subjects(servers, Path(folder), train, test)
        gc.freeze()  # a collection in this process would show as latency
        print_table(measure(subjects, options.repeats))
        written = subjects["snapshots"].process.metric("snapshots_total", outcome="written")
    print(
        f"\n{len(train):,} examples; latency at {RATE:,} messages a second; "
        f"{written:.0f} snapshots written; "
        f"{os.cpu_count()} cores shared with the broker, Redis and the sender."
    )


if __name__ == "__main__":
    main()
