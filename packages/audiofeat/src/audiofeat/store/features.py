"""Log-mel segments of a corpus, computed once and read from the cache."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.audio.release_0_1 import was_read_right
from audiofeat.audio.windows import stream_segments
from audiofeat.errors import AudioError
from audiofeat.front_ends.mel import LogMel
from audiofeat.settings import Clip, FeatureSettings
from audiofeat.store.cache import cached_rows
from audiofeat.store.entry import CacheEntry

if TYPE_CHECKING:
    import datasets


# Small enough that a batch's spectra stay in the processor's cache.
_BATCH_SAMPLES = 2**17
_MAX_DEFAULT_WORKERS = 16


class Features:
    """Cached segments, in the order of their clips. Pickles without its data.

    Attributes:
        clip_index: (segments,) the position of each segment's clip in the list that was given.
        start_seconds: (segments,) where each segment starts in its file.
        skipped: Why each clip that has no segments could not be used, by its position.
        notes: What reading said of a clip's file, such as that it is cut short, by the clip's position.
        key: Changes with the files and the settings.
    """

    def __init__(self, entry: CacheEntry, settings: FeatureSettings, paths: Sequence[str]) -> None:
        self._entry = entry
        self._paths = paths
        self.settings = settings
        self.key: str = entry.key
        self.skipped: dict[int, str] = dict(entry.skipped)
        self.notes: dict[int, tuple[str, ...]] = dict(entry.notes)
        self.clip_index: NDArray[np.int64] = entry.column("clip")
        self.start_seconds: NDArray[np.float64] = entry.column("start")

    def __len__(self) -> int:
        return len(self._entry)

    def __getitem__(self, index: ArrayLike | slice) -> Tensor:
        """float32 (n, bands, frames) for n indices, a mask or a slice; (bands, frames) for one integer."""
        rows = np.asarray(range(len(self))[index] if isinstance(index, slice) else index)
        if rows.dtype == bool:
            rows = np.arange(len(self))[rows]
        if not rows.size:
            return torch.empty(*rows.shape, self.settings.bands, self.settings.frames, dtype=torch.float32)
        return torch.from_numpy(self._entry.take(rows)).view(*rows.shape, self.settings.bands, self.settings.frames)

    def as_dataset(self) -> "datasets.Dataset":
        """A row for each segment: its `path`, `clip`, `start` and `values` (bands, frames). Nothing is copied."""
        from audiofeat.store.dataset import dataset_of

        return dataset_of(self._entry, self._paths, self.settings.frames)


def default_workers(workers: int | None) -> int:
    """For None, one thread per core."""
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, _MAX_DEFAULT_WORKERS)
    if workers < 0:
        raise AudioError(f"workers cannot be negative, got {workers}")
    return workers


def feature_recipe(settings: FeatureSettings) -> dict[str, Any]:
    """In samples and hertz, so that two spellings of the same settings share their rows."""
    names = ("front_end", "sample_rate", "segment_samples", "hop_samples", "channel", "bands", "frequency_range")
    recipe = {name: getattr(settings, name) for name in (*names, "frames")}
    if settings.fill != "zeros":  # left out otherwise, so that keys from before there was a choice stay the same
        recipe["fill"] = settings.fill
    if settings.source_rate:
        recipe["source_rate"] = settings.source_rate
    return recipe


def cached_features(
    clips: Sequence[Clip],
    settings: FeatureSettings,
    *,
    cache_dir: StrPath | None = None,
    workers: int | None = None,
    progress: bool = False,
    skip_unreadable: bool = False,
) -> Features:
    """The log-mel segments of `clips`. Only the clips that were never stored with these settings are decoded.

    Args:
        clips: The recordings, or parts of them.
        settings: Segments and front end.
        cache_dir: Where caches are kept. By default `cache_folder()`.
        workers: Threads that decode and transform. By default one per core, up to 16.
        progress: Show a progress bar while the cache is built.
        skip_unreadable: Leave out, and name in `skipped`, the clips that otherwise raise one `AudioError` together.
    """
    workers = default_workers(workers)
    log_mel = LogMel(settings)
    batch_size = max(1, _BATCH_SAMPLES // settings.segment_samples)

    def make_rows(clip: Clip) -> Iterator[tuple[float, NDArray[np.float32]]]:
        torch.set_num_threads(1)  # the workers already fill the cores
        segments = stream_segments(clip, settings)
        while batch := list(islice(segments, batch_size)):
            starts, samples = zip(*batch, strict=True)
            yield from zip(starts, log_mel(torch.from_numpy(np.stack(samples))).numpy(), strict=True)

    threads = torch.get_num_threads()
    try:
        entry = cached_rows(
            "features",
            feature_recipe(settings),
            clips,
            make_rows,
            cache_dir=cache_dir,
            workers=workers,
            progress=progress,
            right_in_version_1=lambda clip: was_read_right(clip, settings.channel, settings.segment_seconds),
        )
    finally:
        torch.set_num_threads(threads)
    entry.report_skipped(skip_unreadable)
    return Features(entry, settings, [clip.path for clip in clips])
