"""The archive of a search by marks: the very tokens that a detector reads, pooled over windows."""

from collections.abc import Iterable, Iterator, Sequence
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
from sonar_cls.models.centres.kept_tokens import KeptTokens, TokenFile
from sonar_cls.models.centres.narrowing import fit_narrowing
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.networks import load_backbones
from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard, Scores
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.spans import covered
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.search.archive import HOPS_PER_WINDOW, Windows
from sonar_cls.surveys.search.examples import Example


class TokenArchive:
    """It is the job's scorer too: as that it keeps a recording's tokens below `parent`, and scores nothing."""

    def __init__(
        self, settings: TrainSettings, backbones: list[audiofeat.Backbone], examples: Sequence[Example], parent: Path
    ) -> None:
        self.settings, self.hardware, self.shape = settings, settings.hardware, feature_settings(settings)
        self._unfitted: Tokeniser | None = (tokeniser := Tokeniser(backbones, 1, settings).requires_grad_(False))
        self.layout, self.token_seconds = tokeniser.layout, tokeniser.layout.step / self.shape.sample_rate
        self._length = max(1, round((settings.segment_seconds or 0) / self.token_seconds))
        self._hop, self._clips = max(1, self._length // HOPS_PER_WINDOW), list[audiofeat.Clip]()
        self.window, self.hop = self._length * self.token_seconds, self._hop * self.token_seconds
        starts = (audiofeat.Clip(str(each.path), each.start) for each in examples)
        self._knows_silence = Silence.of(starts, self.shape).is_known
        self.kept = KeptTokens(
            parent, tokeniser.identity(), self.shape, self.hardware.precision, tokeniser.width, self.layout.step
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tokeniser"} | {
            "_unfitted": None,
            "_clips": [],
        }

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

    def embed(self, files: Iterable[Path], scheduler: str | None, progress: bool) -> list[str]:
        return list(filter(None, self.embedding(files, scheduler, progress)))

    def embedding(self, files: Iterable[Path], scheduler: str | None = None, progress: bool = False) -> Iterator[str]:
        """For each file as it is finished, why it cannot be read, or nothing."""
        clips, failed = [audiofeat.Clip(str(file)) for file in files], set()
        new = [clip for clip in clips if not self.kept.find(clip)]
        yield from [""] * (len(clips) - len(new))
        for clip, outcome in Job(self, self.shape, scheduler, progress).run(new, None):
            failed |= {clip} if isinstance(outcome, str) else set()
            yield outcome if isinstance(outcome, str) else ""
        self._clips = [clip for clip in clips if clip not in failed]

    def __iter__(self) -> Iterator["_Windows"]:
        return map(self._windows, self._clips)

    def around(self, example: Example) -> "_Windows":
        # With the surroundings against which its bands may be ranked.
        reach = max(self.window, self.layout.block / self.shape.sample_rate / 2)
        if not self.kept.find(
            clip := audiofeat.Clip(str(example.path), max(0, example.start - reach), example.end + reach)
        ):
            self.scores(Sound.of(clip, self.shape))
        return self._windows(clip)

    def _windows(self, clip: audiofeat.Clip) -> "_Windows":
        if not (file := self.kept.find(clip)):
            raise InputError(f"the tokens of {clip.path} could not be kept. Free some room on the disk.")
        rows, heard = np.arange(1 + max(0, file.count - self._length) // self._hop), file.heard
        starts = clip.start + rows * self.hop
        ends = np.minimum(starts + self.window, heard.seconds)
        least = (min(FEWEST_TOKENS, self._length) - 0.01) * self.token_seconds
        dead = covered(heard.dead, starts, ends)
        has_signal = (ends - starts - dead >= least) & (self._knows_silence | (dead < 1e-6))
        return _Windows(Path(clip.path), heard.seconds, rows, starts, has_signal, file, self._length, self._hop)


@dataclass
class _Windows(Windows):
    """Each is `length` tokens, and they start `hop` apart."""

    tokens: TokenFile
    length: int
    hop: int

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return torch.cat([torch.empty(0, 2 * (self.tokens.width - BANDS)), *self.blocks(rows)])

    def blocks(self, rows: np.ndarray) -> Iterator[Tensor]:
        """The mean and the deviation of the tokens that have a signal."""
        firsts = rows * self.hop
        is_apart = (np.diff(firsts) > 4 * self.length) | (np.diff(firsts // ROWS_AT_ONCE) > 0)
        for own in np.split(firsts, np.flatnonzero(is_apart) + 1) if len(rows) else ():
            tokens, spectra = split_rows(self.tokens.between(own[0], own[-1] + self.length))
            sums = running_sums(np.hstack([tokens, tokens**2, spectra[:, :1] > 0]))
            totals = sums[np.minimum(own - own[0] + self.length, len(tokens))] - sums[own - own[0]]
            means, squares = np.split(totals[:, :-1] / np.maximum(totals[:, -1:], 1), 2, axis=1)
            yield torch.from_numpy(np.hstack([means, np.sqrt(np.maximum(squares - means**2, 0))])).float()
