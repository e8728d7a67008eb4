"""Run one stream past several taggers, in a single pass."""

from collections.abc import Iterable, Sequence
from itertools import islice

from knnstream.evaluation.changes import ChangeLog
from knnstream.evaluation.evaluator import Evaluator, Listener
from knnstream.evaluation.report import Run
from knnstream.evaluation.schedule import LabelSchedule
from knnstream.evaluation.taggers import Tagger
from knnstream.messages.message import Message


class Replay:
    """Call `train` any number of times, and then `run` once.

    `messages` counts those replayed. `changes` compares each later run with the first, by name.
    """

    def __init__(self, taggers: Sequence[Tagger], listener: Listener) -> None:
        self.messages = 0
        self._evaluators = [Evaluator(tagger, listener) for tagger in taggers]
        self.changes = {
            tagger.name: ChangeLog(self._evaluators[0].log, evaluator.log)
            for tagger, evaluator in zip(taggers[1:], self._evaluators[1:], strict=True)
        }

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
            baseline, *others = [evaluator.feed(batch) for evaluator in self._evaluators]
            for changes, answered in zip(self.changes.values(), others, strict=True):
                changes.note(batch, baseline, answered)
        runs = [evaluator.finish() for evaluator in self._evaluators]
        for run in runs[1:]:
            run.changes = self.changes[run.name].summary(runs[0].name)
        return runs

    def _counted(self, message: Message) -> Message:
        self.messages += 1
        return message
