"""Telling sounds that are unlike a run's training audio. A captioner has words for anything, and cannot tell itself."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from petl_methods.experiment.files import replacing
from petl_methods.readouts import Familiarity, fit_familiarity
from torch import Tensor

FILE = "familiar.safetensors"
# With fewer, one clip in twenty is not a share that can be measured.
FEWEST_CLIPS = 20
_FOLDS = 5


def familiarity_of(vectors: Sequence[Tensor], sources: Sequence[str], untrained: np.ndarray) -> Familiarity | None:
    """None if there are too few clips, or all are of one source."""
    order = sorted(set(sources), key=lambda source: (zlib.crc32(source.encode(errors="replace")), source))
    if len(vectors) < FEWEST_CLIPS or len(order) < 2:
        return None
    fold_of = {source: index % _FOLDS for index, source in enumerate(order)}
    folds = np.array([fold_of[source] for source in sources])
    return fit_familiarity(torch.stack(list(vectors)), folds, untrained)


def save_familiarity(familiarity: Familiarity | None, folder: Path) -> None:
    if familiarity is not None:
        with replacing(folder / FILE) as temporary:
            temporary.write_bytes(safetensors.torch.save(familiarity.state_dict()))


def load_familiarity(folder: Path) -> Familiarity:
    return Familiarity(**safetensors.torch.load_file(folder / FILE))
