"""From a recording to rows in time, streamed. A head scores the rows."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.models.fast_products import fast_products
from sonar_cls.models.networks import Network
from sonar_cls.models.silence import Silence, mended, silent_stretches
from sonar_cls.models.sounds import Sound


@dataclass(frozen=True)
class Rows:
    """Consecutive rows: `starts` (rows,) in seconds, and `vectors` (rows, features), which are NaN with no signal."""

    starts: np.ndarray
    vectors: Tensor


class Embedder(Protocol):
    def rows(self, sound: Sound) -> Iterator[Rows]:
        """All of the sound's, in order, in memory that does not grow with its length.

        Until it ends, this thread has the network's precision and no gradients, so that a head runs likewise.
        """


@dataclass(frozen=True)
class WindowEmbedder:
    """A row for each window: what a network's head is given."""

    network: Network
    placement: Placement
    batch_size: int
    silence: Silence

    def rows(self, sound: Sound) -> Iterator[Rows]:
        shape, silence = sound.shape, self.silence
        # The next windows are decoded while the network runs.
        batches = (
            (
                starts,
                samples,
                silence.has_signal(sound, starts),
                silence.is_whole(sound, starts),
                silent_stretches(sound),
            )
            for starts, samples in sound.windows(self.batch_size)
        )
        with ThreadPoolExecutor(1) as decoder, self.placement.evaluating(self.network), fast_products(self.placement):
            ahead = decoder.submit(next, batches, None)
            while batch := ahead.result():
                ahead = decoder.submit(next, batches, None)
                starts, samples, has_signal, is_whole, silent = batch
                if has_signal.all() and is_whole.all():
                    yield Rows(starts, self._embedded(samples, shape.segment_samples, shape.hop_samples))
                    continue
                windows = sliding_window_view(samples, shape.segment_samples)[:: shape.hop_samples]
                heard = [
                    windows[row] if is_whole[row] else mended(windows[row], (silent - starts[row]) * shape.sample_rate)
                    for row in np.flatnonzero(has_signal)
                ]
                vectors = torch.full((len(starts), self.network.features), torch.nan, device=self.placement.device)
                if heard:
                    vectors[has_signal] = self._embedded(np.concatenate(heard), len(heard[0]), len(heard[0]))
                yield Rows(starts, vectors)

    def _embedded(self, samples: np.ndarray, length: int, hop: int) -> Tensor:
        return self.network.embed_windows(torch.from_numpy(samples).to(self.placement.device), length, hop).float()
