"""The metrics of rising topics. A topic is known by its id here, since its name is users' text."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from knnstream.rising.topics import Topics

TOPICS_SHOWN = 10
EVENTS = ("topic_rising", "topic_ended")


class RisingMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"knnstream_rising_{name}", text, labels, registry=registry)

        self._topics = gauge("topics", "Topics that are rising, in the whole group.", "repeats")
        self._rate = gauge("topic_rate", "A topic's share of the latest messages.", "topic")
        self._usual = gauge("topic_usual_rate", "Its share before it rose.", "topic")
        self._watched = gauge("watched_share", "The share of messages that this replica watches.")
        events = Counter(
            "knnstream_rising_events_total",
            "Events that this replica has announced.",
            ["event"],
            registry=registry,
        )
        self.events = {event: events.labels(event) for event in EVENTS}
        self._shown: set[str] = set()
        self.show(Topics(), watched_share=0)

    def show(self, topics: Topics, watched_share: float) -> None:
        rising = topics.rising
        repeats = sum(topic.is_repeats for topic in rising.values())
        self._topics.labels("true").set(repeats)
        self._topics.labels("false").set(len(rising) - repeats)
        self._watched.set(watched_share)
        rates = {id: topic.recent_rate(topics.clock) for id, topic in rising.items()}
        largest = set(sorted(rates, key=rates.__getitem__, reverse=True)[:TOPICS_SHOWN])
        for id in self._shown - largest:
            self._rate.remove(id)
            self._usual.remove(id)
        for id in largest:
            self._rate.labels(id).set(rates[id])
            self._usual.labels(id).set(rising[id].usual_rate)
        self._shown = largest
