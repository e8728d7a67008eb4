"""The chart of accuracy against time in docs/speed.md."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

_MARKERS = "*s^vDPoX"


class Point(NamedTuple):
    name: str
    microseconds: float
    accuracy: float


def draw(points: dict[str, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = figure.subplots(1, len(points))
    names = list(dict.fromkeys(point.name for taggers in points.values() for point in taggers))
    for panel, (corpus, taggers) in zip(panels, points.items(), strict=True):
        for name, microseconds, accuracy in taggers:
            size, style = 260 if name == "knnstream" else 50, names.index(name)
            panel.scatter(
                microseconds, accuracy, size, c=f"C{style}", marker=_MARKERS[style], label=name
            )
        panel.set(title=corpus, xscale="log", xlabel="µs a message")
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        panel.tick_params(which="minor", labelbottom=False)
        panel.margins(0.1)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)
