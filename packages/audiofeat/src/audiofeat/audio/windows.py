"""A recording as runs of overlapping windows, for front ends that compute the frames they share once."""

from collections.abc import Iterator

import numpy as np

from audiofeat.audio.reading import Samples
from audiofeat.audio.segments import opened, stream_segments
from audiofeat.settings import Clip, FeatureSettings


def stream_windows(clip: Clip | Samples, settings: FeatureSettings, count: int) -> Iterator[tuple[float, Samples]]:
    """The segments of `stream_segments`, up to `count` at a time and not yet cut apart, in constant memory.

    Each item is the first segment's start, in seconds, and the samples from there to the last one's end. It is what
    `Backbone.prepare_windows` takes.
    """
    length, hop = settings.segment_samples, settings.hop_samples
    span, step = length + (count - 1) * hop, count * hop
    held = np.empty(0, np.float32)
    held_from = start = 0
    first, stream = opened(clip, settings)
    for block in stream:
        held = np.concatenate([held, block])
        while start + span <= held_from + len(held):
            yield first + start / settings.sample_rate, held[start - held_from :][:span]
            start += step
        used = min(start - held_from, len(held))
        held, held_from = held[used:], held_from + used
    if len(held) >= length:
        yield first + start / settings.sample_rate, held[: len(held) - (len(held) - length) % hop]
    elif start == 0:
        yield from stream_segments(clip, settings)
