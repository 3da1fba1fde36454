"""What a search looks for: clips, or stretches that a table marks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder

from sonar_cls.data.annotations import read_annotations
from sonar_cls.data.annotations.labels import ONLY_CLASS, is_background, is_background_folder
from sonar_cls.data.annotations.sources import Source, read_sources
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

MAX_EXAMPLES = 2000


@dataclass(frozen=True)
class Example:
    """A whole clip, or if it `is_mark` a stretch of a recording. `low` and `high` are a mark's band, in Hz."""

    path: Path
    info: audiofeat.AudioInfo
    label: str
    start: float
    end: float
    is_mark: bool = False
    low: float | None = None
    high: float | None = None

    @property
    def seconds(self) -> float:
        return self.end - self.start


def read_examples(
    like: Sequence[Path], searched: Sequence[Path], label_column: str | None
) -> tuple[list[Example], list[Path]]:
    """The examples, and the tables that they came from. A table's recordings may be among the `searched`."""
    clips: dict[Path, str] = {}
    sources: list[Source] = []
    for path in like:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give `like` a clip, a folder of clips, or a table of marks.")
        if path.is_dir():
            files = audiofeat.find_audio(path)
            tables = read_sources([path], _joined(files or searched), label_column, is_named=False).used
            marking = [each for each in tables if each.table.events]
            sources += marking
            clips |= {} if marking else _by_folder(path, files)
        elif audiofeat.is_audio(path):
            clips[path] = path.stem if len(like) == 1 else path.absolute().parent.name
        else:
            sources.append(_table(path, searched, label_column))
    marks = [
        (file, event)
        for source in sources
        for file, events in source.events().items()
        for event in events
        if event.status == "present" and not is_background(event.label)
    ]
    if (count := len(clips) + len(marks)) > MAX_EXAMPLES:
        raise InputError(f"`like` gives {count:,} examples, and the limit is {MAX_EXAMPLES:,}. With so many, train.")
    if missing := [name for each in sources for name in each.table.details if name and name not in each.files]:
        logger.warning("Left out the marks of %s with no audio: %s", counted(len(missing), "recording"), some(missing))

    infos = readable([*clips, *(file for file, _ in marks)])
    examples = [Example(file, infos[file], clips[file], 0.0, infos[file].seconds) for file in clips if file in infos]
    for file, event in marks:
        if (info := infos.get(file)) is None:
            continue
        if event.start >= info.seconds:
            raise InputError(f"a mark starts at {event.start:g} s of {file}, which lasts {info.seconds:g} s.")
        label, end = event.label or ONLY_CLASS, min(event.end, info.seconds)
        examples.append(Example(file, info, label, event.start, end, True, event.low, event.high))
    if not examples:
        raise InputError(f"{some(map(str, like))} holds no example: no clip that can be read, and no marked sound.")
    return list(dict.fromkeys(examples)), [source.path for source in sources]


def readable(files: Sequence[Path]) -> dict[Path, audiofeat.AudioInfo]:
    """The header of each file that has one. The others are named in the log."""
    infos = {}
    for file in dict.fromkeys(files):
        try:
            infos[file] = audiofeat.probe(file)
        except audiofeat.AudioError as error:
            logger.warning("Skipped %s", error)
    return infos


def _by_folder(folder: Path, files: Sequence[Path]) -> dict[Path, str]:
    """A clip's label is the class folder that it lies in, or else the name of the folder itself."""
    steps = {file: file.relative_to(folder).parts[:-1] for file in files}
    if background := {parts[0] for parts in steps.values() if parts and is_background_folder(parts[0])}:
        logger.info("The clips in %s are background, and are not searched for.", some(sorted(background)))
    labels = {file: parts[0] if parts else folder.resolve().name for file, parts in steps.items()}
    return {file: label for file, label in labels.items() if label not in background}


def _table(path: Path, searched: Sequence[Path], label_column: str | None) -> Source:
    path, finder = path.absolute(), FileFinder()
    typed = {event.path for event in read_annotations(path, label_column) if event.path}
    found = (finder.find(base, name) for name in sorted(typed) for base in (path.parent, Path.cwd()))
    near = [*(Path(file) for file, exists in found if exists), *sorted(path.parent.iterdir())]
    files = _joined([*searched, *filter(audiofeat.is_audio, near)])
    if not (used := read_sources([path], files, label_column, is_named=True).used):
        raise InputError(
            f"{path} fits no recording beside it or among those searched. "
            "Name it after its recording, or give it a column file with the recordings' names."
        )
    return used[0]


def _joined(files: Sequence[Path]) -> list[Path]:
    """Each file once, however it is reached."""
    return list({file.resolve(): file.absolute() for file in files}.values())
