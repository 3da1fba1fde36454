"""What would make a score mislead, found without reading all of the audio, so that every run can repeat it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sonar_cls.data.audits.annotations import AnnotationAudit, audit_annotations
from sonar_cls.data.audits.levels import Levels
from sonar_cls.data.audits.sampling import sample_facts
from sonar_cls.data.audits.short_clips import padding_warnings, surroundings_warnings
from sonar_cls.data.audits.shortcuts import Shortcuts, find_shortcuts
from sonar_cls.data.audits.stems import SharedStems, find_shared_stems
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.leakage import Leak, describe, find_leaks
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import TrainSettings, resolved_for_corpus
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Cautions:
    """`contradictions` are sets of identical files, each with its label; `warnings` say all of it in words."""

    leaks: tuple[Leak, ...]
    shared_stems: SharedStems | None
    contradictions: tuple[dict[str, str], ...]
    shortcuts: Shortcuts | None
    warnings: tuple[str, ...]
    annotations: AnnotationAudit | None = None


def warnings_for(manifest: Manifest, split: Split, settings: TrainSettings) -> list[str]:
    """A few sentences for each thing that would make this run's scores mislead."""
    return list(find_cautions(manifest, split, settings, {}).warnings)


def find_cautions(
    manifest: Manifest, split: Split | None, settings: TrainSettings, measured: Mapping[Entry, Levels]
) -> Cautions:
    """What is in `measured` is not read again."""
    leaks = find_leaks(manifest, split) if split else ()
    stems = find_shared_stems(manifest, split, settings.split)
    warnings = describe(leaks) + ([stems.describe()] if stems else [])
    if any(entry.events is not None for entry in manifest.entries):
        annotations = audit_annotations(manifest, split)
        return Cautions(leaks, stems, (), None, (*warnings, *annotations.warnings), annotations)

    if split and not any(leak.kind == "recording" for leak in leaks):
        warnings += _divided_file_warnings(manifest, split)
    if contradictions := _contradictions(manifest):
        sets = (" = ".join(f"{name} ({label})" for name, label in files.items()) for files in contradictions)
        warnings.append(
            f"The labels of {counted(len(contradictions), 'set')} of identical files are contradictory: "
            f"{some(sets)}. Keep one label for each."
        )
    facts = sample_facts(manifest, split, measured)
    shortcuts = find_shortcuts(facts)
    warnings += shortcuts.describe() if shortcuts else []
    seconds = resolved_for_corpus(settings, manifest).segment_seconds
    assert seconds is not None
    warnings += padding_warnings(facts, seconds) if settings.fill == "zeros" else []
    warnings += surroundings_warnings(manifest, split, seconds)
    return Cautions(leaks, stems, contradictions, shortcuts, tuple(warnings))


def _contradictions(manifest: Manifest) -> tuple[dict[str, str], ...]:
    found = []
    for indices in manifest.identical:
        by_span: dict[tuple[float, float], dict[str, str]] = defaultdict(dict)
        for entry in map(manifest.entries.__getitem__, indices):
            by_span[entry.span][entry.title] = entry.label
        found += [labels for labels in by_span.values() if len(set(labels.values())) > 1]
    return tuple(found)


def _divided_file_warnings(manifest: Manifest, split: Split) -> list[str]:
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
