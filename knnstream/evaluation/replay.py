"""Run one stream past several taggers, in a single pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from knnstream.evaluation.protocol import Protocol, Step
from knnstream.evaluation.report import Run
from knnstream.evaluation.taggers import Tagger
from knnstream.evaluation.trial import Trial
from knnstream.messages import Message
from knnstream.pipeline import Outcome

# Is told what became of each batch, under the name of its tagger.
Listener = Callable[[str, Sequence[Step], Outcome], None]


class Replay:
    """Call `train` any number of times, and then `run` once."""

    def __init__(self, taggers: Sequence[Tagger], listener: Listener) -> None:
        self.messages = 0
        self._trials = [Trial(tagger) for tagger in taggers]
        self._listener = listener

    def train(self, messages: Sequence[Message]) -> None:
        """Learn from messages that carry no document to tag."""
        steps = [Step(message) for message in messages]
        for trial in self._trials:
            self._listener(trial.tagger.name, steps, trial.train(messages))

    def run(self, messages: Iterable[Message], protocol: Protocol, batch_size: int) -> list[Run]:
        for trial in self._trials:
            trial.start()
        for steps in _batches(protocol.steps(self._counted(messages)), batch_size):
            for trial in self._trials:
                self._listener(trial.tagger.name, steps, trial.feed(steps))
        return [trial.finish() for trial in self._trials]

    def _counted(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            self.messages += 1
            yield message


def _batches(steps: Iterator[Step], largest: int) -> Iterator[list[Step]]:
    """Batches start small, so that the curves of a short stream have points too."""
    taken = 0
    while batch := list(islice(steps, min(largest, 10 + taken // 20))):
        taken += len(batch)
        yield batch
