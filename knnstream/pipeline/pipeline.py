"""Takes a batch through the pipeline: plans a sub-batch, runs it, and so on to the end."""

from collections.abc import Sequence

from knnstream.errors import IndexMissing
from knnstream.messages.message import Message
from knnstream.pipeline.labels_by_id import recall_texts
from knnstream.pipeline.marks import Spans, split_spans
from knnstream.pipeline.outcome import Outcome
from knnstream.pipeline.plan import plan_sub_batch
from knnstream.pipeline.run import SubBatchRun
from knnstream.state.replica import Replica
from knnstream.state.text_memory import TextMemory


class Pipeline:
    """Tags and learns batches on a replica.

    With a `memory`, it keeps the latest texts there, and a label with only an id teaches its text.

    >>> from knnstream.messages.parser import Parser
    >>> from knnstream.model.model import Model
    >>> rows = [{"text": "退款什么时候到账", "label": "售后/退款"}, {"text": "退款什么时候到账"}]
    >>> pipeline = Pipeline(Replica.scratch(Model()))
    >>> outcome = pipeline.process([Parser().parse_fields(row) for row in rows])
    >>> [result.label for result in outcome.results]
    [None, '售后/退款']
    """

    def __init__(
        self, replica: Replica, *, explain: bool = False, memory: TextMemory | None = None
    ) -> None:
        self.replica = replica
        self._explain = explain
        self._memory = memory

    def process(self, messages: Sequence[Message], spans: Spans | None = None) -> Outcome:
        """Tag and learn a batch. After TryLater, processing it again is safe if it has spans.

        `spans` covers every partition that was read, records that did not parse included.
        """
        replica, outcome = self.replica, Outcome([None] * len(messages))
        journal_seconds = replica.journal_seconds
        replica.catch_up()  # So that a correction made anywhere holds for the next message.
        if spans and not replica.model.has_engine:  # Building it here would hold the partitions up.
            raise IndexMissing
        if self._memory is not None:
            messages = recall_texts(messages, self._memory)

        start, rest = 0, spans or {}
        while True:
            plan = plan_sub_batch(replica.model, messages, start)
            is_last = plan.stop == len(messages)
            own, rest = (rest, {}) if is_last else split_spans(rest, messages, start, plan.stop)
            outcome.refused |= plan.refused
            SubBatchRun(replica, messages, plan, own, outcome, self._explain).run()
            if is_last:
                break
            start = plan.stop

        outcome.births = replica.take_births()
        outcome.seconds["journal"] = replica.journal_seconds - journal_seconds
        return outcome
