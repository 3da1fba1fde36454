"""Decisions on detections, as corrections to what was known of a recording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path

from sonar_cls.data.annotations.same_sounds import same_sounds
from sonar_cls.data.corpora.event import Event

# As the review page ends the name of what it saves.
_SAVED_AT = re.compile(r"-decisions-(\d{8}-\d{6}-\d{3})")


@dataclass(frozen=True, slots=True)
class Verdict(Event):
    """A decision on a detection. A relabelling is two: absent under the old class, and present under the new.

    Attributes:
        reviewer: Who made it, if that is known.
        time: When, as `time_of` writes it, if that is known.
        original: The class that the detection had, if the table says.
        said: The status as it was written, which `status` is not if the class is called "unknown".
    """

    reviewer: str = ""
    time: str = ""
    original: str = ""
    said: str = ""

    @classmethod
    def of(cls, event: Event) -> "Verdict":
        return event if isinstance(event, Verdict) else cls(*(getattr(event, each.name) for each in fields(Event)))

    @property
    def card(self) -> str:
        """The class of the detection that was judged."""
        return self.original or self.label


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
    """The decisions of reviews, oldest first. One replaces earlier ones on the same sound and class.

    But a named reviewer does not overrule another: where they differ, the sound is unknown.
    """
    decisions: list[Event] = []
    for review in reviews:
        pairs = same_sounds(review, decisions)
        replaced = {index for each, same in pairs for index in same if _replaces(each, decisions[index])}
        decisions = [each for index, each in enumerate(decisions) if index not in replaced] + list(review)
    verdicts, settled = [*map(Verdict.of, decisions)], []
    if len({each.reviewer for each in verdicts} - {""}) < 2:
        return decisions
    for place, (each, same) in enumerate(
        zip(verdicts, (same for _, same in same_sounds(verdicts, verdicts)), strict=True)
    ):
        rivals = {index: verdicts[index] for index in same if _is_about_the_same(each, verdicts[index])}
        if any(index > place and e.label == each.label and e.reviewer != each.reviewer for index, e in rivals.items()):
            continue
        agreeing = {e.reviewer for e in rivals.values() if (e.label, e.status) == (each.label, each.status)}
        is_agreed = agreeing == {e.reviewer for e in rivals.values()}
        settled.append(decisions[place] if is_agreed else replace(decisions[place], status="unknown"))
    return settled


def _is_about_the_same(one: Verdict, other: Verdict) -> bool:
    return one.label == other.label or one.card == other.card


def _replaces(later: Event, earlier: Event) -> bool:
    one, other = Verdict.of(later), Verdict.of(earlier)
    return _is_about_the_same(one, other) and len({one.reviewer.casefold(), other.reviewer.casefold()} - {""}) < 2


def verdicts_on(finds: Sequence[Event], reviews: Sequence[Sequence[Event]]) -> list[Event | None]:
    """The decision that stands on each find, with the class that it was accepted as. None unless all on it agree."""
    decisions, verdicts = standing(reviews), list[Event | None]()
    for find, same in same_sounds(finds, decisions):
        near = [decisions[index] for index in same]
        own = [each for each in near if each.label == find.label]
        verdict = own[0] if len({each.status for each in own}) == 1 else None
        if verdict and verdict.status == "absent":
            span = (verdict.start, verdict.end, "present")
            others = (each for each in near if Verdict.of(each).original in ("", find.label))
            verdict = next((each for each in others if (each.start, each.end, each.status) == span), verdict)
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
