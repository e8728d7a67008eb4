"""What lets several processes watch one stream: changes that can be redone, and a fair sample."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from knnstream.rising.topics import Occurrence, SavedTopics, Surge, Topic, Topics

HOURLY_MESSAGES = 30_000


class DraftTopics(Topics):
    """A copy of the shared topics, with changes of its own that it can redo on a newer copy."""

    def __init__(self, saved: SavedTopics, patience: float) -> None:
        super().__init__(saved, patience)
        self.has_new_topic = False  # A topic has started since `mark_stored`.
        self._changes: list[Callable[[Topics], object]] = []

    def rebased_on(self, saved: SavedTopics) -> "DraftTopics":
        newer = DraftTopics(saved, self._patience)
        for change in self._changes:
            change(newer)
        return newer

    def mark_stored(self) -> None:
        """Drop the pending changes, once the store has them."""
        self.has_new_topic, self._changes = False, []

    def advance(self, messages: int, now: float) -> None:
        if messages:
            self._changes.append(lambda topics: topics.advance(messages, now))
        super().advance(messages, now)

    def restart_quiet_time(self, now: float) -> None:
        self._changes.append(lambda topics: topics.restart_quiet_time(now))
        super().restart_quiet_time(now)

    def see(self, occurrence: Occurrence, raised: Sequence[int], now: float) -> None:
        self._changes.append(lambda topics: topics.see(occurrence, raised, now))
        super().see(occurrence, raised, now)

    def absorb(self, surge: Surge, now: float) -> bool:
        if absorbed := super().absorb(surge, now):
            self._changes.append(lambda topics: topics.absorb(surge, now))
        return absorbed

    def start(self, surge: Surge, now: float) -> Topic | None:
        # Another process may have started the same topic meanwhile.
        self._changes.append(lambda topics: topics.absorb(surge, now) or topics.start(surge, now))
        self.has_new_topic = True
        return super().start(surge, now)


class Sampler:
    """Picks all messages up to about `HOURLY_MESSAGES` an hour, and a random share of any more.

    So at 5,000 a second the window is a minute long, not a tenth of a second, and chance raises
    no more alarms in an hour than it does at 8 a second.
    """

    def __init__(self, load: float = 0.0, at: float = 0.0) -> None:
        self.load, self.at = load, at  # A count of messages that decays over an hour, as of `at`.
        self._random = np.random.default_rng()

    @property
    def share(self) -> float:
        return HOURLY_MESSAGES / max(self.load, HOURLY_MESSAGES)

    def pick(self, positions: Sequence[int], now: float) -> Sequence[int]:
        self.load = self.load * math.exp(min(0.0, self.at - now) / 3600) + len(positions)
        self.at = now
        if self.share == 1:
            return positions
        picked = np.flatnonzero(self._random.random(len(positions)) < self.share)
        return [positions[each] for each in picked.tolist()]
