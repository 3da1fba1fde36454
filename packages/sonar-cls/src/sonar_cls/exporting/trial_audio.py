"""The segments on which an exported file is compared with its run."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, read_table

from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest
from sonar_cls.models.runs import SPLIT
from sonar_cls.paths import Paths
from sonar_cls.settings import TrainSettings

logger = logging.getLogger(__name__)
_Item = TypeVar("_Item")

Reader = Callable[[Paths, TrainSettings], Manifest]

SYNTHETIC = "synthetic sweeps in noise, since the run's audio is not there"


def trial_segments(
    run: RunFolder, read: Reader, settings: TrainSettings, shape: audiofeat.FeatureSettings, count: int
) -> tuple[np.ndarray, str]:
    """Up to (count, samples), and what they are, in words. Test audio plays no part."""
    try:
        part, entries = _entries(run, read, settings)
    except (InputError, audiofeat.AudioError, OSError) as error:
        logger.info("The run's data cannot be read: %s", error)
        part, entries = "", []
    segments = []
    for clip in _clips(entries, shape.segment_seconds, count):
        with suppress(audiofeat.AudioError):
            segments.append(next(audiofeat.stream_segments(clip, shape))[1])
    if segments:
        return np.stack(segments), f"the run's {part} audio"
    return _sweeps(count, shape.segment_samples), SYNTHETIC


def _entries(run: RunFolder, read: Reader, settings: TrainSettings) -> tuple[str, list[Entry]]:
    """A run that was cross-validated has no validation part."""
    rows = read_table(run.path / SPLIT, ["name", "start", "split"], max_rows=MAX_ENTRIES).rows
    part = "validation" if any(row["split"] == "validation" for row in rows) else "train"
    wanted = {(row["name"], float(row["start"] or 0)) for row in rows if row["split"] == part}
    entries = read(run.config()["data"], settings).entries
    return part.replace("train", "training"), [entry for entry in entries if (entry.name, entry.start) in wanted]


def _clips(entries: Sequence[Entry], seconds: float, count: int) -> list[audiofeat.Clip]:
    """Half are on events, if there are any: on background every score is near 0, and no change would show."""
    events = [
        (entry.path, (event.start + event.end - seconds) / 2) for entry in entries for event in entry.events or ()
    ]
    starts = _spread(events, count // 2)
    left = count - len(starts)
    for entry in (chosen := _spread(entries, left)):
        with suppress(audiofeat.AudioError):
            end = min(entry.span[1], audiofeat.probe(entry.path).seconds)
            fitting = max(1, int((end - entry.start) / seconds))
            starts += [(entry.path, entry.start + at * seconds) for at in _spread(range(fitting), left // len(chosen))]
    return [audiofeat.Clip(path, max(0, start), max(0, start) + seconds) for path, start in sorted(starts)]


def _spread(items: Sequence[_Item], most: int) -> list[_Item]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _sweeps(count: int, samples: int) -> np.ndarray:
    random = np.random.default_rng(0)
    first, last = np.exp(random.uniform(-5, -1, (2, count)))
    cycles = np.geomspace(first, last, samples, axis=1).cumsum(axis=1)
    tone, noise = 10 ** random.uniform(-2.5, -1, (2, count, 1))
    segments = tone * np.sin(2 * np.pi * cycles) + noise * random.standard_normal((count, samples))
    return (segments - segments.mean(axis=1, keepdims=True)).astype(np.float32)
