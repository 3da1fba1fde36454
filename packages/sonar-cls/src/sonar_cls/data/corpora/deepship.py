"""DeepShip: `<Class>/<YYYYMMDD>[a-z]-<n>/<HHMMSS or n>.wav` in full, `<Class>/<n>.wav` in the public sample."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import read_text

from sonar_cls.data.corpora.layout import AudioFile, Corpus, Listing, left_out_notes, missing_class_notes
from sonar_cls.data.corpora.manifest import Entry, Manifest, digest
from sonar_cls.wording import counted, some

CLASSES = ("Cargo", "Passengership", "Tanker", "Tug")
SEGMENT_SECONDS = 5.0
_SPELLINGS = {name.lower(): name for name in CLASSES} | {"passenger": "Passengership", "tank": "Tanker"}
_DATED_FOLDER = re.compile(r"(?P<date>\d{8})[a-z]?-(?P<number>\d+)", re.IGNORECASE)
_PAPER_SPLIT = "46ac7c217b31a486"


class Passage(NamedTuple):
    """A row of a metafile, with its date as YYYYMMDD and its time as HHMMSS."""

    vessel: str
    date: str
    time: str
    seconds: int


def recognises(listing: Listing) -> bool:
    inside = [_inside_class(file) for file in listing.files if len(file.steps) > 1 and _class_of(file.steps[0])]
    if any(_DATED_FOLDER.fullmatch(steps[0]) for steps in inside):
        return True
    # Anyone may have folders called Cargo and Tug, so their names alone are not enough.
    return any(len(steps) == 1 for steps in inside) and bool(_metafiles(listing.root))


def read(listing: Listing) -> Manifest:
    recordings: dict[tuple[str, str], list[AudioFile]] = defaultdict(list)
    for file in listing.files:
        if len(file.steps) > 1:
            label, steps = _class_of(file.steps[0]) or file.steps[0], _inside_class(file)
            recordings[label, steps[0] if len(steps) > 1 else file.stem].append(file)
    dated = {label for label, name in recordings if _DATED_FOLDER.fullmatch(name)}

    notes = left_out_notes([file.name for file in listing.files if len(file.steps) == 1], "outside the class folders")
    passages: dict[str, list[Passage]] = defaultdict(list)
    for label, path in _metafiles(listing.root):
        if label in dated:
            rows, unread = read_metafile(path)
            passages[label] += rows
            if unread:
                notes.append(f"{path.name}: no vessel, date, time and length on line {some(map(str, unread))}.")
    if not dated:
        notes.append("This copy of DeepShip has no dates to match with the metafiles, so its vessels are not known.")
    elif without := sorted(dated - set(passages)):
        notes.append(f"No metafile was found for {some(without, 10)}, so those vessels are not known.")

    entries = []
    for (label, name), files in recordings.items():
        vessel = _vessel_of(name, files, passages[label])
        entries += [Entry(file.path, file.name, label, f"{label}/{name}", vessel) for file in files]
    notes += missing_class_notes(CLASSES, entries)
    if extra := sorted({label for label, _ in recordings} - set(CLASSES)):
        notes.append(f"Besides DeepShip's own, this copy has {counted(len(extra), 'class')}: {some(extra, 10)}.")
    return Manifest("deepship", str(listing.root), tuple(entries), tuple(notes), 16000, SEGMENT_SECONDS)


def read_metafile(path: Path) -> tuple[list[Passage], list[int]]:
    """The rows of a file of `id, AIS type, vessel, date, time, seconds, ...`, and the lines that are no such row."""
    passages, unread = [], []
    for number, line in enumerate(read_text(path, max_bytes=2**20).splitlines(), start=1):
        if passage := _passage(line):
            passages.append(passage)
        elif re.search(r"\w", line):
            unread.append(number)
    if not passages:
        raise InputError(
            f"{path} has no row of id, AIS type, vessel, date (YYYYMMDD), time (HHMMSS) and seconds. "
            "Restore DeepShip's own metafile."
        )
    return passages, unread


def key(name: str) -> str:
    """Class and number, as in "Cargo/26": the public sample names its files after the full copy's folders."""
    steps = name.split("/")
    for index in reversed(range(len(steps) - 1)):
        if label := _class_of(steps[index]):
            dated = _DATED_FOLDER.fullmatch(steps[index + 1])
            return "/".join([label, dated["number"]] if dated else [label, *steps[index + 1 :]])
    return name


def is_paper_split(assigned: list[tuple[Entry, str | None]]) -> bool:
    return digest((key(entry.recording), part) for entry, part in assigned if part) == _PAPER_SPLIT


def _class_of(name: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"[\s_-]", "", name.lower()))


def _inside_class(file: AudioFile) -> tuple[str, ...]:
    """The steps below the class folder, which unzipping one archive for each class doubles."""
    return file.steps[2:] if len(file.steps) > 2 and _class_of(file.steps[1]) else file.steps[1:]


def _class_folders(parent: Path) -> list[Path]:
    return [path for path in parent.iterdir() if _class_of(path.name) and path.is_dir()]


def _metafiles(root: Path) -> list[tuple[str, Path]]:
    folders = [root, *(folder for outer in _class_folders(root) for folder in (outer, *_class_folders(outer)))]
    return [
        (label, path)
        for folder in sorted(folders)
        for path in sorted(folder.iterdir())
        if (match := re.fullmatch(r"(.+)metafile(\.txt|\.csv)?", path.name.lower())) and (label := _class_of(match[1]))
    ]


def _passage(line: str) -> Passage | None:
    for separator in ",;\t":
        # A row is under a hundred characters; the cut keeps a wrong file within the csv module's limit.
        cells = [cell.strip() for cell in next(csv.reader([line[:1000]], delimiter=separator, skipinitialspace=True))]
        if len(cells) < 6:
            continue
        # A spreadsheet may add a decimal place, and drops the zeros that a time starts with.
        date, time, seconds = (cell.removesuffix(".0") for cell in cells[3:6])
        date, time = re.sub(r"[-/.]", "", date), time.replace(":", "").zfill(6)
        if cells[2] and re.fullmatch(r"20\d\d[01]\d[0-3]\d \d{6} \d+", f"{date} {time} {seconds}"):
            return Passage(" ".join(cells[2].upper().split()), date, time, int(seconds))
    return None


def _vessel_of(folder: str, files: list[AudioFile], passages: list[Passage]) -> str | None:
    """Match on the date and then the time or the length, since half of the metafiles' ids are not the folders'."""
    dated = _DATED_FOLDER.fullmatch(folder)
    that_day = [passage for passage in passages if dated and passage.date == dated["date"]]
    if not that_day:
        return None
    stems = {file.stem for file in files}
    if len(vessels := {passage.vessel for passage in that_day if passage.time in stems}) == 1:
        return vessels.pop()
    try:
        segments = sum(audiofeat.probe(file.path).seconds for file in files) // SEGMENT_SECONDS
    except audiofeat.AudioError:
        return None  # Training and the audit name the file, together with every other unreadable one.
    for slack in (0, 1):
        vessels = {each.vessel for each in that_day if abs(each.seconds // SEGMENT_SECONDS - segments) <= slack}
        if len(vessels) == 1:
            return vessels.pop()
    return None


CORPUS = Corpus("deepship", recognises, read, key, is_paper_split)
