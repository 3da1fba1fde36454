"""Which sounds are shown as ships, with LOFAR and DEMON."""

import re

from sonar_cls.data.corpora.manifest import Manifest

_SHIP_CORPORA = ("deepship", "shipsear", "vtuad")
# The last word is what the thing is: a boat-billed heron is a bird, and courtship is no ship.
_SHIP = re.compile(
    r"(?:.*[\W_])?(?:(?:cargo|container|cruise|fish|motor|mussel|passenger|pilot|sail|speed|tug|war)?(?:ship|boat)"
    r"|vessel|tanker|tug|cargo|freighter|ferry|ferries|trawler|dredger|yacht|submarine|shipping)s?"
    r"(?:[\W_]+(?:noise|passage|traffic))?[\W\d_]*",
    re.IGNORECASE,
)


def is_ship(label: str) -> bool:
    return bool(_SHIP.fullmatch(label))


def are_ships(manifest: Manifest) -> bool:
    """A sonar corpus, or one in which at least half of the classes are named for ships."""
    return manifest.corpus in _SHIP_CORPORA or 2 * sum(map(is_ship, manifest.classes)) >= len(manifest.classes)
