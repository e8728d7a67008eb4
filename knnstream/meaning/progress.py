"""Lets a caller watch the encoding that happens anywhere below it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Takes how many texts of one call to the encoder are done, and how many it has.
Report = Callable[[int, int], None]

_report: ContextVar[Report] = ContextVar("report", default=lambda done, total: None)


@contextmanager
def reporting_progress(report: Report) -> Iterator[None]:
    """Calls `report(done, total)` for each text that this thread has encoded within the block."""
    token = _report.set(report)
    try:
        yield
    finally:
        _report.reset(token)


def report_progress(done: int, total: int) -> None:
    _report.get()(done, total)
