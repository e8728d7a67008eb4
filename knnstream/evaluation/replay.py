"""Run one stream past several taggers, in a single pass."""

from collections.abc import Iterable, Sequence
from itertools import islice

from knnstream.evaluation.evaluator import Evaluator, Listener
from knnstream.evaluation.report import Run
from knnstream.evaluation.schedule import LabelSchedule
from knnstream.evaluation.taggers import Tagger
from knnstream.messages.message import Message


class Replay:
    """Call `train` any number of times, and then `run` once. `messages` counts those replayed."""

    def __init__(self, taggers: Sequence[Tagger], listener: Listener) -> None:
        self.messages = 0
        self._evaluators = [Evaluator(tagger, listener) for tagger in taggers]

    def train(self, messages: Sequence[Message]) -> None:
        """Learn from messages that carry no document to tag."""
        for evaluator in self._evaluators:
            evaluator.train(messages)

    def run(self, stream: Iterable[Message], schedule: LabelSchedule, batch_size: int) -> list[Run]:
        for evaluator in self._evaluators:
            evaluator.end_training()
        steps = schedule.steps(map(self._counted, stream))
        # Batches start small, so that the curves of a short stream have points too.
        while batch := list(islice(steps, min(batch_size, 10 + self.messages // 20))):
            for evaluator in self._evaluators:
                evaluator.feed(batch)
        return [evaluator.finish() for evaluator in self._evaluators]

    def _counted(self, message: Message) -> Message:
        self.messages += 1
        return message
