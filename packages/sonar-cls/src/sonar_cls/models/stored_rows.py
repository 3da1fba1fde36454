"""What a network is fed, from the store: its input for each segment, or the embedding if nothing below it trains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.training import Placement
from petl_methods.readouts import pooled
from torch import Tensor

from sonar_cls.models.networks import Network, batch_size
from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.settings import POOLINGS, TrainSettings, feature_settings, window_level

Stored = audiofeat.Features | audiofeat.Vectors
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Store:
    """The store, as one run asks it for some clips."""

    clips: Sequence[audiofeat.Clip]
    settings: TrainSettings
    placement: Placement
    progress: bool
    # A digest of weights is slow, and a job asks for one file at a time.
    identities: dict[audiofeat.Backbone, str] = field(default_factory=dict)

    def inputs(self, network: Network) -> Stored:
        if isinstance(network, PooledNetwork):
            return self._vectors(lambda waveforms: waveforms, "samples", "segments' samples")
        shape, skips = feature_settings(self.settings), self.settings.skip_unreadable
        return audiofeat.cached_features(self.clips, shape, progress=self.progress, skip_unreadable=skips)

    def token_embeddings(self, network: TokenNetwork) -> Stored:
        """Of a frozen network. With the level ignored they depend on no split."""
        settings = self.settings
        statistics = [buffer.tolist() for buffer in network.normalise.buffers()]
        facts = [settings.front_end, settings.bands, settings.max_frequency, settings.level, statistics]
        return self._through(
            network, network.backbone, lambda each: network.embed(network.prepare(each)), facts, "class"
        )

    def pooled_embeddings(self, backbone: audiofeat.Backbone) -> Stored:
        """(segments, blocks * POOLINGS * width) of a frozen backbone."""
        level = window_level(self.settings)

        def compute(waveforms: Tensor) -> Tensor:
            return pooled(backbone.blocks(backbone.prepare(waveforms, level=level)), POOLINGS)

        return self._through(backbone, backbone, compute, [level, POOLINGS], "pooled")

    def _through(
        self,
        model: torch.nn.Module,
        backbone: audiofeat.Backbone,
        compute: Callable[[Tensor], Tensor],
        facts: Sequence[object],
        kind: str,
    ) -> Stored:
        self.identities[backbone] = self.identities.get(backbone) or backbone.identity
        identity = f"{kind} {self.identities[backbone]} {facts} {'bf16' if self.placement.bf16 else 'fp32'}"
        title = f"{kind} tokens of {len(backbone.layers)} blocks, {backbone.width} wide"
        with self.placement.evaluating(model):
            return self._vectors(lambda waveforms: compute(waveforms.to(self.placement.device)), identity, title)

    def _vectors(self, compute: Callable[[Tensor], Tensor], identity: str, title: str) -> Stored:
        shape = feature_settings(self.settings)
        return audiofeat.cached_vectors(
            self.clips,
            shape,
            compute,
            identity,
            title=title,
            batch_size=batch_size(self.placement, shape),
            progress=self.progress,
            skip_unreadable=self.settings.skip_unreadable,
        )


def some_poolings(stored: Tensor, width: int, poolings: Sequence[str], blocks: int | None = None) -> Tensor:
    """Rows of `Store.pooled_embeddings` as a readout of these poolings, over the first blocks, would give them."""
    by_block = stored.unflatten(1, (-1, len(POOLINGS), width))[:, :blocks]
    return by_block[:, :, [POOLINGS.index(name) for name in poolings]].flatten(1)


class PooledEmbeddings:
    """What a frozen `PooledNetwork` embeds each segment as, read from the store a few rows at a time."""

    def __init__(self, store: Store, network: PooledNetwork) -> None:
        self._parts = [(store.pooled_embeddings(each), each.width) for each in network.backbones]
        self._poolings = network.poolings
        self.stored = self._parts[0][0]

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return torch.cat([some_poolings(stored[rows], width, self._poolings) for stored, width in self._parts], dim=1)

    def rows_of(self, clip: int) -> np.ndarray:
        return np.arange(*np.searchsorted(self.stored.clip_index, [clip, clip + 1]))

    def blocks(self, rows: np.ndarray) -> Iterator[Tensor]:
        return (self[rows[first : first + _ROWS_AT_ONCE]] for first in range(0, len(rows), _ROWS_AT_ONCE))
