"""Note the topics that a daemon would have announced as rising."""

from collections.abc import Sequence

from knnstream.evaluation.report import Rise
from knnstream.evaluation.schedule import ReplayStep
from knnstream.model.model import Model
from knnstream.pipeline import Outcome
from knnstream.rising.feeding import new_watch, observe

SAMPLES = 5


class RiseLog:
    """Make it once the model is trained. A replay has no clock, so every message is watched."""

    def __init__(self, model: Model, min_messages: int) -> None:
        self.rises: list[Rise] = []
        self._watch = new_watch(model, min_messages)

    def note(self, steps: Sequence[ReplayStep], outcome: Outcome) -> None:
        messages = [step.message for step in steps]
        traffic = [position for position, step in enumerate(steps) if not step.silent]
        for position, topic in observe(self._watch, messages, outcome, 0.0, traffic):
            rise = Rise(
                at=steps[position].read,
                id=topic.id,
                name=topic.name,
                repeats=topic.repeats,
                rate=topic.rate,
                usual_rate=topic.usual_rate,
                labels=topic.labels,
                ids=[message.id for message in topic.messages],
                samples=[message.text or message.title for message in topic.messages[-SAMPLES:]],
            )
            self.rises.append(rise)
