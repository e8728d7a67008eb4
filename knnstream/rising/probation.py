"""Check that a baseline which came from elsewhere fits the traffic."""

from collections.abc import Sequence

import numpy as np

from knnstream.rising.rates import TermRates

_MESSAGES = 1500  # It lasts this long, or until the traffic outweighs the baseline.
_ENOUGH = 30  # Messages to judge by.
_MISFIT = 2.5  # A mean of squared z-scores, which is 1 for a fair sample.


class Probation:
    """Examples need not be like the traffic, nor one partition like another.

    If they are not, every second word seems to rise. So before a topic is announced, the messages
    outside it must hold the common words about as often as the baseline says.
    """

    def __init__(self, rates: TermRates) -> None:
        self._size = rates.usual_messages
        self.span = range(rates.window.stop, rates.window.stop + int(min(_MESSAGES, self._size)))
        self._rates = rates
        self._terms, self._shares = rates.commonest()

    def is_failed_by(self, positions: Sequence[int]) -> bool:
        positions = [each for each in positions if each in self.span]
        judged = self._shares * len(positions) >= 2
        if len(positions) < _ENOUGH or not judged.any():
            return False
        shares = self._shares[judged]
        errors = self._rates.occurrences(self._terms[judged], positions) - shares * len(positions)
        variances = len(positions) * shares * (1.01 - shares) * (1 + len(positions) / self._size)
        squares = errors**2 / variances
        return bool(np.minimum(squares, 9).mean() > _MISFIT)
