"""Panels with axes, drawn straight into a PNG of few colours. matplotlib would take longer than the analysis does."""

import io
import math
from collections.abc import Mapping
from functools import cache
from importlib import metadata

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonar_cls.pages.plots import ticks_to

# The palette starts with greys from white to black, so that few colours need be stored.
SHADES = 16
WHITE, BLACK, MARK, EMPTY = 0, SHADES - 1, SHADES, SHADES + 1
_PALETTE = [*np.repeat(np.linspace(255, 0, SHADES).round().astype(int), 3).tolist(), 200, 70, 10, 214, 226, 240]
Box = tuple[int, int, int, int]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's, since Pillow's own has no accents."""
    file = metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), 11, layout_engine=ImageFont.Layout.BASIC)


class Canvas:
    """A `Box` is left, top, width and height. Places along a side run from 0 to 1, rightwards or downwards."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("P", (width, height), WHITE)
        self._image.putpalette(_PALETTE)
        self._pen = ImageDraw.Draw(self._image)
        self._pen.fontmode = "L"  # The palette's greys are in order, so smoothed edges come out right.

    def text(self, x: float, y: float, text: str, anchor: str = "ls") -> None:
        self._pen.text((round(x), round(y)), text, BLACK, _font(), anchor)

    def shade(self, box: Box, darkness: np.ndarray) -> None:
        """Fills the box with (height, width) values from 0 to 1. NaN is pale blue."""
        shades = np.where(np.isnan(darkness), EMPTY, (darkness.clip(0, 1) * BLACK).round()).astype(np.uint8)
        self._image.paste(Image.frombytes("P", box[2:], shades.tobytes()), box[:2])

    def curve(self, box: Box, across: np.ndarray, down: np.ndarray) -> None:
        """It is broken wherever a place is NaN."""
        points = np.c_[box[0] + across * (box[2] - 1), box[1] + np.clip(down, 0, 1) * (box[3] - 1)]
        for run in np.split(points, np.flatnonzero(np.isnan(points).any(axis=1))):
            self._pen.line(run[~np.isnan(run).any(axis=1)].ravel().tolist(), BLACK)

    def mark(self, box: Box, across: float) -> None:
        """A pointer above the box."""
        x, y = box[0] + across * box[2], box[1] - 2
        self._pen.polygon([(x, y), (x - 3, y - 6), (x + 3, y - 6)], MARK)

    def axes(self, box: Box, below: Mapping[float, str], beside: Mapping[float, str]) -> None:
        left, top, width, height = box
        self._pen.rectangle((left - 1, top - 1, left + width, top + height), outline=BLACK // 2)
        for place, label in below.items():
            self._pen.line((x := left + place * width, top + height, x, top + height + 3), BLACK)
            self.text(x, top + height + 15, label, "ms")
        for place, label in beside.items():
            self._pen.line((left - 4, y := top + place * height, left - 1, y), BLACK)
            self.text(left - 6, y, label, "rm")

    def png(self) -> bytes:
        self._image.save(content := io.BytesIO(), "PNG", compress_level=4)
        return content.getvalue()


def number_ticks(top: float) -> dict[float, str]:
    return {value / top: f"{value:g}" for value in ticks_to(top) if value <= top}


def time_ticks(start: float, end: float) -> dict[float, str]:
    """As minutes and seconds, with hours where there are any."""
    steps = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21_600)
    step = next((step for step in steps if 7 * step >= end - start), 43_200 * math.ceil((end - start) / 302_400))
    times = range(math.ceil(start / step) * step, math.floor(end) + 1, step)
    return {
        (time - start) / (end - start): (f"{time // 3600}:{time // 60 % 60:02}" if end >= 3600 else f"{time // 60}")
        + f":{time % 60:02}"
        for time in times
    }
