"""The programs and models that some metrics need, and the folder that they are kept in."""

import os
from pathlib import Path
from typing import Protocol

from platformdirs import user_cache_path


class Tool(Protocol):
    def problem(self) -> str | None:
        """Why the tool cannot be used and what to do, or None. Quick, and downloads nothing."""

    def fetch(self, source: Path | None) -> None:
        """Put the tool in the tools folder, from the files under `source` or else from the network."""


def tools_folder() -> Path:
    return Path(os.environ.get("AAC_CAPTION_TOOLS") or user_cache_path("aac-caption")).expanduser().absolute()
