"""What a worker makes of one recording for `lines`. It takes the place of a model in the job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods.experiment.hardware import Hardware

from sonar_cls.acoustics import demon
from sonar_cls.acoustics.findings import lines_of
from sonar_cls.acoustics.grams import decibels
from sonar_cls.acoustics.stretches import SHORTEST_SECONDS, stretches_of
from sonar_cls.acoustics.tracks import Tracks
from sonar_cls.acoustics.waterfalls import Views
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard, Scores
from sonar_cls.pages.lofar_demon import SHEET_ROWS, sheet
from sonar_cls.results.lines import summary
from sonar_cls.wording import duration, some

# Raise it when a recording would give other results, so that those which were kept are not used.
_METHOD = 1


@dataclass(frozen=True, kw_only=True)
class Measurements(Scores):
    """`tracks` and `levels` are as in `Lines`. `picture` has the bytes of a PNG, if one was asked for."""

    tracks: np.ndarray
    levels: np.ndarray
    picture: np.ndarray

    @property
    def notes(self) -> list[str]:
        notes = [*self.repairs, self.silence_note]
        unheard = self.seconds - np.diff(self.dead).sum() - np.diff(self.levels[:, :2]).sum()
        if len(self.dead) and unheard > 0.05:
            notes.append(f"Beside its gaps, {duration(unheard / 3600)} of sound was in pieces too short to measure.")
        if self.sample_rate < demon.LOWEST_RATE:
            notes.append(f"Propeller rates need a sample rate of {demon.LOWEST_RATE:,} Hz or more.")
        return list(filter(None, notes))


@dataclass
class Analyst:
    """A `Scorer`. `full_scale` is in dB re 1 µPa, if it is known."""

    top: float
    full_scale: float | None
    draws: bool
    hardware: Hardware = field(default_factory=lambda: Hardware(accelerator="cpu"))

    @property
    def unit(self) -> str:
        return "dB re full scale" if self.full_scale is None else "dB re 1 µPa"

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, object]:
        return {"lines": _METHOD, "channel": shape.channel, "top": self.top, "full_scale": self.full_scale}

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        """Nothing is shared between recordings."""

    def load(self, sound: Sound | None = None) -> None:
        """There is no model."""

    def scores(self, sound: Sound) -> Measurements:
        clip = sound.source
        assert isinstance(clip, audiofeat.Clip)
        tracks, views, levels, offset = Tracks(), Views(0, sound.info.seconds, SHEET_ROWS), [], self.full_scale or 0
        for stretch in stretches_of(clip, sound.shape.channel, sound.dead, self.top):
            tracks.add(lines_of(stretch), stretch.start, stretch.end)
            bands = stretch.bands.mean(axis=0)
            levels.append(np.r_[stretch.start, stretch.end, decibels(np.r_[bands.sum(), bands]) + offset])
            if self.draws:
                views.add(stretch)
        sound.info = audiofeat.probe(clip.path, timed=True)  # Reading can show that it is shorter than it says.
        table = tracks.table()
        title = f"{some([Path(clip.path).name])}: {summary(table)}"
        return Measurements(
            **vars(Heard.after(sound)),
            window=SHORTEST_SECONDS,
            tracks=table,
            levels=np.array(levels or np.empty((0, 3))),
            picture=np.frombuffer(sheet(title, views, table, offset, self.unit) if self.draws else b"", np.uint8),
        )
