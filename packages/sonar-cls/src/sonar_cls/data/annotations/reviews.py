"""Decisions on detections, as corrections to what was known of a recording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path

from sonar_cls.data.annotations.same_sounds import same_sounds
from sonar_cls.data.corpora.event import Event

# As the review page ends the name of what it saves.
_SAVED_AT = re.compile(r"-decisions-(\d{8}-\d{6}-\d{3})")


@dataclass(frozen=True, slots=True)
class Verdict(Event):
    """A decision, with who made it and when. `time` is in UTC, as `time_of` writes it. Either may be empty."""

    reviewer: str = ""
    time: str = ""

    @classmethod
    def of(cls, event: Event, reviewer: str = "", time: str = "") -> "Verdict":
        if isinstance(event, Verdict):
            return event
        return cls(*(getattr(event, each.name) for each in fields(Event)), reviewer, time)  # type: ignore[call-arg]


def time_of(text: str) -> str:
    """An ISO time in one spelling, so that later ones sort later. Empty for any other text."""
    try:
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        return ""


def stamped_time(review: Path) -> str:
    """When the review page saved a file, if its name still says so."""
    stamp = _SAVED_AT.search(review.name)
    return time_of("{}T{}.{}".format(*stamp[1].split("-"))) if stamp else ""


def saved_at(review: Path) -> tuple[str, str]:
    """Sorts the oldest first. The time in its name is what counts, since copying a file changes its date."""
    if stamp := _SAVED_AT.search(review.name):
        return stamp[1], review.stem
    return f"{datetime.fromtimestamp(review.stat().st_mtime, UTC):%Y%m%d-%H%M%S-%f}", review.stem


def standing(reviews: Sequence[Sequence[Event]]) -> list[Event]:
    """The decisions of reviews, oldest first. One replaces earlier ones on the same sound and class."""
    decisions: list[Event] = []
    for review in reviews:
        pairs = same_sounds(review, decisions)
        replaced = {index for each, same in pairs for index in same if decisions[index].label == each.label}
        decisions = [each for index, each in enumerate(decisions) if index not in replaced] + list(review)
    return decisions


def verdicts_on(finds: Sequence[Event], reviews: Sequence[Sequence[Event]]) -> list[Event | None]:
    """The decision that stands on each find, with the class that it was accepted as. None unless all on it agree."""
    decisions, verdicts = standing(reviews), list[Event | None]()
    for find, same in same_sounds(finds, decisions):
        near = [decisions[index] for index in same]
        own = [each for each in near if each.label == find.label]
        verdict = own[0] if len({each.status for each in own}) == 1 else None
        if verdict and verdict.status == "absent":
            span = (verdict.start, verdict.end, "present")
            verdict = next((each for each in near if (each.start, each.end, each.status) == span), verdict)
        verdicts.append(verdict)
    return verdicts


def corrected(annotated: Sequence[Event], reviews: Sequence[Sequence[Event]]) -> list[Event]:
    """The events once each review, oldest first, has had its say.

    A rejection removes the event and an acceptance settles an unknown one; an event that is accepted or doubted stays
    as it was drawn.
    """
    removed, added = set(), []
    for decision, same in same_sounds(standing(reviews), annotated):
        own = [index for index in same if annotated[index].label == decision.label]
        if decision.status == "absent":
            removed.update(own)
        elif any(annotated[index].status == "present" for index in own):
            continue
        elif decision.status == "present":
            removed.update(index for index in same if annotated[index].label in ("", decision.label))
        added.append(decision)
    return [each for index, each in enumerate(annotated) if index not in removed] + added
