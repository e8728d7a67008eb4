"""The liveness and readiness probes: alive while the loop runs, ready while it has no problem."""

import time
from collections.abc import Callable


class Health:
    def __init__(self, stall_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._stall_seconds = stall_seconds
        self._clock = clock
        self._advanced_at: float | None = None
        self._problems = frozenset({"starting"})

    def advance(self) -> None:
        self._advanced_at = self._clock()

    def set_problem(self, name: str, present: bool) -> None:
        # Replaced, not changed, because the probes read it on another thread.
        self._problems = self._problems | {name} if present else self._problems - {name}

    def seconds_since_advance(self) -> float:
        """Zero until the loop starts: loading a large state is no reason to be restarted."""
        return 0.0 if self._advanced_at is None else self._clock() - self._advanced_at

    def why_not_alive(self) -> list[str]:
        return ["stalled"] if self.seconds_since_advance() > self._stall_seconds else []

    def why_not_ready(self) -> list[str]:
        return self.why_not_alive() + sorted(self._problems)
