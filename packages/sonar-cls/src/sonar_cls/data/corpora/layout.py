"""What a corpus reader is given, and what it provides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.wording import counted, some

Subfolders = Literal["recording", "vessel", "ignore"]


class AudioFile(NamedTuple):
    """A file's absolute path, and the folders and file name that lead to it from the root."""

    path: str
    steps: tuple[str, ...]

    @property
    def name(self) -> str:
        return "/".join(self.steps)

    @property
    def stem(self) -> str:
        return self.steps[-1].rpartition(".")[0]


@dataclass(frozen=True)
class Listing:
    """The audio below a folder (at least one file), and what the user says that subfolders mean."""

    root: Path
    files: list[AudioFile]
    subfolders: Subfolders

    def unwrapped(self) -> "Listing | None":
        """The listing of the one folder that holds all the audio, as unzipping leaves it; None if there is none."""
        first = self.files[0]
        if any(len(file.steps) == 1 or file.steps[0] != first.steps[0] for file in self.files):
            return None
        files = [AudioFile(file.path, file.steps[1:]) for file in self.files]
        return replace(self, root=Path(first.path).parents[len(first.steps) - 2], files=files)


@dataclass(frozen=True)
class Corpus:
    """A layout that is recognised without being named.

    Attributes:
        name: What its manifests give as their corpus.
        recognises: Whether a listing is in this layout.
        read: The manifest of a listing that it recognises.
        key: From a file's name without its suffix to what identifies that file in every copy of the corpus.
        is_paper_split: Whether entries, each with its part or None, are the corpus as the HPT paper splits it.
        own_split_is_by_clip: Whether the split that it ships with leaks, and so is used only when asked for.
    """

    name: str
    recognises: Callable[[Listing], bool]
    read: Callable[[Listing], Manifest]
    key: Callable[[str], str] = str
    is_paper_split: Callable[[list[tuple[Entry, str | None]]], bool] = lambda assigned: False
    own_split_is_by_clip: bool = False


def missing_class_notes(expected: Iterable[str], entries: Iterable[Entry]) -> list[str]:
    missing = sorted(set(expected) - {entry.label for entry in entries})
    if not missing:
        return []
    verbs = "has no audio and is" if len(missing) == 1 else "have no audio and are"
    return [f"{counted(len(missing), 'class')} {verbs} left out: {some(missing, 10)}."]


def left_out_notes(names: list[str], reason: str) -> list[str]:
    return [f"Left out {counted(len(names), 'file')} {reason}: {some(names)}."] if names else []
