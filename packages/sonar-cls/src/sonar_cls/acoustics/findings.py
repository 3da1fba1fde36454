"""All the lines of a stretch, at one stated risk of a false alarm."""

from sonar_cls.acoustics.families import with_families
from sonar_cls.acoustics.propellers import propeller_of
from sonar_cls.acoustics.stretches import Stretch
from sonar_cls.acoustics.tonals import tonals_of
from sonar_cls.acoustics.tracks import Line

# The probability that an hour of noise gives any line.
FALSE_ALARM = 0.01


def lines_of(stretch: Stretch, false_alarm: float = FALSE_ALARM) -> list[Line]:
    return with_families(tonals_of(stretch, _share(stretch, false_alarm))) + rates_of(stretch, false_alarm)


def rates_of(stretch: Stretch, false_alarm: float = FALSE_ALARM) -> list[Line]:
    return propeller_of(stretch.modulation, _share(stretch, false_alarm)) if stretch.modulation else []


def _share(stretch: Stretch, false_alarm: float) -> float:
    """Tonals and rates have half of the risk each."""
    return false_alarm / 2 * (stretch.end - stretch.start) / 3600
