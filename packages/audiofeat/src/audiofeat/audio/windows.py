"""Cutting a clip into segments of equal length, one at a time or in overlapping runs."""

import math
from collections.abc import Iterator

import numpy as np

from audiofeat.audio.arrays import Samples
from audiofeat.audio.dead_time import DeadTime
from audiofeat.audio.reading import frames_of, mean_of, probe, stream_samples
from audiofeat.errors import AudioError
from audiofeat.settings import Clip, FeatureSettings


def stream_segments(clip: Clip | Samples, settings: FeatureSettings) -> Iterator[tuple[float, Samples]]:
    """Each segment's start in the file, in seconds, and its samples (segment_samples,), in constant memory.

    A segment's own mean is removed. A remainder shorter than a segment is dropped, unless it is the whole clip:
    then the segment is centred on it, as far as the file's ends and the clip's `within` allow, and the rest is filled.
    In place of a `Clip`, it takes what `mono_samples` gives at the settings' rate.

    Channels that cancel in their mean raise `AudioError` only after the last segment.
    """
    for start, segment in stream_windows(clip, settings, 1):
        yield start, segment - mean_of(segment)


def stream_windows(
    clip: Clip | Samples, settings: FeatureSettings, count: int, dead: DeadTime | None = None
) -> Iterator[tuple[float, Samples]]:
    """The segments of `stream_segments`, up to `count` at a time and not yet cut apart, in constant memory.

    Each item is the first segment's start, in seconds, and the samples from there to the last one's end. It is what
    `Backbone.prepare_windows` takes. `dead` is kept up to date for all that was yielded, and at last for the clip.
    """
    length, hop, rate = settings.segment_samples, settings.hop_samples, settings.sample_rate
    span = length + (count - 1) * hop
    first = clip.start if isinstance(clip, Clip) else 0.0
    blocks: list[Samples] = []
    held_from = held_to = start = 0
    for block in _blocks(clip, settings, dead):
        blocks.append(block)
        held_to += len(block)
        if start < held_to < start + span:
            continue
        held = np.concatenate(blocks) if len(blocks) > 1 else block
        while start + span <= held_to:
            yield first + start / rate, held[start - held_from :][:span]
            start += count * hop
        used = min(start, held_to) - held_from
        blocks, held_from = [held[used:]], held_from + used
    held = np.concatenate(blocks)
    if len(held) >= length:
        yield first + start / rate, held[: len(held) - (len(held) - length) % hop]
    elif start == 0:
        if isinstance(clip, Clip) and (clip.start or clip.end is not None):
            clip = _with_surroundings(clip, settings)
            first, held = clip.start, np.concatenate(list(_blocks(clip, settings, dead)))[:length]
        if settings.fill == "repeat":
            held = np.resize(held, length)
        # The mean goes first, so that the zeros add no step.
        yield first, np.pad(held - mean_of(held), (0, length - len(held)))


def _blocks(clip: Clip | Samples, settings: FeatureSettings, dead: DeadTime | None) -> Iterator[Samples]:
    if isinstance(clip, Clip):
        return stream_samples(clip, settings.sample_rate, settings.channel, settings.source_rate, dead)
    if not (isinstance(clip, np.ndarray) and clip.ndim == 1 and clip.dtype == np.float32 and len(clip)):
        raise AudioError("expected a Clip, or float32 (samples,) as mono_samples gives")
    if dead is not None:
        raise AudioError("dead time is judged before resampling, so for an array use `DeadTime.of`")
    return iter([clip])


def _with_surroundings(clip: Clip, settings: FeatureSettings) -> Clip:
    info = probe(clip.path)
    rate, (start, end) = info.sample_rate, frames_of(clip, info)
    low, high = (round(min(bound * rate, info.frames)) for bound in clip.within or (0, math.inf))
    low, high = min(low, start), max(high, end)
    needed = -(-settings.segment_samples * rate // settings.sample_rate)
    # A second resampling may round the length down once more.
    needed += -(-rate // settings.source_rate) if settings.source_rate and settings.source_rate < rate else 0
    first = max(low, min((start + end - needed) // 2, high - needed))
    return Clip(clip.path, first / rate, min(first + needed, high) / rate)
