"""`sonar-cls store`."""

from typing import Literal

import audiofeat


def store(*, prune: Literal["stale", "old", "all"] | None = None, unused_days: float = 0) -> None:
    """List the stored features and embeddings, or free their disk space.

    Args:
        prune: Remove the rows of files that were changed, moved or removed (stale), the entries of release 0.1 (old),
            or everything (all). What a running job uses is left.
        unused_days: List or prune only the entries that were not used for this many days.
    """
    if prune:
        print(audiofeat.prune_store(prune, unused_days=unused_days))
    else:
        print(audiofeat.list_store(unused_days=unused_days))
