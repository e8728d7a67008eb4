"""The metrics that `serve` has besides those of metrics.py. docs/metrics.md lists the same."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from knnstream_daemon.monitoring.metrics import LATENCIES


class WebMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"knnstream_{name}", text, registry=registry)

        self._requests = Counter(
            "knnstream_http_requests_total",
            "Requests answered, by route and status.",
            ["route", "status"],
            registry=registry,
        )
        self._seconds = Histogram(
            "knnstream_http_request_seconds",
            "From a request's headers to the end of its answer.",
            ["route"],
            buckets=LATENCIES,
            registry=registry,
        )
        self.requests_under_way = gauge("http_requests_under_way", "Requests not answered yet.")
        self.can_teach = gauge("can_teach", "1 while the store is available.")
        self.jobs = gauge("jobs_running", "Imports, exports and surveys under way.")
        self.review_queue = gauge("review_queue", "Messages that wait for review.")

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
