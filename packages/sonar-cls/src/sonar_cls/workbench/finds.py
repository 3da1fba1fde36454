"""What one model found, as arrays that open at once however many there are. Recordings go by id, and so may move."""

import json
import zipfile
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import replacing

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.centres.decoder import TERMS, logits_of
from sonar_cls.models.centres.head import CentreHead, split_rows
from sonar_cls.models.centres.kept_tokens import KeptTokens
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.runs import DECISIONS, HEAD, run_folder, trained_settings
from sonar_cls.results.counts import detections as counting
from sonar_cls.settings import prediction_settings
from sonar_cls.workbench.catalogue import Recording
from sonar_cls.workbench.project import Project

FORMAT_VERSION = 1
FIND = np.dtype([("recording", "i4"), ("start", "f8"), ("end", "f8"), ("label", "i4"), ("score", "f8")])
_FAINT_PER_RECORDING, _TRACED_TOKENS, _TRACE_COLUMNS = 30, 40_000, 1000
# In logits from the threshold. Verdicts at the threshold alone would move it only a little in each round.
_DOUBT_EDGES, _JUST_BELOW = np.linspace(-2.5, 2, 25), -1.3


def faint_peaks(recording: int, peaks: np.ndarray, decisions: Decisions) -> np.ndarray:
    """The most doubtful below their threshold, as `FIND`s. Verdicts on them teach a model the calls that it misses."""
    margins = _margins(peaks, decisions)
    own = peaks[margins < 0][doubt_order(margins[margins < 0])[:_FAINT_PER_RECORDING]]
    return _packed(np.full(len(own), recording), *(own[name] for name in ("start", "end", "label", "score")))


def _margins(finds: np.ndarray, decisions: Decisions) -> np.ndarray:
    thresholds = np.array([decisions.thresholds[label] for label in decisions.shapes])[finds["label"]]
    own, least = (scores.clip(1e-9, 1 - 1e-9) for scores in (finds["score"], thresholds))
    return np.asarray(np.log(own / (1 - own) * (1 - least) / least))


def doubt_order(margins: np.ndarray) -> np.ndarray:
    """One from each narrow band of scores around the threshold in turn, and then the rest, the nearest first."""
    nearest = np.argsort(np.abs(margins))
    bands, turns = np.digitize(margins[nearest], _DOUBT_EDGES), np.full(len(margins), len(margins))
    for band in range(1, len(_DOUBT_EDGES)):
        own = np.flatnonzero(bands == band)
        turns[own] = np.arange(len(own))
    return nearest[np.argsort(turns, kind="stable")]


def _packed(*columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(columns, FIND))


def save_finds(path: Path, found: counting.Detections, ids: Mapping[str, int], faint: list[np.ndarray]) -> None:
    """`ids` has each recording's, by its path."""
    own = np.array([ids[each.path] for each in found.recordings])
    about = {
        "format_version": FORMAT_VERSION,
        "recordings": [(ids[e.path], e.recorder, e.clock and e.clock.isoformat(), e.hours) for e in found.recordings],
        "recorders": list(found.efforts),
        "record": found.record,
    }
    finds = _packed(own[found.recording], found.start, found.end, found.label, found.score)
    arrays: dict[str, Any] = {"count": len(finds), "found": finds[np.lexsort((finds["start"], finds["recording"]))]}
    for number, effort in enumerate(found.efforts.values()):
        arrays |= {f"hours {number}": effort.hours, f"recorded {number}": effort.recorded}
    with replacing(path) as temporary:
        np.savez(
            temporary, about=json.dumps(about).encode(), faint=np.concatenate([np.empty(0, FIND), *faint]), **arrays
        )


class Finds:
    """`found` are the detections, by recording and start. `searched` has the hours of signal in each recording."""

    def __init__(self, project: Project, model: int, recordings: Mapping[int, Recording]) -> None:
        self._project, self._run, self._recordings = project, project.run(model), recordings
        self.decisions = Decisions.load(self._run / DECISIONS)
        self.classes = list(self.decisions.shapes)
        try:
            with np.load(project.finds(model)) as stored:
                self._arrays = dict(stored)
            self._about = json.loads(self._arrays["about"].item())
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{project.finds(model)} is damaged ({error}). Press Learn to make a new model."
            ) from error
        if self._about["format_version"] > FORMAT_VERSION:
            raise InputError(f"{project.finds(model)} was written by a newer version. Upgrade sonar-cls.")
        self.found: np.ndarray = self._arrays["found"]
        self.searched: dict[int, float] = {id_: hours for id_, *_, hours in self._about["recordings"] if hours}
        self._owners = np.ascontiguousarray(self.found["recording"])

    def event(self, find: np.void) -> Event:
        """It has its class's usual band."""
        _, start, end, index, score = find.item()
        shape = self.decisions.shapes[self.classes[index]]
        return Event(start, end, self.classes[index], shape.low, shape.high, score)

    def found_in(self, recording: int) -> np.ndarray:
        return self.found[slice(*np.searchsorted(self._owners, np.array([recording, recording + 1], "i4")))]

    @cached_property
    def by_doubt(self) -> np.ndarray:
        """The detections and the faint peaks, the most doubtful first."""
        every = np.concatenate([self.found, self._arrays["faint"]])
        return every[doubt_order(_margins(every, self.decisions))]

    @cached_property
    def just_below(self) -> dict[str, np.ndarray]:
        """By class, those of its most doubtful that it nearly detected. A page of verdicts reaches them all."""
        below = {}
        for index, label in enumerate(self.classes):
            own = self.by_doubt[self.by_doubt["label"] == index][: len(_DOUBT_EDGES) - 1]
            margins = _margins(own, self.decisions)
            below[label] = own[(margins > _JUST_BELOW) & (margins < 0)]
        return below

    @cached_property
    def detections(self) -> counting.Detections:
        """`found`, in the same order, for sampling and counting."""
        listed, arrays, found = self._about["recordings"], self._arrays, self.found
        recordings = [
            counting.Recording(
                str(self._recordings[id_].path), recorder, clock and datetime.fromisoformat(clock), hours
            )
            for id_, recorder, clock, hours in listed
        ]
        ids = np.array([id_ for id_, *_ in listed])
        places = np.zeros(ids.max() + 1, int)
        places[ids] = np.arange(len(ids))
        effort = {
            recorder: counting.Effort(arrays[f"hours {number}"], arrays[f"recorded {number}"])
            for number, recorder in enumerate(self._about["recorders"])
        }
        start, end, label, score = (np.ascontiguousarray(found[name]) for name in ("start", "end", "label", "score"))
        owners, record = places[self._owners], self._about["record"]
        return counting.Detections(
            recordings, self.classes, owners, start, end, label, score, effort=effort, record=record
        )

    def trace(self, recording: Recording, start: float, end: float, label: str) -> tuple[float, float, list[float]]:
        """A class's highest score in equal columns between two times. None where tokens are lacking, or too many."""
        head, kept, seconds = self._scorer
        if end - start > _TRACED_TOKENS * seconds or not (file := kept.find(audiofeat.Clip(str(recording.path)))):
            return start, end, []
        index = self.classes.index(label)
        margin, first = max(64, round(2 * head.rules[index].length)), min(int(start / seconds), file.count - 1)
        last, before = min(int(end / seconds) + 2, file.count), min(first, margin)
        tokens, spectra = split_rows(file.between(first - before, last + margin))
        terms = head.terms(tokens)[:, index * TERMS : (index + 1) * TERMS]
        scores = (spectra[:, 0] > 0) / (1 + np.exp(-logits_of(terms, [head.rules[index]])[:, 0].clip(-30, 30)))
        width = -(-(last - first) // _TRACE_COLUMNS)
        columns = np.maximum.reduceat(scores[before : before + last - first], np.arange(0, last - first, width))
        return (first - 0.5) * seconds, (first - 0.5 + width * len(columns)) * seconds, columns.round(3).tolist()

    @cached_property
    def _scorer(self) -> tuple[CentreHead, KeptTokens, float]:
        head, shape = (
            CentreHead.load(self._run / HEAD),
            prediction_settings(trained_settings(run_folder(self._run)), None, None),
        )
        kept = KeptTokens(self._project.surveys, head.tokens, shape, "fp32", len(head.parts[0].mean), head.layout.step)
        return head, kept, head.layout.step / shape.sample_rate
