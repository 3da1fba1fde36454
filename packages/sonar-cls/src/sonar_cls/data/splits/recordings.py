"""Dividing annotated recordings, of which there are often too few to set any aside for a test."""

from collections import Counter, defaultdict
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora.manifest import PARTS, Manifest, digest
from sonar_cls.data.splits.keeping import EarlierSplit
from sonar_cls.data.splits.split_files import read_split_file
from sonar_cls.data.splits.splitting import Split, SplitSettings, groups_of
from sonar_cls.data.splits.stratify import deal
from sonar_cls.wording import counted, some

# With fewer that hold events, a test part would cost much of the training data and still say little.
_FEWEST_GROUPS, _FEWEST_RECORDINGS = 5, 10
_ANY_AUDIO = ""


def split_recordings(manifest: Manifest, settings: SplitSettings) -> Split:
    """By day or other group where there are enough, else by recording, else with everything in train."""
    if not manifest.classes:
        raise InputError(f"The annotations of {manifest.root} mark no events, so there is nothing to learn.")
    groups, notes = groups_of(manifest), list[str]()
    has_own = any(entry.split for entry in manifest.entries)
    if settings.file is not None:
        kind, how = "file", f"Split as in {Path(settings.file).name}"
        parts, notes = read_split_file(Path(settings.file).expanduser(), manifest)
    elif settings.by == "corpus" or (settings.by == "auto" and has_own and not settings.folds):
        if not has_own:
            raise InputError(f"{manifest.root} has no split of its own. Leave split.by out, or give split.file.")
        kind, how, parts = "corpus", "The corpus's own split", [entry.split for entry in manifest.entries]
    else:
        kind, groups, notes = _unit(manifest, settings)
        earlier = EarlierSplit(settings.keep) if settings.keep else None
        names, kept = earlier.kept(manifest, groups, kind != "recording") if earlier else ([], None)
        parts, how = _dealt(manifest, groups, kind, settings, kept.parts if kept else {})
        if kept and "test" in parts:
            now = dict(zip(names, parts, strict=True))
            how, notes = f"Split by {kind}, following an earlier split ({kept.summary(now)})", notes + kept.notes(now)
    trained = {
        name for entry, part in zip(manifest.entries, parts, strict=True) if part == "train" for name in entry.labels
    }
    if untrained := sorted(set(manifest.classes) - trained):
        raise InputError(f"{how}: train has no event of {some(untrained, 10)}. Move some there, or remove the class.")
    if "test" not in parts:
        within = ", which is held out from train," * ("validation" not in parts)
        notes.append(
            f"No audio was set aside for a test. Validation{within} also chooses the model and its thresholds, so its "
            "scores are somewhat optimistic. To test, evaluate the run on another day or site."
        )
    sizes = {part: [each for each, its in zip(manifest.entries, parts, strict=True) if its == part] for part in PARTS}
    files = " / ".join(f"{len({entry.name for entry in entries}):,}" for entries in sizes.values())
    events = " / ".join(f"{sum(len(entry.labels) for entry in entries):,}" for entries in sizes.values())
    rows = (
        (entry.name, *entry.span, [(e.start, e.end, e.label, e.status) for e in entry.events or ()], part)
        for entry, part in zip(manifest.entries, parts, strict=True)
    )
    description = f"{how}: {files} recordings with {events} events in train / validation / test."
    return Split(tuple(parts), groups, kind, description, tuple(notes), digest(rows))


def _unit(manifest: Manifest, settings: SplitSettings) -> tuple[str, tuple[str, ...], list[str]]:
    """What stays on one side ("none" if nothing is set aside), each entry's, and notes."""
    groups, recordings = groups_of(manifest), tuple(entry.recording for entry in manifest.entries)
    has_groups, noun = any(entry.vessel for entry in manifest.entries), manifest.group_noun
    if settings.by in ("group", "vessel") and not has_groups:
        raise InputError(f"No days or other groups are known in {manifest.root}. Set group_by, or split by recording.")
    for kind, units, fewest in ((noun, groups, _FEWEST_GROUPS), ("recording", recordings, _FEWEST_RECORDINGS)):
        is_asked = settings.by != "auto" and (settings.by == "recording") == (kind == "recording")
        if (kind == noun and not has_groups) or (settings.by != "auto" and not is_asked):
            continue
        with_events = len({unit for unit, entry in zip(units, manifest.entries, strict=True) if entry.labels})
        if with_events >= (settings.folds or (len(PARTS) if is_asked else fewest)):
            source = f"One {noun}" if has_groups else "One day or site"
            notes = [f"{source} can be on both sides of a split by recording, so scores may be optimistic."]
            return kind, units, notes * (kind == "recording")
        if is_asked or (settings.folds and kind == "recording"):
            parts = counted(settings.folds, "fold") if settings.folds else "train, validation and test"
            raise InputError(f"Events are marked in only {counted(with_events, kind)}, too few to fill {parts}.")
    return "none", groups, []


def _dealt(
    manifest: Manifest, groups: tuple[str, ...], kind: str, settings: SplitSettings, kept: dict[str, str]
) -> tuple[list[str | None], str]:
    if kind == "none" and "test" not in kept.values():
        return ["train"] * len(groups), "Events lie in too few days or recordings to spare any for a test"
    # Identical files go with the first of them.
    leader = {groups[index]: groups[indices[0]] for indices in manifest.identical for index in indices}
    groups = tuple(leader.get(group, group) for group in groups)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for group, entry in zip(groups, manifest.entries, strict=True):
        counts[group].update([*entry.labels, _ANY_AUDIO])
    if settings.folds:
        dealt = deal(counts, [1 / settings.folds] * settings.folds, settings.seed)
        parts = {group: "test" if fold == settings.fold else "train" for group, fold in dealt.items()}
        how = f"Split by {kind} (fold {settings.fold} of folds 0 to {settings.folds - 1}, seed {settings.seed})"
        return [parts[group] for group in groups], how
    fixed = {group: PARTS.index(part) for group, part in kept.items() if group in counts}
    # A class that is in too few groups to fill every part must at least be learnt.
    for label in manifest.classes:
        if len(holders := [group for group in counts if counts[group][label]]) < len(PARTS):
            fixed.setdefault(max(holders, key=lambda group: counts[group][label]), 0)
    dealt = deal(
        counts, [1 - settings.validation - settings.test, settings.validation, settings.test], settings.seed, fixed
    )
    return [PARTS[dealt[group]] for group in groups], f"Split by {kind} (seed {settings.seed})"
