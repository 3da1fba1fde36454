"""What every backbone offers."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from audiofeat.errors import AudioError
from audiofeat.front_ends.front_end import FrontEnd
from audiofeat.settings import Level


def identity_of(kind: str, facts: dict[str, Any], weights: Iterable[Tensor] = ()) -> str:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for weight in weights:
        digest.update(weight.detach().float().cpu().contiguous().numpy().data)
    return f"{kind}-{digest.hexdigest()[:16]}"


class Backbone(nn.Module):
    """A pretrained transformer with its own front end, for audio of any length. `load_backbone` makes one.

    Samples at another rate than `sample_rate` can be given as they are, and are then heard faster or slower.

    Attributes:
        layers: The blocks, each one of transformers' layers.
        final_norm: The checkpoint's last LayerNorm, if it has one, which `forward` leaves to the caller.
        width: Features per token.
        special_tokens: How many tokens (class, and distillation if any) come before those of the audio.
        gradient_checkpointing: Set it to recompute each block in the backward pass, which saves memory.
        sample_rate: The rate at which it was trained, in Hz.
        lengths: The fewest and the most samples that it takes at once.
        is_tunable: Whether it has weights that a tuning method can change or add to.
    """

    layers: nn.ModuleList
    final_norm: nn.Module
    is_tunable = True

    def __init__(self, front_end: FrontEnd, width: int, lengths: tuple[int, float], facts: dict[str, Any]) -> None:
        super().__init__()
        self._front_end, self._facts = front_end, facts
        self.width: int = width
        self.special_tokens: int = 0
        self.gradient_checkpointing = False
        self.sample_rate: int = 16000
        self.lengths: tuple[int, float] = lengths

    @property
    def identity(self) -> str:
        """Changes with the weights, the depth and the stride, but not with where the weights are kept."""
        return identity_of("backbone", self._facts, self.parameters())

    @property
    def keeps_level(self) -> bool:
        """Whether its own front end lets a segment's loudness through."""
        return self._front_end.keeps_level

    def prepare(self, waveforms: Tensor, *, level: Level = "keep") -> Tensor:
        """Waveforms (batch, samples) -> the features that it was trained on. No weights take part.

        Args:
            waveforms: Mono samples.
            level: "ignore" first brings each waveform to one loudness. "flatten" does that for each band, which
                removes steady noise and a recorder's response, and steady sounds with them.
        """
        self._check_length(waveforms.shape[1])
        return self._front_end(waveforms, level)

    def prepare_windows(self, samples: Tensor, length: int, hop: int, *, level: Level = "keep") -> Tensor:
        """`prepare` of every `hop`-th window of (samples,), less its mean. Frames that they share are computed once."""
        self._check_length(length)
        return self._front_end.of_windows(samples, length, hop, level)

    def blocks(self, features: Tensor, *, patchout: float = 0.0) -> Iterator[Tensor]:
        """Each block's tokens in turn, (batch, tokens, width), without the special ones."""
        tokens = self._embedded(features, patchout)
        for step in self._steps():
            tokens = self._run(step, tokens)
            yield tokens[:, self.special_tokens :]

    def in_time(self, features: Tensor, samples: int) -> Tensor:
        """(batch, steps, blocks * width) for waveforms of that length, with the mean over frequency at each step."""
        tokens = torch.cat(list(self.blocks(features)), dim=2)
        return tokens if (bands := self._token_bands(samples)) == 1 else tokens.unflatten(1, (bands, -1)).mean(dim=1)

    def shares_front_end(self, other: "Backbone") -> bool:
        """Whether `prepare` is known to give both the same features."""
        return (recipe := self._front_end.recipe) is not None and recipe == other._front_end.recipe

    def forward(self, features: Tensor, *, patchout: float = 0.0, special_only: bool = False) -> Tensor:
        """Features -> the last block's tokens (batch, N, width), special ones first, before `final_norm`.

        Args:
            features: What `prepare` gives or, for a spectrogram backbone, any normalised (batch, bands, frames).
            patchout: The share of each item's tokens that is dropped at random, in training mode only.
            special_only: Return (batch, special_tokens, width), and run the last block's MLP on those tokens alone.
                That block's sublayers are then called one by one, so hooks on the block itself do not run.
        """
        if special_only and not self.special_tokens:
            raise AudioError("special_only needs a backbone with a class token, and this one has none")
        tokens = self._embedded(features, patchout)
        for step in self._steps(special_only):
            tokens = self._run(step, tokens)
        return tokens

    def operations(self, samples: int) -> float:
        """About how many floating-point operations one waveform of this length takes."""
        tokens = self.special_tokens + math.prod(self._grid(samples))
        weights = sum(weight.numel() for weight in self.layers.parameters() if weight.ndim == 2)
        return self._stem_operations(samples) + 2.0 * tokens * (weights + 2 * len(self.layers) * tokens * self.width)

    def _grid(self, samples: int) -> tuple[int, int]:
        """The audio's tokens along frequency and along time. They come frequency-major."""
        raise NotImplementedError

    def _token_bands(self, samples: int) -> int:
        return self._grid(samples)[0]

    def _stem_operations(self, samples: int) -> float:
        raise NotImplementedError

    def _tokens(self, features: Tensor) -> Tensor:
        """The first block's input."""
        raise NotImplementedError

    def _steps(self, special_only: bool = False) -> list[Callable[[Tensor], Tensor]]:
        """Each block as a function of its tokens alone."""
        return list(self.layers)

    def _embedded(self, features: Tensor, patchout: float) -> Tensor:
        if not 0 <= patchout < 1:
            raise AudioError(f"patchout must be at least 0 and below 1, got {patchout}")
        tokens = self._tokens(features)
        if not (patchout and self.training):
            return tokens
        special, patches = tokens[:, : self.special_tokens], tokens[:, self.special_tokens :]
        count = max(1, round(patches.shape[1] * (1 - patchout)))
        kept = torch.rand(patches.shape[:2], device=patches.device).topk(count).indices.sort().values
        return torch.cat([special, patches.take_along_dim(kept[..., None], dim=1)], dim=1)

    def _run(self, step: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
        recomputes = self.gradient_checkpointing and torch.is_grad_enabled()
        return checkpoint(step, tokens, use_reentrant=False) if recomputes else step(tokens)

    def _check_length(self, samples: int) -> None:
        fewest, most = self.lengths
        if not fewest <= samples <= most:
            limit, advice = (f"at least {fewest:,}", "Raise") if samples < fewest else (f"at most {most:,}", "Lower")
            raise AudioError(
                f"a segment has {samples:,} samples, and this backbone takes {limit}. "
                f"{advice} segment_seconds or sample_rate."
            )
