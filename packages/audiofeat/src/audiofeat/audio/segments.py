"""Cutting a clip into segments of equal length."""

from collections.abc import Iterator

import numpy as np

from audiofeat.audio.reading import Samples, mean_of, stream_samples
from audiofeat.settings import Clip, FeatureSettings


def stream_segments(clip: Clip, settings: FeatureSettings) -> Iterator[tuple[float, Samples]]:
    """Each segment's start in the file, in seconds, and its samples (segment_samples,), in constant memory.

    A segment's own mean is removed. A remainder shorter than a segment is dropped, unless it is the whole clip:
    then it is padded with zeros, after its mean is removed so that the padding adds no step.
    """
    length, hop = settings.segment_samples, settings.hop_samples
    held = np.empty(0, np.float32)
    held_from = start = 0
    for block in stream_samples(clip, settings.sample_rate, settings.channel):
        held = np.concatenate([held, block])
        while start + length <= held_from + len(held):
            segment = held[start - held_from :][:length]
            yield clip.start + start / settings.sample_rate, segment - mean_of(segment)
            start += hop
        used = min(start - held_from, len(held))
        held, held_from = held[used:], held_from + used
    if start == 0:
        yield clip.start, np.pad(held - mean_of(held), (0, length - len(held)))
