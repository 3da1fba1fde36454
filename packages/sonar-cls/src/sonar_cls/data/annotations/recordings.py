"""From recordings and their annotations, as users keep them, to a manifest."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder

from sonar_cls.data.annotations import format_of, opening_of, read_named
from sonar_cls.data.annotations.class_folders import holds_no_events, read_clips
from sonar_cls.data.annotations.days import clocks_of, with_groups, with_parts, with_sites_and_days
from sonar_cls.data.annotations.finding import names_recordings
from sonar_cls.data.annotations.heard_stretches import divided
from sonar_cls.data.annotations.joining import joined_events
from sonar_cls.data.annotations.misplaced import Fitting, Misplaced
from sonar_cls.data.annotations.reviews import saved_at
from sonar_cls.data.annotations.sources import Source, Sources, read_sources
from sonar_cls.data.corpora import groups
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.layout import left_out_notes
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest, portable
from sonar_cls.paths import Paths, paths_of
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Recordings(Manifest):
    """A manifest that came from tables of events.

    Attributes:
        tables_without_audio: Tables that are about no recording that is here.
        missing_audio: Recordings that a table names beside some that are here.
        unheard: Recordings that are left out since they have no table or row.
        past_the_end: The few marks that were cut or left out for that.
        above_nyquist: The few marks that are ignored for that.
        first_events: By path, what the tables mark in each recording that a review has decisions on.
    """

    tables_without_audio: tuple[str, ...] = ()
    missing_audio: tuple[str, ...] = ()
    unheard: tuple[str, ...] = ()
    past_the_end: tuple[Misplaced, ...] = ()
    above_nyquist: tuple[Misplaced, ...] = ()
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
    tables = _existing(annotations, "Correct `annotations`.") if annotations else []
    sources, manifest = _read(places, tables, label_column, group_column, channel, all_heard)
    clocks = clocks_of(manifest.entries, use_names=bool(sources))
    manifest = with_sites_and_days(manifest, sources, clocks)
    if pattern:
        manifest = groups.grouped_by(manifest, pattern)
    elif not any(entry.vessel for entry in manifest.entries):
        manifest = with_groups(manifest, sources, clocks, group_column)
    manifest = with_parts(manifest, sources) if sources else manifest
    return replace(manifest, notes=tuple(dict.fromkeys([*manifest.notes, *groups.grouping_notes(manifest)])))


def _existing(given: Paths, advice: str) -> list[Path]:
    paths = []
    for each in paths_of(given):
        if not (path := each.expanduser()).exists():
            raise InputError(f"{each} does not exist. {advice}")
        # A link to a file keeps its own name and its own neighbours.
        paths.append(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    return list(dict.fromkeys(paths))


def _read(
    places: list[Path],
    tables: list[Path],
    label_column: str | None,
    group_column: str | None,
    channel: int | None,
    all_heard: bool,
) -> tuple[list[Source], Manifest]:
    singles = [place for place in places if place.is_file() and audiofeat.is_audio(place)]
    lists = [place for place in places if not place.is_dir() and place not in singles]
    if lists and tables:
        raise InputError(
            f"{lists[0]} is not audio. With `annotations`, give the recordings or their folder as the data."
        )
    if any(format_of(opening) is None and names_recordings(opening) for opening in map(opening_of, lists)):
        return [], read_clips(places, group_column)
    audio = {place: audiofeat.find_audio(place) for place in places if place.is_dir()}
    roots, files = [*audio, *(each.parent for each in singles)], {*singles}.union(*audio.values())
    for table in lists:
        # A review beside other data is about that data, or says itself where its recordings are.
        if not ((read := read_named(table, label_column)).is_review and (audio or singles)):
            root, listed = _audio_of(table, read.names)
            roots.append(root)
            files.update(listed)
    if len(files) > MAX_ENTRIES:
        raise InputError(f"{some(map(str, places))} holds {len(files):,} audio files; the limit is {MAX_ENTRIES:,}.")

    sources = read_sources(tables or [*audio, *lists], sorted(files), label_column, is_named=bool(tables))
    if not tables:
        sources.used += _sources_near(singles, label_column)
    marked = {file for source in sources.used for file in source.recordings}
    bare = [] if tables else [place for place, own in audio.items() if own and marked.isdisjoint(own)]
    if any(map(holds_no_events, {step for place in bare for step in _folders(place, audio[place], len(bare) > 1)})):
        clips = read_clips(bare, group_column)
        if not sources.used:
            return [], clips
        files = files.difference(*(audio[place] for place in bare))
    elif marked or (all_heard and files):
        clips = None
    else:
        raise _nothing_fits(places, tables or places, sorted(files), sources)
    # Several Windows drives have no folder in common.
    root = Path(os.path.commonpath([each for each in roots if each.drive == roots[0].drive]))
    manifest = _manifest(root, files, sources, channel, all_heard=all_heard, is_whole=not singles)
    return sources.used, _with_clips(manifest, clips) if clips else manifest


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


def _sources_near(singles: Sequence[Path], label_column: str | None) -> list[Source]:
    """Beside each recording, or one folder up, where a table may list a folder of audio."""
    beside = read_sources(sorted({each.parent for each in singles}), singles, label_column, is_named=False, deep=False)
    rest = sorted({*singles}.difference(*(source.recordings for source in beside.used)))
    above = read_sources(sorted({each.parent.parent for each in rest}), rest, label_column, is_named=False, deep=False)
    return beside.used + above.used


def _folders(place: Path, files: Sequence[Path], may_be_class: bool) -> set[str]:
    steps = {step for parent in {file.parent for file in files} for step in parent.relative_to(place).parts}
    return steps | {place.name} if may_be_class else steps


def _nothing_fits(
    places: Sequence[Path], tables: Sequence[Path], files: Sequence[Path], sources: Sources
) -> InputError:
    data = some(map(str, places))
    if not files:
        return InputError(f"{data} holds no audio files. Give the recordings' folder, and the tables as `annotations`.")
    if sources.without_audio:
        return InputError(
            f"No recording in {data} ({some(file.name for file in files)}) fits "
            f"{some(map(str, sources.without_audio))}. Name each table after its recording, or give it a column file "
            "with the recordings' paths. If they were gone through and hold no events, set `all_heard`."
        )
    seen = [f"{some(path.name for path in sources.detections)}: a detector's output"] * bool(sources.detections)
    seen += [f"{some(path.name for path in sources.unrelated)}: no start and end"] * bool(sources.unrelated)
    return InputError(
        f"Found no annotations in {some(map(str, tables))}{' (' + '; '.join(seen) + ')' if seen else ''}. Name a table "
        "or a folder of them with `annotations`, or sort clips into class folders, with one called background. "
        "If the recordings were gone through and hold no events, set `all_heard`."
    )


def _name(root: Path, path: Path) -> str:
    return portable(path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path))


def _manifest(
    root: Path, files: set[Path], sources: Sources, channel: int | None, *, all_heard: bool, is_whole: bool
) -> Recordings:
    name, fitting = partial(_name, root), Fitting()
    full = [source for source in sources.used if not source.table.is_review]
    reviews = sorted((each for each in sources.used if each.table.is_review), key=lambda each: saved_at(each.path))
    marks, decisions = ([fitting.fitted(s.path, s.events(), name) for s in each] for each in (full, reviews))
    events, label_notes = joined_events(marks, decisions, channel)
    judged = {file for review in decisions for file in review}
    first = joined_events(marks, [], channel)[0] if judged else {}

    reviewed = {file for source in full for file in source.recordings} | (files if all_heard else set())
    rule = "that were all heard" if all_heard else "that have a table or a row"
    heard = defaultdict(list)
    for file, span in (each for review in reviews for each in review.heard()):
        heard[file].append(span)
    kept = (reviewed | events.keys() | heard.keys()) - fitting.left_out.keys()
    notes = [f"Unmarked time is background in the recordings {rule} ({len(reviewed):,})."] * bool(reviewed)
    if reviews:
        notes.append(f"Applied the decisions of {some((each.path.name for each in reviews), 10)}, the newest last.")
    if partly := heard.keys() - reviewed:
        notes.append(f"In {counted(len(partly), 'recording')}, unmarked time is background where it was heard whole.")
    if only_judged := judged - reviewed - heard.keys():
        notes.append(f"In {counted(len(only_judged), 'recording')} with only decisions, other time is not background.")
    if outside := sorted(map(str, judged - files)):
        notes.append(f"Also used {counted(len(outside), 'recording')} elsewhere, with decisions: {some(outside)}.")
    if unheard := sorted(map(name, files - kept - fitting.left_out.keys())):
        advice = "" if all_heard else " If they were gone through and hold no events, set `all_heard`."
        notes.append(f"Left out {counted(len(unheard), 'recording')} with no table or row: {some(unheard, 5)}.{advice}")
    for reason in sorted({*fitting.left_out.values()}):
        notes += left_out_notes(sorted(name(file) for file, its in fitting.left_out.items() if its == reason), reason)
    missing = [typed for each in sources.used for typed in each.table.names if typed not in each.files] * is_whole
    if missing := list(dict.fromkeys(missing)):
        notes.append(f"Left out the rows of {counted(len(missing), 'recording')} with no audio here: {some(missing)}.")
    orphans = sorted(map(name, sources.without_audio))
    notes += left_out_notes(orphans, "of annotations with no audio here, or only another site's")
    notes += left_out_notes([name(path) for path in sources.detections], "that a detector or a run wrote")
    notes += left_out_notes([name(path) for path in sources.unrelated], "with no annotations in a known form")
    if columns := sorted({each.table.label_column or "" for each in full if each.table.events} - {"", "label"}):
        notes.append(f"The classes come from the {'column' if len(columns) == 1 else 'columns'} {some(columns)}.")
    entries = [
        Entry(str(file), name(file), "", name(file), None, events=events.get(file, ()), is_reviewed=file in reviewed)
        for file in kept
    ]
    entries = [piece for entry in entries for piece in divided(entry, heard.get(Path(entry.path), ()))]
    return Recordings(
        "annotations",
        str(root),
        tuple(sorted(entries, key=lambda entry: entry.name)),
        (*notes, *fitting.conclude(), *label_notes),
        tables_without_audio=tuple(orphans),
        missing_audio=tuple(missing),
        unheard=tuple(unheard),
        past_the_end=tuple(fitting.past_the_end),
        above_nyquist=tuple(fitting.above_nyquist),
        first_events={str(file): first.get(file, ()) for file in judged},
    )


def _with_clips(manifest: Recordings, clips: Manifest) -> Recordings:
    named = (replace(each, name=_name(Path(manifest.root), Path(each.path))) for each in clips.entries)
    entries = sorted([*manifest.entries, *named], key=lambda entry: entry.name)
    return replace(manifest, entries=tuple(entries), notes=(*manifest.notes, *clips.notes))
