"""A picture of a file's spectrogram above the classifier's timeline."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from petl_methods.experiment.files import replacing
from petl_methods.experiment.reports import drawing

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.models.timeline import NO_SIGNAL, UNKNOWN, Timeline
from sonar_cls.results.passages import heard_in
from sonar_cls.spans import runs

_COLUMNS, _FEWEST_ROWS = 1200, 256
_CLASSES_SHOWN = 10
# A narrower range of colours would make noise look like something, and a wider one would hide faint lines.
_LEAST_DECIBELS, _MOST_DECIBELS = 40, 80
_SILENCE = -200


def write_spectrogram(
    path: Path, timeline: Timeline, settings: audiofeat.FeatureSettings, passages: Sequence[Event] = ()
) -> None:
    """Of the band and the channel that the model hears."""
    decibels, hertz, seconds = spectral_density(timeline.path, settings.frequency_range[1], settings.channel)
    quiet, loud = np.percentile(decibels[decibels > _SILENCE] if decibels.max() > _SILENCE else _SILENCE, [5, 99.9])
    low = 10 * math.floor(max(quiet, loud - _MOST_DECIBELS) / 10)
    high = max(10 * math.ceil(loud / 10), low + _LEAST_DECIBELS)
    is_unknown = timeline.is_unknown
    with drawing(2, columns=1, panel_inches=(11, 2.8)) as chart:
        above, below = chart.panels
        extent = (0, seconds, hertz[0] / 2, hertz[-1] + hertz[0] / 2)
        image = above.imshow(decibels, "magma", aspect="auto", origin="lower", extent=extent, vmin=low, vmax=high)
        bar = above.inset_axes((1.015, 0, 0.015, 1))
        chart.figure.colorbar(image, bar, ticks=range(low, high + 1, 10), label="dB re full scale²/Hz")
        title = f"{portable(timeline.path.name)}: {heard_in(timeline, passages)}"
        above.set(title=title, ylabel="Hz", ylim=(0, hertz[-1]))

        # In the run's order, so that a class has the same colour in every picture.
        shown = np.sort(np.argsort(-np.nan_to_num(timeline.probabilities).max(axis=0))[:_CLASSES_SHOWN])
        middles, marker = (timeline.starts + timeline.ends) / 2, "o" if len(timeline.starts) < 200 else ""
        drawn: list[Any] = [*below.plot(middles, timeline.probabilities[:, shown], marker=marker, markersize=3)]
        names = [timeline.classes[index] for index in shown]
        for name, line in zip(names, drawn, strict=True):
            spans = [(each.start, each.end - each.start) for each in passages if each.label == name]
            below.broken_barh(spans, (1.05, 0.07), color=line.get_color(), lw=0)
        for name, mask, colour in ((NO_SIGNAL, ~timeline.has_signal, "0.6"), (UNKNOWN, is_unknown, "0.88")):
            if spans := [(timeline.starts[a], timeline.ends[b - 1] - timeline.starts[a]) for a, b in runs(mask)]:
                # Over the lines, so that a best guess is seen only faintly.
                drawn.append(below.broken_barh(spans, (-0.02, 1.04), color=colour, alpha=0.8, lw=0, zorder=3))
                names.append(name)
        below.legend(drawn, names, loc="upper left", bbox_to_anchor=(1, 1))
        below.set(xlabel="seconds", ylabel="probability", ylim=(-0.02, 1.12))
        below.set_yticks([0, 0.25, 0.5, 0.75, 1, 1.085], ["0", "", "0.5", "", "1", "passages"])
        for axes in chart.panels:
            axes.set_xlim(0, seconds)
    with replacing(path) as temporary:
        temporary.write_bytes(chart.png)


def spectral_density(path: Path, top: float, channel: int | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Decibels (rows, columns) up to `top` Hz, averaged as the file streams past; the rows' Hz; and its seconds.

    Not the model's mel bands: their widths differ by whole bins, which draws lines on white noise.
    """
    info = audiofeat.probe(path)
    rate, top = info.sample_rate, min(top, info.sample_rate / 2)
    size = max(4, 2 ** min(math.ceil(math.log2(_FEWEST_ROWS * rate / top)), info.frames.bit_length() - 1))
    hop, rows = size // 2, slice(1, max(2, min(size // 2, math.floor(top * size / rate) + 1)))
    frames_in_all = max(1, info.frames // hop - 1)
    columns, taper = min(_COLUMNS, frames_in_all), np.hanning(size).astype(np.float32)
    sums, counts = np.zeros((columns, rows.stop - 1)), np.zeros(columns)
    held, done = np.zeros(max(0, size - info.frames), np.float32), 0
    for block in audiofeat.stream_channels(audiofeat.Clip(str(path))):
        if len(held := np.r_[held, block.mean(axis=1) if channel is None else block[:, channel]]) >= size:
            frames = sliding_window_view(held, size)[::hop]
            column = np.minimum((done + np.arange(len(frames))) * columns // frames_in_all, columns - 1)
            spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * taper)[:, rows]
            np.add.at(sums, column, np.abs(spectra) ** 2)
            np.add.at(counts, column, 1)
            held, done = held[hop * len(frames) :], done + len(frames)
    density = 2 * sums.T / np.maximum(counts, 1) / (rate * np.square(taper).sum())
    return np.maximum(10 * np.log10(density + 1e-30), _SILENCE), np.arange(1, rows.stop) * rate / size, info.seconds
