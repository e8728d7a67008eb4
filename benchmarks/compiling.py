"""The time of a first use on a new machine, beside that of an earlier checkout.

    python -m benchmarks.compiling --earlier CHECKOUT [--repeats 3]

Each turn is a new process with an empty cache of kernels. Each time is a median.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.support.corpora import header, row
from benchmarks.support.timing import medians

# All that the daemon does to a model, in calls that every version has.
FIRST_USE = """
from knnstream import Classifier

classifier = Classifier()
classifier.learn_many(["退款什么时候到账", "快递三天没有更新"], ["退款", "物流"], ["a", "b"])
classifier.observe_one("量子纠缠实验")
classifier.forget("a")
"""


def first_use(checkout):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-P", "-c", FIRST_USE]
        subprocess.run(command, env=environment, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--earlier", type=Path, required=True, help="the other checkout")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"earlier": options.earlier, "this": Path(__file__).parents[1]}
    works = {name: partial(first_use, checkout) for name, checkout in checkouts.items()}
    times = medians(works, options.repeats)
    header("version", "seconds")
    for name, seconds in times.items():
        row(name, seconds)
    row("ratio", f"{times['this'] / times['earlier']:.2f}")


if __name__ == "__main__":
    main()
