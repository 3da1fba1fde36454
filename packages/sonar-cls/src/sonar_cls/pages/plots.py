"""Line plots as coordinates for the report's own SVG, which takes no time to draw and follows the reader's theme."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Points = Sequence[tuple[float, float]]
WIDTH, HEIGHT = 280, 170


@dataclass(frozen=True)
class Plot:
    """Both axes start at 0. Each of `marks` is a dot on the line of the same name."""

    title: str
    x_title: str
    y_title: str
    lines: dict[str, Points]
    marks: dict[str, tuple[float, float]]
    x_ticks: Sequence[float]
    y_ticks: Sequence[float]

    def place(self, x: float, y: float) -> tuple[float, float]:
        return round(WIDTH * x / self.x_ticks[-1], 1), round(HEIGHT * (1 - y / self.y_ticks[-1]), 1)

    def polyline(self, name: str) -> str:
        return " ".join("{},{}".format(*self.place(x, y)) for x, y in self.lines[name])


def ticks_to(most: float) -> list[float]:
    """Round values from 0, the last of which is at least `most`."""
    rough = (most or 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * (1 - 1e-9))
    return [index * step for index in range(math.ceil(5 * rough / step - 1e-9) + 1)]
