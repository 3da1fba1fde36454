"""Any function of each segment's samples, such as a backbone's pooled tokens, computed once and stored by file."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.audio.windows import stream_segments
from audiofeat.settings import Clip, FeatureSettings
from audiofeat.store.cache import cached_rows
from audiofeat.store.entry import CacheEntry

_DECODING_THREADS = 4


class Vectors:
    """One stored vector per segment, in the order of their clips. Pickles without its data.

    Attributes:
        clip_index: (segments,) the position of each segment's clip in the list that was given.
        start_seconds: (segments,) where each segment starts in its file.
        skipped: Why each clip that has no segments could not be used, by its position.
    """

    def __init__(self, entry: CacheEntry) -> None:
        self._entry = entry
        self.skipped: dict[int, str] = dict(entry.skipped)
        self.clip_index: NDArray[np.int64] = entry.column("clip")
        self.start_seconds: NDArray[np.float64] = entry.column("start")

    def __len__(self) -> int:
        return len(self._entry)

    def __getitem__(self, index: ArrayLike | slice) -> Tensor:
        """float32 (n, size) for n indices, a mask or a slice; (size,) for one integer."""
        taken = torch.from_numpy(self._entry.take(index))
        return taken[0] if not isinstance(index, slice) and np.ndim(index) == 0 else taken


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
    names: tuple[str, ...] = ("sample_rate", "segment_samples", "hop_samples", "channel", "fill")
    names += ("source_rate",) if settings.source_rate else ()
    entry = cached_rows(
        "vectors",
        {"identity": identity} | {name: getattr(settings, name) for name in names},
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
    return Vectors(entry)
