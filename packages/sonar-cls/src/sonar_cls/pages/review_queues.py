"""Which events a review page holds, and in what order."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations import finding, read_named
from sonar_cls.data.annotations.reviews import Verdict
from sonar_cls.pages.review_finds import Find, finds_of
from sonar_cls.results.counts.best_finds import best_by_period
from sonar_cls.results.counts.columns import holds_passages
from sonar_cls.results.counts.periods import Per
from sonar_cls.results.counts.reading import read_verdicts
from sonar_cls.results.counts.sampling import sample_order
from sonar_cls.results.counts.verdicts import UNJUDGED, Judged
from sonar_cls.wording import counted, some

EVENTS_PER_PAGE = 500
# A period is offered this many finds beyond those that could confirm it.
_SPARE_FINDS = 4


def dealt(found: Sequence[Find], page: int) -> tuple[list[Find], list[str]]:
    """Every so many of the events, ranked by class and score. The pages share none, and together hold all."""
    pages = math.ceil(len(found) / EVENTS_PER_PAGE)
    if not 1 <= page <= pages:
        raise InputError(f"`page` is {page}, but the {counted(len(found), 'event')} fill {counted(pages, 'page')}.")
    ranked = sorted(found, key=lambda find: (find.label, -(find.score or 0), find.path, find.start))
    places = [place for _, own in groupby(ranked, lambda find: find.label) for place, _ in enumerate(own, 1)]
    shown, facts = [replace(ranked[at], place=places[at]) for at in range(page - 1, len(ranked), pages)], []
    if pages > 1:
        facts.append(
            f"This is page {page} of {pages:,}: one in {pages:,} of the {len(found):,} events, "
            "taken evenly across classes and scores."
        )
    if absent := sorted({find.label for find in found} - {find.label for find in shown}):
        facts.append(f"Only on other pages: {some(absent, 10)}.")
    return shown, facts


def random_sample(judged: Judged, size: int) -> tuple[list[Find], list[str]]:
    """What has no verdict yet among the first `size` that are drawn, in the order drawn."""
    drawn = sample_order(judged.detections, size)
    waiting = drawn[judged.status[drawn] == UNJUDGED]
    if not len(waiting):
        advice = "Count them" + ", or ask for a larger `sample`" * (len(drawn) < len(judged.detections))
        raise InputError(f"The sample of {counted(len(drawn), 'detection')} is judged already. {advice}.")
    facts = [
        f"The cards are from a random sample of {len(drawn):,} of the {counted(len(judged.detections), 'detection')}.",
        f"The other {len(drawn) - len(waiting):,} have a verdict already." * (len(drawn) > len(waiting)),
        _more(len(waiting)),
        "Judge them in order and skip none. You can stop at any point.",
    ]
    return _finds_at(judged, waiting), [*filter(None, facts)]


def best_of_periods(judged: Judged, per: Per, calls_to_confirm: int) -> tuple[list[Find], list[str]]:
    """The best find of each period that is not confirmed, then the second best, and so on."""
    if calls_to_confirm < 1:
        raise InputError(f"`calls_to_confirm` must be 1 or more, not {calls_to_confirm}.")
    if not len(waiting := best_by_period(judged, per, calls_to_confirm, calls_to_confirm + _SPARE_FINDS)):
        raise InputError(f"Every {per} is confirmed, or has no detection left to judge. Count them.")
    finds = [
        replace(find, period=period, confirmed=accepted)
        for find, (_, period, accepted) in zip(_finds_at(judged, waiting[:, 0]), waiting.tolist(), strict=False)
    ]
    facts = [
        f"They have the highest scores of each class, recorder and {per} that is not confirmed yet.",
        f"Once you have accepted {counted(calls_to_confirm, judged.detections.sound)} there, its other cards go away.",
        _more(len(waiting)),
    ]
    return finds, [*filter(None, facts)]


def _more(count: int) -> str:
    return "More are waiting: save these verdicts, and run the same command again." * (count > EVENTS_PER_PAGE)


def _finds_at(judged: Judged, indices: np.ndarray) -> list[Find]:
    detections, indices = judged.detections, indices[:EVENTS_PER_PAGE]
    clocks = (detections.recordings[each].clock for each in detections.recording[indices])
    return [
        Find.of(event, place=place, time=began and began + timedelta(seconds=event.start))
        for place, (event, began) in enumerate(zip(detections.events(indices), clocks, strict=True))
    ]


def with_closest_approach(finds: Sequence[Find], table: Path) -> list[Find]:
    """If the table is of passages. A count reads no such column, so it is looked up."""
    if not holds_passages(table):
        return list(finds)

    def key(find: Find) -> tuple[object, ...]:
        return Path(find.path or "").name, round(find.start, 3), round(find.end, 3), find.score

    passages = {key(each): each for each in finds_of(table, read_named(table, None))}
    return [replace(e, closest=own.closest, time=own.time) if (own := passages.get(key(e))) else e for e in finds]


def verdicts_so_far(named: Path | None, beside: Path) -> list[Verdict]:
    """At or below `named`; or else in the folder `beside`, where a table that cannot be read may be anything."""
    verdicts = read_verdicts(named)
    for path in () if named else filter(finding.may_be_review, finding.candidates_below(beside, False)):
        with suppress(InputError):
            verdicts += read_verdicts(path)
    return verdicts
