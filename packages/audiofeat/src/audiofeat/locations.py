"""Where the store and downloaded weights are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`$AUDIOFEAT_CACHE` if it is set, and otherwise the user's cache folder."""
    chosen = os.environ.get("AUDIOFEAT_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("audiofeat")
