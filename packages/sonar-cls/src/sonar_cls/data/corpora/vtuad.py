"""VTUAD: `<scenario>/[<scenario>/]<part>/audio/<class>/<file_index>.wav`, with a `metadata*.csv` in each part."""

import re
from collections import defaultdict
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from sonar_cls.data.corpora.layout import AudioFile, Corpus, Listing, left_out_notes, missing_class_notes
from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest
from sonar_cls.wording import counted, some

CLASSES = ("background", "cargo", "passengership", "tanker", "tug")
SCENARIOS = tuple(f"inclusion_{metres}_exclusion_{metres + 2000}" for metres in (2000, 3000, 4000))
_SCENARIO = re.compile(r"inclusion_\d+_exclusion_\d+")


def recognises(listing: Listing) -> bool:
    clip = next(filter(_is_clip, listing.files), None)
    # Any other folder that holds it all is unwrapped first, so that it is no part of the names.
    return clip is not None and (len(clip.steps) == 4 or bool(_scenario(clip.steps[0])) or not listing.unwrapped())


def read(listing: Listing) -> Manifest:
    by_part: dict[tuple[str, ...], list[AudioFile]] = defaultdict(list)
    for file in filter(_is_clip, listing.files):
        by_part[file.steps[:-3]].append(file)

    entries, unlisted, uncut = [], [], 0
    for steps, files in by_part.items():
        rows = _read_metadata(Path(files[0].path).parents[2])
        for file in files:
            label = file.steps[-2].lower()
            if (label, file.stem) not in rows:
                unlisted.append(file.name)
            vessel, source = rows.get((label, file.stem), (None, None))
            uncut += source is None
            # Source paths can be relative to their scenario.
            recording = f"{_scenario(file.name)}/{source}".lstrip("/") if source else key(file.name)
            entries.append(Entry(file.path, file.name, label, recording, vessel, split=steps[-1].lower()))

    notes = missing_class_notes(CLASSES, entries)
    notes += left_out_notes([file.name for file in listing.files if not _is_clip(file)], "outside VTUAD's layout")
    if unlisted:
        notes.append(f"No metadata*.csv gives the vessel of {counted(len(unlisted), 'clip')}: {some(unlisted)}.")
    if uncut:
        notes.append(
            f"The source recording of {counted(uncut, 'clip')} is not known, so each counts as a recording. "
            "Where the vessel is not known either, as for background, neighbouring clips can cross any split."
        )
    if absent := sorted(set(SCENARIOS) - {_scenario(files[0].path) for files in by_part.values()}):
        notes.append(f"The HPT paper merges three scenarios of VTUAD; this copy lacks {some(absent)}.")
    return Manifest("vtuad", str(listing.root), tuple(entries), tuple(notes), 32000, 1.0, batch_size=256)


def key(name: str) -> str:
    """The name with its scenario once, since only some copies repeat that folder."""
    return "/".join([_scenario(name), *name.lower().split("/")[-4:]]).lstrip("/")


def is_paper_split(assigned: list[tuple[Entry, str | None]]) -> bool:
    found = {(_scenario(entry.name), part) for entry, part in assigned}
    return (
        all(entry.split == part for entry, part in assigned)
        and found == {(scenario, part) for scenario in SCENARIOS for part in PARTS}
        and {entry.label for entry, _ in assigned} == set(CLASSES)
    )


def _is_clip(file: AudioFile) -> bool:
    if len(file.steps) < 4:
        return False
    part, audio, label = (step.lower() for step in file.steps[-4:-1])
    return part in PARTS and audio == "audio" and label in CLASSES


def _scenario(name: str) -> str:
    return ["", *_SCENARIO.findall(name)][-1]


def _read_metadata(folder: Path) -> dict[tuple[str, str], tuple[str | None, str | None]]:
    """The vessel and the source recording of each clip of one part, by class and file index."""
    clips: dict[tuple[str, str], tuple[str | None, str | None]] = {}
    for path in sorted(folder.glob("metadata*.csv")):
        table = read_table(path, ["label", "file_index", "mmsi"])
        for row, line in zip(table.rows, table.lines, strict=True):
            # A column with gaps comes out of pandas as floats.
            index, mmsi = (row[column].strip().removesuffix(".0") for column in ("file_index", "mmsi"))
            if re.fullmatch(r"\d[.,]?\d*E\+\d+", mmsi, re.IGNORECASE):
                raise InputError(
                    f"{path}, line {line}: a spreadsheet has rounded the MMSI to {mmsi}. Restore the file."
                )
            label = row["label"].strip().lower()
            known = label != "background" and mmsi.isdigit() and mmsi.strip("0")
            clips[label, index] = (mmsi.lstrip("0") if known else None, row.get("path", "").strip() or None)
    return clips


CORPUS = Corpus("vtuad", recognises, read, key, is_paper_split, own_split_is_by_clip=True)
