"""Log-mel features of each segment of a corpus, or any other function of it, computed once and stored."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.audio.windows import stream_segments
from audiofeat.errors import AudioError
from audiofeat.front_ends.mel import LogMel
from audiofeat.settings import Clip, FeatureSettings
from audiofeat.store.cache import cached_rows
from audiofeat.store.entry import CacheEntry, Stored

if TYPE_CHECKING:
    import datasets


# Small enough that a batch's spectra stay in the processor's cache.
_BATCH_SAMPLES = 2**17
_MAX_DEFAULT_WORKERS = 16
_DECODING_THREADS = 4


class Vectors(Stored):
    """One vector for each segment."""

    _shape: tuple[int, ...] = ()

    def __getitem__(self, index: ArrayLike | slice) -> Tensor:
        """float32 (n, ...) for n indices, a mask or a slice; one row for one integer."""
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        taken = torch.from_numpy(self._entry.take(rows))
        return taken.view(*(taken.shape[:1] if rows.dtype == bool else rows.shape), *(self._shape or taken.shape[1:]))


class Features(Vectors):
    """The log-mel features (bands, frames) of each segment."""

    def __init__(self, entry: CacheEntry, paths: Sequence[str], settings: FeatureSettings) -> None:
        super().__init__(entry, paths)
        self.settings, self._shape = settings, (settings.bands, settings.frames)

    def as_dataset(self) -> "datasets.Dataset":
        """A row for each segment: its `path`, `clip`, `start` and `values` (bands, frames). Nothing is copied."""
        from audiofeat.store.dataset import dataset_of

        return dataset_of(self._entry, self.paths, self.settings.frames)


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
    return recipe | _source_rate(settings)


def _source_rate(settings: FeatureSettings) -> dict[str, int]:
    return {"source_rate": settings.source_rate} if settings.source_rate else {}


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
        )
    finally:
        torch.set_num_threads(threads)
    entry.report_skipped(skip_unreadable)
    return Features(entry, [clip.path for clip in clips], settings)


def cached_vectors(
    clips: Sequence[Clip],
    settings: FeatureSettings,
    compute: Callable[[Tensor], Tensor],
    identity: str,
    *,
    title: str = "vectors",
    batch_size: int = 32,
    cache_dir: StrPath | None = None,
    progress: bool = False,
    skip_unreadable: bool = False,
) -> Vectors:
    """`compute` of each segment of `clips`. It runs only on the clips that it has not met before.

    Args:
        clips: The recordings, or parts of them.
        settings: How they are cut into segments. The front end and the bands play no part.
        compute: From samples (batch, segment_samples) to (batch, size), for each segment on its own.
        identity: Must change whenever `compute` does, as a backbone's `identity` does.
        title: What the vectors are, in words, for a listing of the store.
        batch_size: The most segments that `compute` gets at once.
        cache_dir: Where the store is. By default `cache_folder()`.
        progress: Show a progress bar while vectors are computed.
        skip_unreadable: Leave out, and name in `skipped`, the clips that otherwise raise one `AudioError` together.
    """
    names = ("sample_rate", "segment_samples", "hop_samples", "channel", "fill")
    entry = cached_rows(
        "vectors",
        {"identity": identity} | {name: getattr(settings, name) for name in names} | _source_rate(settings),
        clips,
        partial(stream_segments, settings=settings),
        cache_dir=cache_dir,
        workers=min(os.cpu_count() or 1, _DECODING_THREADS),
        progress=progress,
        transform=lambda batch: compute(torch.from_numpy(batch)).detach().float().cpu().numpy(),
        batch_size=batch_size,
        title=title,
    )
    entry.report_skipped(skip_unreadable)
    return Vectors(entry, [clip.path for clip in clips])
