"""Cutting a clip into segments of equal length."""

from collections.abc import Iterator

import numpy as np

from audiofeat.audio.reading import Samples, frames_of, mean_of, probe, stream_samples
from audiofeat.audio.recording import BLOCK_VALUES
from audiofeat.errors import AudioError
from audiofeat.settings import Clip, FeatureSettings


def stream_segments(clip: Clip | Samples, settings: FeatureSettings) -> Iterator[tuple[float, Samples]]:
    """Each segment's start in the file, in seconds, and its samples (segment_samples,), in constant memory.

    A segment's own mean is removed. A remainder shorter than a segment is dropped, unless it is the whole clip:
    then the segment is centred on it, as far as the file's ends allow. Only a whole file that is too short is filled.
    In place of a `Clip`, it takes what `mono_samples` gives at the settings' rate.
    """
    length, hop = settings.segment_samples, settings.hop_samples
    blocks: list[Samples] = []
    held_from = held_to = start = 0
    first, stream = opened(clip, settings)
    for block in stream:
        blocks.append(block)
        held_to += len(block)
        if start + length > held_to and start < held_to:
            continue
        held = np.concatenate(blocks)
        while start + length <= held_to:
            segment = held[start - held_from :][:length]
            yield first + start / settings.sample_rate, segment - mean_of(segment)
            start += hop
        used = min(start, held_to) - held_from
        blocks, held_from = [held[used:]], held_from + used
    if start == 0:
        if isinstance(clip, Clip) and (clip.start or clip.end is not None):
            clip = _with_surroundings(clip, settings)
            first, blocks = clip.start, list(stream_samples(clip, settings.sample_rate, settings.channel))
        yield first, _filled(np.concatenate(blocks)[:length], settings)


def opened(clip: Clip | Samples, settings: FeatureSettings) -> tuple[float, Iterator[Samples]]:
    """Where it starts, in seconds, and its samples in blocks."""
    if isinstance(clip, Clip):
        return clip.start, stream_samples(clip, settings.sample_rate, settings.channel)
    if not (isinstance(clip, np.ndarray) and clip.ndim == 1 and clip.dtype == np.float32 and len(clip)):
        raise AudioError("expected a Clip, or float32 (samples,) as mono_samples gives")
    return 0.0, (clip[start : start + BLOCK_VALUES] for start in range(0, len(clip), BLOCK_VALUES))


def _with_surroundings(clip: Clip, settings: FeatureSettings) -> Clip:
    info = probe(clip.path)
    needed = -(-settings.segment_samples * info.sample_rate // settings.sample_rate)
    first = max(0, min((sum(frames_of(clip, info)) - needed) // 2, info.frames - needed))
    return Clip(clip.path, first / info.sample_rate, (first + needed) / info.sample_rate)


def _filled(samples: Samples, settings: FeatureSettings) -> Samples:
    if settings.fill == "repeat":
        samples = np.resize(samples, settings.segment_samples)
    # The mean goes first, so that the zeros add no step.
    return np.pad(samples - mean_of(samples), (0, settings.segment_samples - len(samples)))
