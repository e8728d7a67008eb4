"""Timing on a noisy machine: interleave the contenders and take each one's median."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

REPEATS = 5
Clock = Callable[[], float]


def seconds(work: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    gc.collect()
    start = clock()
    work()
    return clock() - start


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def medians(
    works: Mapping[str, Callable[[], object]],
    repeats: int = REPEATS,
    clock: Clock = time.perf_counter,
) -> dict[str, float]:
    rounds = [{name: seconds(work, clock) for name, work in works.items()} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in works}
