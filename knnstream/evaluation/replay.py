"""Run one stream past several taggers, in a single pass."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from knnstream import teacher
from knnstream.errors import InputError
from knnstream.evaluation.report import (
    Growth,
    Percentiles,
    Rise,
    Run,
    Speed,
    TeacherScores,
    Threshold,
)
from knnstream.evaluation.result_log import ResultLog, RunComparison, Truth
from knnstream.evaluation.schedule import UNSURE_BELOW, LabelSchedule, ReplayStep
from knnstream.evaluation.scores import score, score_discovery, score_rules
from knnstream.evaluation.taggers import MethodTagger, PipelineTagger, Tagger
from knnstream.events import FIRST, Document, Forget, Labels, Learn, Teaching, labels_by_question
from knnstream.labels import clean_labels
from knnstream.messages.fields import find
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import id_from_text
from knnstream.model.model import Model
from knnstream.pipeline import Outcome, Pipeline
from knnstream.results import Result, Status, UnknownReason
from knnstream.rising.watch import Watch, new_watch, observe
from knnstream.state.text_memory import DEFAULT_RECENT_TEXTS
from knnstream.teacher import Policy, Usage

Activity = Literal["training", "batch", "one message"]

SAMPLES = 5

MAX_GROWTH_POINTS = 200
THRESHOLDS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # Those that a replay with a teacher compares.

# Called after each batch, with the tagger's name, the steps and their outcome.
Listener = Callable[[str, Sequence[ReplayStep], Outcome], None]


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[Activity, list[float]] = defaultdict(list)
        self._messages: dict[Activity, list[int]] = defaultdict(list)

    @contextmanager
    def timing(self, activity: Activity, messages: int = 1) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[activity].append(time.perf_counter() - started)
        self._messages[activity].append(messages)

    def speed(self, tagged: int, comparisons: int, encoded: int | None) -> Speed:
        seconds = sum(self._seconds["batch"])
        return Speed(
            seconds=seconds,
            train_seconds=sum(self._seconds["training"]) or None,
            messages_per_second=tagged / seconds if tagged else None,
            latency_ms=self._percentiles("one message"),
            batch_latency_ms=self._percentiles("batch"),
            comparisons_per_message=comparisons / tagged if comparisons and tagged else None,
            encoded_share=encoded / tagged if encoded is not None and tagged else None,
        )

    def _percentiles(self, activity: Activity) -> Percentiles | None:
        seconds, weights = self._seconds[activity], self._messages[activity]
        if not seconds:
            return None
        points = np.percentile(seconds, [50, 90, 99, 100], weights=weights, method="inverted_cdf")
        return Percentiles(*(points * 1000).tolist())


class Recording(NamedTuple):
    """The field in which messages have a teacher's answers, and when to use them."""

    field: str
    policy: Policy


class RecordedTeacher:
    """Answers at once, from the message's own record. The whole stream counts as one day."""

    def __init__(self, recording: Recording, pipeline: Pipeline, question: str) -> None:
        self.field, self.policy = recording
        self._pipeline, self._model = pipeline, pipeline.model.of(question)
        self.usage, self._unplaced = Usage(), dict[bytes, bool]()
        self._unusable = self._skipped = 0
        if not teacher.has_categories(self._model):
            raise InputError("a teacher needs categories: list model.categories, or use --train")
        pipeline.discovers = question != FIRST

    def revise(self, message: Message, result: Result) -> Result:
        """The final answer. If that is the teacher's, it has been taught."""
        model, document, drawn = self._model, message.document, self.policy.draw(result.id, result)
        if not (document and drawn and teacher.needs_answer(model, message, self._unplaced)):
            return result
        is_settled, labels = teacher.earlier_answer(model, document, self._unplaced)
        if not is_settled:
            if not self.usage.calls_left(self.policy.calls_per_day):
                self._skipped += 1
                return result
            labels = self._recorded(message)
            self.usage = self.usage.plus(
                calls=1, **teacher.check(drawn, teacher.given_label(result), labels)
            )
            if not labels:
                self._unplaced[teacher.text_key(document, model.question)] = labels is not None
            self._unusable += labels is None
        if labels is None:
            return result
        teacher.learn(self._pipeline, [document], {model.question: labels}, drawn)
        return teacher.final(result, labels)

    def scores(self, thresholds: list[Threshold]) -> TeacherScores:
        usage = self.usage
        agreement = usage.agreed / usage.checked if usage.checked else None
        return TeacherScores(usage.calls, self._unusable, self._skipped, agreement, thresholds)

    def _recorded(self, message: Message) -> Labels | None:
        model, value = self._model, find(message.record or {}, self.field)
        with suppress(InputError):  # It is no label.
            values = value if isinstance(value, list) else [value]
            names = ["" if each is None else str(each) for each in values]
            cleaned = map(model.resolve, clean_labels(names, model.settings.separator))
            return teacher.accepted(
                list(cleaned), teacher.with_none(model, teacher.categories(model))
            )
        return None


class Evaluator:
    """Feeds one tagger the stream, times it, and logs what it answers."""

    def __init__(self, tagger: Tagger, listener: Listener) -> None:
        self._tagger, self._listener = tagger, listener
        self._model = (
            tagger.model.of(tagger.question) if isinstance(tagger, PipelineTagger) else None
        )
        # The model of each further question that is scored too, and its results.
        self._others = {
            name: (own, ResultLog()) for name, own in getattr(self._model, "questions", {}).items()
        }
        self.log, self._stopwatch = ResultLog(), Stopwatch()
        self._statuses: Counter[str] = Counter(dict.fromkeys(get_args(Status), 0))
        self._reasons: Counter[str] = Counter(dict.fromkeys(get_args(UnknownReason), 0))
        self._refused = self._births = self._taught = self._encoded = self._traffic = 0
        self._first_examples: dict[str, Learn] = {}
        self._first_texts: set[str] = set()
        self._growth: list[Growth] = []
        self._answered: dict[int, int] = {}
        self._watch: Watch | None = None
        self._rises: list[Rise] = []
        self._teacher: RecordedTeacher | None = None
        self._other_thresholds: list[Evaluator] = []
        # Nothing is renamed during a replay, so a label always leads to the same category.
        self._resolve = cache(self._resolved)

    def train(self, messages: Sequence[Message]) -> None:
        with self._stopwatch.timing("training"):
            outcome = self._tagger.train(messages)
        self._refused += len(outcome.refused)
        self._listener(self._tagger.name, [ReplayStep(message) for message in messages], outcome)

    def pass_traffic(self, messages: Sequence[Message]) -> None:
        if isinstance(self._tagger, PipelineTagger):
            self._tagger.process(messages)
            self._traffic += len(messages)

    def end_training(self) -> None:
        if isinstance(self._tagger, MethodTagger) and self._tagger.examples:
            with self._stopwatch.timing("training"):
                self._tagger.fit()
        if isinstance(self._tagger, PipelineTagger) and self._traffic:
            self._tagger.pipeline.catch_up_with_traffic(self._traffic)
        if isinstance(self._tagger, PipelineTagger) and self._tagger.rising_from:
            self._watch = new_watch(self._tagger.model, self._tagger.rising_from)
        self._first_examples = dict(self._tagger.examples)
        self._first_texts = {example.text for example in self._first_examples.values()}
        self._note_growth()

    def add_teacher(self, recording: Recording, thresholds: Sequence[float] = THRESHOLDS) -> None:
        """Each other threshold teaches other examples, so it gets a copy of the trained model."""
        if not isinstance(tagger := self._tagger, PipelineTagger):
            raise InputError(
                "--teacher-field is for knnstream's own classifier: leave out --method"
            )
        self._teacher = RecordedTeacher(recording, tagger.pipeline, tagger.question)
        for below in sorted({*thresholds} - {recording.policy.below}):
            model = Model.from_saved(tagger.model.saved())
            for own in model.by_question.values():
                own.encoding = tagger.model.encoding  # It remembers the latest vectors.
            other = Evaluator(
                PipelineTagger("", model, DEFAULT_RECENT_TEXTS, None, tagger.question),
                lambda *_: None,
            )
            other.end_training()
            other.add_teacher(
                Recording(recording.field, replace(recording.policy, below=below)), ()
            )
            self._other_thresholds.append(other)

    def feed(self, steps: Sequence[ReplayStep]) -> dict[int, int]:
        """Return the position in `log` of each step that got a result, by its `read`."""
        self._answered = {}
        if first := next((step.message.document for step in steps if step.message.document), None):
            with self._stopwatch.timing("one message"):
                self._tagger.tag_alone(first)
        batch: list[ReplayStep] = []
        for step in steps:
            # Feedback depends on a result, and a result on the teacher's answer to the one before.
            if step.feedback != "all" or self._teacher:
                self._process(batch)
                batch = []
            if step.feedback == "all" or self._gets_label(step):
                batch.append(step)
        self._process(batch)
        self._note_growth()
        for other in self._other_thresholds:
            other.feed(steps)
        return self._answered

    def finish(self) -> Run:
        tagger, log, tagged = self._tagger, self.log, self._statuses.total()
        settings, comparisons = msgspec.to_builtins(tagger.settings), 0
        if isinstance(tagger, MethodTagger):
            settings, comparisons = tagger.method.get_params(), tagger.comparisons
        separator, calibrated = tagger.settings.separator, self._model is not None
        encoded, discovery, rules = None, None, []
        if model := self._model:
            encoded = self._encoded if model.encoding else None
            labels = {rule.name: model.resolve(rule.label) for rule in model.answer_settings.rules}
            rules = score_rules(log, labels, separator)
        if model and model.settings.discovery.mode != "off":
            found = [category for category in model.categories() if category.kind == "discovered"]
            discovery = score_discovery(log, found, self._births)
        return Run(
            name=tagger.name,
            settings=settings,
            tagged=tagged,
            scored=sum(map(bool, log.truths)),
            taught=self._taught,
            refused=self._refused,
            taught_before=len(log.taught_before),
            statuses=dict(self._statuses),
            unknown_reasons=dict(self._reasons),
            scores=score(log, separator, multi_label=tagger.multi_label, calibrated=calibrated),
            discovery=discovery,
            rules=rules,
            rising=self._rises,
            growth=self._growth[:: -(1 + len(self._growth) // MAX_GROWTH_POINTS)][::-1],
            speed=self._stopwatch.speed(tagged, comparisons, encoded),
            teacher=self._teacher.scores(self._thresholds()) if self._teacher else None,
            questions={
                name: score(
                    its_log, separator, multi_label=own.settings.multi_label, calibrated=True
                )
                for name, (own, its_log) in self._others.items()
            },
        )

    def _thresholds(self) -> list[Threshold]:
        rows = []
        for each in (self, *self._other_thresholds):
            if asked := each._teacher:
                pairs = zip(each.log.answers, each.log.truths, strict=True)
                right = [answer.best in truth for answer, truth in pairs if truth]
                accuracy = sum(right) / len(right) if right else None
                rows.append(Threshold(asked.policy.below, asked.usage.calls, accuracy))
        return sorted(rows, key=lambda row: row.below)

    def _gets_label(self, step: ReplayStep) -> bool:
        """Whether someone who gives this kind of feedback would send the step's label."""
        event = step.message.teaching
        # A label that was taught must be open to correction, whatever its result was.
        if event is None or isinstance(event, Forget) or event.id in self._tagger.examples:
            return True
        if (position := self.log.positions.get(event.id)) is None:
            return True
        if not (truth := set(self._truth(event))):
            return True
        answer = self.log.answers[position]
        if answer.status != "known":
            return step.feedback == "unsure" or set(answer.labels) != truth
        if step.feedback == "unsure":
            is_ruled = position in self.log.rules
            return not is_ruled and self.log.confidences[position] < UNSURE_BELOW
        if self._tagger.multi_label:
            return set(answer.labels) != truth
        return answer.labels[0] not in truth

    def _process(self, steps: Sequence[ReplayStep]) -> None:
        if not steps:
            return
        with self._stopwatch.timing("batch", len(steps)):
            outcome = self._tagger.process([step.message for step in steps])
            if self._teacher and (result := outcome.results[0]):
                outcome.results[0] = self._teacher.revise(steps[0].message, result)
                self._taught += outcome.results[0].answered_by is not None
        self._births += len(outcome.births)
        self._encoded += outcome.encoded
        if self._watch:
            self._rises += _rises(self._watch, steps, outcome)
        self._refused += len(outcome.refused)
        for index, step in enumerate(steps):
            self._note(step, outcome.results[index], outcome.refused.get(index))
        self._listener(self._tagger.name, steps, outcome)

    def _note(self, step: ReplayStep, result: Result | None, refusal: BadMessage | None) -> None:
        event, document, teaching = step.truth, step.message.document, step.message.teaching
        truth = self._truth(event)
        self._taught += not (teaching is None or isinstance(teaching, Forget) or refusal)
        if result and document:
            known = self._was_taught_before(document)
            if not step.silent:
                self._answered[step.read] = len(self.log.answers)
            self.log.add(result, truth, document.text or document.title, taught_before=known)
            self._statuses[result.status] += not step.silent
            if result.reason:
                self._reasons[result.reason] += not step.silent
        # A label that came without its text teaches nothing, but it is still true.
        elif event and truth and (refusal is None or refusal.reason == "unknown_id"):
            self.log.correct(event.id, truth, event.text if isinstance(event, Learn) else "")
        for name, (own, log) in self._others.items():
            truth = tuple(dict.fromkeys(map(own.resolve, labels_by_question(event).get(name, ()))))
            if result and document:
                log.add(
                    result.of(name), truth, document.text or document.title, taught_before=known
                )
            elif event and truth:
                log.correct(event.id, truth, event.text if isinstance(event, Learn) else "")

    def _truth(self, event: Teaching | None) -> Truth:
        return self._resolve(labels_by_question(event).get(self._tagger.question, ()))

    def _was_taught_before(self, document: Document) -> bool:
        """Whether it was an example at the start. Where either has no id, the text decides."""
        if document.text not in self._first_texts:
            return False
        examples, from_text = self._first_examples, id_from_text(document.text, document.title)
        example = examples.get(document.id) or examples.get(from_text)
        return document.id == from_text or (example is not None and example.text == document.text)

    def _resolved(self, labels: Truth) -> Truth:
        return tuple(dict.fromkeys(map(self._model.resolve, labels))) if self._model else labels

    def _note_growth(self) -> None:
        if self._model:
            now, seen = self._model.counts(), len(self.log.answers)
            point = Growth(seen, now.examples, now.clusters, now.categories, now.discovered)
            self._growth.append(point)


def _rises(watch: Watch, steps: Sequence[ReplayStep], outcome: Outcome) -> Iterator[Rise]:
    """The topics that a daemon would have announced at these steps."""
    traffic = [position for position, step in enumerate(steps) if not step.silent]
    for position, topic in observe(watch, [step.message for step in steps], outcome, 0.0, traffic):
        ids = [message.id for message in topic.messages]
        samples = [message.text or message.title for message in topic.messages[-SAMPLES:]]
        facts = topic.id, topic.name, topic.repeats, topic.rate, topic.usual_rate, topic.labels
        yield Rise(steps[position].read, *facts, ids, samples)


class Replay:
    """Call `train` any number of times, and then `run` once.

    `messages` counts those replayed. `changes` compares each later run with the first, by name.
    """

    def __init__(self, taggers: Sequence[Tagger], listener: Listener) -> None:
        self.messages = 0
        self._evaluators = [Evaluator(tagger, listener) for tagger in taggers]
        self.changes = {
            tagger.name: RunComparison(self._evaluators[0].log, evaluator.log)
            for tagger, evaluator in zip(taggers[1:], self._evaluators[1:], strict=True)
        }

    def pass_traffic(self, documents: Sequence[Document]) -> None:
        """Let messages pass unlabelled and unscored. A published method takes no notice."""
        for evaluator in self._evaluators:
            evaluator.pass_traffic([Message(document) for document in documents])

    def train(self, messages: Sequence[Message]) -> None:
        """Learn from messages that carry no document to tag."""
        for evaluator in self._evaluators:
            evaluator.train(messages)

    def run(
        self,
        stream: Iterable[Message],
        schedule: LabelSchedule,
        batch_size: int,
        recordings: Sequence[Recording] = (),
    ) -> list[Run]:
        """With `recordings`, each tagger has one."""
        for evaluator in self._evaluators:
            evaluator.end_training()
        for evaluator, recording in zip(self._evaluators, recordings, strict=False):
            evaluator.add_teacher(recording)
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
