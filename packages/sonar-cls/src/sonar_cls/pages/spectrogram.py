"""A picture of a file's spectrogram above the classifier's timeline."""

import math
from dataclasses import replace
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.files import replacing
from petl_methods.experiment.reports import drawing

from sonar_cls.data.corpora.manifest import portable
from sonar_cls.models.classifier import Timeline

_COLUMNS = 2000
_CLASSES_SHOWN = 10


def write_spectrogram(path: Path, timeline: Timeline, settings: audiofeat.FeatureSettings) -> None:
    image, frequencies, seconds = _overview(timeline, replace(settings, hop_seconds=None))
    with drawing(2, columns=1, panel_inches=(11, 2.8)) as chart:
        above, below = chart.panels
        low, high = np.percentile(image, [5, 99.9])
        above.imshow(
            image, "magma", aspect="auto", origin="lower", extent=(0, seconds, 0, len(image)), vmin=low, vmax=high
        )
        above.set_title(f"{portable(timeline.path.name)}: {timeline.verdict} ({timeline.confidence:.0%})")
        bands = np.linspace(0, len(image) - 1, 6).round().astype(int)
        above.set_yticks(bands + 0.5, [f"{hertz:,.0f}" for hertz in frequencies[bands]])
        above.set_ylabel("Hz, on the mel scale")
        shown = np.argsort(-timeline.probabilities.max(axis=0))[:_CLASSES_SHOWN]
        middles, marker = (timeline.starts + timeline.ends) / 2, "o" if len(timeline.starts) < 200 else ""
        lines = below.plot(middles, timeline.probabilities[:, shown], marker=marker, markersize=3)
        below.legend(lines, [timeline.classes[index] for index in shown], loc="upper left", bbox_to_anchor=(1, 1))
        below.set(xlabel="seconds", ylabel="probability", ylim=(-0.02, 1.02))
        for axes in chart.panels:
            axes.set_xlim(0, timeline.ends[-1])
    with replacing(path) as temporary:
        temporary.write_bytes(chart.png)


def _overview(timeline: Timeline, settings: audiofeat.FeatureSettings) -> tuple[np.ndarray, np.ndarray, float]:
    """(bands, columns) averaged over time as the file streams past, the bands' Hz, and the seconds that it covers."""
    segments = math.ceil(timeline.ends[-1] / settings.segment_seconds)
    frames_per_column = math.ceil(segments * settings.frames / _COLUMNS)
    sums, counts = np.zeros((_COLUMNS + 1, settings.bands)), np.zeros(_COLUMNS + 1)
    log_mel, seconds = audiofeat.LogMel(settings), 0.0
    for index, (start, samples) in enumerate(audiofeat.stream_segments(audiofeat.Clip(str(timeline.path)), settings)):
        columns = np.minimum((index * settings.frames + np.arange(settings.frames)) // frames_per_column, _COLUMNS)
        np.add.at(sums, columns, log_mel(torch.from_numpy(samples)[None])[0].T.numpy())
        np.add.at(counts, columns, 1)
        seconds = start + settings.segment_seconds
    frequencies = log_mel.band_frequencies.numpy()
    is_filled = frequencies > 0  # At low rates many bands are empty, and would be black stripes.
    return (sums[counts > 0] / counts[counts > 0, None]).T[is_filled], frequencies[is_filled], seconds
