"""Encoders that run a backbone over windows of a clip, many windows at a time."""

import io
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from audiofeat.audio.arrays import Samples, mono_samples
from audiofeat.audio.files import StrPath
from audiofeat.audio.reading import probe, stream_samples
from audiofeat.backbones.backbone import Backbone, identity_of
from audiofeat.encoders.encoder import Encoder, average_into
from audiofeat.encoders.waveform import Waveform, decoded, touching_windows
from audiofeat.errors import AudioError
from audiofeat.settings import Clip

# A CPU's products reach full speed at a few seconds of audio; a GPU needs minutes.
_CPU_BATCH_SECONDS = 10
_GPU_BATCH_SECONDS = 240
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 600


class WindowedEncoder(Encoder):
    """The sequence and scene outputs, for a subclass that sets the attributes below and gives `features`."""

    backbone: Backbone
    sample_rate: int
    shortest_window: int
    longest_window: int
    scene_hop: int

    @abstractmethod
    def features(self, windows: Tensor) -> Tensor:
        """(batch, samples) -> the backbone's input (batch, bands, frames)."""

    def _freeze(self, kind: str, *others: nn.Module) -> None:
        modules = nn.ModuleList([self.backbone, *others]).eval().requires_grad_(False)
        facts = {"settings": [self.settings.output, self.settings.positions, self.settings.channel], **self._facts()}
        self.identity = identity_of(kind, facts, modules.parameters())
        modules.to(self.device)

    def _facts(self) -> dict[str, Any]:
        """What decides the embeddings, besides the weights and the settings."""
        return self.backbone._facts

    def check_source(self, source: str) -> None:
        for _ in stream_samples(Clip(source), None, self.settings.channel):
            pass

    def embed_source(self, source: str) -> Tensor:
        with decoded(self._blocks(source)) as waveform:
            return self._embed(waveform)

    def embed_samples(self, samples: ArrayLike) -> Tensor:
        """Mono (samples,) at `sample_rate`, taken as they are -> float32 (positions, width) on the CPU."""
        samples = np.asarray(samples, np.float32)
        if samples.ndim != 1 or not samples.size or not np.isfinite(samples).all():
            raise AudioError(f"samples must be finite, mono and not empty, got an array of shape {samples.shape}")
        return self._embed(Waveform(io.BytesIO(samples.tobytes())))

    def embed_array(self, values: ArrayLike, sample_rate: int | None = None) -> Tensor:
        return self._embed_centred(self._mono(values, sample_rate))

    def embed_windows(
        self, audio: StrPath | ArrayLike, seconds: float, sample_rate: int | None = None
    ) -> Iterator[tuple[float, float, Tensor]]:
        if not _SHORTEST_SECONDS <= seconds <= _LONGEST_SECONDS:
            raise AudioError(f"a window must be from {_SHORTEST_SECONDS} to {_LONGEST_SECONDS} seconds, got {seconds}")
        rate = self.sample_rate
        if isinstance(audio, str | os.PathLike):
            probe(audio, timed=True)
            blocks = self._blocks(audio)
        else:
            blocks = iter([self._mono(audio, sample_rate)])
        start = 0
        for window in touching_windows(blocks, round(seconds * rate)):
            for samples in self._pieces(window):
                yield start / rate, (start + len(samples)) / rate, self._embed_centred(samples)
                start += len(samples)

    def _pieces(self, window: Samples) -> list[Samples]:
        return [window]

    def _blocks(self, path: StrPath) -> Iterator[Samples]:
        return stream_samples(Clip(os.fspath(path)), self.sample_rate, self.settings.channel, self.settings.source_rate)

    def _mono(self, values: ArrayLike, sample_rate: int | None) -> Samples:
        return mono_samples(values, sample_rate, self.sample_rate, self.settings.channel, self.settings.source_rate)

    def _embed_centred(self, samples: Samples) -> Tensor:
        return self.embed_samples(samples - np.float32(samples.mean(dtype=np.float64)))

    def _embed(self, waveform: Waveform) -> Tensor:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return self.output(waveform)

    def output(self, waveform: Waveform) -> Tensor:
        """(positions, width) of the kind that the settings ask for."""
        return self._scene(waveform) if self.settings.output == "scene" else self._sequence(waveform)

    def summarise(self, windows: Tensor) -> Tensor:
        """(batch, samples) -> (batch, width): the mean of the special tokens."""
        tokens = self.backbone(self._padded_features(windows), special_only=True)
        return self.backbone.final_norm(tokens).mean(1)

    def centred(
        self, function: Callable[[Tensor], Tensor], waveform: Waveform, length: int, hop: int, positions: int | None
    ) -> Tensor:
        """`function` of a window centred on every `hop`-th sample, averaged to at most `positions`."""
        starts = range(-(length // 2), len(waveform) - length // 2 + 1, hop)
        return average_into(map(function, self._batches(waveform, starts, length)), len(starts), positions)

    def _scene(self, waveform: Waveform) -> Tensor:
        if len(waveform) > self.longest_window:
            return self.centred(self.summarise, waveform, self.longest_window, self.scene_hop, 1)
        return self.summarise(next(self._batches(waveform, range(1), len(waveform)))).cpu()

    def _sequence(self, waveform: Waveform) -> Tensor:
        # Windows of equal length go in one batch, and none is a scrap or mostly padding.
        count = -(-len(waveform) // self.longest_window)
        length = len(waveform) // count
        batches = map(self._time_columns, self._batches(waveform, range(0, count * length, length), length))
        first = next(batches)
        seconds = max(1, round(len(waveform) / self.sample_rate))
        columns = (batch.flatten(0, 1) for part in ([first], batches) for batch in part)
        return average_into(columns, count * first.shape[1], min(seconds, self.settings.positions or seconds))

    def _time_columns(self, windows: Tensor) -> Tensor:
        """(batch, samples) -> (batch, time, width): the patch tokens, averaged over frequency."""
        features = self._padded_features(windows)
        patches = self.backbone.final_norm(self.backbone(features)[:, self.backbone.special_tokens :])
        embeddings: Any = self.backbone.embeddings
        return patches.unflatten(1, embeddings.grid(*features.shape[1:])).mean(1)

    def _padded_features(self, windows: Tensor) -> Tensor:
        return self.features(F.pad(windows, (0, max(0, self.shortest_window - windows.shape[1]))))

    def _batches(self, waveform: Waveform, starts: range, length: int) -> Iterator[Tensor]:
        seconds = _CPU_BATCH_SECONDS if self.device.type == "cpu" else _GPU_BATCH_SECONDS
        size = -(-seconds * self.sample_rate // length)
        for first in range(0, len(starts), size):
            yield torch.from_numpy(waveform.windows(starts[first : first + size], length)).to(self.device)
