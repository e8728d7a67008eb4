"""Time `knnstream replay` against the library's own test-then-train loop on weibo-hot-stream.

The command is timed whole: start-up, reading the files, scoring and writing both reports. The
library is timed on rows that are in memory already, with its kernels loaded.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from knnstream import Classifier
from knnstream.model.model import warm_up


class Timing(NamedTuple):
    wall: float
    cpu: float
    accuracy: float


def time_library(rows: list[dict[str, str]]) -> Timing:
    wall, cpu = time.perf_counter(), time.process_time()
    classifier = Classifier()
    right = 0
    for row in rows:
        candidates = classifier.tag_one(row["text"]).candidates
        right += bool(candidates) and candidates[0].label == row["label"]
        classifier.learn_one(row["text"], row["label"], id=row["id"])
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, right / len(rows))


def time_command(stream: Path) -> Timing:
    report = stream.with_name("report.json")
    command = [sys.executable, "-m", "knnstream_daemon", "replay", str(stream)]
    command += ["--json", str(report), "--html", str(report.with_suffix(".html"))]
    before, wall = os.times(), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - wall, os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return Timing(wall, cpu, json.loads(report.read_bytes())["runs"][0]["scores"]["accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--rows", type=int, help="take only the start of the stream")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    corpus = options.data / "weibo-hot-stream"
    with gzip.open(corpus / "train.jsonl.gz") as train, gzip.open(corpus / "test.jsonl.gz") as test:
        lines = list(islice(chain(train, test), options.rows))
    rows = [json.loads(line) for line in lines]
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        stream = Path(folder, "stream.jsonl.gz")
        stream.write_bytes(gzip.compress(b"".join(lines)))
        pairs = [(time_library(rows), time_command(stream)) for _ in range(options.repeats)]

    print(f"{len(rows):,} messages, median of {options.repeats} interleaved runs\n")
    print("| | library | replay | ratio |\n| --- | --- | --- | --- |")
    for column, title in enumerate(("wall time, s", "CPU time, s")):
        library, command = (statistics.median(p[side][column] for p in pairs) for side in (0, 1))
        ratio = statistics.median(pair[1][column] / pair[0][column] for pair in pairs)
        print(f"| {title} | {library:.1f} | {command:.1f} | {ratio:.2f} |")
    print(f"| accuracy | {pairs[0][0].accuracy:.2%} | {pairs[0][1].accuracy:.2%} | |")


if __name__ == "__main__":
    main()
