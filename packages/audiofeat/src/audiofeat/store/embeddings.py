"""An encoder's embeddings of a corpus, computed once and read from the cache."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.encoders.encoder import for_each_source
from audiofeat.encoders.registry import load_encoder
from audiofeat.errors import unreadable
from audiofeat.settings import Clip, EncoderSettings
from audiofeat.store.cache import cached_rows
from audiofeat.store.entry import CacheEntry

# Enough threads that one is always feeding the GPU while the others decode.
_GPU_WORKERS = 3


class Embeddings:
    """Cached embeddings, one item per path in the order given. Pickles without its data.

    Attributes:
        width: Features per embedding.
        identity: The encoder's.
        key: Changes with the files and the encoder.
    """

    def __init__(self, entry: CacheEntry) -> None:
        self._entry = entry
        self.width: int = entry.recipe["width"]
        self.identity: str = entry.recipe["identity"]
        self.key: str = entry.key

    def __len__(self) -> int:
        return len(self._entry)

    def __getitem__(self, index: int) -> Tensor:
        """float32 (positions, width)"""
        return torch.from_numpy(self._entry.values(index)).view(-1, self.width)


def cached_embeddings(
    paths: Sequence[StrPath],
    settings: EncoderSettings,
    *,
    cache_dir: StrPath | None = None,
    progress: bool = False,
    device: str | torch.device = "auto",
) -> Embeddings:
    """What `load_encoder(settings).embed(paths)` gives. Only the first call for the same files runs the encoder.

    Every file is checked before the encoder starts, and one `AudioError` names all that cannot be used.
    """
    encoder = load_encoder(settings, device=device)
    sources = encoder.sources(paths)

    def make_rows(clip: Clip) -> Iterator[tuple[float, NDArray[np.float32]]]:
        yield 0.0, encoder.embed_source(clip.path).numpy()

    entry = cached_rows(
        "embeddings",
        {"identity": encoder.identity, "width": encoder.width},
        [Clip(source) for source in sources],
        make_rows,
        cache_dir=cache_dir,
        workers=_GPU_WORKERS if encoder.device.type == "cuda" else 1,
        progress=progress,
        before_building=lambda: for_each_source(encoder.check_source, sources),
    )
    if entry.skipped:
        raise unreadable(entry.skipped.values(), "Mend them or leave them out.")
    return Embeddings(entry)
