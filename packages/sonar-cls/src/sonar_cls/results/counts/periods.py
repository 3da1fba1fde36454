"""Hours, days, weeks and months on a recorder's own clock, as whole numbers."""

from typing import Literal, get_args

import numpy as np
from petl_methods import InputError

Per = Literal["hour", "day", "week", "month"]
NO_CLOCK = -(2**31)
# Up to this many possible values, looking each one up is quicker than sorting.
_DENSE = 2**23


def periods_of(hours: np.ndarray, per: Per) -> np.ndarray:
    """Each hour's period, as the hour in which that begins. Weeks begin on Monday."""
    if per not in get_args(Per):
        raise InputError(f"`per` is {per!r}. Give hour, day, week or month.")
    if per == "month":
        distinct, places = numbered(hours)
        firsts = distinct.astype("M8[h]").astype("M8[M]").astype("M8[h]").astype(int)[places]
    else:
        # 1 January 1970 was a Thursday.
        firsts = hours - (hours + 3 * 24) % {"hour": 1, "day": 24, "week": 7 * 24}[per]
    return np.where(hours == NO_CLOCK, NO_CLOCK, firsts)


def period_name(first_hour: int, per: Per) -> str:
    unit = {"hour": "s", "month": "M"}.get(per, "D")
    return str(np.datetime64(first_hour, "h").astype(f"M8[{unit}]"))


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct whole numbers in order, and each value's place among them."""
    if not len(values) or np.ptp(values) > _DENSE:
        return np.unique(values, return_inverse=True)
    least = values.min()
    is_there = np.bincount(values - least) > 0
    return np.flatnonzero(is_there) + least, (is_there.cumsum() - 1)[values - least]
