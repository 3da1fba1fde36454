"""ShipsEar: `<id>__<date>_<name>.wav`, in one folder or sorted into folders. Only the id is relied on."""

import re
from dataclasses import replace

from sonar_cls.data.corpora import folders
from sonar_cls.data.corpora.layout import AudioFile, Corpus, Listing, left_out_notes, missing_class_notes
from sonar_cls.data.corpora.manifest import Entry, Manifest, digest
from sonar_cls.wording import some

_CLASSES = {
    "A": (15, 28, 31, *range(46, 50), 66, *range(73, 77), 80, *range(93, 97)),
    "B": (21, 26, 27, 29, 30, 33, 37, 39, 45, 50, 51, 52, 56, 57, 68, 70, 72, 77, 79),
    "C": (*range(6, 15), 17, 32, 34, 35, 36, 38, *range(40, 44), 53, 54, 55, *range(59, 66), 67),
    "D": (16, 18, 19, 20, *range(22, 26), 58, 69, 71, 78),
    "E": tuple(range(81, 93)),
}
# Model-labelled from the file names, which spell one ferry three ways; the corpus's authors give no such list.
_VESSELS = {
    "Mar de Cangas": (6, 7, 40, 60, 61, 62),
    "Mar de Onza": (8, 9, 10, 34, 35, 63, 64),
    "Minho Uno": (11, 12, 36, 41, 65),
    "Pirata de Cies": (13, 14, 42, 43, 67),
    "Pirata de Salvora": (53, 54, 55),
    "Arroios": (32, 38),
    "Autopride": (18, 19, 20),
    "Adventure of the Seas": (22, 23, 24, 25),
    "pilot boat": (29, 30),
    "dredger": (93, 94, 95, 96),
}
_CLASS_OF = {str(number): label for label, numbers in _CLASSES.items() for number in numbers}
_VESSEL_OF = {str(number): vessel for vessel, numbers in _VESSELS.items() for number in numbers}
_LETTER_FOLDER = re.compile(r"(?:class[ _-]?)?([a-e])", re.IGNORECASE)
_PAPER_SPLIT = "c4b6eabf35525441"


def recognises(listing: Listing) -> bool:
    files = [file for file in listing.files if key(file.name) in _CLASS_OF]
    if 2 * len(files) <= len(listing.files):
        return False
    in_place = sum(_letter(file) in (None, _CLASS_OF[key(file.name)]) for file in files)
    if all(map(_is_filed_by_letter, files)) and 2 * in_place > len(files):
        return True
    dated = any(re.search(r"\d__\d\d_\d\d_1[23]_", file.name) for file in files)
    return dated and listing.unwrapped() is None


def read(listing: Listing) -> Manifest:
    files = [file for file in listing.files if key(file.name) in _CLASS_OF]
    notes = ["ShipsEar's vessels are model-labelled from its file names; the corpus's authors do not list them."]
    if all(map(_is_filed_by_letter, files)):
        entries = [Entry(file.path, file.name, _CLASS_OF[key(file.name)], file.name, None) for file in files]
        notes += missing_class_notes(_CLASSES, entries)
        notes += left_out_notes([f.name for f in listing.files if key(f.name) not in _CLASS_OF], "with no ShipsEar id")
        if misfiled := [file.name for file in files if _letter(file) not in (None, _CLASS_OF[key(file.name)])]:
            notes.append(f"Classes follow the ids, which for {some(misfiled)} disagree with the folder.")
    else:
        own = folders.read(replace(listing, subfolders="ignore"))
        entries = list(own.entries)
        notes += [*own.notes, "Classes are this copy's folders, not looked up from ShipsEar's ids."]
    entries = [replace(entry, recording=key(entry.name), vessel=_VESSEL_OF.get(key(entry.name))) for entry in entries]
    return Manifest("shipsear", str(listing.root), tuple(entries), tuple(notes), 16000, 5.0)


def key(name: str) -> str:
    """The id, as in "36"."""
    ids = re.findall(r"(?:^|/)0*(\d+)__", name)
    return ids[-1] if ids else name


def is_paper_split(assigned: list[tuple[Entry, str | None]]) -> bool:
    return digest((entry.recording, entry.label, part) for entry, part in assigned if part) == _PAPER_SPLIT


def _letter(file: AudioFile) -> str | None:
    match = _LETTER_FOLDER.fullmatch(file.steps[0])
    return match[1].upper() if match else None


def _is_filed_by_letter(file: AudioFile) -> bool:
    return len(file.steps) == 1 or _letter(file) is not None


CORPUS = Corpus("shipsear", recognises, read, key, is_paper_split)
