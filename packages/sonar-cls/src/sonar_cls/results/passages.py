"""The passages of a classifier's survey, joined over each recorder's files, and their presence by hour and day."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sonar_cls.data.annotations.labels import is_background_folder
from sonar_cls.data.corpora.event import Event
from sonar_cls.models.passages import passages_of
from sonar_cls.models.timeline import UNKNOWN, Timeline
from sonar_cls.results.findings import Findings
from sonar_cls.results.presence import by_recorder, presence_of
from sonar_cls.results.repeats import CLOCK_STEP
from sonar_cls.wording import some, time_after

PASSAGE_COLUMNS = (
    *("path", "start", "end", "label", "score", "clock_time", "end_time", "seconds"),
    *("closest_approach", "closest_approach_time", "level_dbfs"),
)
_BACKGROUND_OF_CORPUS = {"shipsear": "E"}


class Passages:
    """`rows` has one for each passage, under the file of its closest approach. `parts` has what each file holds.

    Each of `recordings` is given the passages that its rows name.
    """

    def __init__(
        self, recordings: Sequence[Findings], timelines: Mapping[Path, Timeline], classes: Sequence[str], corpus: str
    ) -> None:
        self._timelines, self._classes = timelines, classes
        nothing = (UNKNOWN, _BACKGROUND_OF_CORPUS.get(corpus))
        self._is_background = np.array([is_background_folder(name) or name in nothing for name in classes])
        self.rows: list[dict[str, Any]] = []
        self.parts: dict[Path, list[Event]] = {each.path: [] for each in recordings}
        timed = by_recorder(recordings)
        for chain in (chain for own in timed.values() for chain in _chains(own)):
            self._decode(chain)
        for each in recordings:
            if each.hours and not each.clock:
                self._decode([each])
        self.presences = [presence_of(recorder, own, len(classes)) for recorder, own in timed.items()]

    def _decode(self, files: Sequence[Findings]) -> None:
        offsets = np.array([each.began - files[0].began if each.clock else 0.0 for each in files])
        whole, owners = _joined([self._timelines[each.path] for each in files], offsets)
        packed: list[list[tuple[Any, ...]]] = [[] for _ in files]
        for passage in passages_of(whole, self._is_background):
            span, label = (whole.starts[passage.first], whole.ends[passage.last]), self._classes[passage.label]
            closest = passage.first if passage.closest is None else passage.closest
            for index in np.unique(owners[passage.first : passage.last + 1]):
                file, (start, end) = files[index], (np.array(span) - offsets[index]).round(6).tolist()
                part = Event(max(0.0, start), min(file.seconds, end), label, score=round(passage.score, 6))
                self.parts[file.path].append(part)
                if index == owners[closest]:
                    nearest = round(float((whole.starts[closest] + whole.ends[closest]) / 2 - offsets[index]), 3)
                    level = round(float(whole.levels[closest]), 1)
                    approach = (nearest, time_after(file.clock, nearest), None if np.isnan(level) else level)
                    cells = (str(file.path.absolute()), part.start, part.end, label, part.score)
                    times = (time_after(file.clock, start), time_after(file.clock, end), round(end - start, 3))
                    row = (*cells, *times, *((None,) * 3 if passage.closest is None else approach))
                    self.rows.append(dict(zip(PASSAGE_COLUMNS, row, strict=True)))
                    packed[index].append((start, end, passage.score, passage.label, None, None, None, False))
        for file, own in zip(files, packed, strict=True):
            file.packed = np.array(own, file.packed.dtype)


def heard_in(timeline: Timeline, parts: Sequence[Event]) -> str:
    """A file's answer or, where that would hide a vessel, its passages."""
    if [part.label for part in parts] in ([], [timeline.verdict]):
        return some([timeline.answer])
    return some(f"{part.label} from {part.start:,.0f} to {part.end:,.0f} s" for part in parts)


def _chains(recordings: Sequence[Findings]) -> Iterator[list[Findings]]:
    """One recorder's files, with those that overlap in time kept apart: they cannot be one stream."""
    chains: list[list[Findings]] = []
    for each in recordings:
        free = (chain for chain in chains if chain[-1].began + chain[-1].seconds <= each.began + CLOCK_STEP)
        if (chain := next(free, None)) is None:
            chains.append(chain := [])
        chain.append(each)
    return iter(chains)


def _joined(timelines: Sequence[Timeline], offsets: np.ndarray) -> tuple[Timeline, np.ndarray]:
    """As one, with the number of each segment's file."""
    owners = np.repeat(np.arange(len(timelines)), [len(each.starts) for each in timelines])
    names = ("starts", "ends", "probabilities", "unfamiliarity", "levels")
    arrays: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in timelines]) for name in names}
    times: dict[str, Any] = {name: arrays[name] + offsets[owners] for name in ("starts", "ends")}
    return replace(timelines[0], **arrays | times), owners
