"""Raven, Audacity and Sonic Visualiser play a time-expanded bat file slowly, and their tables count in that time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import audiofeat

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import to_microseconds


def in_true_time(marks: Mapping[Path, list[Event]], is_as_played: bool) -> dict[Path, list[Event]]:
    """One table's marks. A table of any other format is as played if it has marks that only fit so."""
    slowed = {file: info for file in marks if (info := _slowed(file))}
    if is_as_played or any(event.start > info.seconds for file, info in slowed.items() for event in marks[file]):
        return {**marks, **{file: stretched(marks[file], 1 / info.time_expansion) for file, info in slowed.items()}}
    return dict(marks)


def expansion_of(audio: Path | None) -> int:
    return info.time_expansion if audio and (info := _slowed(audio)) else 1


def stretched(events: Sequence[Event], factor: float) -> list[Event]:
    """That many times as long, and as low."""
    if factor == 1:
        return list(events)
    return [
        replace(
            each,
            start=to_microseconds(each.start * factor),
            end=to_microseconds(each.end * factor),
            low=each.low and round(each.low / factor, 6),
            high=each.high and round(each.high / factor, 6),
        )
        for each in events
    ]


def _slowed(audio: Path) -> audiofeat.AudioInfo | None:
    with suppress(audiofeat.AudioError):  # Whatever reads the audio names the file.
        if audio.suffix.lower() == ".wav" and (info := audiofeat.probe(audio)).time_expansion > 1:
            return info
    return None
