"""What people have checked: the model's answers on random picks, and labels that looked wrong."""

from collections.abc import Iterable, Mapping

from knnstream.model.records import SpotCheckRecord

MAX_SPOT_CHECKS = 500


class Checks:
    """Both are by an example's id, and hold only while that example stays as it is."""

    def __init__(self, spot_checks: Mapping[str, SpotCheckRecord], kept: Iterable[str]) -> None:
        self.spot_checks = dict(spot_checks)  # Oldest first.
        self.kept = dict.fromkeys(kept)  # Examples that were given the labels that they had.

    def add_spot_check(self, id: str, check: SpotCheckRecord) -> None:
        self.spot_checks[id] = check
        if len(self.spot_checks) > MAX_SPOT_CHECKS:
            del self.spot_checks[next(iter(self.spot_checks))]

    def discard(self, id: str) -> None:
        self.spot_checks.pop(id, None)
        self.kept.pop(id, None)
