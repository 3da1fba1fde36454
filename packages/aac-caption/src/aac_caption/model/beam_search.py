"""Beam search over a batch of clips. It finds what transformers' `generate` finds with `early_stopping=True`.

A clip's beams share one cache, which is never reordered: each beam's mask picks out its own ancestors.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from aac_caption.model.network import AudioToText
from aac_caption.settings import Decoding


@torch.no_grad()
def beam_search(
    network: AudioToText,
    embeddings: Tensor,
    audio_mask: Tensor,
    first_tokens: Tensor,
    decoding: Decoding,
    end: int,
    banned: Sequence[int],
) -> tuple[Tensor, Tensor]:
    """Each clip's captions, best first, (clips, beams, max_tokens), and their scores, (clips, beams).

    A caption is filled up with the `end` token. Its score is its log-probability over its length to the power of
    `length_penalty`. `first_tokens` is (clips,).
    No `banned` token is ever chosen; there must be at least one.
    """
    device, beams = embeddings.device, decoding.beams
    memory, cache = network.encode(embeddings, audio_mask), EncoderDecoderCache(DynamicCache(), DynamicCache())
    never = torch.tensor(banned, device=device)
    best = first_tokens.new_full((len(first_tokens), beams, decoding.max_tokens), end)
    best_scores = torch.full((len(first_tokens), beams), -torch.inf, device=device)
    # The rest has a row for each clip that is still being searched, and at first one beam.
    clips = torch.arange(len(first_tokens), device=device)
    endings = torch.zeros_like(clips)
    tokens, scores = first_tokens[:, None, None], torch.zeros(len(first_tokens), 1, device=device)
    token_mask = audio_mask.new_zeros(len(first_tokens), 1, 0)

    for length in range(1, decoding.max_tokens + 1):
        itself = torch.eye(tokens.shape[1], dtype=torch.bool, device=device)
        token_mask = torch.cat([token_mask, itself.expand(len(clips), -1, -1)], dim=2)
        last = tokens[..., -1]
        hidden = network.decode(last, torch.full_like(last, length - 1), token_mask, memory, audio_mask, cache)
        following = network.logits(hidden).float().log_softmax(-1).index_fill_(2, never, -torch.inf)
        if length <= (decoding.min_tokens or 1):
            following[..., end] = -torch.inf
        if 0 < decoding.no_repeat <= length:
            following.scatter_(2, _repeating(tokens, decoding.no_repeat, otherwise=banned[0]), -torch.inf)

        # Each beam can end in one way, so twice as many candidates always leave enough that go on.
        scores, choices = following.add_(scores[..., None]).flatten(1).topk(2 * beams)
        parents, words = choices // following.shape[2], choices % following.shape[2]
        rows = torch.arange(len(clips), device=device)[:, None]
        tokens = torch.cat([tokens[rows, parents], words[..., None]], dim=2)

        ends = (words[:, :beams] == end) | (length == decoding.max_tokens)
        ended = scores[:, :beams].masked_fill(~ends, -torch.inf) / length**decoding.length_penalty
        # A stable sort gives a tie to the caption that ended first.
        ranked, order = torch.cat([best_scores[clips], ended], dim=1).sort(dim=1, descending=True, stable=True)
        known = torch.cat([best[clips, :, :length], tokens[:, :beams, 1:]], dim=1)
        best_scores[clips], best[clips, :, :length] = ranked[:, :beams], known[rows, order[:, :beams]]
        endings += ends.sum(1)

        scores, going = scores.masked_fill(words == end, -torch.inf).topk(beams)
        tokens, token_mask = tokens[rows, going], token_mask[rows, parents.gather(1, going)]
        (left,) = (endings < beams).nonzero(as_tuple=True)
        if not len(left):
            break
        if len(left) < len(clips):
            clips, endings, tokens, scores = clips[left], endings[left], tokens[left], scores[left]
            token_mask, memory, audio_mask = token_mask[left], memory[left], audio_mask[left]
            cache.batch_select_indices(left)
    return best, best_scores


def _repeating(tokens: Tensor, size: int, otherwise: int) -> Tensor:
    """For each n-gram of (clips, beams, length), its last token if the beam now ends in its first ones."""
    ngrams = tokens.unfold(2, size, 1)
    begun = tokens[:, :, None, tokens.shape[2] - size + 1 :]
    return torch.where((ngrams[..., :-1] == begun).all(-1), ngrams[..., -1], otherwise)
