"""The headline measures of a run: for the terminal, the page and `--fail-under` alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from knnstream.errors import InputError
from knnstream.evaluation.report import Run

MISSING = "–"


class Measure(NamedTuple):
    title: str
    path: str
    form: str = "{:.1%}"
    # The name that --fail-under knows it by. Only shares where more is better have one.
    gate: str = ""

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


_COUNT = "{:,.0f}"
_QUALITY = (
    Measure("Accuracy of the best candidate", "scores.accuracy", gate="accuracy"),
    Measure("Coverage (known or partial)", "scores.coverage", gate="coverage"),
    Measure("Accuracy of the answers given", "scores.answer_accuracy", gate="answer_accuracy"),
    Measure("Macro precision", "scores.macro.precision", gate="macro_precision"),
    Measure("Macro recall", "scores.macro.recall", gate="macro_recall"),
    Measure("Macro F1", "scores.macro.f1", gate="macro_f1"),
    Measure("Micro precision", "scores.micro.precision", gate="micro_precision"),
    Measure("Micro recall", "scores.micro.recall", gate="micro_recall"),
    Measure("Micro F1", "scores.micro.f1", gate="micro_f1"),
    Measure("Calibration error", "scores.calibration_error", "{:.3f}"),
    Measure(
        "Label sets exactly right", "scores.multi_label.subset_accuracy", gate="subset_accuracy"
    ),
    Measure("Label sets, Jaccard", "scores.multi_label.jaccard", gate="jaccard"),
    Measure("Hamming loss", "scores.multi_label.hamming_loss", "{:.4f}"),
)
_STREAM = (
    Measure("Tagged", "tagged", _COUNT),
    Measure("Scored against a label", "scored", _COUNT),
    *(
        Measure(f"Status {status}", f"statuses.{status}", _COUNT)
        for status in ("known", "partial", "discovered", "unknown")
    ),
    Measure("Categories formed", "discovery.births", _COUNT),
    Measure("Novel clusters, NMI", "discovery.nmi", "{:.3f}", gate="nmi"),
    Measure("Novel clusters, purity", "discovery.purity", gate="purity"),
)
_SPEED = (
    Measure("Messages a second", "speed.messages_per_second", _COUNT),
    Measure("Latency of one message, p50", "speed.latency_ms.p50", "{:.2f} ms"),
    Measure("Latency of one message, p99", "speed.latency_ms.p99", "{:.2f} ms"),
    Measure("Latency of a batch, p50", "speed.batch_latency_ms.p50", "{:.1f} ms"),
    Measure("Latency of a batch, p99", "speed.batch_latency_ms.p99", "{:.1f} ms"),
    Measure("Training", "speed.train_seconds", "{:.1f} s"),
    Measure("Comparisons a message", "speed.comparisons_per_message", _COUNT),
)
GATES = {measure.gate: measure for measure in (*_QUALITY, *_STREAM) if measure.gate}


def summary(runs: Sequence[Run]) -> dict[str, list[Measure]]:
    """The measures that any of these runs has, in titled groups."""
    depth = max((len(run.scores.levels) for run in runs if run.scores), default=0)
    levels = [
        Measure(f"Accuracy at level {level + 1}", f"scores.levels.{level}.accuracy")
        for level in range(depth if depth > 1 else 0)
    ]
    groups = {"Quality": (*_QUALITY, *levels), "Stream": _STREAM, "Speed": _SPEED}
    present = {
        title: [m for m in measures if any(m.value(run) is not None for run in runs)]
        for title, measures in groups.items()
    }
    return {title: measures for title, measures in present.items() if measures}


class Gate(NamedTuple):
    """A floor under one measure."""

    measure: Measure
    floor: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        """Read `0.85`, `85%` or `macro_f1=0.8`. A number above 1 is a percentage.

        >>> Gate.parse("85").floor, Gate.parse("macro_f1=0.8").measure.title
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
