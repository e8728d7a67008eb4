"""The daemon's throughput and latency through real Kafka and Redis, beside a bare loop.

    python -m benchmarks.daemon DATA [--examples 20000] [--repeats 7] [--only throughput]

DATA holds weibo-hot-stream/{train,test}.jsonl.gz. Throughput is the rate at which a backlog's
results reach the broker. Latency runs from a message's timestamp to its result's arrival at the
broker, at a steady rate. Each figure is the median of interleaved repeats.
"""

import gc
import os
import sys
import time
from pathlib import Path
from statistics import median, quantiles

from benchmarks.support.corpora import header, row
from benchmarks.support.rig import RATE, Rig, option_parser

SETTLE_SECONDS = 12  # for the last snapshot, and the digest that an idle daemon logs
BARE_LOOP = [sys.executable, "-P", Path(__file__).parent / "support/bare_loop.py"]


def throughput(cases, repeats):
    turns = [
        [subject.throughput(every) for subject, every in cases.values()] for _ in range(repeats)
    ]
    header("", "messages a second", "of the bare loop", "range")
    for place, name in enumerate(cases):
        shares = sorted(rates[place] / rates[0] for rates in turns)
        rate = median(rates[place] for rates in turns)
        row(name, f"{rate:,.0f}", f"{median(shares):.0%}", f"{shares[0]:.0%} to {shares[-1]:.0%}")


def latency(cases, repeats):
    turns = []
    for _ in range(repeats):
        time.sleep(SETTLE_SECONDS)
        turns.append([quantiles(each.latencies_ms(every), n=100) for each, every in cases.values()])
    header("", "p50 ms", "p99 ms", "p99 above the bare loop", "range")
    for place, name in enumerate(cases):
        p50, p99 = (round(median(turn[place][at] for turn in turns)) for at in (49, 98))
        above = sorted(turn[place][98] - turn[0][98] for turn in turns)
        row(name, p50, p99, f"{median(above):+.0f}", f"{above[0]:+.0f} to {above[-1]:+.0f}")


def main():
    parser = option_parser(__doc__, repeats=7)
    parser.add_argument("--only", choices=["throughput", "latency"])
    options = parser.parse_args()
    with Rig(options.data, options.examples) as rig:
        bare, usual = rig.launch("bare", command=BARE_LOOP), rig.daemon("usual")
        # Each case is a process, and how many of its messages there are to one label.
        cases = {
            "bare loop": (bare, 0),
            "daemon, no labels": (usual, 0),
            "daemon, 10% labelled": (usual, 10),
        }
        gc.freeze()  # a collection in this process would show as latency
        for subject in (bare, usual):
            subject.throughput(count=5000)  # joins the group, and warms up the broker
        print(f"{len(rig.train):,} examples; {os.cpu_count()} cores for all processes")
        if options.only != "latency":
            # The longer the traffic is heavy, the smaller the share watched for rising topics.
            for stage in ("From the start", "After that"):
                print(f"\n{stage}\n")
                throughput(cases, options.repeats)
        if options.only != "throughput":
            saving = rig.daemon("saving", state__snapshot_events=1)
            saving.throughput(count=5000)
            cases["daemon, 10% labelled, one snapshot after another"] = saving, 10
            print(f"\nAt {RATE:,} messages a second\n")
            latency(cases, options.repeats)
            written = saving.process.metric("snapshots_total", outcome="written")
            print(f"\n{written:.0f} snapshots were written.")


if __name__ == "__main__":
    main()
