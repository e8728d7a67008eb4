"""Line charts as inline SVG."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from knnstream.evaluation.markup import Markup, tag

COLOURS = 8

_WIDTH, _HEIGHT = 540, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 520, 12, 226

Point = tuple[float, float]


class Series(NamedTuple):
    name: str
    colour: int
    points: Sequence[Point]
    dashed: bool = False
    # Points to circle, each with a caption that may be empty.
    marks: Sequence[tuple[Point, str]] = ()


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    step: float
    is_share: bool

    def ticks(self) -> Iterator[tuple[float, str]]:
        for number in range(floor(round((self.high - self.low) / self.step, 6)) + 1):
            value = self.low + number * self.step
            yield value, f"{value:.0%}" if self.is_share else _short(value)

    def place(self, value: float, start: int, end: int) -> float:
        return start + (end - start) * (value - self.low) / (self.high - self.low)


def share_axis(title: str, values: Iterable[float] = (0,)) -> Axis:
    """Up to 100%, from a round share at or below the lowest value."""
    span = max(1 - min(values, default=0), 0.05)
    step = _round_step(span / 5)
    return Axis(title, 1 - ceil(round(span / step, 6)) * step, 1, step, is_share=True)


def count_axis(title: str, values: Iterable[float]) -> Axis:
    high = max([*values, 5])
    return Axis(title, 0, high * 1.02, _round_step(high / 6.5), is_share=False)


def line_chart(series: Sequence[Series], across: Axis, up: Axis) -> Markup:
    def place(point: Point) -> Point:
        return across.place(point[0], _LEFT, _RIGHT), up.place(point[1], _BOTTOM, _TOP)

    shapes = list(_grid(across, up))
    for line in series:
        path = " ".join("{:.1f},{:.1f}".format(*place(point)) for point in line.points)
        drawn = [tag("polyline", points=path, class_="dashed" if line.dashed else None)]
        lone = [(line.points[0], "")] if len(line.points) == 1 else []
        for point, caption in (*line.marks, *lone):
            x, y = place(point)
            drawn.append(tag("circle", cx=x, cy=y, r=3.5))
            if caption:
                drawn.append(tag("text", caption, x=x - 7, y=y + 15, class_="mark"))
        shapes.append(tag("g", tag("title", line.name), drawn, class_=f"c{line.colour % COLOURS}"))
    label = f"{up.title} against {across.title}"
    return tag("svg", shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)


def _grid(across: Axis, up: Axis) -> Iterator[Markup]:
    for value, text in up.ticks():
        y = up.place(value, _BOTTOM, _TOP)
        yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        yield tag("text", text, x=_LEFT - 8, y=y + 4, text_anchor="end")
    for value, text in across.ticks():
        x = across.place(value, _LEFT, _RIGHT)
        yield tag("text", text, x=x, y=_BOTTOM + 18, text_anchor="middle")
    yield tag("text", across.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle")


def _round_step(least: float) -> float:
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least - 1e-12)


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
