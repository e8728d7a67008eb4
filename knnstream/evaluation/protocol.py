"""Which labels the tagger gets, and when. Every label counts for scoring, given or not."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import Document, Forget, Learn, Teaching
from knnstream.messages import Message


class Step(Struct, gc=False):
    """The `message` that the tagger gets, and the `truth` that the stream held at this point.

    A `silent` message is tagged only to be scored: the daemon would give no result for it.
    """

    message: Message
    truth: Teaching | None = None
    silent: bool = False


@dataclass(frozen=True)
class Protocol:
    """Test-then-train, where a share of the labels arrives, so many messages late."""

    label_rate: float = 1.0
    label_delay: int = 0

    def __str__(self) -> str:
        if not self.label_rate:
            return "labels are only scored"
        rate = f", {self.label_rate * 100:g}% of labels" if self.label_rate < 1 else ""
        delay = f", labels {self.label_delay:,} messages late" if self.label_delay else ""
        return f"test-then-train{rate}{delay}"

    def steps(self, messages: Iterable[Message]) -> Iterator[Step]:
        """Labels that are still on their way when the stream ends are never taught."""
        waiting: deque[tuple[int, Message]] = deque()
        tagged: set[str] = set()
        for number, message in enumerate(messages):
            document, teaching = message.document, message.teaching
            if document:
                tagged.add(document.id)
            if teaching is None:
                yield Step(message)
            elif not self._arrives(teaching):
                yield Step(replace(message, teaching=None), teaching)
            elif self.label_delay:
                waiting.append((number + self.label_delay, replace(message, document=None)))
                yield Step(replace(message, teaching=None), teaching)
            elif isinstance(teaching, Learn) and teaching.id not in tagged:
                # Feedback on a message that this stream never held is a test all the same.
                document = Document(teaching.id, teaching.text, teaching.title)
                yield Step(replace(message, document=document), teaching, silent=True)
            else:
                yield Step(message, teaching)
            while waiting and waiting[0][0] <= number:
                yield Step(waiting.popleft()[1])

    def _arrives(self, teaching: Teaching) -> bool:
        """The id decides, so that runs agree and a correction shares the fate of its label."""
        if self.label_rate in (0, 1):
            return self.label_rate == 1
        if isinstance(teaching, Forget):
            return True
        draw = hashlib.blake2b(teaching.id.encode(), digest_size=4, person=b"label-rate").digest()
        return int.from_bytes(draw) < self.label_rate * 2**32
