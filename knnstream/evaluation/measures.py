"""The headline measures of a run: for the terminal, the page and `--fail-under` alike."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from msgspec.structs import asdict

from knnstream.errors import InputError
from knnstream.evaluation.report import Changes, Interval, Report, Run
from knnstream.results import Status, UnknownReason
from knnstream.translation import Translator

MISSING = "–"

# Up to this many examples a category, an encoder gains several points.
FEW_EXAMPLES = 50
GOOD_ENOUGH = 0.97
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def span(interval: Interval, form: str = "{:.1%}") -> str:
    return "–".join(map(form.format, interval)).replace("%–", "–")


class Measure(NamedTuple):
    """A figure that `path` leads to from a `Run`. With a `tile` caption it heads the page."""

    title: str
    path: str
    form: str = "{:.1%}"
    # The name that --fail-under knows it by. Only shares where more is better have one.
    gate: str = ""
    tile: str = ""

    def value(self, run: Run) -> float | None:
        found: Any = run
        for step in self.path.split("."):
            if isinstance(found, list):
                found = found[int(step)] if int(step) < len(found) else None
            else:
                found = found[step] if isinstance(found, dict) else getattr(found, step)
            if found is None:
                return None
        return float(found)

    def text(self, run: Run) -> str:
        value = self.value(run)
        return MISSING if value is None else self.form.format(value)

    def interval(self, run: Run) -> str:
        part, _, rest = self.path.partition(".")
        found = getattr(getattr(run, part), "intervals", {}).get(rest)
        return span(found, self.form) if found else ""

    def translated(self, translate: Translator) -> "Measure":
        return self._replace(title=translate(self.title), tile=translate(self.tile))

    def leads(self, run: Run, runs: Sequence[Run]) -> bool:
        """Whether the runs differ in this, and none is better than `run`."""
        values = {value for each in runs if (value := self.value(each)) is not None}
        return bool(self.gate) and len(values) > 1 and self.value(run) == max(values)


def _share(title: str, path: str, tile: str = "") -> Measure:
    gate = path.removeprefix("multi_label.").replace(".", "_")
    return Measure(title, f"scores.{path}", gate=gate, tile=tile)


_COUNT = "{:,.0f}"
_QUALITY = (
    _share("Accuracy of the best candidate", "accuracy", "best candidate"),
    _share("Accuracy of the label given", "label_accuracy", "right label given"),
    _share("Best candidate, if not taught before", "unseen_accuracy"),
    _share("Coverage (known or partial)", "coverage", "answered"),
    _share("Right among those answered", "answer_accuracy", "of answers right"),
    _share("Macro precision", "macro.precision"),
    _share("Macro recall", "macro.recall"),
    _share("Macro F1", "macro.f1", "macro F1"),
    _share("Micro precision", "micro.precision"),
    _share("Micro recall", "micro.recall"),
    _share("Micro F1", "micro.f1"),
    Measure("Calibration error", "scores.calibration_error", "{:.3f}"),
    _share("Label sets exactly right", "multi_label.subset_accuracy"),
    _share("Label sets, Jaccard", "multi_label.jaccard"),
    Measure("Hamming loss", "scores.multi_label.hamming_loss", "{:.4f}"),
)
_STREAM = (
    Measure("Tagged", "tagged", _COUNT),
    Measure("Scored against a label", "scored", _COUNT),
    Measure("Labels taught", "taught", _COUNT),
    *(Measure(f"Status {name}", f"statuses.{name}", _COUNT) for name in get_args(Status)),
    *(Measure(f"Unknown: {x}", f"unknown_reasons.{x}", _COUNT) for x in get_args(UnknownReason)),
    Measure("Categories formed", "discovery.births", _COUNT, tile="categories formed"),
    Measure("Novel clusters, NMI", "discovery.nmi", "{:.3f}", gate="nmi"),
    Measure("Novel clusters, purity", "discovery.purity", gate="purity"),
)
_SPEED = (
    Measure("Messages a second", "speed.messages_per_second", _COUNT, tile="messages a second"),
    Measure("Latency of one message, p50", "speed.latency_ms.p50", "{:.2f} ms"),
    Measure("Latency of one message, p99", "speed.latency_ms.p99", "{:.2f} ms"),
    Measure("Latency of a batch, p50", "speed.batch_latency_ms.p50", "{:.1f} ms"),
    Measure("Latency of a batch, p99", "speed.batch_latency_ms.p99", "{:.1f} ms"),
    Measure("Training", "speed.train_seconds", "{:.1f} s"),
    Measure("Messages encoded", "speed.encoded_share"),
    Measure("Comparisons a message", "speed.comparisons_per_message", _COUNT),
)
MEASURES = (*_QUALITY, *_STREAM, *_SPEED)
GATES = {measure.gate: measure for measure in MEASURES if measure.gate}


def summary(runs: Sequence[Run], _: Translator) -> dict[str, list[Measure]]:
    """The measures that any of these runs has, in titled groups."""
    depth = max((len(run.scores.levels) for run in runs if run.scores), default=0)
    levels = [
        Measure(_("Accuracy at level {n}", n=level + 1), f"scores.levels.{level}.accuracy")
        for level in range(depth if depth > 1 else 0)
    ]
    groups = {_("Quality"): (*_QUALITY, *levels), _("Stream"): _STREAM, _("Speed"): _SPEED}
    present = {
        title: [m.translated(_) for m in measures if any(m.value(run) is not None for run in runs)]
        for title, measures in groups.items()
    }
    return {title: measures for title, measures in present.items() if measures}


def warnings(report: Report, _: Translator) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    if report.unreadable:
        yield _(
            "Left out because they could not be read: {count} messages.", count=report.unreadable
        )
    for run in report.runs:
        if run.refused:
            yield _(
                "Refused by {run}, as the daemon would have: {count} messages.",
                run=run.name,
                count=run.refused,
            )
    if repeats := max(run.taught_before for run in report.runs):
        yield _(
            "Not scored, as they were taught before the replay: {count} messages.",
            count=repeats,
        )
    first = report.runs[0]
    new = first.tagged - first.taught_before
    if (new > 0 or not repeats) and not any(run.scores for run in report.runs):
        yield _("No tagged message has a label, so there is no accuracy to report.")
    elif first.scored < new / 2:
        yield _(
            "Only {scored} of {tagged} messages have a label. "
            "If people labelled mainly mistakes, the scores are too low.",
            scored=first.scored,
            tagged=new,
        )
    yield from suggest_encoder(report, _)


def changes_sentence(name: str, changes: Changes, _: Translator) -> str:
    return _(
        "From {baseline} to {run}, {changed} of {compared} answers changed. "
        "By their true labels, {better} got better and {worse} worse.",
        run=name,
        **asdict(changes),
    )


class FailUnder(NamedTuple):
    """The least that a measure may be for `--fail-under` to pass."""

    measure: Measure
    floor: float

    @classmethod
    def parse(cls, text: str) -> "FailUnder":
        """Read `0.85`, `85%` or `macro_f1=0.8`. A number above 1 is a percentage.

        >>> FailUnder.parse("85").floor, FailUnder.parse("macro_f1=0.8").measure.title
        (0.85, 'Macro F1')
        """
        name, _, number = text.rpartition("=")
        measure = GATES.get(name.strip().replace("-", "_") or "accuracy")
        if measure is None:
            raise InputError(f"--fail-under: no measure {name!r}; there are {', '.join(GATES)}")
        try:
            floor = float(number.removesuffix("%"))
        except ValueError:
            raise InputError(f"--fail-under: {number!r} is not a number") from None
        if not 0 <= floor <= 100:
            raise InputError(f"--fail-under: {number} is neither a share nor a percentage")
        return cls(measure, floor / 100 if floor > 1 or number.endswith("%") else floor)

    def failure(self, run: Run) -> str | None:
        value = self.measure.value(run)
        if value is None:
            return f"{run.name}: {self.measure.gate} could not be measured"
        if value < self.floor:
            return f"{run.name}: {self.measure.gate} is {value:.4f}, under {self.floor:g}"
        return None


def suggest_encoder(report: Report, _: Translator) -> Iterator[str]:
    runs = [run for run in report.runs if run.growth]  # A published method has no growth.
    if not runs or any(run.settings.get("encoder") for run in runs):
        return
    scores, size = runs[0].scores, runs[0].growth[-1]
    is_small = size.categories > 1 and size.examples <= FEW_EXAMPLES * size.categories
    if is_small and scores and scores.accuracy < GOOD_ENOUGH:
        yield _(
            "With about {count} examples a category, a sentence encoder (model.encoder, "
            "docs/few-labels.md) will probably help. To compare, install the extra 'meaning' and "
            "add --encoder {model}",
            count=max(round(size.examples / size.categories), 1),
            model=MULTILINGUAL,
        )
