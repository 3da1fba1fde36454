"""The searched audio as the tokens that a detector reads too: kept by the job, and read back as windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.models.centres.blocks import BANDS
from sonar_cls.models.centres.decoder import FEWEST_TOKENS, running_sums
from sonar_cls.models.centres.head import ROWS_AT_ONCE, split_rows
from sonar_cls.models.centres.kept_tokens import TokenFile, kept_tokens
from sonar_cls.models.centres.narrowing import fit_narrowing
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.networks import load_backbones
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard, Scores
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.spans import covered

_HOPS_PER_WINDOW = 4


class Keeper:
    """What a search gives the job, since its head can be fitted only once all the tokens are there.

    It keeps a recording's tokens below `parent`, and scores nothing.
    """

    def __init__(self, settings: TrainSettings, backbones: list[audiofeat.Backbone], parent: Path) -> None:
        self.settings, self.hardware, self.shape = settings, settings.hardware, feature_settings(settings)
        self._unfitted: Tokeniser | None = (tokeniser := Tokeniser(backbones, 1, settings).requires_grad_(False))
        self.layout, self.token_seconds = tokeniser.layout, tokeniser.layout.step / self.shape.sample_rate
        size = (tokeniser.width + BANDS) / self.layout.step
        self.kept = kept_tokens(parent, tokeniser.identity(), self.shape, self.hardware.precision, size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tokeniser"} | {"_unfitted": None}

    @cached_property
    def _tokeniser(self) -> Tokeniser:
        tokeniser = self._unfitted or Tokeniser(load_backbones(str(self.settings.backbone), None), 1, self.settings)
        fit_narrowing(tokeniser.requires_grad_(False))
        return tokeniser

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, object]:
        return {}

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        if not self.kept.plan(clips):
            raise InputError("a search needs room for all of its tokens. Free some, or search fewer files.")

    def load(self, sound: Sound | None = None) -> None:
        _ = self._tokeniser

    def scores(self, sound: Sound) -> Scores:
        for _ in self.kept.keeping(sound, self._tokeniser.rows(sound, Placement.of(self.hardware))):
            pass
        return Scores(**vars(Heard.after(sound)), window=0)

    def windows(self, clip: audiofeat.Clip, seconds: float) -> "Windows":
        """Of that length. The clip is embedded here if the job has not done it."""
        if not (file := self.kept.find(clip)):
            self.scores(Sound.of(clip, self.shape))
        if not (file := file or self.kept.find(clip)):
            raise InputError(f"the tokens of {clip.path} could not be kept. Free some room on the disk.")
        length = max(1, round(seconds / self.token_seconds))
        return Windows(
            Path(clip.path), file, clip.start, self.token_seconds, length, max(1, length // _HOPS_PER_WINDOW)
        )


@dataclass(frozen=True)
class Windows:
    """A recording from `first` seconds on, in windows of `length` tokens that start `hop` apart. Rows are windows."""

    file: Path
    tokens: TokenFile
    first: float
    token_seconds: float
    length: int
    hop: int

    @property
    def seconds(self) -> float:
        return self.tokens.heard.seconds

    @cached_property
    def rows(self) -> np.ndarray:
        return np.arange(1 + max(0, self.tokens.count - self.length) // self.hop)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.first + self.rows * self.hop * self.token_seconds

    @cached_property
    def has_signal(self) -> np.ndarray:
        dead, ends = self.tokens.heard.dead, np.minimum(self.starts + self.length * self.token_seconds, self.seconds)
        live = ends - self.starts - covered(dead, self.starts, ends)
        return np.asarray(live >= (min(FEWEST_TOKENS, self.length) - 0.01) * self.token_seconds)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return torch.cat([torch.empty(0, 2 * (self.tokens.width - BANDS)), *self.blocks(rows)])

    def blocks(self, rows: np.ndarray) -> Iterator[Tensor]:
        """For rows in order, a few at a time: the mean and the deviation of the tokens that have a signal."""
        firsts = rows * self.hop
        is_apart = (np.diff(firsts) > 4 * self.length) | (np.diff(firsts // ROWS_AT_ONCE) > 0)
        for own in np.split(firsts, np.flatnonzero(is_apart) + 1) if len(rows) else ():
            tokens, spectra = split_rows(self.tokens.between(own[0], own[-1] + self.length))
            sums = running_sums(np.hstack([tokens, tokens**2, spectra[:, :1] > 0]))
            totals = sums[np.minimum(own - own[0] + self.length, len(tokens))] - sums[own - own[0]]
            means, squares = np.split(totals[:, :-1] / np.maximum(totals[:, -1:], 1), 2, axis=1)
            yield torch.from_numpy(np.hstack([means, np.sqrt(np.maximum(squares - means**2, 0))])).float()
