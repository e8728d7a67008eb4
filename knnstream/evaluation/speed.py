"""How long a tagger took."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from knnstream.evaluation.report import Percentiles, Speed

Activity = Literal["training", "batch", "one message"]


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[Activity, list[float]] = defaultdict(list)
        self._messages: dict[Activity, list[int]] = defaultdict(list)

    @contextmanager
    def timing(self, activity: Activity, messages: int = 1) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[activity].append(time.perf_counter() - started)
        self._messages[activity].append(messages)

    def speed(self, tagged: int, comparisons: int, encoded: int | None) -> Speed:
        seconds = sum(self._seconds["batch"])
        return Speed(
            seconds=seconds,
            train_seconds=sum(self._seconds["training"]) or None,
            messages_per_second=tagged / seconds if tagged else None,
            latency_ms=self._percentiles("one message"),
            batch_latency_ms=self._percentiles("batch"),
            comparisons_per_message=comparisons / tagged if comparisons and tagged else None,
            encoded_share=encoded / tagged if encoded is not None and tagged else None,
        )

    def _percentiles(self, activity: Activity) -> Percentiles | None:
        seconds, weights = self._seconds[activity], self._messages[activity]
        if not seconds:
            return None
        points = np.percentile(seconds, [50, 90, 99, 100], weights=weights, method="inverted_cdf")
        return Percentiles(*(points * 1000).tolist())
