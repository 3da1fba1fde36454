"""The programs and models that some metrics need, and the folder that they are kept in."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from petl_methods import InputError
from petl_methods.experiment.files import replacing, write_json
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)

_RECORD = "fetched.json"
_RECORD_VERSION = 1


class Tool(Protocol):
    def problem(self) -> str | None:
        """Why the tool cannot be used and what to do, or None. Quick, and downloads nothing."""

    def fetch(self, source: Path | None) -> None:
        """Put the tool in the tools folder, from the files under `source` or else from the network."""


def tools_folder() -> Path:
    return Path(os.environ.get("AAC_CAPTION_TOOLS") or user_cache_path("aac-caption")).expanduser().absolute()


def pinned(bundle: str) -> dict[str, str]:
    """The SHA-256 of each file of a bundle."""
    lines = (line.split() for line in Path(__file__).with_name("checksums.txt").read_text("ascii").splitlines())
    return {path.partition("/")[2]: digest for digest, path in lines if path.startswith(f"{bundle}/")}


@dataclass(frozen=True, eq=False)
class Bundle:
    """Files that are fetched together into one subfolder of the tools folder.

    Attributes:
        name: The subfolder.
        checksums: The SHA-256 of each file. One with None is known only by lying in a folder that bears `name`.
        download: Given a scratch folder, returns a folder that has the files somewhere under it.
    """

    name: str
    checksums: Mapping[str, str | None]
    download: Callable[[Path], Path]

    @property
    def folder(self) -> Path:
        return tools_folder() / self.name

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.checksums]

    def problem(self) -> str | None:
        # Hashing half a gigabyte is for `fetch`. The sizes that it recorded show a lost or truncated file.
        try:
            record = json.loads((self.folder / _RECORD).read_bytes())
            if record["format_version"] > _RECORD_VERSION:
                return f"{self.folder} was made by a newer aac-caption: upgrade, or run `aac-caption fetch`."
            sizes = [record["sizes"][name] for name in self.checksums]
        except (OSError, ValueError, LookupError, TypeError):
            return "The tools have not been fetched: run `aac-caption fetch`."
        for file, size in zip(self.files, sizes, strict=True):
            if not file.is_file() or file.stat().st_size != size:
                return f"{file} is missing or damaged: run `aac-caption fetch`."
        return None

    def fetch(self, source: Path | None) -> None:
        wanted = [file for file in self.files if not self._is_intact(file)]
        if wanted:
            for file in filter(Path.exists, wanted):
                logger.warning("%s fails its check, so it is fetched again.", file)
            logger.info("Fetching %s.", self.name)
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _RECORD).unlink(missing_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=".download") as scratch:
                found_under = source or self.download(Path(scratch))
                for file in wanted:
                    original = self._find(file.name, found_under)
                    with replacing(file) as temporary:
                        shutil.copyfile(original, temporary)
        if self.problem():
            sizes = {file.name: file.stat().st_size for file in self.files}
            write_json(self.folder / _RECORD, {"format_version": _RECORD_VERSION, "sizes": sizes})

    def _is_intact(self, file: Path) -> bool:
        return self._is_genuine(file) and (self.checksums[file.name] is not None or not self.problem())

    def _is_genuine(self, file: Path) -> bool:
        if not file.is_file():
            return False
        if self.checksums[file.name] is None:
            return any(folder.name.endswith(self.name) for folder in file.absolute().parents[:3])
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.checksums[file.name]

    def _find(self, name: str, folder: Path) -> Path:
        # Shallowest first: a sentence model has a second config.json in a subfolder.
        namesakes = sorted(folder.rglob(name), key=lambda file: (len(file.parts), file))
        if genuine := next(filter(self._is_genuine, namesakes), None):
            return genuine
        if namesakes and self.checksums[name]:
            raise InputError(f"{namesakes[0]} is not {self.name}'s {name}: its SHA-256 must be {self.checksums[name]}.")
        raise InputError(f"{folder} has no {self.name}/{name}. Put it there, or fetch without `source`.")
