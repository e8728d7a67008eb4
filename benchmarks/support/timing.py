"""Timing on a noisy machine: interleave the contenders and take each one's median."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping

REPEATS = 5


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(works: Mapping[str, Callable[[], object]], repeats: int = REPEATS) -> dict[str, float]:
    rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in works}
