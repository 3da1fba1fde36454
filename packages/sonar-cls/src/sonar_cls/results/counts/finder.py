"""Which detection a verdict is about."""

import numpy as np

from sonar_cls.data.annotations.namesakes import Namesakes
from sonar_cls.data.annotations.reviews import Verdict
from sonar_cls.results.counts.detections import Detections

# A spreadsheet rounds what it saves.
_SAME_SECONDS, _SAME_SCORE = 0.006, 0.006


class Finder:
    def __init__(self, detections: Detections) -> None:
        self._detections, self._order = detections, detections.in_order
        self.recordings = Namesakes([each.path for each in detections.recordings])
        self.labels = {label.casefold(): place for place, label in enumerate(detections.classes)}
        self.labels |= {label: place for place, label in enumerate(detections.classes)}
        self._bounds = np.searchsorted(detections.recording[self._order], np.arange(len(detections.recordings) + 1))
        self._starts = detections.start[self._order]
        self._longest = (detections.end - detections.start).max(initial=0) + _SAME_SECONDS

    def label_of(self, verdict: Verdict) -> int | None:
        if not verdict.label:
            return 0 if len(self._detections.classes) == 1 else self.labels.get("unknown")
        return self.labels.get(verdict.label, self.labels.get(verdict.label.casefold()))

    def find(self, verdict: Verdict) -> tuple[int, bool] | None:
        """The detection that it overlaps best, if they share over half of the shorter; and whether it is that one."""
        recording, is_moved = self.recordings.find(verdict.path)
        if recording is None or (label := self.label_of(verdict)) is None:
            return None
        d, (first, last) = self._detections, self._bounds[recording : recording + 2].tolist()
        reach = (verdict.start - self._longest, verdict.end + _SAME_SECONDS)
        near = self._order[slice(*(first + self._starts[first:last].searchsorted(reach)))]
        fits = []
        for index in near[d.label[near] == label].tolist():
            start, end = float(d.start[index]), float(d.end[index])
            shared = min(end, verdict.end) - max(start, verdict.start)
            shorter = min(end - start, verdict.end - verdict.start)
            apart = max(abs(start - verdict.start), abs(end - verdict.end))
            is_exact = apart <= _SAME_SECONDS and not abs(d.score[index] - score_of(verdict)) > _SAME_SCORE
            # A namesake in another folder may be another site's recording, so only the very same detection counts.
            if is_exact or (not is_moved and (shared > shorter / 2 or shared == shorter)):
                fits.append((not is_exact, apart, index))
        return (min(fits)[2], not min(fits)[0]) if fits else None


def score_of(verdict: Verdict) -> float:
    return np.nan if verdict.score is None else verdict.score
