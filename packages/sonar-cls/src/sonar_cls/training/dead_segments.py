"""Segments in which the recorder heard nothing. They are neither learnt from nor scored."""

import math
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache

import audiofeat
import numpy as np

from sonar_cls.data.corpora.duplicates import version_of
from sonar_cls.data.corpora.manifest import MAX_ENTRIES
from sonar_cls.settings import TrainSettings, is_papers_recipe
from sonar_cls.spans import covered
from sonar_cls.training.segments import Segments

_DEAD_SHARE = 0.999


def dead_segments(segments: Segments, settings: TrainSettings) -> np.ndarray:
    """(segments,) all false if the rest could not teach every class, as where silence is one of the classes."""
    is_dead = np.zeros(len(segments), bool)
    for index, rows in () if is_papers_recipe(settings) else segments.by_entry():
        entry, starts = segments.entries[index], segments.starts[rows]
        with suppress(OSError, audiofeat.AudioError):  # It is named where it is read for its sound.
            clip = audiofeat.Clip(entry.path, entry.start, entry.end)
            spans, last = _dead_time(clip, settings.channel, version_of(entry.path))
            if len(spans):
                starts, ends = np.clip([starts, starts + segments.seconds], entry.start, last)
                is_dead[rows] = covered(spans, starts, ends) >= _DEAD_SHARE * (ends - starts)
    live = segments.targets[~is_dead]
    return is_dead & bool(((live == 1).any(dim=0) & (live == 0).any(dim=0)).all())


@lru_cache(MAX_ENTRIES)
def _dead_time(clip: audiofeat.Clip, channel: int | None, version: Hashable) -> tuple[np.ndarray, float]:
    """Its (n, 2) spans, and where the clip ends."""
    info, dead = audiofeat.probe(clip.path), audiofeat.DeadTime()
    as_it_is = audiofeat.FeatureSettings("kaldi", info.sample_rate, segment_seconds=1, channel=channel)
    deque(audiofeat.stream_windows(clip, as_it_is, 16, dead=dead), maxlen=0)
    return dead.spans, min(clip.end or math.inf, info.seconds)
