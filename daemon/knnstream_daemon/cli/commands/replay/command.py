"""`knnstream replay`: run a stream past scratch models and report how they did."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import msgspec
import typer

from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.evaluation.measures import FailUnder
from knnstream.evaluation.report import Report
from knnstream.evaluation.schedule import Feedback, LabelSchedule, ReplayStep
from knnstream.evaluation.taggers import MethodTagger, PipelineTagger, Tagger
from knnstream.events import FIRST
from knnstream.messages.fields import encode_output, encode_result
from knnstream.messages.message import BadMessage, Message
from knnstream.pipeline import Outcome
from knnstream.pipeline.importing import ImportPlan
from knnstream.settings import ModelSettings
from knnstream.settings.differences import differences, settings_to_run, state_differences
from knnstream.translation import Translator
from knnstream_daemon.cli.commands.learn import explain_left_out, nothing_to_learn
from knnstream_daemon.cli.commands.replay.output import OutputFlags, open_output, writing_changes
from knnstream_daemon.cli.commands.replay.sources import FileStream, Stream, TopicFlags, TopicStream
from knnstream_daemon.cli.files import (
    BATCH_SIZE,
    BadRows,
    FileFlags,
    FileInput,
    OptionalFiles,
    messages_of,
)
from knnstream_daemon.cli.models import adopt_settings, empty_model
from knnstream_daemon.cli.terminal import printable, progress, say
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream.evaluation.replay import Replay
    from knnstream.model.model import Model

DEFAULT_METHOD = "default"

Configs = Sequence[tuple[Path | None, Config]]


@dataclass(frozen=True)
class RunFlags:
    config_files: Annotated[
        list[Path] | None,
        typer.Option("--config", "-c", metavar="FILE", help="A config. Repeat it to compare."),
    ] = None
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="A published method such as knn:k=10, or default. Repeat it to compare.",
        ),
    ] = None
    encoder: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Compare words alone with this sentence encoder."),
    ] = None
    state: Annotated[
        str | None, typer.Option(metavar="URL|FILE", help="Start from this state or backup.")
    ] = None
    train: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Learn this first, and then only score the stream."),
    ] = None
    traffic: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Let these messages pass, unlabelled, before all else."),
    ] = None
    feedback: Annotated[
        Feedback | None, typer.Option(help="Teach the labels of these results. Default: all.")
    ] = None
    label_rate: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The share of labels to teach. Default: 1; 0 with --train alone."
        ),
    ] = None
    label_delay: Annotated[
        int, typer.Option(min=0, help="Teach each label this many messages late.")
    ] = 0
    teacher_field: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Ask a teacher, whose answers this field has recorded."),
    ] = None
    batch_size: Annotated[
        int, typer.Option(min=1, help="The largest batch. It changes no result.")
    ] = BATCH_SIZE


def replay(
    *,
    files: OptionalFiles = None,
    topic: TopicFlags,
    run: RunFlags,
    output: OutputFlags,
    flags: FileFlags,
) -> None:
    """Evaluate on files or a topic, changing nothing.

    Each labelled message is tagged first and then learned, by a scratch model.
    """
    from knnstream.evaluation.replay import Recording, Replay

    if files and topic != TopicFlags():
        raise InputError("--topic, --feedback-topic, --from and --to do not go with files")
    gates = [FailUnder.parse(text) for text in output.fail_under or ()]
    config_files: Sequence[Path | None] = run.config_files or []
    configs = [(path, load_config(path, run.state)) for path in config_files or [None]]
    config = configs[0][1]
    stream = FileStream(files, flags, config) if files else TopicStream(topic, config)
    training = FileInput(run.train, flags, config, stream.bad) if run.train else None
    inputs = chain(files or (), run.train or (), run.traffic or (), run.config_files or ())
    output.check([*inputs, Path(config.state.url)])
    schedule = _schedule(run, stream)
    # The daemon finds a recent id's text in Kafka, and `tag --learn` in the state.
    recent = config.state.recent_texts if files else config.state.recent_ids
    methods = run.method or [DEFAULT_METHOD]
    taggers = create_taggers(
        configs,
        methods,
        encoder=run.encoder,
        from_state=bool(run.state),
        recent_texts=recent,
        question=flags.question or FIRST,
    )
    model = taggers[0].settings

    with ExitStack() as outputs:
        predictions = (
            outputs.enter_context(open_output(output.predictions)) if output.predictions else None
        )
        result_field, named = config.messages.result_field, len(taggers) > 1
        session = Replay(taggers, _Listener(stream, predictions, result_field, named=named))
        if output.changes:
            outputs.enter_context(writing_changes(output.changes, session.changes))
        if run.traffic:
            traffic = FileInput(run.traffic, flags, config, stream.bad, ignore_labels=True)
            for batch in traffic.batches(model, "Traffic", wait=True):
                session.pass_traffic([each.document for _, each in batch if each.document])
        if training:
            _train(session, training, model)
        policies = [
            c.teacher.policy for _, c in configs for _ in range(len(taggers) // len(configs))
        ]
        recordings = [Recording(run.teacher_field, x) for x in policies if run.teacher_field]
        runs = session.run(stream.messages(model), schedule, run.batch_size, recordings)
    if not session.messages:
        raise InputError(f"{stream.name} holds no message that can be replayed")
    if any(each.teacher and 0 < each.teacher.calls == each.teacher.unusable for each in runs):
        raise InputError(f"--teacher-field: no message has a category in {run.teacher_field!r}")

    described = "; ".join([_describe(run, schedule, Translator(output.language)), *stream.offline])
    output.write(
        Report(stream.name, described, model.separator, session.messages, stream.bad.count, runs)
    )
    failures = [failure for gate in gates for each in runs if (failure := gate.failure(each))]
    if gates and stream.offline:
        failures.append("the scores are of only a part of the topic")
    for failure in failures:
        say(f"failed: {failure}")
    if failures:
        sys.exit(1)


def _schedule(run: RunFlags, stream: Stream) -> LabelSchedule:
    rate = run.label_rate
    if rate is None:
        teaches = stream.teaches and not (run.train or run.teacher_field)
        rate = 1 if run.feedback or run.label_delay or teaches else 0
    return LabelSchedule(rate, run.label_delay, run.feedback or "all")


def _describe(run: RunFlags, schedule: LabelSchedule, _: Translator) -> str:
    parts = [_("from a stored model")] if run.state else []
    parts += [
        _("after the traffic of {file}", file=printable(path.name or str(path)))
        for path in run.traffic or ()
    ]
    parts += [
        _("trained on {file}", file=printable(path.name or str(path))) for path in run.train or ()
    ]
    if run.teacher_field:
        parts.append(_("a teacher's answers from {field}", field=printable(run.teacher_field)))
    parts += schedule.describe(_)
    if schedule.label_rate and set(run.method or ()) - {DEFAULT_METHOD}:
        parts.append(_("published methods refitted at intervals"))
    return _(", ").join(parts)


def _train(session: "Replay", training: FileInput, model: ModelSettings) -> None:
    """Teach as `knnstream learn` would."""
    rows = ImportPlan(
        messages_of(training.batches(model, "Reading", wait=True)), training.bad.refuse
    )
    if not rows:
        raise InputError(f"--train: {nothing_to_learn(rows)}")
    explain_left_out(rows)
    with progress("Training", len(rows)) as advance:
        for batch in full_batches(rows.shuffled(), BATCH_SIZE):
            session.train(batch)
            advance(len(batch))


class _Listener:
    """Writes the predictions, and names the first messages that were refused."""

    def __init__(
        self,
        stream: Stream,
        predictions: IO[bytes] | None,
        result_field: str | None,
        *,
        named: bool,
    ) -> None:
        self._stream = stream
        self._predictions = predictions
        self._result_field = result_field
        self._named = named
        self._refused = BadRows(list_all=False)

    def __call__(self, name: str, steps: Sequence[ReplayStep], outcome: Outcome) -> None:
        for position, refusal in outcome.refused.items():
            self._refused.add(self._where(steps[position].message), str(refusal))
        if self._predictions:
            self._predictions.writelines(self._lines(name, steps, outcome))

    def _where(self, message: Message) -> str:
        if source := self._stream.source(message):
            return f"{source.topic}:{source.partition}:{source.offset}"
        return f"{message.partition}:{message.offset}"

    def _lines(self, name: str, steps: Sequence[ReplayStep], outcome: Outcome) -> Iterator[bytes]:
        for step, result in zip(steps, outcome.results, strict=True):
            if result and not step.silent:
                result.source = self._stream.source(step.message)
                encoded = msgspec.Raw(encode_result(result, {"run": name} if self._named else None))
                try:
                    yield encode_output(encoded, step.message, self._result_field) + b"\n"
                except BadMessage as problem:
                    self._refused.add(self._where(step.message), str(problem))


def create_taggers(
    configs: Configs,
    methods: Sequence[str],
    *,
    encoder: str | None,
    from_state: bool,
    recent_texts: int,
    question: str,
) -> list[Tagger]:
    """A run is named after what sets it apart from the others."""
    from knnstream.methods import create_method

    if encoder is not None and DEFAULT_METHOD not in methods:
        raise InputError("--encoder is for knnstream's own classifier: add --method default")
    stems = {path.stem for path, _ in configs if path}
    models = _copies_of_state(configs) if from_state else [empty_model(c) for _, c in configs]
    taggers: list[Tagger] = []
    for (path, config), model in zip(configs, models, strict=True):
        for method in methods:
            name = method
            if path and len(configs) > 1:
                name = path.stem if len(stems) == len(configs) else str(path)
                name += f" {method}" if len(methods) > 1 or method != DEFAULT_METHOD else ""
            if method == DEFAULT_METHOD:
                rising_from = config.rising.min_messages if config.rising.enabled else None
                for full_name, each in _without_and_with(encoder, name, model):
                    taggers.append(
                        PipelineTagger(full_name, each, recent_texts, rising_from, question)
                    )
            else:
                published = create_method(method, model.settings)
                examples = model.of(question).examples
                taggers.append(MethodTagger(name, published, model.settings, examples, question))
    if len({tagger.name for tagger in taggers}) < len(taggers):
        raise InputError("a config or a method is given twice")
    if len({tagger.settings.separator for tagger in taggers}) > 1:
        raise InputError("configs that are compared must have the same model.separator")
    return taggers


def _without_and_with(encoder: str | None, name: str, model: "Model") -> "list[tuple[str, Model]]":
    """The model as it is, or for --encoder two of it that differ in that alone."""
    if encoder is None:
        return [(name, model)]
    copy, prefix = model.from_saved(model.saved()), "" if name == DEFAULT_METHOD else f"{name} "
    adopt_settings(copy, copy.settings.updated({"encoder": None}))
    adopt_settings(model, model.settings.updated({"encoder": encoder}))
    return [(f"{prefix}words", copy), (f"{prefix}meaning", model)]


def _copies_of_state(configs: Configs) -> "list[Model]":
    """The state as it is now, once for each config, with the settings that it would run with."""
    from knnstream.model.model import Model
    from knnstream_daemon.operations.opening import read_state

    model = read_state(configs[0][1].state).model
    stored = model.settings
    models = [*(Model.from_saved(model.saved()) for _ in configs[1:]), model]
    in_full = [config.model_settings() for _, config in configs]
    unmet = [{each.key for each in state_differences(stored, full)} for full in in_full]
    for (path, config), copy, full, own in zip(configs, models, in_full, unmet, strict=True):
        # To leave out a key that sets the compared configs apart is to ask for its default.
        settings = full if own - set.intersection(*unmet) else settings_to_run(stored, config.model)
        name = path or "the environment"
        if state_differences(stored, settings):
            changes = "; ".join(map(str, differences(stored, settings)))
            say(f"{name} is replayed as after `knnstream state configure`: {changes}")
        elif path and (left_out := differences(settings, full)):
            keys = ", ".join(each.key for each in left_out)
            say(f"{name} leaves out {keys}: as in `knnstream run`, the state's value holds")
        adopt_settings(copy, settings)
    return models
