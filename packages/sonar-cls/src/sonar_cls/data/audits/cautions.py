"""What would make a score mislead, found without reading all of the audio, so that every run can repeat it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sonar_cls.data.audits.annotations import AnnotationAudit, audit_annotations
from sonar_cls.data.audits.levels import Levels
from sonar_cls.data.audits.sampling import sample_facts
from sonar_cls.data.audits.shortcuts import Shortcuts, find_shortcuts
from sonar_cls.data.corpora.duplicates import contradictions
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.leakage import Leak, describe, find_leaks
from sonar_cls.data.splits.splitting import Split
from sonar_cls.data.splits.stems import SharedStems, find_shared_stems
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Cautions:
    """`warnings` say the rest in words."""

    warnings: tuple[str, ...] = ()
    leaks: tuple[Leak, ...] = ()
    shared_stems: SharedStems | None = None
    shortcuts: Shortcuts | None = None
    annotations: AnnotationAudit | None = None


def clip_cautions(manifest: Manifest, split: Split | None, measured: Mapping[Entry, Levels]) -> Cautions:
    """What is in `measured` is not read again."""
    if split is None:
        return Cautions()
    found, shortcuts = _of_split(manifest, split), find_shortcuts(sample_facts(manifest, split, measured))
    divided = [] if any(leak.kind == "recording" for leak in found.leaks) else _divided_files(manifest, split)
    warnings = (*found.warnings, *divided, *(shortcuts.describe() if shortcuts else ()))
    return replace(found, warnings=warnings, shortcuts=shortcuts)


def event_cautions(manifest: Manifest, split: Split | None, measured: Mapping[Entry, Levels]) -> Cautions:
    found, annotations = _of_split(manifest, split) if split else Cautions(), audit_annotations(manifest, split)
    return replace(found, warnings=(*found.warnings, *annotations.warnings), annotations=annotations)


def _of_split(manifest: Manifest, split: Split) -> Cautions:
    """What is left in a split that the user gave."""
    leaks, stems = find_leaks(manifest, split), find_shared_stems(manifest, split)
    warnings = describe(leaks) + ([stems.describe()] if stems else [])
    if used := [manifest.entries[i].title for same in contradictions(manifest) for i in same if split.parts[i]]:
        warnings.append(f"The split has the same audio under different labels: {some(used)}. Keep one label for each.")
    return Cautions(tuple(warnings), leaks, stems)


def _divided_files(manifest: Manifest, split: Split) -> list[str]:
    """A table may call each stretch of one file a recording, but they share a place, a day and a recorder."""
    parts_of = defaultdict(set)
    for entry, part in zip(manifest.entries, split.parts, strict=True):
        parts_of[entry.name].add(part)
    if not (divided := [name for name, parts in parts_of.items() if {"train", "test"} <= parts]):
        return []
    return [
        f"Train and test both have stretches of {counted(len(divided), 'file')} ({some(divided)}). "
        "Scores may not hold for another place, day or recorder."
    ]
