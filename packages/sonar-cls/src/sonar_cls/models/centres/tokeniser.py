"""A detector's embedder: from blocks of samples to narrow tokens of one byte a value, each with a coarse spectrum."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.training import Placement
from torch import Tensor, nn

from sonar_cls.models.augment import masked
from sonar_cls.models.centres.blocks import BANDS, DB_PER_STEP, Layout, blocks_of
from sonar_cls.models.centres.decoder import POOLS
from sonar_cls.models.centres.ranks import ranked
from sonar_cls.models.fast_products import fast_products
from sonar_cls.models.sounds import Sound
from sonar_cls.settings import NO_BACKBONE, RANKS, TrainSettings

# A chunk is a second as the backbone hears it. Of its 50 tokens, the outer two on each side only give context.
_STEPS, _KEPT, _BLOCK_SECONDS = 50, 46, 22
# A backbone with fewer steps a second gives one token for a chunk, and chunks then start a quarter of one apart.
_FEWEST_STEPS, _COARSE_HOPS = 5, 4
_WIDTH, _COARSE_WIDTH = 256, 512
# Values are squeezed softly within this many deviations, which then span a byte.
_DEVIATIONS = 10.0
_USUAL_AMPLITUDE, _FAINTEST = 0.1, 1e-12
_LOWEST_DB = -150
# Ranks need files that last this share of a block, and events that are shorter than this share of one.
_FILE_SHARE, _EVENT_SHARE = 0.5, 0.1
# In one unit of Whisper's features, which is 40 dB.
_NEPERS = 4 * math.log(10)


class Tokeniser(nn.Module):
    """Until `narrowing.fit_narrowing` or a run's weights have set its buffers, its tokens mean nothing."""

    trained_whole = ("narrowing", "head")

    def __init__(self, backbones: Sequence[audiofeat.Backbone], classes: int, settings: TrainSettings) -> None:
        super().__init__()
        self.backbone, self.backbones = nn.ModuleList(backbones), tuple(backbones)
        self.level, self.augment = settings.level or "ignore", settings.augment
        self.spectrogram = audiofeat.load_backbone(NO_BACKBONE)
        for each in backbones:
            each.final_norm = nn.Identity()  # Unused weights would stall a distributed backward pass.
            each.gradient_checkpointing = settings.hardware.gradient_checkpointing
        self._are_whispers = all(each.shares_front_end(self.spectrogram) for each in backbones)
        self.layout = layout_of(backbones)
        wide = sum(each.width * len(each.layers) for each in backbones)
        self.width = min(wide, _WIDTH if self.layout.kept > 1 else _COARSE_WIDTH)
        self.narrowing = _Narrowing(self.layout.kept, wide, self.width)
        # What a tuning is trained under. Events are found by a `CentreHead`, which is fitted afterwards.
        self.head = nn.utils.skip_init(nn.Linear, self.width, classes * POOLS).requires_grad_(False)
        for weight in self.head.parameters():
            weight.zero_()

    @property
    def is_frozen(self) -> bool:
        return not self._tuned_weights()

    def identity(self) -> str:
        """Runs with the same one have the same tokens. The narrowing follows from the rest, and from no recording."""
        facts = [self.level, asdict(self.layout), self.width, [each.identity for each in self.backbones]]
        digest = hashlib.sha256(json.dumps(facts).encode())
        for weight in self._tuned_weights():
            digest.update(weight.detach().float().cpu().contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def forward(self, block: Tensor, new: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """(layout.block,) -> the tokens and the spectra of its `new` chunks, as whole numbers."""
        chunks, gain = self._chunks(block)
        levelled = self.spectrogram.prepare(chunks[new] * gain)
        # Whisper's own features are these, and need not be computed twice.
        are_shared = self.level == RANKS and len(levelled) == len(chunks) and self._are_whispers
        tokens = self.tokens([ranked(levelled)] * len(self.backbones) if are_shared else self.prepared(block, new))
        powers = self._in_steps((_NEPERS * (levelled - 1)).exp().mT).unflatten(2, (BANDS, -1)).mean(dim=3)
        decibels = 10 * powers.log10() - 20 * gain.log10()
        return tokens.flatten(0, 1).round(), ((decibels - _LOWEST_DB) / DB_PER_STEP).round().clamp(1, 255).flatten(0, 1)

    def prepared(self, block: Tensor, new: slice = slice(None)) -> list[Tensor]:
        """Each backbone's features of the `new` chunks. No weights take part."""
        chunks, gain = self._chunks(block)
        if self.level == RANKS:
            return [ranked(each.prepare(chunks * gain))[new] for each in self.backbones]
        return [each.prepare(chunks[new], level=self.level) for each in self.backbones]

    def wide(self, features: Sequence[Tensor]) -> Tensor:
        """(chunks, layout.kept, every block's width)"""
        if self.training:
            features = [masked(each, self.augment) if each.ndim == 3 else each for each in features]
        pairs = zip(self.backbones, features, strict=True)
        return torch.cat([self._in_steps(each.in_time(own, self.layout.chunk).float()) for each, own in pairs], dim=2)

    def tokens(self, features: Sequence[Tensor]) -> Tensor:
        """(chunks, layout.kept, width), from -127 to 127."""
        return self.narrowing(self.wide(features))

    def rows(self, sound: Sound, placement: Placement) -> Iterator[np.ndarray]:
        """(tokens, width + BANDS) bytes, a block at a time. Rows with no signal are zeros."""
        blocks = blocks_of(sound, self.layout)
        # The next block is decoded while the network runs.
        with ThreadPoolExecutor(1) as decoder, placement.evaluating(self), fast_products(placement):
            ahead = decoder.submit(next, blocks, None)
            while block := ahead.result():
                ahead = decoder.submit(next, blocks, None)
                rows = np.zeros((len(block.is_live), self.width + BANDS), np.uint8)
                if block.is_live.any():
                    both = torch.cat(self(torch.from_numpy(block.samples).to(placement.device), block.new), dim=1)
                    rows[block.is_live] = both[: len(rows)].to("cpu", torch.int16).numpy()[block.is_live]
                yield rows

    def _tuned_weights(self) -> list[Tensor]:
        return [each for name, each in self.named_parameters() if each.requires_grad and not name.startswith("head.")]

    def _chunks(self, block: Tensor) -> tuple[Tensor, Tensor]:
        """Each less its mean, and the gain that brings the block to a usual loudness."""
        chunks = block[None].unfold(1, self.layout.chunk, self.layout.stride)[0]
        for _ in range(2):  # A float32 sum leaves a little of a large offset.
            chunks = chunks - chunks.mean(dim=1, keepdim=True)
        return chunks, _USUAL_AMPLITUDE / chunks.square().mean().sqrt().clamp(min=_FAINTEST)

    def _in_steps(self, values: Tensor) -> Tensor:
        """(chunks, n, features) that are evenly spread over a chunk -> their mean over each token's time."""
        layout, count = self.layout, values.shape[1]
        own, wanted = np.linspace(0, layout.chunk, count + 1), layout.margin + layout.step * np.arange(layout.kept + 1)
        shared = np.maximum(np.minimum(own[1:], wanted[1:, None]) - np.maximum(own[:-1], wanted[:-1, None]), 0)
        with torch.autocast(values.device.type, enabled=False):
            return torch.from_numpy((shared / layout.step).astype(np.float32)).to(values.device) @ values


class _Narrowing(nn.Module):
    """`offsets` take out what a token's place in its chunk adds."""

    offsets: Tensor
    directions: Tensor

    def __init__(self, kept: int, wide: int, narrow: int) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.zeros(kept, wide))
        self.register_buffer("directions", torch.zeros(wide, narrow))

    def forward(self, wide: Tensor) -> Tensor:
        with torch.autocast(wide.device.type, enabled=False):
            values = (wide - self.offsets) @ self.directions / _DEVIATIONS
        return 127 * values * (1 + values.square()).rsqrt()


def layout_of(backbones: Sequence[audiofeat.Backbone]) -> Layout:
    fewest, most = max(each.lengths[0] for each in backbones), min(each.lengths[1] for each in backbones)
    chunk = int(np.clip(backbones[0].sample_rate, fewest + 2 * _STEPS, most)) // (2 * _STEPS) * 2 * _STEPS
    noise = torch.randn(1, chunk, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        steps = max(each.in_time(each.prepare(noise), chunk).shape[1] for each in backbones)
    step, kept = (chunk // _STEPS, _KEPT) if steps >= _FEWEST_STEPS else (chunk // _COARSE_HOPS, 1)
    return Layout(chunk, step, kept, round(_BLOCK_SECONDS * chunk / (step * kept)))


def has_bands(backbones: Sequence[audiofeat.Backbone]) -> bool:
    return all(each.prepare(torch.ones(1, layout_of(backbones).chunk)).ndim == 3 for each in backbones)


def can_rank(backbones: Sequence[audiofeat.Backbone], rate: int, event_seconds: float, file_seconds: float) -> bool:
    """Whether most of a block would be background, from which ranks set such an event off."""
    block = layout_of(backbones).block / rate
    return has_bands(backbones) and file_seconds > _FILE_SHARE * block and event_seconds < _EVENT_SHARE * block
