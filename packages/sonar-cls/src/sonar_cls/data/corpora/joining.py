"""Several corpora as one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora.manifest import Entry, Manifest, portable


def joined(manifests: Sequence[Manifest]) -> Manifest:
    """Names start from the folder that holds them all. Classes, groups and a table's recordings of one name are one."""
    if len(manifests) == 1:
        return manifests[0]
    steps = zip(*(Path(each.root).parts for each in manifests), strict=False)
    shared = [same[0] for same in takewhile(lambda each: len(set(each)) == 1, steps)]
    has_split = any(entry.split for each in manifests for entry in each.entries)
    entries: dict[object, Entry] = {}
    notes = [note for each in manifests for note in each.notes]
    for manifest in manifests:
        prefix = "".join(f"{portable(step)}/" for step in Path(manifest.root).parts[len(shared) :])
        if is_added := has_split and not any(entry.split for entry in manifest.entries):
            notes.append(f"{manifest.root} gives no split, as other data does, so it is added to train.")
        for entry in manifest.entries:
            is_stated = manifest.corpus == "csv" and entry.recording != entry.name
            recording, part = prefix * (not is_stated) + entry.recording, "train" if is_added else entry.split
            entry = replace(entry, name=prefix + entry.name, recording=recording, split=part)
            if entries.setdefault((entry.path, entry.span), entry).label != entry.label:
                raise InputError(f"{entry.title} is given twice, with different labels. Give it once.")
    grouped = next((each for each in manifests if any(entry.vessel for entry in each.entries)), manifests[0])
    is_one_kind = len({each.corpus for each in manifests}) == 1
    return replace(
        grouped if is_one_kind else Manifest("csv", "", (), group_noun=grouped.group_noun),
        root=str(Path(*shared)),
        entries=tuple(entries.values()),
        notes=tuple(dict.fromkeys(notes)),
        synthetic=any(each.synthetic for each in manifests),
        group_columns=max((each.group_columns for each in manifests), key=len),
    )
