"""What the benchmarks share: the command line, the corpora and their Markdown tables.

The data folder holds a folder for each corpus, with `train.jsonl.gz` and `test.jsonl.gz` (or one
`stream.jsonl.gz`) in the input format of docs/messages.md.
"""

import argparse
import functools
import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from knnstream import Classifier, Result
from knnstream.events import Learn

SINGLE_LABEL = (
    "thucnews-titles",
    "sogou-reduced",
    "fudan7",
    "products-zh",
    "weibo-hot-stream",
    "clinc150",
    "banking77",
)
_CUT_ROWS, _CUT_CHARACTERS = 25_000, 2_000_000


@dataclass(frozen=True)
class Data:
    folder: Path
    dev: bool
    is_cut: bool = False  # Whether a large corpus gives only a part, to save time.

    def split(self, corpus: str) -> tuple[list[Learn], list[Learn]]:
        """Train and test. For choosing defaults, the last fifth of train stands in for test."""
        train = self.read(corpus, "train")
        if self.dev:
            cut = len(train) * 4 // 5
            train, test = train[:cut], train[cut:]
        else:
            test = self.read(corpus, "test")
        if self.is_cut:
            length = sum(len(each.text) for each in train) // len(train)
            most = min(_CUT_ROWS, _CUT_CHARACTERS // length)
            return train[-most:], test[: min(most, _CUT_ROWS // 5)]
        return train, test

    def read(self, corpus: str, part: str) -> list[Learn]:
        return _read(self.folder / corpus / f"{part}.jsonl.gz")


@functools.lru_cache(maxsize=8)
def _read(path: Path) -> list[Learn]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        rows = map(json.loads, lines)
        return [Learn(r["id"], r["text"], tuple(r.get("labels") or [r.get("label")])) for r in rows]


def main(description: str | None, parts: Sequence[Callable[[Data], None]]) -> None:
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--dev", action="store_true", help="score on a split of train")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    for part in parts:
        if part.__name__ in options.only:
            print(f"\n{part.__doc__}\n")
            part(Data(options.data, options.dev))


def texts(rows: Iterable[Learn]) -> list[str]:
    return [row.text for row in rows]


def first_of_each(count: int, rows: Sequence[Learn]) -> list[Learn]:
    """The first `count` rows of each category."""
    seen = Counter[tuple[str, ...]]()
    return [each for each in rows if seen.update([each.labels]) or seen[each.labels] <= count]


def taught(rows: Sequence[Learn], **settings: Any) -> Classifier:
    return teach(Classifier(**settings), rows)


def teach(classifier: Classifier, rows: Sequence[Learn]) -> Classifier:
    classifier.learn_many(texts(rows), [row.labels for row in rows], [row.id for row in rows])
    return classifier


def best_is_right(results: Sequence[Result], rows: Sequence[Learn]) -> list[bool]:
    pairs = zip(results, rows, strict=True)
    return [bool(each.candidates) and each.candidates[0].label in row.labels for each, row in pairs]


def accuracy(classifier: Classifier, rows: Sequence[Learn]) -> float:
    return percent(best_is_right(classifier.tag_many(texts(rows)), rows))


def calibration_error(results: Sequence[Result], rows: Sequence[Learn]) -> float:
    """ECE: the mean gap between the best candidate's confidence and its accuracy, in 15 bins."""
    sure = np.array([each.candidates[0].confidence if each.candidates else 0 for each in results])
    bins = np.minimum(sure * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, sure - best_is_right(results, rows))).sum() / len(rows))


def percent(flags: Sequence[bool]) -> float:
    return 100 * sum(flags) / len(flags)


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    shown = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(shown) + " |", flush=True)
