"""The daemon's throughput for each format of the input topic, through real Kafka and Redis.

    python -m benchmarks.formats DATA [--examples 20000] [--messages 10000] [--repeats 3]

The set-up is that of `benchmarks.daemon`, without labels. Avro and Protobuf records name their
schema in the tests' registry. Each figure is the median of interleaved repeats.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.daemon import Subject, launch, store_model
from benchmarks.support.corpora import Data
from benchmarks.support.encodings import as_json, with_schema
from tests.servers import KafkaServer, RedisServer
from tests.servers.schema_registry import SchemaRegistry


def formats(registry):
    """The settings of each format, and a function that writes a row in it."""
    return {
        "JSON": ({}, as_json),
        "Avro": with_schema(registry, "avro"),
        "Protobuf": with_schema(registry, "protobuf"),
        "Debezium in JSON": (
            {"messages__envelope": "debezium"},
            lambda row: as_json({"before": None, "after": row, "source": {}, "op": "c"}),
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, help="learn only the last so many")
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    train, test = Data(options.data, dev=False).split("weibo-hot-stream")
    train = train[-(options.examples or 0) :]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        cases = formats(servers.enter_context(SchemaRegistry()))
        redis = servers.enter_context(RedisServer(Path(folder, "redis")))
        store_model(train, redis, [f"format{number}" for number in range(len(cases))])
        kafka = servers.enter_context(KafkaServer(Path(folder, "kafka")))
        subjects = {}
        for number, (name, (settings, encode)) in enumerate(cases.items()):
            process = launch(servers, kafka, redis, Path(folder, f"format{number}"), **settings)
            subjects[name] = Subject(kafka, process, test, encode)
        for subject in subjects.values():
            subject.process.wait_until_ready()
            subject.throughput(0, options.messages // 2)  # joins the group, and warms up
        runs = [
            {name: subject.throughput(0, options.messages) for name, subject in subjects.items()}
            for _ in range(options.repeats)
        ]
    print("| format | messages a second | of JSON |\n|---|--:|--:|")
    for name in cases:
        share = median(run[name] / run["JSON"] for run in runs)
        print(f"| {name} | {median(run[name] for run in runs):,.0f} | {share:.0%} |")


if __name__ == "__main__":
    main()
