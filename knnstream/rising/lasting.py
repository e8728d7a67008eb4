"""Add up the evidence that a label stays frequent from one window to the next."""

from collections import deque

from knnstream.rising.rates import WINDOW, Hit

_TOLL = 2.0  # Of surprise, for each earlier window: adding up gives chance more ways to succeed.


class LastingLabels:
    """A small category that comes five times as often is not yet alarming within one window."""

    def __init__(self) -> None:
        self._hits: deque[Hit] = deque()  # Those that share messages with the present window.
        self._earlier: dict[int, Hit] = {}  # Each label's latest hit before those.

    def strengthened(self, hit: Hit) -> Hit:
        """Give it every hit of a label, in order."""
        while self._hits and self._hits[0].position <= hit.position - WINDOW:
            passed = self._hits.popleft()
            self._earlier[passed.term] = passed
        if earlier := self._earlier.get(hit.term):
            if earlier.position > hit.position - 1.5 * WINDOW:
                hit = hit._replace(surprise=hit.surprise + earlier.surprise - _TOLL)
            else:
                del self._earlier[hit.term]
        self._hits.append(hit)
        return hit
