"""Lines that were found stretch by stretch, joined into one for as long as each lasts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# A line for as long as it lasts. `harmonic` is 0 if it is in no family, and `db` is its mean height.
TRACK = np.dtype(
    [(name, "f8") for name in ("start", "end", "hz", "db", "low_hz", "high_hz", "fundamental_hz")]
    + [("kind", "U5"), ("harmonic", "i4")]
)
# A line may fade for two stretches, but does not outlast a gap in the sound.
_FADE_SECONDS, _GAP_SECONDS = 45, 2
# How far a line may be from where it was: in hertz, and as a share of its frequency.
_TONAL_SLACK, _RATE_SLACK = (1.0, 0.002), (0.1, 0.03)
_FAMILY_SHARE = 0.2


@dataclass(frozen=True)
class Line:
    """A tonal, or a shaft or blade rate, in one stretch.

    Attributes:
        kind: "tonal", "shaft" or "blade".
        hz: Its mean frequency.
        db: Its height over the background.
        drift: How many hertz it rises in the stretch.
        harmonic: Its number in its family, or 0. That of a blade rate is the number of blades.
        fundamental_hz: Its family's.
    """

    kind: str
    hz: float
    db: float
    drift: float = 0.0
    harmonic: int = 0
    fundamental_hz: float = 0.0


class _Track:
    def __init__(self, line: Line, start: float, end: float) -> None:
        self.start, self.low, self.high, self.hz, self.db = start, line.hz, line.hz, 0.0, 0.0
        self.votes: Counter[tuple[str, int]] = Counter()
        self.fundamentals: defaultdict[int, float] = defaultdict(float)
        self.extend(line, end)

    def extend(self, line: Line, end: float) -> None:
        self.last, self.end, self.hz, self.db = line, end, self.hz + line.hz, self.db + line.db
        self.low, self.high = min(self.low, line.hz), max(self.high, line.hz)
        self.votes[line.kind, line.harmonic] += 1
        self.fundamentals[line.harmonic] += line.fundamental_hz / line.hz

    def distance(self, line: Line) -> float:
        """As a share of the most that is allowed. The drift of a faint line is a guess, so it may be ignored."""
        if (line.kind == "tonal") != (self.last.kind == "tonal"):
            return np.inf
        hertz, share = _TONAL_SLACK if line.kind == "tonal" else _RATE_SLACK
        step = line.hz - self.last.hz
        return min(abs(step), abs(step - (line.drift + self.last.drift) / 2)) / (hertz + share * line.hz)

    def row(self) -> tuple[object, ...]:
        # A family shows only while the vessel is near, so it need not have the most votes.
        count, votes = self.votes.total(), self.votes
        kind, harmonic = max(votes, key=lambda key: (key[1] > 0 and votes[key] >= _FAMILY_SHARE * count, votes[key]))
        hz = self.hz / count
        fundamental = hz * self.fundamentals[harmonic] / votes[kind, harmonic]
        return self.start, self.end, hz, self.db / count, self.low, self.high, fundamental, kind, harmonic


class Tracks:
    """Give it each stretch's lines, in order of time."""

    def __init__(self) -> None:
        self._open: list[_Track] = []
        self._rows: list[tuple[object, ...]] = []
        self._heard_to = 0.0

    def add(self, lines: Iterable[Line], start: float, end: float) -> None:
        since = start if start - self._heard_to > _GAP_SECONDS else start - _FADE_SECONDS
        self._rows += [track.row() for track in self._open if track.end < since]
        self._open, self._heard_to = [track for track in self._open if track.end >= since], end
        free = list(self._open)
        for line in sorted(lines, key=lambda line: -line.db):
            nearest = min(free, key=lambda track: track.distance(line), default=None)
            if nearest and nearest.distance(line) <= 1:
                nearest.extend(line, end)
                free.remove(nearest)
            else:
                self._open.append(_Track(line, start, end))

    def table(self) -> np.ndarray:
        """As `TRACK`, by start and then by frequency."""
        return np.sort(np.array(self._rows + [track.row() for track in self._open], TRACK), order=["start", "hz"])
