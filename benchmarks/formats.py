"""The daemon's throughput for each format of the input topic, through real Kafka and Redis.

    python -m benchmarks.formats DATA [--examples 20000] [--messages 10000] [--repeats 7]

The set-up is that of `support/rig.py`, without labels. Avro and Protobuf records name their
schema in the tests' registry. Each figure is the median of interleaved repeats.
"""

from statistics import median

from benchmarks.support.encodings import as_json, with_schema
from benchmarks.support.rig import Rig, option_parser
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
    parser = option_parser(__doc__, repeats=7)
    parser.add_argument("--messages", type=int, default=10_000)
    options = parser.parse_args()
    with Rig(options.data, options.examples) as rig:
        cases = formats(rig.enter_context(SchemaRegistry()))
        subjects = {}
        for number, (name, (settings, encode)) in enumerate(cases.items()):
            subjects[name] = rig.daemon(f"format{number}", encode, **settings)
            subjects[name].throughput(0, options.messages // 2)  # joins the group, and warms up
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
