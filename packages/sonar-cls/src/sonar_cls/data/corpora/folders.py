"""A folder for each class, optionally inside `train`, `validation` and `test`."""

from petl_methods import InputError

from sonar_cls.data.corpora.layout import Corpus, Listing, left_out_notes, missing_class_notes
from sonar_cls.data.corpora.manifest import PART_SPELLINGS, Entry, Manifest, portable


def read(listing: Listing) -> Manifest:
    top = {file.steps[0] for file in listing.files if len(file.steps) > 1}
    presplit = {"train", "test"} <= {PART_SPELLINGS.get(name.lower()) for name in top} or (
        bool(top) and all(name.lower() in PART_SPELLINGS for name in top)
    )
    entries, loose = [], []
    for file in listing.files:
        split = PART_SPELLINGS.get(file.steps[0].lower()) if presplit else None
        folders = file.steps[1:-1] if presplit else file.steps[:-1]
        if not folders or (presplit and split is None):
            loose.append(file.name)
            continue
        vessel = folders[1] if listing.subfolders == "vessel" and len(folders) > 1 else None
        depth = {"recording": 2, "vessel": 3}.get(listing.subfolders)
        recording = "/".join(folders[:depth]) if depth and len(folders) >= depth else file.name
        entries.append(Entry(file.path, file.name, folders[0], recording, vessel, split=split))
    if not entries:
        raise InputError(
            f"The audio in {listing.root} is not in class folders, so it has no labels. "
            "Move it into a folder for each class, or give a CSV with the columns path and label."
        )

    notes = left_out_notes(loose, "outside the class folders")
    if not presplit:
        beside = [portable(path.name) for path in listing.root.iterdir() if path.is_dir()]
        notes += missing_class_notes((name for name in beside if not name.startswith((".", "__", "@", "$"))), entries)
    if listing.subfolders == "recording" and any(entry.recording != entry.name for entry in entries):
        notes.append("Each subfolder of a class is taken as one recording.")
    elif listing.subfolders == "vessel" and not any(entry.vessel for entry in entries):
        raise InputError(f"The class folders in {listing.root} have no subfolders to take as vessels.")
    return Manifest("folders", str(listing.root), tuple(entries), tuple(notes))


CORPUS = Corpus("folders", lambda listing: True, read)
