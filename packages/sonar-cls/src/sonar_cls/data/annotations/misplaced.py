"""Marks that their recording cannot hold. A few are slips; many mean wrong units or the wrong audio."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora.event import Event
from sonar_cls.wording import counted, some

# Compressed copies differ from their originals by about this much.
_END_TOLERANCE_SECONDS = 0.1
# A call, or a detector's last window, may run this far into the next file even of a short clip.
_OVERHANG_SECONDS = 5.0
_MANY, _LARGEST_SHARE = 3, 0.1


@dataclass(frozen=True)
class Misplaced:
    """An event that its recording cannot hold, and the recording's own limit in seconds or hertz."""

    recording: str
    start: float
    end: float
    label: str
    limit: float

    @property
    def is_overhang(self) -> bool:
        return self.start < self.limit and self.end - self.limit <= max(self.limit, _OVERHANG_SECONDS)


@dataclass
class Fitting:
    """Fits each table's marks to the recordings, and keeps those that did not fit."""

    past_the_end: list[Misplaced] = field(default_factory=list)
    above_nyquist: list[Misplaced] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    _count: int = 0

    def fitted(
        self, table: Path, marks: Mapping[Path, Sequence[Event]], name: Callable[[Path], str]
    ) -> dict[Path, list[Event]]:
        """A mark is cut at its file's end, and unknown if above its band. A file that holds none is left out."""
        fitted, late, high = {}, [], []
        for file, events in marks.items():
            try:
                info = audiofeat.probe(file)
            except audiofeat.AudioError:
                fitted[file] = list(events)  # Training and the audit name it, with every other unreadable file.
                continue
            fitted[file], seconds = [], round(info.seconds, 6)
            for event in events:
                place, kept = (name(file), event.start, event.end, event.label), event
                if event.end > seconds + _END_TOLERANCE_SECONDS or event.start > seconds:
                    late.append(Misplaced(*place, round(seconds, 3)))
                    if event.start >= seconds:
                        continue
                    kept = replace(event, end=seconds)
                if (event.low or 0) >= info.sample_rate / 2:
                    high.append(Misplaced(*place, info.sample_rate / 2))
                    kept = replace(kept, status="unknown")
                fitted[file].append(kept)
            # Its calls are somewhere in it, so it is no background.
            if not fitted[file]:
                self.left_out[file] = "whose marks are all past its end"
            if not info.times_hold:
                self.left_out[file] = "that lost a stretch of unknown length, so that marks cannot be placed"
        count = sum(map(len, marks.values()))
        _refuse_many(str(table), count, late, high, least=_MANY)
        self.past_the_end += late
        self.above_nyquist += high
        self._count += count
        return fitted

    def conclude(self) -> list[str]:
        """Notes on the few that did not fit. Tables of one or two marks each can still add up to many."""
        late, high = self.past_the_end, self.above_nyquist
        _refuse_many("The annotations", self._count, late, high, least=min(_MANY, self._count))
        notes = {
            "Cut at the end of the recording": _ends(each for each in late if each.start < each.limit),
            "Left out, as past the end of the recording": _ends(each for each in late if each.start >= each.limit),
            "Ignored, as above the recording's frequencies": _bands(high),
        }
        return [f"{what}: {counted(len(marks), 'mark')}, {some(marks)}." for what, marks in notes.items() if marks]


def _refuse_many(source: str, count: int, late: Sequence[Misplaced], high: Sequence[Misplaced], least: int) -> None:
    causes = {
        "past the end of their recording ({}). Give the times in seconds from the start of each file": _ends(
            each for each in late if not each.is_overhang
        ),
        "above their recording's frequencies ({}). Give the frequencies in hertz": _bands(high),
    }
    for cause, marks in causes.items():
        if len(marks) >= least and len(marks) > _LARGEST_SHARE * count:
            raise InputError(
                f"{source}: {len(marks):,} of {counted(count, 'mark')} lie {cause.format(some(marks, 2))}, "
                "or use the audio that was annotated: whole, and at its own sample rate."
            )


def _ends(late: Iterable[Misplaced]) -> list[str]:
    return [f"{each.recording} to {each.end:g} s of {each.limit:g}" for each in late]


def _bands(high: Iterable[Misplaced]) -> list[str]:
    return [f"{each.recording} at {each.start:g} s (it holds up to {each.limit:g} Hz)" for each in high]
