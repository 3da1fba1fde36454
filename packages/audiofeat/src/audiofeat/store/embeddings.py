"""An encoder's embeddings of a corpus, computed once and read from the cache."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, SupportsIndex, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.audio.finding import find_audio
from audiofeat.encoders.encoder import for_each_source
from audiofeat.encoders.registry import load_encoder
from audiofeat.errors import AudioError
from audiofeat.settings import Clip, EncoderSettings
from audiofeat.store.cache import cached_rows
from audiofeat.store.entry import CacheEntry, Stored

if TYPE_CHECKING:
    import datasets


# Enough threads that one is always feeding the GPU while the others decode.
_GPU_WORKERS = 3


class Embeddings(Stored):
    """One item for each usable path, of `width` features at each position. `identity` is the encoder's."""

    def __init__(self, entry: CacheEntry, paths: Sequence[StrPath]) -> None:
        super().__init__(entry, paths)
        self.width: int = entry.recipe["width"]
        self.identity: str = entry.recipe["identity"]

    @overload
    def __getitem__(self, index: SupportsIndex) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tensor]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Tensor | list[Tensor]:
        """float32 (positions, width), or for a slice a list of them, since their positions may differ."""
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        return torch.from_numpy(self._entry.values(range(len(self))[index])).view(-1, self.width)

    def as_dataset(self) -> "datasets.Dataset":
        """A row for each item: its `path`, `clip`, `start` (0) and `values` (positions, width). Nothing is copied."""
        from audiofeat.store.dataset import dataset_of

        return dataset_of(self._entry, self.paths, self.width)


def cached_embeddings(
    paths: StrPath | Sequence[StrPath],
    settings: EncoderSettings,
    *,
    cache_dir: StrPath | None = None,
    progress: bool = False,
    device: str | torch.device = "auto",
    skip_unreadable: bool = False,
) -> Embeddings:
    """What `load_encoder(settings).embed(paths)` gives. The encoder runs only on the files that were never stored.

    `paths` is a list of files, one file, or a folder to search. Every new file is checked before the encoder starts,
    and one `AudioError` names all that cannot be used, unless `skip_unreadable` leaves them out.
    """
    files = _files_at(Path(paths), settings) if isinstance(paths, str | os.PathLike) else list(paths)
    encoder = load_encoder(settings, device=device)
    clips = [Clip(source) for source in encoder.sources(files)]
    recipe = {"identity": encoder.identity, "width": encoder.width}
    if settings.source_rate and settings.source_rate < getattr(encoder, "sample_rate", 0):
        recipe["source_rate"] = settings.source_rate

    def make_rows(clip: Clip) -> Iterator[tuple[float, NDArray[np.float32]]]:
        yield 0.0, encoder.embed_source(clip.path).numpy()

    def check_new_files(new: list[Clip]) -> None:
        if not skip_unreadable:
            for_each_source(encoder.check_source, [clip.path for clip in new])

    entry = cached_rows(
        "embeddings",
        recipe,
        clips,
        make_rows,
        cache_dir=cache_dir,
        workers=_GPU_WORKERS if encoder.device.type == "cuda" else 1,
        progress=progress,
        before_building=check_new_files,
        title=f"{settings.output} embeddings by {settings.name}",
    )
    entry.report_skipped(skip_unreadable, "Mend them or leave them out.")
    return Embeddings(entry, files)


def _files_at(path: Path, settings: EncoderSettings) -> Sequence[StrPath]:
    if not path.is_dir():
        return [path]
    # Precomputed embeddings need no audio, so their own folder can be given.
    found = find_audio(path) or (sorted(path.rglob("[!.]*.npy")) if settings.name == "precomputed" else [])
    if not found:
        raise AudioError(f"{path} holds no recordings")
    return found
