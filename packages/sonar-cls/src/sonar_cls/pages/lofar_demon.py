"""LOFAR and DEMON as analysts know them: frequency across, time down the page, and lines dark on light paper."""

import math
import os

import audiofeat
import numpy as np

from sonar_cls.acoustics import demon, lofar
from sonar_cls.acoustics.findings import rates_of
from sonar_cls.acoustics.grams import decibels
from sonar_cls.acoustics.stretches import SECONDS, SHORTEST_SECONDS, stretches_of, stretches_over
from sonar_cls.acoustics.tracks import Tracks
from sonar_cls.acoustics.waterfalls import Views, Waterfall
from sonar_cls.pages.canvas import Box, Canvas, number_ticks, time_ticks
from sonar_cls.results.lines import propeller_text

SHEET_ROWS, _CARD_ROWS = 240, 196
# A card is drawn from at most so many samples, but always from a few stretches.
_CARD_SAMPLES, _FEWEST_STRETCHES = 8_000_000, 3
_CARD_TOP_HZ = 50
_LEVEL_RANGE_DB = 60


def ship_picture(
    path: str | os.PathLike[str], start: float = 0.0, end: float | None = None, channel: int | None = None
) -> bytes:
    """The LOFARgram and the DEMON spectrum of a part of a recording, side by side in a small PNG.

    It is measured in the very stretches that `lines` uses, since a few seconds more or less can change a faint rate.
    Of a long part only some are measured, as its title then says.
    Raises `AudioError` if the file cannot be read, or ends before `start`.
    """
    path, info = os.fspath(path), audiofeat.probe(path, timed=True)
    if start >= info.seconds:
        raise audiofeat.AudioError(f"{path}: nothing from {start:g} s on, as it lasts {info.seconds:g} s")
    spans = stretches_over(start, min(info.seconds, math.inf if end is None else end), info.seconds)
    start, end = float(spans[0, 0]), float(spans[-1, 1])
    count = max(_FEWEST_STRETCHES, _CARD_SAMPLES // (SECONDS * info.sample_rate))
    views, tracks, is_sampled = Views(start, end, _CARD_ROWS), Tracks(), len(spans) > count
    for own in np.array_split(spans, count if is_sampled else 1):
        low, high = own[len(own) // 2].tolist() if is_sampled else (start, end)
        for stretch in stretches_of(audiofeat.Clip(path, low, high), channel, audiofeat.DeadTime()):
            span = (own[0, 0], own[-1, 1]) if is_sampled else (stretch.start, stretch.end)
            views.add(stretch, span)
            tracks.add(rates_of(stretch), *span)
    canvas, rates, left, right = Canvas(720, 240), tracks.table(), (56, 22, 330, _CARD_ROWS), (420, 22, 290, _CARD_ROWS)
    canvas.text(left[0], 12, "LOFAR, Hz" + f", from {SECONDS} s in every {(end - start) / count:,.0f} s" * is_sampled)
    if _is_drawn(canvas, left, views, views.lofar):
        _gram(canvas, left, views.lofar, lofar.BIN_HZ)
    if _is_drawn(canvas, right, views, views.demon):
        top = _CARD_TOP_HZ if (rates["hz"] < _CARD_TOP_HZ).all() else demon.TOP_HZ
        _spectrum(canvas, right, views.demon.power[:, : round(top / demon.BIN_HZ) + 1], demon.BIN_HZ, rates["hz"])
        canvas.text(right[0] + right[2] - 3, 36, propeller_text(rates), "rs")
    canvas.text(right[0], 12, f"DEMON, dB against Hz, of {start:,.0f} to {end:,.0f} s")
    return canvas.png()


def sheet(title: str, views: Views, tracks: np.ndarray, full_scale: float, unit: str) -> bytes:
    """A recording's picture: each gram over its mean spectrum, with a pointer at each of `tracks`, and the levels."""
    canvas, is_tonal = Canvas(1300, 770), tracks["kind"] == "tonal"
    canvas.text(60, 18, title)
    for name, top, gram, bin_hz, found in (
        ("LOFAR", 44, views.lofar, lofar.BIN_HZ, tracks["hz"][is_tonal]),
        ("DEMON", 420, views.demon, demon.BIN_HZ, tracks["hz"][~is_tonal]),
    ):
        canvas.text(60, top - 6, f"{name}: Hz across and time downwards. Below it, the mean dB over the background.")
        if _is_drawn(canvas, box := (60, top, 1000, SHEET_ROWS), views, gram):
            _gram(canvas, box, gram, bin_hz, has_hertz=False)
            _spectrum(canvas, (60, top + SHEET_ROWS + 12, 1000, 76), gram.power, bin_hz, found)
    if (bands := views.bands.power).size:
        _band_levels(canvas, (1110, 44, 170, SHEET_ROWS), decibels(bands) + full_scale, unit)
        _broadband(canvas, (1110, 420, 170, SHEET_ROWS), decibels(bands.sum(axis=1)) + full_scale, unit)
    return canvas.png()


def _is_drawn(canvas: Canvas, box: Box, views: Views, gram: Waterfall) -> bool:
    """If there is nothing to draw, the box says why."""
    if not gram.power.size:
        why = "too short" if gram.end - gram.start < SHORTEST_SECONDS else "no signal"
        canvas.axes(box, {}, {})
        canvas.text(
            box[0] + box[2] / 2, box[1] + box[3] / 2, "sampled too slowly" if views.lofar.power.size else why, "mm"
        )
    return bool(gram.power.size)


def _gram(canvas: Canvas, box: Box, gram: Waterfall, bin_hz: float, has_hertz: bool = True) -> None:
    power = gram.power
    db = decibels(_columns(power, box[2]))
    # The paper is as white as the usual noise, and averaging calms that, so a long picture shows fainter lines.
    low, usual = np.nanpercentile(db[:, ::3], [16, 50])
    canvas.shade(box, (db - usual) / max(5 * (usual - low), 6))
    hertz = number_ticks((power.shape[1] - 1) * bin_hz) if has_hertz else {}
    canvas.axes(box, hertz, time_ticks(gram.start, gram.end))


def _spectrum(canvas: Canvas, box: Box, power: np.ndarray, bin_hz: float, found: np.ndarray) -> None:
    db, top = decibels(_columns(np.nanmean(power, axis=0), box[2])), (power.shape[1] - 1) * bin_hz
    most = 10 * math.ceil(max(1.15 * db.max(), 10) / 10)
    canvas.curve(box, np.linspace(0, 1, len(db)), (most - db) / (most + 2))
    canvas.axes(box, number_ticks(top), {(most - value) / (most + 2): str(value) for value in (0, most // 2, most)})
    for hz in found:
        canvas.mark(box, hz / top)


def _band_levels(canvas: Canvas, box: Box, db: np.ndarray, unit: str) -> None:
    most = 10 * math.ceil(np.nanmax(db) / 10)
    least = max(10 * math.floor(np.nanpercentile(db, 2) / 10), most - _LEVEL_RANGE_DB)
    span, bands = max(most - least, 10), db.shape[1]
    canvas.text(box[0], box[1] - 6, "Decidecade bands, Hz")
    canvas.shade(box, (db[:, np.arange(box[2]) * bands // box[2]] - least) / span)
    decades = zip(range(0, bands, 10), ("10", "100", "1k", "10k", "100k"), strict=False)
    canvas.axes(box, {(band + 0.5) / bands: name for band, name in decades}, {})
    key = (box[0], box[1] + box[3] + 36, box[2], 10)
    canvas.shade(key, np.tile(np.linspace(0, 1, key[2]), (key[3], 1)))
    canvas.axes(key, {0: f"{least}", 1: f"{least + span}"}, {})
    canvas.text(key[0] + key[2] / 2, key[1] + 25, unit, "ms")


def _broadband(canvas: Canvas, box: Box, db: np.ndarray, unit: str) -> None:
    least = 10 * math.floor(np.nanmin(db) / 10)
    span = 10 * math.floor(np.nanmax(db) / 10) + 10 - least
    canvas.text(box[0], box[1] - 6, "Broadband level")
    canvas.curve(box, (db - least) / span, np.linspace(0, 1, len(db)))
    canvas.axes(box, {share: f"{least + share * span:g}" for share in (0, 0.5, 1)}, {})
    canvas.text(box[0] + box[2] / 2, box[1] + box[3] + 32, unit, "ms")


def _columns(power: np.ndarray, width: int) -> np.ndarray:
    """Each column has the most of the bins that it covers, so no line is lost."""
    return np.maximum.reduceat(power, (np.arange(width) * (power.shape[-1] - 1) / width + 0.5).astype(int), axis=-1)
