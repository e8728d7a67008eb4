"""Which labels the tagger gets, and when. Every label counts for scoring, given or not."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import Forget, Learn, Teaching
from knnstream.messages.message import Message
from knnstream.translation import Translator

# Which results people label: any, those that they see are not right, or the doubtful ones.
Feedback = Literal["all", "mistakes", "unsure"]
UNSURE_BELOW = 0.6


class ReplayStep(Struct, gc=False):
    """The `message` that the tagger gets, and the `truth` that the stream held at this point.

    A `silent` message is tagged only to be scored: the daemon would give no result for it.
    Unless `feedback` is "all", the message is a label, taught only if its result was of that kind.
    """

    message: Message
    truth: Teaching | None = None
    silent: bool = False
    feedback: Feedback = "all"
    read: int = 0  # The messages of the stream up to this one.


@dataclass(frozen=True)
class LabelSchedule:
    """Test-then-train, where a share of the labels arrives, so many messages late."""

    label_rate: float = 1.0
    label_delay: int = 0
    feedback: Feedback = "all"

    def describe(self, _: Translator) -> Iterator[str]:
        if not self.label_rate:
            yield _("labels are only scored")
            return
        yield _("test-then-train")
        if self.feedback == "mistakes":
            yield _("labels only for mistakes")
        if self.feedback == "unsure":
            yield _("labels only for unsure results")
        if self.label_rate < 1:
            yield _("{percent:g}% of labels", percent=self.label_rate * 100)
        if self.label_delay:
            yield _("labels {count} messages late", count=self.label_delay)

    def steps(self, messages: Iterable[Message]) -> Iterator[ReplayStep]:
        """Labels that are still on their way when the stream ends are never taught."""
        waiting: deque[tuple[int, Message]] = deque()
        tagged: set[str] = set()
        for number, message in enumerate(messages):
            teaching = message.teaching
            arrives = teaching is not None and self._arrives(teaching)
            if message.document:
                tagged.add(message.document.id)
            # Feedback on a message that this stream never held is a test all the same.
            silent = False
            if isinstance(teaching, Learn) and arrives and teaching.id not in tagged:
                silent = True
                document = teaching.document
                message = replace(message, document=document)
            later = arrives and (self.label_delay > 0 or self.feedback != "all")
            if later:
                waiting.append((number + self.label_delay, replace(message, document=None)))
            if teaching and (later or not arrives):
                message = replace(message, teaching=None, table_row=None)
            yield ReplayStep(message, teaching, silent, read=number + 1)
            while waiting and waiting[0][0] <= number:
                yield ReplayStep(waiting.popleft()[1], feedback=self.feedback)

    def _arrives(self, teaching: Teaching) -> bool:
        """The id decides, so that runs agree and a correction shares the fate of its label."""
        if self.label_rate in (0, 1) or isinstance(teaching, Forget):
            return self.label_rate > 0
        draw = hashlib.blake2b(teaching.id.encode(), digest_size=4, person=b"label-rate").digest()
        return int.from_bytes(draw) < self.label_rate * 2**32
