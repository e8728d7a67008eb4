"""A batch is cut inside a record of many rows, and each of its labels is still learned once."""

import itertools

import pytest

from knnstream.errors import TryLater
from knnstream.model.model import Model
from knnstream.pipeline import Gap, Pipeline, Span
from knnstream.state.journal import ScratchJournal
from knnstream.state.replica import Replica
from tests.topics.records import PARTITION, Reader, Record, canal, encoded, row

TEXTS = ["退款什么时候到账", "快递三天没有更新", "登录收不到验证码", "发票抬头写错了"]
RESERVED = "new-3fa2c1"  # A refused label cuts the batch, and so does a forget after a text.


def rows(labels, first=0):
    return [row(str(first + n), TEXTS[n % 4], label) for n, label in enumerate(labels)]


RECORDS = [
    canal("INSERT", rows(["a", None, RESERVED, "b", None, RESERVED, "c"])),
    canal("UPDATE", rows([None, RESERVED, None, "d"]), [{"label": "old"}] * 4),
    canal("UPDATE", rows(["e", None, "f"], 10), [{"id": "3"}, {"id": "4"}, {"id": "6"}]),
    canal("DELETE", rows([None], 10)),
]


class FailingJournal(ScratchJournal):
    """Fails before the write of this number."""

    def __init__(self, model, failing_write=None):
        super().__init__(model)
        self._writes, self._failing_write = itertools.count(), failing_write

    def exchange(self, position, entry, expected):
        if entry and next(self._writes) == self._failing_write:
            raise TryLater("killed")
        return super().exchange(position, entry, expected)


def process(replica, start, end):
    records = [Record(encoded(RECORDS[n]), offset=n) for n in range(start, end)]
    messages = [m for _, m in Reader(envelope="canal").parser.parse(records, PARTITION)]
    return Pipeline(replica).process(messages, {PARTITION: Span(start, end, has_rows=True)})


def test_a_failure_at_any_write_changes_nothing():
    undisturbed = Replica(FailingJournal(Model()))
    assert len(process(undisturbed, 0, 4).refused) == 3
    assert (list(undisturbed.model.examples), undisturbed.model.version) == (["12"], 12)

    for failing_write in itertools.count():
        replica = Replica(FailingJournal(Model(), failing_write))
        try:
            process(replica, 0, 4)
        except TryLater:
            for offset in range(4):  # read again, and in other batches
                process(replica, offset, offset + 1)
        else:
            break
        assert replica.model.version == 12
        assert replica.model.examples == undisturbed.model.examples
    assert failing_write > len(RECORDS)


def test_losing_the_first_rows_of_a_record_is_noticed():
    class ForgetfulJournal(ScratchJournal):
        def exchange(self, position, entry, expected):
            if entry and any(event.id == "3" for event in entry.events) and self._marks:
                self._marks = {}
                return super().exchange(position, None, expected)
            return super().exchange(position, entry, expected)

    with pytest.raises(Gap):
        process(Replica(ForgetfulJournal(Model())), 0, 1)
