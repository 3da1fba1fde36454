"""What to read and how to turn it into features. Imports nothing heavy."""

import math
import os
from dataclasses import dataclass
from typing import Literal, get_args

from audiofeat.errors import AudioError
from audiofeat.framing import FRAMINGS, Framing

MIN_SAMPLE_RATE = 100
MAX_SAMPLE_RATE = 1_536_000
MAX_CHANNELS = 256
MAX_SEGMENT_SAMPLES = 2**24
MAX_BANDS = 512

FrontEnd = Literal["paper", "kaldi"]
Fill = Literal["zeros", "repeat"]
Level = Literal["keep", "ignore", "flatten"]
EncoderOutput = Literal["sequence", "scene", "base", "base2level", "base2levelmel"]


@dataclass(frozen=True)
class Clip:
    """A file, or the part of it from `start` to `end` seconds. An `end` past the file's end is the file's end.

    A part that is shorter than a segment takes in its surroundings, but none outside `within`, in seconds.
    """

    path: str
    start: float = 0.0
    end: float | None = None
    within: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", os.fspath(self.path))
        if not 0 <= self.start < math.inf or not (self.end is None or self.start < self.end < math.inf):
            raise AudioError(f"{self.path}: a clip needs 0 <= start < end, got {self.start} to {self.end} s")
        if self.within is not None and not 0 <= self.within[0] < self.within[1]:
            raise AudioError(f"{self.path}: `within` needs two times in order, from 0 on, got {self.within}")


@dataclass(frozen=True)
class FeatureSettings:
    """How recordings become log-mel segments.

    Args:
        front_end: "paper" (window 2048, hop 512, Slaney bands, dB) or "kaldi" (25 ms every 10 ms, as AST was trained).
        sample_rate: Every file is resampled to this rate, in Hz.
        segment_seconds: Length of a segment.
        hop_seconds: Time from one segment's start to the next. By default segments touch and do not overlap.
        channel: The channel to read, counted from 0. By default all channels are averaged.
        bands: Number of mel bands.
        max_frequency: Top of the highest band, in Hz. By default 8,000 for "paper" and half the rate for "kaldi".
        fill: What makes up a file that is shorter than a segment: "zeros", or "repeat" for its own sound again.
        source_rate: Faster audio is first brought down to this rate, so that nothing above half of it is heard.
    """

    front_end: FrontEnd = "paper"
    sample_rate: int = 16000
    segment_seconds: float = 5.0
    hop_seconds: float | None = None
    channel: int | None = None
    bands: int = 128
    max_frequency: float | None = None
    fill: Fill = "zeros"
    source_rate: int | None = None

    def __post_init__(self) -> None:
        if self.front_end not in get_args(FrontEnd):
            raise AudioError(f"front_end must be one of {', '.join(get_args(FrontEnd))}, got {self.front_end!r}")
        if self.fill not in get_args(Fill):
            raise AudioError(f"fill must be one of {', '.join(get_args(Fill))}, got {self.fill!r}")
        check_sample_rate(self.sample_rate)
        if self.source_rate is not None:
            check_sample_rate(self.source_rate, "source_rate")
        check_channel(self.channel)
        if not 1 <= self.bands <= MAX_BANDS:
            raise AudioError(f"bands must be from 1 to {MAX_BANDS}, got {self.bands}")
        shortest, longest = self.window_samples / self.sample_rate, MAX_SEGMENT_SAMPLES / self.sample_rate
        if not shortest <= self.segment_seconds <= longest:
            raise AudioError(
                f"segment_seconds must be from {shortest:g} (one window of the {self.front_end} front end) "
                f"to {longest:g} at {self.sample_rate} Hz, got {self.segment_seconds}"
            )
        if self.hop_seconds is not None and not 1 <= self.hop_seconds * self.sample_rate < math.inf:
            raise AudioError(f"hop_seconds must be finite and at least one sample long, got {self.hop_seconds}")
        low, high = self._framing.band[0], self.max_frequency
        if high is not None and not low < high <= self.sample_rate / 2:
            raise AudioError(
                f"max_frequency must be above {low:g} Hz and at most half the sample rate of {self.sample_rate} Hz, "
                f"got {high}"
            )

    @property
    def segment_samples(self) -> int:
        return round(self.segment_seconds * self.sample_rate)

    @property
    def hop_samples(self) -> int:
        return self.segment_samples if self.hop_seconds is None else round(self.hop_seconds * self.sample_rate)

    @property
    def window_samples(self) -> int:
        """Length of the front end's analysis window."""
        return self._framing.window

    @property
    def frame_samples(self) -> int:
        """Samples from one frame to the next."""
        return self._framing.hop

    @property
    def frequency_range(self) -> tuple[float, float]:
        """Bottom of the lowest band and top of the highest, in Hz."""
        low, high = self._framing.band
        high = high if self.max_frequency is None else float(self.max_frequency)
        return low, min(high, (self.source_rate or math.inf) / 2)

    @property
    def frames(self) -> int:
        """Frames in one segment's features."""
        return self._framing.frames(self.segment_samples)

    @property
    def _framing(self) -> Framing:
        return FRAMINGS[self.front_end](self.sample_rate)


def check_sample_rate(sample_rate: int, subject: str = "sample_rate") -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(f"{subject} must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE:,} Hz, got {sample_rate:,}")


def check_channel(channel: int | None) -> None:
    if channel is not None and not 0 <= channel < MAX_CHANNELS:
        raise AudioError(f"channel counts from 0 to {MAX_CHANNELS - 1}, got {channel}")


@dataclass(frozen=True)
class EncoderSettings:
    """How a clip becomes a short sequence of embeddings.

    PaSST hears windows of 10 s, or 30 s for "passt-30s". Its "sequence" is the patch tokens after the last LayerNorm,
    averaged over frequency (768 wide). Its "scene" is the 527 logits and then the mean of the special tokens (1295),
    averaged over windows every 2.5 s (10 s for "passt-30s"). "base" is that of 160 ms, every 50 ms; "base2level" adds
    that of 800 ms (2590); and "base2levelmel" adds that of 640 ms and 60 ms of mel features (3358). A PaSST checkpoint
    must have 128 bands at stride 10.

    A whole AST, ViT or DINOv2 gives its last block, in windows of 10 s. Any other choice of backbones gives every block
    side by side, standardised, with the level ignored. A precomputed array is (positions, width) or (width,), of at
    most 2^26 values, and may also be named like `a.wav.npy`. Two clips that would read one array are an error.

    Args:
        name: "passt", "passt-30s", a PaSST checkpoint's path, "precomputed", or a backbone's hub name or folder.
            "NAME:2" reads each of a backbone's first two blocks, and "+" joins backbones.
        output: "sequence" (about one embedding a second), "scene" (one for the clip), or one of PaSST's timestamp
            modules: "base", "base2level" or "base2levelmel".
        positions: The most embeddings that a clip gets; more are averaged down to this many. None sets no limit.
        patch_stride: A backbone's stride, if not its own. PaSST's is fixed.
        folder: For "precomputed": the folder that holds a `.npy` per clip.
        channel: The channel to read, counted from 0. By default all channels are averaged.
        source_rate: Faster audio is first brought down to this rate, so that nothing above half of it is heard.
    """

    name: str = "passt"
    output: EncoderOutput = "sequence"
    positions: int | None = 32
    patch_stride: int | None = None
    folder: str | None = None
    channel: int | None = None
    source_rate: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", os.fspath(self.name))
        if self.folder is not None:
            object.__setattr__(self, "folder", os.fspath(self.folder))
        if self.output not in get_args(EncoderOutput):
            raise AudioError(f"output must be one of {', '.join(get_args(EncoderOutput))}, got {self.output!r}")
        for option in ("positions", "patch_stride"):
            if (value := getattr(self, option)) is not None and value < 1:
                raise AudioError(f"{option} must be at least 1, got {value}")
        if (self.name == "precomputed") != (self.folder is not None):
            raise AudioError('the encoder "precomputed" needs a folder of .npy files, and no other encoder takes one')
        if self.source_rate is not None:
            check_sample_rate(self.source_rate, "source_rate")
        check_channel(self.channel)
