"""LOFAR and DEMON as analysts know them: frequency across, time down the page, and lines dark on light paper."""

import itertools
import math
import os

import audiofeat
import numpy as np

from sonar_cls.acoustics import demon
from sonar_cls.acoustics.grams import decibels
from sonar_cls.acoustics.stretches import SECONDS, SHORTEST_SECONDS, stretches_of
from sonar_cls.acoustics.waterfalls import Views, Waterfall
from sonar_cls.pages.canvas import Box, Canvas, number_ticks, time_ticks

_CARD_ROWS = 196
# A card is drawn from at most so many samples, but always from a few stretches.
_CARD_SAMPLES, _FEWEST_STRETCHES = 8_000_000, 4


def ship_picture(
    path: str | os.PathLike[str], start: float = 0.0, end: float | None = None, channel: int | None = None
) -> bytes:
    """Both views of a part of a recording, side by side in a small PNG.

    A part under 10 s is widened to that, and a long one is drawn from 10 s at even steps, as its title then says.
    Raises `AudioError` if the file cannot be read, or ends before `start`.
    """
    path, info = os.fspath(path), audiofeat.probe(path, timed=True)
    if start >= info.seconds:
        raise audiofeat.AudioError(f"{path}: nothing from {start:g} s on, as it lasts {info.seconds:g} s")
    end, least = min(info.seconds, math.inf if end is None else end), demon.WINDOW_SECONDS
    start = max(0, min(start, (start + end - least) / 2, info.seconds - least))
    end = min(info.seconds, max(end, start + least))
    views, count = Views(start, end, _CARD_ROWS), max(_FEWEST_STRETCHES, _CARD_SAMPLES // (least * info.sample_rate))
    is_sampled = end - start > max(count * least, 2 * SECONDS)
    for low, high in itertools.pairwise(np.linspace(start, end, count + 1 if is_sampled else 2).tolist()):
        margin = (high - low - least) / 2 * is_sampled
        for stretch in stretches_of(audiofeat.Clip(path, low + margin, high - margin), channel, audiofeat.DeadTime()):
            views.add(stretch, (low, high) if is_sampled else None)
    canvas, why = Canvas(720, 240), "too short" if end - start < SHORTEST_SECONDS else "no signal"
    sampled = f", {least} s in every {(end - start) / count:,.0f} s" * is_sampled
    draw_gram(canvas, (60, 22, 400, _CARD_ROWS), views.lofar, why, has_times=True)
    draw_gram(canvas, (484, 22, 220, _CARD_ROWS), views.demon, "sampled too slowly" if views.lofar.power.size else why)
    canvas.text(60, 14, f"LOFAR, Hz{sampled}")
    canvas.text(484, 14, "DEMON, Hz")
    return canvas.png()


def draw_gram(canvas: Canvas, box: Box, gram: Waterfall, why_empty: str, has_times: bool = False) -> None:
    power, (left, top, width, height) = gram.power, box
    times = time_ticks(gram.start, gram.end) if has_times else {}
    if not power.size:
        canvas.axes(box, {}, times)
        canvas.text(left + width / 2, top + height / 2, why_empty, "mm")
        return
    db = decibels(columns_of(power, width))
    # The paper is as white as the usual noise, and averaging calms that, so a long picture shows fainter lines.
    low, usual = np.nanpercentile(db[:, ::3], [16, 50])
    canvas.shade(box, (db - usual) / max(5 * (usual - low), 6))
    canvas.axes(box, number_ticks((power.shape[1] - 1) * gram.bin_hz), times)


def columns_of(power: np.ndarray, width: int) -> np.ndarray:
    """Each column has the most of the bins that it covers, so no line is lost."""
    return np.maximum.reduceat(power, (np.arange(width) * (power.shape[-1] - 1) / width + 0.5).astype(int), axis=-1)
