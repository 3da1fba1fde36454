"""Annotated recordings as tokens, with what is known of each moment in them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import audiofeat
import numpy as np
from petl_methods.experiment.training import Placement
from tqdm import tqdm

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.centres.kept_tokens import KeptTokens
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.training.detection.excerpts import clips_of, excerpts_of, reach_of
from sonar_cls.training.folds import STRETCHES, dealt_folds
from sonar_cls.training.segments import refuse_unreadable

# A group with more of a class than this leaves too little to learn from while it is held out.
_LARGEST_SHARE = 0.7
# A search embeds several times, and a line for each would bury its results.
_UNSAID_BYTES = 1e8


@dataclass(frozen=True)
class Take:
    """One entry's audio. `rows` are its kept tokens, `token_seconds` apart. Positions are counted in those."""

    entry: Entry
    group: str
    heard: Heard
    rows: np.ndarray
    token_seconds: float

    @property
    def is_live(self) -> np.ndarray:
        return self.rows[:, -1] > 0

    @property
    def end(self) -> float:
        return min(self.entry.span[1], self.heard.seconds)

    def marks(self, status: str, *labels: str) -> np.ndarray:
        """(n, 2) the positions at which those that touch it start and end."""
        times = [(e.start, e.end) for e in self.entry.events or () if e.status == status and e.label in labels]
        spans = (np.reshape(times, (-1, 2)) - self.entry.start) / self.token_seconds
        return spans[(spans[:, 1] >= 0) & (spans[:, 0] <= len(self.rows))]

    def stretch_of(self, positions: np.ndarray) -> np.ndarray:
        """Which of its equal stretches each is in."""
        return np.clip(positions * STRETCHES // len(self.rows), 0, STRETCHES - 1).astype(int)

    def events(self) -> Iterator[Event]:
        """Those that are present, and centred in it."""
        present = (event for event in self.entry.events or () if event.status == "present")
        return (event for event in present if self.entry.start <= (event.start + event.end) / 2 <= self.end)

    def curves(self, label: str, at: np.ndarray, length: float, step: int) -> np.ndarray:
        """(moments, 3) what the head is to give at the sorted positions `at`, for a class of that usual `length`."""
        curves = np.zeros((len(at), 3), np.float32)
        for start, end in self.marks("present", label):
            own, centre = max(end - start, 1.0) if end > start else length, (start + end) / 2
            width = max(own / 4, 0.6 * step)
            near = slice(*np.searchsorted(at, [centre - 4 * width, centre + 4 * width]))
            bump = np.exp(-0.5 * ((at[near] - centre) / width) ** 2)
            curves[near, 2] = np.where(bump > curves[near, 0], np.log(own / length), curves[near, 2])
            curves[near, 0] = np.maximum(curves[near, 0], bump)
            curves[near, 1] = np.maximum(curves[near, 1], np.abs(at[near] - centre) <= max(own, step) / 2)
        return curves

    def touches(self, at: np.ndarray, reach: float, status: str, *labels: str) -> np.ndarray:
        """Whether such a mark is within `reach` of each of the sorted positions."""
        touched = np.zeros(len(at), bool)
        for start, end in self.marks(status, *labels):
            touched[np.searchsorted(at, start - reach) : np.searchsorted(at, end + reach, "right")] = True
        return touched


def takes_of(
    entries: Sequence[tuple[Entry, str]],
    tokeniser: Tokeniser,
    settings: TrainSettings,
    progress: bool,
    *,
    is_test: bool = False,
) -> tuple[list[Take], list[str]]:
    """Of entries with their groups, and a sentence for each file that was skipped. Kept tokens are used again.

    A test has one take for each entry. Otherwise, of much audio that nobody went through, only excerpts are taken.
    """
    shape, placement, step = feature_settings(settings), Placement.of(settings.hardware), tokeniser.layout.step
    # A tuning's tokens are of use to this run alone.
    parent = audiofeat.cache_folder() if tokeniser.is_frozen else None
    kept = KeptTokens(parent, tokeniser.identity(), shape, settings.hardware.precision, tokeniser.width, step)
    bare, seconds = [entry for entry, _ in entries], step / shape.sample_rate
    clips = [audiofeat.Clip(entry.path, entry.start, entry.end) for entry in bare] if is_test else clips_of(bare)
    kept.plan(list(dict.fromkeys(clips)), _UNSAID_BYTES)
    takes, reasons, reach = [], [], math.inf if is_test else reach_of(bare, seconds)
    bar = tqdm(clips, desc="Listening", unit="file", leave=False, disable=None if progress else True)
    for clip, (entry, group) in zip(bar, entries, strict=True):
        try:
            if file := kept.find(clip):
                rows: np.ndarray = np.memmap(file.path, np.uint8, "r", shape=(file.count, file.width))
                heard = file.heard
            else:
                sound = Sound.of(clip, shape)
                rows = np.concatenate(list(kept.keeping(sound, tokeniser.rows(sound, placement))))
                heard = Heard.after(sound)
            for own in excerpts_of(entry, reach):
                first, last = (min((time - clip.start) / seconds, len(rows)) for time in own.span)
                if len(part := np.array(rows[round(first) : math.ceil(last)])):
                    # A take's positions count from its first token.
                    own = replace(own, start=clip.start + round(first) * seconds) if first else own
                    takes.append(Take(own, group, heard, part, seconds))
        except audiofeat.AudioError as error:
            reasons.append(str(error))
    reasons = list(dict.fromkeys(reasons))
    if not settings.skip_unreadable:
        refuse_unreadable(reasons)
    return takes, [f"Skipped {reason}" for reason in reasons]


def as_if_reviewed(entry: Entry) -> Entry:
    """Nearly all the time that nobody judged is background, and a detector will be run on all of it."""
    return entry if entry.is_reviewed else replace(entry, is_reviewed=True)


def events_by_stretch(takes: Sequence[Take], classes: Sequence[str]) -> np.ndarray:
    """(takes, STRETCHES, classes) how many are centred in each."""
    counts = np.zeros((len(takes), STRETCHES, len(classes)), int)
    for own, take in zip(counts, takes, strict=True):
        for event in (event for event in take.events() if event.label in classes):
            centre = ((event.start + event.end) / 2 - take.entry.start) / take.token_seconds
            own[take.stretch_of(np.array(centre)), classes.index(event.label)] += 1
    return counts


def folds_of(takes: Sequence[Take], classes: Sequence[str], seed: int) -> tuple[np.ndarray, str]:
    """(takes, STRETCHES) each stretch's fold, and what is held out whole, in words."""
    counts = events_by_stretch(takes, classes).reshape(-1, len(classes))
    entries, groups = [take.entry for take in takes], [take.group for take in takes]
    index = np.repeat(np.arange(len(takes)), STRETCHES)
    folds, unit = dealt_folds(entries, groups, index, counts, seed, _LARGEST_SHARE)
    return folds.reshape(-1, STRETCHES), unit
