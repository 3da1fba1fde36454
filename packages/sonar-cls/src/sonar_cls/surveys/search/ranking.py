"""Fitting a search's head to its examples, and decoding its scores into each label's strongest events."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from torch import Tensor

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.peaks import EventShape, find_events
from sonar_cls.spans import runs
from sonar_cls.surveys.search.archive import Archive, Windows
from sonar_cls.surveys.search.examples import Example
from sonar_cls.surveys.search.likeness import Likeness
from sonar_cls.surveys.search.scale import LONGEST_WINDOW
from sonar_cls.wording import some

logger = logging.getLogger(__name__)

_SAMPLED_WINDOWS, _FEWEST_SAMPLED = 3000, 100
_MOST_WINDOWS_PER_EXAMPLE = 32
# The best matches join the examples, which takes out what those few share only by chance.
_JOINING_PER_EXAMPLE, _MOST_JOINING = 2, 10
# A likeness of 0 scores 0.05, and one of 1 scores 0.95.
_LOGITS_PER_LIKENESS = 6.0
# Lower ones are squeezed above this, or peaks would be too weak to report, and a short survey give no hits.
_LEAST_LIKENESS = -0.6


@dataclass(frozen=True)
class Ranking:
    """`itself` gives, for a searched file, the examples that lie in it."""

    archive: Archive
    examples: Sequence[Example]
    itself: Mapping[Path, Sequence[Example]]

    def strongest(self, top: int) -> list[Event]:
        """`top` of each label, the likest first."""
        sample, heard = self._sample()
        by_label = defaultdict(list)
        for example in heard:
            by_label[example.label].append(example)
        likeness = Likeness(sample if len(sample) >= _FEWEST_SAMPLED else torch.cat([sample, *heard.values()]))
        own = [[likeness.directions(heard[each]) for each in examples] for examples in by_label.values()]
        means = torch.stack([torch.stack([each.mean(dim=0) for each in windows]).mean(dim=0) for windows in own])
        weights = likeness.weights(means + self._joining(likeness, means, own), means)

        shapes = {label: self._shape(examples) for label, examples in by_label.items()}
        best: dict[str, list[Event]] = {label: [] for label in shapes}
        for each in self.archive:
            # Filled in place: small arrays kept between large ones fragment the heap.
            scores, filled = np.empty((len(each.rows), len(shapes)), np.float32), 0
            for vectors in each.blocks(each.rows):
                scores[filled : filled + len(vectors)] = (likeness.directions(vectors) @ weights).numpy()
                filled += len(vectors)
            for (label, shape), column in zip(shapes.items(), scores.T, strict=True):
                for first, last in runs(each.has_signal):
                    best[label] += self._events(each, slice(first, last), label, shape, column[first:last], top)
                if len(best[label]) > 2 * top:
                    best[label] = heapq.nlargest(top, best[label], key=_score)
        kept = (event for events in best.values() for event in heapq.nlargest(top, events, key=_score))
        return sorted(kept, key=_score, reverse=True)

    def _sample(self) -> tuple[Tensor, dict[Example, Tensor]]:
        """Windows from all over the survey, and each example's own. One that lies in the survey is kept already."""
        windows = sum(int(each.has_signal.sum()) for each in self.archive)
        random, sample, heard = np.random.default_rng(0), list[Tensor](), {}
        for each in self.archive:
            if not len(live := each.rows[each.has_signal]):
                continue
            if len(drawn := live[random.random(len(live)) < _SAMPLED_WINDOWS / windows]) or not sample:
                sample.append(each[drawn if len(drawn) else live[:1]])
            for example in self.itself.get(each.file, ()):
                heard[example] = each[self._rows_on(example, each.starts, each.rows)]
        for example in (each for each in self.examples if each not in heard):
            try:
                own = self.archive.around(example)
            except audiofeat.AudioError as error:
                logger.warning("Skipped %s", error)
                continue
            if own.has_signal.any():
                heard[example] = own[self._rows_on(example, own.starts[own.has_signal], own.rows[own.has_signal])]
        if lost := {each.label for each in self.examples} - {each.label for each in heard}:
            raise InputError(f"no example of {some(sorted(lost))} can be read and has a signal.")
        return torch.cat(sample), heard

    def _rows_on(self, example: Example, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The windows that hold all of it, or lie inside it; failing that, the nearest."""
        off_centre = np.abs(starts + (self.archive.window - example.start - example.end) / 2)
        spare = (example.seconds - self.archive.window) / 2
        reach = spare if spare > 0 else min(-spare, self.archive.window / 4)
        chosen = rows[off_centre <= max(reach, off_centre.min()) + 1e-6]
        return chosen[:: -(-len(chosen) // _MOST_WINDOWS_PER_EXAMPLE)]

    def _joining(self, likeness: Likeness, means: Tensor, own: Sequence[Sequence[Tensor]]) -> Tensor:
        """(labels, features) what the best other windows add to `means`, each by how like them it is."""
        weights = likeness.weights(means, means)
        per_example = [float(np.median([len(each) for each in windows])) for windows in own]
        counts = [min(_JOINING_PER_EXAMPLE * len(windows), _MOST_JOINING) for windows in own]
        kept = [means[:0] for _ in own]
        for directions in self._other_windows(likeness):
            for label, scores in enumerate((directions @ weights).T):
                count = round(counts[label] * per_example[label])
                both = torch.cat([kept[label], directions[scores.topk(min(count, len(scores))).indices]])
                kept[label] = both[(both @ weights[:, label]).topk(min(count, len(both))).indices]
        return torch.stack(
            [
                (best @ weights[:, label]).clamp(0, 1) @ best / (len(own[label]) * per_example[label])
                for label, best in enumerate(kept)
            ]
        )

    def _other_windows(self, likeness: Likeness) -> Iterator[Tensor]:
        for each in self.archive:
            is_other = each.has_signal.copy()
            for example in self.itself.get(each.file, ()):
                is_other &= (each.starts >= example.end) | (each.starts + self.archive.window <= example.start)
            yield from map(likeness.directions, each.blocks(each.rows[is_other]))

    def _shape(self, examples: Sequence[Example]) -> EventShape:
        shape = EventShape.of(Event(each.start, each.end, each.label, each.low, each.high) for each in examples)
        # A long clip is a piece of a sound that may go on, as a ship's does, and all of that is one hit.
        goes_on = shape.seconds >= 0.95 * LONGEST_WINDOW or shape.seconds > 2 * self.archive.window
        seconds = min(shape.seconds, self.archive.window) if goes_on else shape.seconds or self.archive.window / 2
        return replace(shape, seconds=seconds, longest=np.inf if goes_on else seconds)

    def _events(
        self, searched: Windows, part: slice, label: str, shape: EventShape, likenesses: np.ndarray, top: int
    ) -> list[Event]:
        """The strongest in that `part` of its windows, of which no two overlap."""
        starts = searched.starts[part]
        end = searched.seconds if part.stop == len(searched.starts) else float(starts[-1]) + self.archive.window
        squeezed = _LEAST_LIKENESS * np.tanh(likenesses / _LEAST_LIKENESS)
        likenesses = np.where(likenesses < 0, squeezed, likenesses)
        logits, events = _LOGITS_PER_LIKENESS * (likenesses - 0.5), list[Event]()
        spans = np.empty((min(top, len(starts)), 2))
        for event in find_events(label, shape, logits, starts, self.archive.window, self.archive.hop, end):
            taken = spans[: len(events)]
            if not ((taken[:, 0] < event.end) & (event.start < taken[:, 1])).any():
                spans[len(events)] = event.start, event.end
                events.append(replace(event, path=str(searched.file)))
            if len(events) == len(spans):
                break
        return events


def _score(event: Event) -> float:
    return event.score or 0.0
