"""The command that shows and frees the store of embeddings."""

from typing import Literal

import audiofeat


def store(*, prune: Literal["stale", "old", "all"] | None = None, unused_days: float = 0) -> None:
    """Show what the store of embeddings holds, or free its disk space.

    Args:
        prune: What to remove: stale (what came from files that have changed or gone), old (release 0.1's) or all.
        unused_days: Consider only what has gone unused for this many days.
    """
    print(
        audiofeat.prune_store(prune, unused_days=unused_days)
        if prune
        else audiofeat.list_store(unused_days=unused_days)
    )
