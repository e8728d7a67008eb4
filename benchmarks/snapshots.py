"""A snapshot's size and load time beside those of an earlier checkout, and the pause it causes.

    python -m benchmarks.snapshots DATA --earlier CHECKOUT [--repeats 5]

Both versions learn weibo-hot-stream's train, each in a process of its own, and then take turns
at loading what they saved. Each time is a median.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.support.corpora import header, row
from benchmarks.support.timing import seconds
from knnstream import Classifier
from knnstream.model.saved import reserve_memory

# It uses only what every version has. Each line of input asks for the time of one load.
LOADER = """
import gc, gzip, json, sys, time
from knnstream import Classifier

corpus, path = sys.argv[1:]
rows = [json.loads(line) for line in gzip.open(corpus)]
classifier = Classifier()
classifier.learn_many(*([row[field] for row in rows] for field in ("text", "label", "id")))
classifier.save(path)
del rows
for _ in sys.stdin:
    del classifier
    gc.collect()
    started = time.perf_counter()
    classifier = Classifier.load(path)
    print(time.perf_counter() - started, flush=True)
"""


def start_loader(checkout, corpus, path):
    return subprocess.Popen(
        [sys.executable, "-P", "-c", LOADER, corpus, path],
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def load_seconds(loader):
    print(file=loader.stdin, flush=True)
    return float(loader.stdout.readline())


def pause_seconds(model):
    return seconds(partial(model.saved, reserve_memory(model.saved_size())))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--earlier", type=Path, required=True, help="the other checkout")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    corpus = options.data / "weibo-hot-stream/train.jsonl.gz"
    checkouts = {"earlier": options.earlier, "this": Path(__file__).parents[1]}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        paths = [Path(folder, name) for name in checkouts]
        loaders = [
            processes.enter_context(start_loader(checkouts[path.name], corpus, path))
            for path in paths
        ]
        _, *rounds = [[*map(load_seconds, loaders)] for _ in range(1 + options.repeats)]
        loads = [median(times) for times in zip(*rounds, strict=True)]
        sizes = [path.stat().st_size / 1e6 for path in paths]
        model = Classifier.load(paths[1]).model
    header("version", "snapshot, MB", "load, s")
    for name, size, load in zip(checkouts, sizes, loads, strict=True):
        row(name, size, f"{load:.2f}")
    row("ratio", f"{sizes[1] / sizes[0]:.2f}", f"{loads[1] / loads[0]:.2f}")
    pause = median(pause_seconds(model) for _ in range(options.repeats))
    print(f"\nCopying {len(model.examples):,} examples for a snapshot takes {1e3 * pause:.0f} ms.")


if __name__ == "__main__":
    main()
