"""One rising topic, as it is kept and stored."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from knnstream.results import RisingTopic, TopicMessage

KEPT_MESSAGES, KEPT_CHARS = 100, 20_000
SERIES_STEP = 100  # Messages to a point, at first.
_SERIES_POINTS = 40
_RATE_OVER = 500  # Messages.
_COPY_OVERLAP, _MOSTLY_COPIES = 0.6, 0.7

Status = Literal["rising", "ended"]


class Topic(Struct):
    """Its messages are those that hold one of its `terms`. A clock counts the messages watched."""

    id: str
    name: str
    named_from: str  # The id of the message that the name was cut from.
    terms: list[int]  # The first is the one that started it.
    is_category: bool  # One of them is a label.
    pattern: frozenset[int]  # If it began as copies of one text, that text's terms.
    usual_rate: float
    started_at: float
    origin: int  # The clock at which `counts` starts, with a point for each `step` messages.
    step: int = SERIES_STEP
    counts: list[int] = []
    copies: int = 0
    messages: dict[str, TopicMessage] = {}  # The latest, by id.
    chars: int = 0
    seen: int = 0  # The clock, and the time, of its latest message.
    seen_at: float = 0.0
    ended_at: float | None = None
    adopted_as: str | None = None
    announced: Status | None = None  # The last event that Kafka has acknowledged.
    announcer: str = ""  # The replica that is sending the next, and since when.
    announcer_at: float = 0.0

    @property
    def status(self) -> Status:
        return "rising" if self.ended_at is None else "ended"

    @property
    def is_repeats(self) -> bool:
        return self.copies >= _MOSTLY_COPIES * sum(self.counts)

    def add(self, message: TopicMessage | None, terms: frozenset[int], clock: int) -> None:
        """Count a message. One that has been forgotten is None."""
        self.extend_to(clock)
        self.counts[max(0, clock - 1 - self.origin) // self.step] += 1
        self.copies += is_copy(terms, self.pattern)
        if message:
            self.drop(message.id)
            self.messages[message.id] = message
            self.chars += len(message.text) + len(message.title)
            while len(self.messages) > KEPT_MESSAGES or self.chars > KEPT_CHARS:
                self.drop(next(iter(self.messages)))

    def drop(self, id: str) -> None:
        if message := self.messages.pop(id, None):
            self.chars -= len(message.text) + len(message.title)

    def extend_to(self, clock: int) -> None:
        while clock - self.origin > self.step * _SERIES_POINTS:
            self.counts = [sum(self.counts[at : at + 2]) for at in range(0, len(self.counts), 2)]
            self.step *= 2
        self.counts += [0] * (-((self.origin - clock) // self.step) - len(self.counts))

    def recent_rate(self, clock: int) -> float:
        self.extend_to(clock)
        first = max(0, clock - _RATE_OVER - self.origin) // self.step
        return sum(self.counts[first:]) / max(1, clock - self.origin - first * self.step)

    def view(self, clock: int, resolve: Callable[[str], str] = str) -> RisingTopic:
        """`resolve` gives the present name of a label."""
        size, points = sum(self.counts), max(1, _RATE_OVER // self.step)
        if self.ended_at is None:
            rate = self.recent_rate(clock)
            series = [count / self.step for count in self.counts[:-1]]
            # The last point is not full yet, so it is given the rate of the latest step's worth.
            missing = self.origin + len(self.counts) * self.step - clock
            series.append((self.counts[-1] + missing * (series or [0])[-1]) / self.step)
        else:
            series = [count / self.step for count in self.counts]
            rate = max(sum(series[at : at + points]) for at in range(len(series))) / points
        given = Counter(message.label for message in self.messages.values())
        labels = Counter[str]()
        for label in filter(None, given):
            labels[resolve(label)] += given[label]
        return RisingTopic(
            id=self.id,
            name=self.name,
            status=self.status,
            repeats=self.is_repeats,
            size=size,
            rate=round(rate, 5),
            usual_rate=round(self.usual_rate, 5),
            labels=dict(labels.most_common()),
            series=[round(each, 5) for each in series],
            started_at=self.started_at,
            ended_at=self.ended_at,
            adopted_as=self.adopted_as and resolve(self.adopted_as),
            messages=list(self.messages.values()),
        )


def is_copy(terms: frozenset[int], pattern: frozenset[int]) -> bool:
    """Whether a message is the pattern's text, but for a number or a name."""
    return bool(pattern) and len(terms & pattern) >= _COPY_OVERLAP * max(len(terms), len(pattern))
