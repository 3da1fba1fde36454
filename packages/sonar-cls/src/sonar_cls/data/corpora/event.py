"""A stretch of a recording that an annotation or a detector has marked."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Event:
    """One sound in a recording, in the recording's own seconds and hertz.

    Attributes:
        start: Seconds from the start of its file.
        end: Where it ends. A point label ends where it starts.
        label: Its class; empty if the table gives none.
        low: The bottom of its band, if that is known.
        high: The top of its band, if that is known.
        score: A detector's confidence.
        path: The recording, as the table names it; None if it names none.
        status: "unknown" is time to ignore, neither event nor background. "absent" is a rejected detection: the
            label is known not to be there.
        channel: The channel that it is marked on, counted from 0, if the table says.
        level: How many dB louder than the background it is in its band, if a detector has measured that.
    """

    start: float
    end: float
    label: str
    low: float | None = None
    high: float | None = None
    score: float | None = None
    path: str | None = None
    status: Literal["present", "absent", "unknown"] = "present"
    channel: int | None = field(default=None, compare=False)
    level: float | None = field(default=None, compare=False)
