"""Captions drawn at random from the model: its guess at what people might say of a clip."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from aac_caption.model.network import AudioToText

# Label smoothing leaves probability on every word, and the rest of the vocabulary would only be noise.
_LIKELIEST = 20


@torch.no_grad()
def draw_captions(
    network: AudioToText,
    embeddings: Tensor,
    audio_mask: Tensor,
    first_tokens: Tensor,
    count: int,
    max_tokens: Tensor,
    end: int,
    banned: Sequence[int],
) -> Tensor:
    """`count` captions of each clip, (clips, count, length), filled up with `end`. `max_tokens` is (clips,).

    Every clip gets the same random numbers, so its draws are the same in any batch and on any day.
    """
    device, random = embeddings.device, np.random.default_rng(0)
    memory, cache = network.encode(embeddings, audio_mask), EncoderDecoderCache(DynamicCache(), DynamicCache())
    never = torch.tensor(banned, device=device)
    drawn = first_tokens.new_full((len(first_tokens) * count, int(max_tokens.max())), end)
    # The rest has a row for each draw that has not ended.
    rows = torch.arange(len(drawn), device=device)
    last, memory, audio_mask = (each[rows // count] for each in (first_tokens[:, None], memory, audio_mask))

    for place in range(drawn.shape[1]):
        token_mask = audio_mask.new_ones(1, 1, place + 1)
        hidden = network.decode(last, torch.full_like(last, place), token_mask, memory, audio_mask, cache)
        logits = network.logits(hidden[:, 0]).float().index_fill_(1, never, -torch.inf)
        logits, words = logits.topk(min(_LIKELIEST, logits.shape[1] - len(banned)))
        # Evenly spaced numbers, in a random order, cover the distribution better than independent ones.
        numbers = torch.tensor((random.permutation(count) + random.random()) / count, device=device)
        last = words.gather(1, (logits.softmax(1).cumsum(1)[:, :-1] < numbers[rows % count, None]).sum(1, keepdim=True))
        drawn[rows, place] = last[:, 0]

        (left,) = ((last[:, 0] != end) & (max_tokens[rows // count] > place + 1)).nonzero(as_tuple=True)
        if not len(left):
            break
        if len(left) < len(rows):
            rows, last, memory, audio_mask = rows[left], last[left], memory[left], audio_mask[left]
            cache.batch_select_indices(left)
    return drawn.unflatten(0, (-1, count))
