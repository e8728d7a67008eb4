"""Kinds of metric that prometheus-client lacks."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class BatchHistogram(Collector):
    """Takes a batch of values at once, at a tenth of the cost of `Histogram.observe` for each."""

    def __init__(
        self, name: str, documentation: str, bounds: Sequence[float], registry: CollectorRegistry
    ) -> None:
        self._name = name
        self._documentation = documentation
        self._bounds = [*bounds, math.inf]
        self._counts = [0] * len(self._bounds)  # Cumulative, as Prometheus has them.
        self._sum = 0.0
        registry.register(self)

    def observe_all(self, values: Sequence[float]) -> None:
        ordered = sorted(values)
        # Replaced whole, since a scrape reads them on another thread.
        self._counts = [
            count + bisect_right(ordered, bound)
            for count, bound in zip(self._counts, self._bounds, strict=True)
        ]
        self._sum += sum(values)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = map(floatToGoString, self._bounds)
        buckets = list(zip(bounds, self._counts, strict=True))
        yield HistogramMetricFamily(self._name, self._documentation, buckets, self._sum)


class CappedSeries:
    """Gives the first `most` values of a label a series in each counter. The rest share one.

    The counters have the same series, so that one can be divided by another.
    """

    OTHER = "(other)"

    def __init__(self, counters: Sequence[Counter], most: int) -> None:
        self._counters = counters
        self._most = most
        self._values: set[str] = set()
        self._start(self.OTHER)

    def add(self, counter: Counter, value: str, count: int) -> None:
        if value not in self._values and len(self._values) < self._most:
            self._values.add(value)
            self._start(value)
        counter.labels(value if value in self._values else self.OTHER).inc(count)

    def _start(self, value: str) -> None:
        for counter in self._counters:
            counter.labels(value)


class RollingShare:
    """The share of true among the latest values.

    >>> latest = RollingShare(size=2)
    >>> latest.extend([False, False, True])
    >>> latest.share()
    0.5
    """

    def __init__(self, size: int, least: int = 1) -> None:
        self._least = least  # Of fewer values, the share is NaN.
        self._values: deque[bool] = deque(maxlen=size)

    def extend(self, values: Iterable[bool]) -> None:
        self._values.extend(values)

    def spread(self, true: int, count: int) -> None:
        """Add `count` values, with the true ones at even distances among them."""
        self.extend([at * true % count < true for at in range(count)] if true else [False] * count)

    def share(self) -> float:
        values = self._values.copy()  # this runs on the server's thread
        return sum(values) / len(values) if len(values) >= self._least else math.nan
