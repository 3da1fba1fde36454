"""From recordings and their annotations, as users keep them, to a manifest."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder

from sonar_cls.data.annotations import format_of, not_annotations
from sonar_cls.data.annotations.class_folders import read_clips
from sonar_cls.data.annotations.days import with_groups, with_parts
from sonar_cls.data.annotations.finding import names_recordings
from sonar_cls.data.annotations.labels import (
    ONLY_CLASS,
    is_background,
    is_background_folder,
    respelt,
    spelling_note,
    usual_spellings,
)
from sonar_cls.data.annotations.reviews import corrected
from sonar_cls.data.annotations.sources import Source, Sources, covered_by, named_source, sources_below
from sonar_cls.data.annotations.tables import Opening
from sonar_cls.data.corpora import groups
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.layout import left_out_notes
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest, portable
from sonar_cls.wording import counted, some

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Recordings(Manifest):
    """A manifest that came from tables of events.

    Attributes:
        tables_without_audio: Tables that are about no recording that is here.
        missing_audio: Recordings that a table names beside some that are here.
        first_events: By path, what the tables mark in each recording that a review has decisions on.
    """

    tables_without_audio: tuple[str, ...] = ()
    missing_audio: tuple[str, ...] = ()
    first_events: Mapping[str, tuple[Event, ...]] = field(default_factory=dict, compare=False)


def before_reviews(manifest: Manifest) -> Manifest:
    """The same entries with the labels that they had before any review. One that has only decisions has no events."""
    first = manifest.first_events if isinstance(manifest, Recordings) else {}
    return replace(manifest, entries=tuple(replace(e, events=first.get(e.path, e.events)) for e in manifest.entries))


def read_recordings(
    data: Paths,
    *,
    annotations: Paths | None = None,
    label_column: str | None = None,
    group_by: str | None = None,
    group_column: str | None = None,
    channel: int | None = None,
    all_heard: bool = False,
) -> Manifest:
    """One entry for each annotated recording, with its events. The notes say which rules applied.

    Args:
        data: Folders of recordings, recordings, tables of events, or class folders with one of background.
        annotations: Tables, or folders of them. By default they are looked for in `data`.
        label_column: The column that holds the classes, where several could.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The column that holds the groups.
        channel: Use only the marks on this channel, counted from 0. By default a call marked on several is one event.
        all_heard: A person went through every recording, so one with no table or row holds no events.
    """
    if group_by is not None and group_column is not None:
        raise InputError("`group_by` and `group_column` both say which files belong together. Give one.")
    pattern = None if group_by is None else groups.compile_group_by(group_by)
    places = _existing(data, "Give a folder of recordings, or a table of events.")
    tables = _existing(annotations or (), "Correct `annotations`.")
    sources, manifest = _read(places, tables, label_column, group_column, all_heard)
    if pattern:
        manifest = groups.grouped_by(manifest, pattern)
    elif not any(entry.vessel for entry in manifest.entries):
        manifest = with_groups(manifest, sources, group_column)
    manifest = with_parts(manifest, sources) if sources else manifest
    return replace(manifest, notes=tuple(dict.fromkeys([*manifest.notes, *groups.grouping_notes(manifest)])))


def _existing(given: Paths, advice: str) -> list[Path]:
    paths = []
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        if not (path := Path(each).expanduser()).exists():
            raise InputError(f"{each} does not exist. {advice}")
        # A link to a file keeps its own name and its own neighbours.
        paths.append(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    return list(dict.fromkeys(paths))


def _read(
    places: list[Path], tables: list[Path], label_column: str | None, group_column: str | None, all_heard: bool
) -> tuple[list[Source], Manifest]:
    roots, found, named = [], set(), list(tables)
    for data in places:
        root = data if data.is_dir() else data.parent
        if data.is_dir():
            found.update(audiofeat.find_audio(data))
        elif audiofeat.is_audio(data):
            found.add(data)
        elif tables:
            raise InputError(
                f"{data} is not audio. With `annotations`, give the recordings or their folder as the data."
            )
        elif (kind := format_of(opening := Opening.of(data))) is not None:
            named.append(data)
            root, listed = _audio_of(data, kind.read(data, label_column).names)
            found.update(listed)
        elif names_recordings(opening):
            return [], read_clips(data, group_column)
        else:
            raise not_annotations(data)
        roots.append(root)
    root, files = Path(os.path.commonpath(roots)), sorted(found)
    if not files:
        raise InputError(f"{root} holds no audio files. Give the recordings' folder, and the tables as `annotations`.")
    if len(files) > MAX_ENTRIES:
        raise InputError(f"{root} holds {len(files):,} audio files; the limit is {MAX_ENTRIES:,}.")

    sources = Sources()
    for place in tables or places:
        if place.is_dir():
            more = sources_below(place, files, label_column, is_named=bool(tables))
        else:
            more = named_source(place, files, label_column) if place in named else _sources_near(place, label_column)
        for name, paths in vars(more).items():
            getattr(sources, name).extend(paths)
    if not sources.used and not tables and places[0].is_dir() and any(map(is_background_folder, _folders(root, files))):
        return [], read_clips(places[0], group_column)
    if sources.used or all_heard:
        is_whole = not all(map(audiofeat.is_audio, places))
        return sources.used, _manifest(root, files, sources, is_whole=is_whole, all_heard=all_heard)
    raise _nothing_fits(places[0], (tables or [root])[0], files, sources)


def _audio_of(table: Path, typed: Iterable[str]) -> tuple[Path, list[Path]]:
    """The table's own folder, unless its paths lead elsewhere."""
    beside, finder, typed = table.parent, FileFinder(), list(typed)
    for base in (beside, Path.cwd()):
        found = [Path(path) for path, exists in (finder.find(base, name) for name in typed) if exists]
        folders = {file.parent for file in found if audiofeat.is_audio(file)}
        if not all(folder.is_relative_to(beside) for folder in folders):
            files = {file for folder in folders for file in audiofeat.find_audio(folder) if file.parent == folder}
            return Path(os.path.commonpath(list(folders))), sorted(files)
        if folders:
            break
    return beside, audiofeat.find_audio(beside)


def _sources_near(audio: Path, label_column: str | None) -> Sources:
    """Beside it, or one folder up, where a table may list a folder of audio. Other recordings' tables are not its."""
    for folder in (audio.parent, audio.parent.parent):
        sources = sources_below(folder, [audio], label_column, is_named=False, deep=False)
        if sources.used:
            break
    return Sources(sources.used)


def _folders(root: Path, files: Sequence[Path]) -> set[str]:
    return {step for parent in {file.parent for file in files} for step in parent.relative_to(root).parts}


def _nothing_fits(data: Path, tables: Path, files: Sequence[Path], sources: Sources) -> InputError:
    if sources.without_audio:
        return InputError(
            f"No recording in {data} ({some(file.name for file in files)}) fits "
            f"{some(path.name for path in sources.without_audio)}. "
            "Name each table after its recording, or give it a column file with the recordings' names."
        )
    seen = [f"{some(path.name for path in sources.detections)}: a detector's output"] * bool(sources.detections)
    seen += [f"{some(path.name for path in sources.unrelated)}: no start and end"] * bool(sources.unrelated)
    return InputError(
        f"Found no annotations in {tables}{' (' + '; '.join(seen) + ')' if seen else ''}. Name a table or a folder of "
        "them with `annotations`, or sort clips into class folders, with one called background."
    )


def _manifest(root: Path, files: Sequence[Path], sources: Sources, *, is_whole: bool, all_heard: bool) -> Recordings:
    def name(path: Path) -> str:
        return portable(path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path))

    full = [source for source in sources.used if not source.table.is_review]
    reviews = [source for source in sources.used if source.table.is_review]
    reviews.sort(key=lambda source: (source.path.stat().st_mtime_ns, source.path.stem))
    reviewed, notes = _reviewed(full, files, root)
    reviewed = set(files) if all_heard else reviewed
    events, label_notes = _events(full, reviews)
    first, judged_files = _events(full, [])[0], {file for source in reviews for file in source.events()}
    if reviews:
        notes.append(f"Applied the decisions of {some((each.path.name for each in reviews), 10)}, the newest last.")
        if judged := events.keys() - reviewed:
            notes.append(f"In {counted(len(judged), 'recording')} with only decisions, other time is not background.")
    kept = reviewed | events.keys()
    notes += left_out_notes([name(file) for file in files if file not in kept], "that no table covers")
    missing = [typed for each in sources.used for typed in each.table.names if typed not in each.files] * is_whole
    if missing := list(dict.fromkeys(missing)):
        notes.append(f"Left out the rows of {counted(len(missing), 'recording')} with no audio here: {some(missing)}.")
    orphans = [name(path) for path in sources.without_audio]
    notes += left_out_notes(orphans, "of annotations with no audio here")
    notes += left_out_notes([name(path) for path in sources.detections], "that a detector or a run wrote")
    notes += left_out_notes([name(path) for path in sources.unrelated], "that seem not to be annotations")
    entries = [
        Entry(str(file), name(file), "", name(file), None, events=events.get(file, ()), is_reviewed=file in reviewed)
        for file in kept
    ]
    return Recordings(
        "annotations",
        str(root),
        tuple(sorted(entries, key=lambda entry: entry.name)),
        (*notes, *label_notes),
        tables_without_audio=tuple(orphans),
        missing_audio=tuple(missing),
        first_events={str(file): first.get(file, ()) for file in judged_files},
    )


def _reviewed(full: Sequence[Source], files: Sequence[Path], root: Path) -> tuple[set[Path], list[str]]:
    """The recordings whose unmarked time is background, and the rules that say so."""
    reviewed, notes = {source.own for source in full if source.own}, []
    if reviewed:
        notes.append(f"Unmarked time is background in each recording that has a table of its own ({len(reviewed):,}).")
    shared = [source for source in full if not source.own]
    covered = {file for source in shared for file in covered_by(source, full, files, root)}
    if shared:
        tables, unnamed = some(each.path.name for each in shared), covered.difference(*(e.recordings for e in full))
        whole = f", including the whole of the {len(unnamed):,} with no row" if unnamed else ""
        count = counted(len(covered), "recording")
        notes.append(f"Unmarked time is background in the {count} covered by {tables}{whole}.")
    return reviewed | covered, notes


def _events(full: Sequence[Source], reviews: Sequence[Source]) -> tuple[dict[Path, tuple[Event, ...]], list[str]]:
    """Each recording's events in order, and what was made of their labels."""
    has_labels = any(event.label for source in full or reviews for event in source.table.events)
    spellings = usual_spellings(event for source in (*full, *reviews) for event in source.table.events)

    def labelled(event: Event) -> Event:
        if event.label or (has_labels and event.status == "unknown"):
            return respelt(event, spellings)
        if has_labels:
            return replace(event, status="unknown")
        return event if event.status == "unknown" else replace(event, label=ONLY_CLASS)

    annotated: dict[Path, list[Event]] = defaultdict(list)
    decided: dict[Path, list[list[Event]]] = defaultdict(list)
    for source in (*full, *reviews):
        for file, marked in source.events().items():
            if source.table.is_review:
                decided[file].append([*map(labelled, marked)])
            else:
                annotated[file] += map(labelled, marked)
    events, background, repeats = {}, Counter[str](), 0
    added = removed = 0
    for file in annotated.keys() | decided.keys():
        marked = corrected(annotated[file], decided[file])
        before, after = ({each for each in own if each.status == "present"} for own in (annotated[file], marked))
        added, removed = added + len(after - before), removed + len(before - after)
        distinct = {(e.start, e.end, e.label, e.status, e.low or 0.0, e.high or 0.0): e for e in marked}
        repeats += len(marked) - len(distinct)
        background.update(event.label for event in marked if is_background(event.label))
        events[file] = tuple(distinct[key] for key in sorted(distinct) if not is_background(distinct[key].label))

    notes = [spelling_note(spellings)] if spellings else []
    if reviews and full:
        notes.append(f"The decisions added {counted(added, 'event')} and removed {removed:,} that the tables marked.")
    if columns := sorted({each.table.label_column or "" for each in full if each.table.events} - {"", "label"}):
        notes.append(f"The classes come from the {'column' if len(columns) == 1 else 'columns'} {some(columns)}.")
    if not has_labels and any(events.values()):
        notes.append(f'The events have no labels, so they are one class, "{ONLY_CLASS}".')
    if unknown := sum(event.status == "unknown" for marked in events.values() for event in marked):
        notes.append(f"Ignored, as neither event nor background: {counted(unknown, 'mark')}, unknown or with no label.")
    if background:
        notes.append(f"Taken as background: {counted(background.total(), 'mark')} of {some(sorted(background))}.")
    if repeats:
        notes.append(f"Left out {counted(repeats, 'repeated event')}.")
    return events, notes
