"""Which events a review page holds, and in what order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from petl_methods import InputError

from sonar_cls.pages.review_finds import Find
from sonar_cls.wording import counted, some

EVENTS_PER_PAGE = 500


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
