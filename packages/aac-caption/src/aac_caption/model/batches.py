"""Clips and their captions as tensors, padded only to the batch's longest unless shapes must repeat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

ROW_BUCKETS = 4


class Batch(NamedTuple):
    """A row per clip.

    Attributes:
        embeddings: (clips, positions, width)
        audio_mask: False at padding, (clips, positions).
        tokens: The clip's captions end to end, each without its end token, (clips, n).
        places: Each token's position in its own caption, (clips, n).
        real: Where the tokens that are not padding lie in `tokens.flatten()`.
        targets: The token that follows each of those.
        weights: 1 for each of those, and 0 for the padding that `in_bucket` counts among them.
    """

    embeddings: Tensor
    audio_mask: Tensor
    tokens: Tensor
    places: Tensor
    real: Tensor
    targets: Tensor
    weights: Tensor


def caption_row(captions: Sequence[Sequence[int]]) -> np.ndarray:
    """One clip's captions, each from its start token to its end token -> tokens, places and targets, (3, n)."""
    return np.concatenate([[ids[:-1], range(len(ids) - 1), ids[1:]] for ids in captions], axis=1)


def padded(embeddings: Sequence[Tensor], positions: int) -> tuple[Tensor, Tensor]:
    """`Batch.embeddings` and `Batch.audio_mask`. A clip with more than `positions` is averaged down to that many."""
    pooled = [rows if len(rows) <= positions else F.adaptive_avg_pool1d(rows.T, positions).T for rows in embeddings]
    lengths = torch.tensor([len(rows) for rows in pooled])
    return pad_sequence(pooled, batch_first=True), torch.arange(int(lengths.max())) < lengths[:, None]


def batch_of(embeddings: Sequence[Tensor], rows: Sequence[np.ndarray], positions: int) -> Batch:
    lengths = np.array([row.shape[1] for row in rows])
    real = np.flatnonzero(np.arange(lengths.max()) < lengths[:, None])
    joined = np.concatenate(rows, axis=1)
    # Padding has place 0, so it attends to itself alone, and no real token attends to it.
    grid = np.zeros((2, len(rows) * lengths.max()), dtype=np.int64)
    grid[:, real] = joined[:2]
    tokens, places = torch.from_numpy(grid).view(2, len(rows), -1)
    return Batch(
        *padded(embeddings, positions),
        tokens,
        places,
        torch.from_numpy(real),
        torch.from_numpy(joined[2]),
        torch.ones(len(real)),
    )


def in_bucket(batch: Batch, positions: int, longest_row: int) -> Batch:
    """The batch with the same loss in one of a few shapes, since each new shape costs a CUDA graph."""
    clips, length = batch.tokens.shape
    step = -(-longest_row // ROW_BUCKETS)
    bucket, missing = -(-length // step) * step, positions - batch.audio_mask.shape[1]
    real = batch.real // length * bucket + batch.real % length
    # The number of real tokens differs in every batch, so all count, and padding has no weight.
    targets, weights = (
        each.new_zeros(clips * bucket).index_copy_(0, real, each) for each in (batch.targets, batch.weights)
    )
    tokens, places = (F.pad(each, (0, bucket - length)) for each in (batch.tokens, batch.places))
    embeddings, audio_mask = F.pad(batch.embeddings, (0, 0, 0, missing)), F.pad(batch.audio_mask, (0, missing))
    return Batch(embeddings, audio_mask, tokens, places, torch.arange(clips * bucket), targets, weights)
