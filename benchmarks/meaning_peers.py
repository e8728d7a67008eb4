"""Beside other classifiers with the same sentence encoder, at ten examples a category.

    python -m benchmarks.meaning_peers DATA --setfit PYTHON --adaptive PYTHON

Each PYTHON is that of an environment with `pip install setfit` or
`pip install adaptive-classifier`. Without it the peer is left out.
"""

import argparse
import json
import random
import subprocess
from collections import Counter
from pathlib import Path

from benchmarks.support import encoder_peers
from benchmarks.support.corpora import Data, header, row
from benchmarks.support.encoder_peers import Knnstream, Logistic, measure

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EXAMPLES, TEST_ROWS, LATER_LABELS = 10, 1000, 5


def task(data: Data, corpus: str) -> dict[str, list[tuple[str, str]]]:
    train, test = ([(each.text, each.labels[0]) for each in part] for part in data.split(corpus))
    seen: Counter[str] = Counter()
    first, rest = [], []
    for text, label in train:
        seen[label] += 1
        (first if seen[label] <= EXAMPLES else rest).append((text, label))
    sample = random.Random(0).sample
    return {"train": first, "test": sample(test, TEST_ROWS), "later": sample(rest, LATER_LABELS)}


def elsewhere(python: Path, peer: str, work: dict) -> dict[str, float]:
    command = [python, "-P", encoder_peers.__file__, peer, MODEL]
    return json.loads(subprocess.check_output(command, input=json.dumps(work).encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--corpus", default="thucnews-titles")
    parser.add_argument("--setfit", type=Path, metavar="PYTHON")
    parser.add_argument("--adaptive", type=Path, metavar="PYTHON")
    options = parser.parse_args()
    work = task(Data(options.data, dev=False), options.corpus)

    def show(name: str, figures: dict[str, float]) -> None:
        times = (f"{figures[key] * 1000:,.1f} ms" for key in ("label", "tag"))
        row(name, figures["accuracy"], f"{figures['fit']:.1f} s", *times)

    header(options.corpus, "accuracy", "first training", "one more label", "a message")
    show("knnstream", measure(Knnstream(MODEL), **work))
    show("logistic regression", measure(Logistic(MODEL), **work))
    if options.adaptive:
        show("adaptive-classifier", elsewhere(options.adaptive, "Adaptive", work))
    if options.setfit:
        show("SetFit", elsewhere(options.setfit, "SetFit", work))


if __name__ == "__main__":
    main()
