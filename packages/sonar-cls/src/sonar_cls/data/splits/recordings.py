"""Dividing annotated recordings, of which there are often too few to set any aside for a test."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations.recordings import before_reviews
from sonar_cls.data.corpora.manifest import PARTS, Manifest
from sonar_cls.data.splits.keeping import EarlierSplit
from sonar_cls.data.splits.linking import linked
from sonar_cls.data.splits.split_files import read_split_file
from sonar_cls.data.splits.splitting import Split, fingerprint, groups_of, if_test_differs, uses_own
from sonar_cls.data.splits.stratify import deal
from sonar_cls.settings import SplitSettings
from sonar_cls.wording import counted, some

# With fewer that hold events, a part would cost much of the training data and still say little.
_FEWEST_GROUPS, _FEWEST_RECORDINGS = 5, 10
_ANY_AUDIO = ""


def split_recordings(manifest: Manifest, settings: SplitSettings) -> Split:
    """By day or other group where several are known, else by recording; or with everything in train."""
    if not manifest.classes:
        raise InputError(f"The annotations of {manifest.root} mark no events, so there is nothing to learn.")
    first = before_reviews(manifest)
    notes = list[str]()
    if settings.file is not None:
        kind, how = "file", f"Split as in {Path(settings.file).name}"
        parts, notes = read_split_file(Path(settings.file).expanduser(), manifest)
    elif uses_own(manifest, settings):
        if not any(entry.split for entry in manifest.entries):
            raise InputError(f"{manifest.root} has no split of its own. Leave split.by out, or give split.file.")
        kind, how, parts = "corpus", "The corpus's own split", [entry.split for entry in manifest.entries]
    else:
        kind, how, parts, notes = _new(manifest, first, settings)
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
    description = f"{how}: {files} recordings with {events} events in train / validation / test."
    changed = if_test_differs(first.entries, manifest, parts)
    groups = tuple(entry.recording for entry in manifest.entries) if kind == "recording" else groups_of(manifest)
    return Split(tuple(parts), groups, kind, description, tuple(notes), fingerprint(manifest, parts), changed)


def _new(manifest: Manifest, first: Manifest, settings: SplitSettings) -> tuple[str, str, list[str | None], list[str]]:
    """Dealt by the labels from before any review, where those allow a test, so that no review can move it."""
    basis = manifest
    with suppress(InputError):
        basis = first if len(_plan(first, settings)[1]) > 1 else manifest
    kind, shares = _plan(basis, settings)
    groups, notes = _units(manifest, by_group=kind != "recording"), list[str]()
    earlier = EarlierSplit(settings.keep) if settings.keep else None
    names, kept = earlier.kept(manifest, groups, kind != "recording") if earlier else ([], None)
    parts = _dealt(manifest, basis, groups, shares, settings, kept.parts if kept else {})
    if not settings.folds and not any(
        e.labels and part == "test" for e, part in zip(manifest.entries, parts, strict=True)
    ):
        return "none", "Events lie in too few days or recordings to spare any for a test", ["train"] * len(parts), []
    if kind == "recording":
        source = f"One {manifest.group_noun}" if any(e.vessel for e in manifest.entries) else "One day or site"
        notes.append(f"{source} can be on both sides of a split by recording, so scores may be optimistic.")
    if kept:
        now = dict(zip(names, parts, strict=True))
        return (
            kind,
            f"Split by {kind}, following an earlier split ({kept.summary(now)})",
            parts,
            notes + kept.notes(now),
        )
    fold = f"fold {settings.fold} of folds 0 to {settings.folds - 1}, " if settings.folds else ""
    return kind, f"Split by {kind} ({fold}seed {settings.seed})", parts, notes


def _plan(manifest: Manifest, settings: SplitSettings) -> tuple[str, dict[str, float]]:
    """What stays on one side, and the share of each part that there is enough for."""
    marked = [
        (group, entry) for group, entry in zip(groups_of(manifest), manifest.entries, strict=True) if entry.labels
    ]
    groups, recordings = len({group for group, _ in marked}), len({entry.recording for _, entry in marked})
    has_groups, is_asked = any(entry.vessel for entry in manifest.entries), settings.by in ("group", "vessel")
    if is_asked and not has_groups:
        raise InputError(
            f"No days or other groups are known in {manifest.root}. Set `group_by`, or split by recording."
        )
    by_group = is_asked or (settings.by == "auto" and has_groups and groups > 1)
    kind, count = (manifest.group_noun, groups) if by_group else ("recording", recordings)
    if (settings.folds or settings.by != "auto") and count < (settings.folds or len(PARTS)):
        parts = counted(settings.folds, "fold") if settings.folds else "train, validation and test"
        raise InputError(f"Events are marked in only {counted(count, kind)}, too few to fill {parts}.")
    if settings.folds or settings.by != "auto" or count >= (_FEWEST_GROUPS if by_group else _FEWEST_RECORDINGS):
        shares = (1 - settings.validation - settings.test, settings.validation, settings.test)
        return kind, dict(zip(PARTS, shares, strict=True))
    return kind, {"train": 1 - settings.test, "test": settings.test} if recordings >= _FEWEST_RECORDINGS else {
        "train": 1
    }


def _units(manifest: Manifest, by_group: bool) -> list[str]:
    """For each entry, the first of the groups, or of the recordings, that must stay on its side."""
    leaders, names = linked(manifest, by_group), dict[str, str]()
    for leader, group in zip(leaders, groups_of(manifest), strict=True):
        names[leader] = min(group, names.get(leader, group))
    return [names[leader] for leader in leaders] if by_group else leaders


def _dealt(
    manifest: Manifest,
    basis: Manifest,
    groups: list[str],
    shares: dict[str, float],
    settings: SplitSettings,
    kept: dict[str, str],
) -> list[str | None]:
    """A group of which `basis` knows nothing is trained on, unless it is `kept` elsewhere."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for group, entry in zip(groups, basis.entries, strict=True):
        if entry.is_reviewed or entry.events:
            counts[group].update([*entry.labels, _ANY_AUDIO])
    if settings.folds:
        dealt = deal(counts, [1 / settings.folds] * settings.folds, settings.seed)
        return ["test" if dealt.get(group) == settings.fold else "train" for group in groups]
    names = list(shares)
    fixed = {group: names.index(part) for group, part in kept.items() if group in counts and part in shares}
    # A class that is in too few groups to fill every part must at least be learnt.
    for label in manifest.classes:
        entries = (basis if label in basis.classes else manifest).entries
        holders = Counter(group for group, e in zip(groups, entries, strict=True) for each in e.labels if each == label)
        if len(holders) < len(names) and (most := holders.most_common(1)[0][0]) in counts:
            fixed.setdefault(most, 0)
    dealt = deal(counts, list(shares.values()), settings.seed, fixed)
    return [kept.get(group) or names[dealt.get(group, 0)] for group in groups]
