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

from sonar_cls.models.familiarity import PlainSpectrum, Unfamiliarity
from sonar_cls.models.fast_products import fast_products
from sonar_cls.models.networks import Network
from sonar_cls.models.silence import Silence, mended, silent_stretches
from sonar_cls.models.sounds import Sound


@dataclass(frozen=True)
class Rows:
    """Consecutive rows: `starts` (rows,) in seconds, and `vectors` (rows, features), which are NaN with no signal.

    `levels` (rows,) are in dB of full scale. `unfamiliarity` (rows,) is NaN too where the run cannot tell.
    """

    starts: np.ndarray
    vectors: Tensor
    levels: np.ndarray
    unfamiliarity: np.ndarray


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
    unknown: tuple[PlainSpectrum, Unfamiliarity] | None = None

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
                windows = sliding_window_view(samples, shape.segment_samples)[:: shape.hop_samples]
                levels = np.where(has_signal, 10 * np.log10(windows.var(axis=1) + 1e-30), np.nan)
                vectors = torch.full((len(starts), self.network.features), torch.nan, device=self.placement.device)
                unfamiliarity, length, hop = np.full(len(starts), np.nan), shape.segment_samples, shape.hop_samples
                if has_signal.any():
                    if not (has_signal.all() and is_whole.all()):
                        gaps = [(silent - start) * shape.sample_rate for start in starts]
                        rows = np.flatnonzero(has_signal)
                        heard = [windows[row] if is_whole[row] else mended(windows[row], gaps[row]) for row in rows]
                        samples, hop = np.concatenate(heard), length
                    vectors[has_signal], unfamiliarity[has_signal] = self._embedded(samples, length, hop)
                yield Rows(starts, vectors, levels, unfamiliarity)

    def _embedded(self, samples: np.ndarray, length: int, hop: int) -> tuple[Tensor, np.ndarray | float]:
        placed = torch.from_numpy(samples).to(self.placement.device)
        vectors = self.network.embed_windows(placed, length, hop).float()
        if self.unknown is None:
            return vectors, np.nan
        spectrum, unfamiliarity = self.unknown
        return vectors, unfamiliarity(vectors, spectrum(placed.unfold(0, length, hop))).cpu().numpy()
