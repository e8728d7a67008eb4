"""Messages in, results out: the steps of a batch that every command shares.

1. Check the teaching messages, and cut the batch into parts wherever order would matter.
2. Append a part's teaching events as one entry, moving the partitions' taught marks.
3. Walk the part, tagging each message just before its own event is applied.
4. Append its novel texts, moving the observed marks, and place them in their clusters.

Step 1 is here and the others are in `part.py`. How a stream is divided into batches changes
no result.
"""

from collections.abc import Mapping, Sequence

from knnstream.messages import Message
from knnstream.part import STAGES, Gap, Outcome, Outdated, Part, Span
from knnstream.replica import Replica

__all__ = ["STAGES", "Gap", "Outcome", "Outdated", "Pipeline", "Span"]


class Pipeline:
    """Tags and learns batches on a replica.

    >>> from knnstream.messages import Parser
    >>> from knnstream.model import Model
    >>> rows = [{"text": "退款什么时候到账", "label": "售后/退款"}, {"text": "退款什么时候到账"}]
    >>> pipeline = Pipeline(Replica.scratch(Model()))
    >>> outcome = pipeline.process([Parser().parse_fields(row) for row in rows])
    >>> [result.label for result in outcome.results]
    [None, '售后/退款']
    """

    def __init__(self, replica: Replica, *, explain: bool = False) -> None:
        self.replica = replica
        self._explain = explain

    def process(
        self, messages: Sequence[Message], spans: Mapping[str, Span] | None = None
    ) -> Outcome:
        """Tag and learn a batch. After TryLater, processing it again is safe if it has spans.

        `spans` covers every partition that was read, records that did not parse included.
        """
        replica, outcome = self.replica, Outcome([None] * len(messages))
        journal_seconds = replica.journal_seconds
        replica.catch_up()  # So that a correction made anywhere holds for the next message.

        part = Part(replica, messages, 0, spans or {}, outcome, self._explain)
        for index, message in enumerate(messages):
            if (event := message.teaching) is None:
                if message.document is not None:
                    part.unlabelled.add(message.document.id)
                continue
            if part.must_end_before(event):
                part = part.cut(index)
            if refusal := part.refusal(event):
                # What the event needs may be waiting in this part.
                part = part.cut(index)
                refusal = part.refusal(event)
            if refusal:
                outcome.refused[index] = refusal
                part.first = index + 1
            else:
                part.admit(index, event)
        part.finish()

        outcome.births = replica.take_births()
        outcome.seconds["journal"] = replica.journal_seconds - journal_seconds
        return outcome
