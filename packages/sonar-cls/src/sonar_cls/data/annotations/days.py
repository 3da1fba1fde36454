"""The site, day, group and part of each annotated recording. Consecutive files of one deployment are near copies."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import audiofeat
from petl_methods import InputError

from sonar_cls.data.annotations.sources import Source
from sonar_cls.data.corpora import groups
from sonar_cls.data.corpora.columns import find_columns, read_part
from sonar_cls.data.corpora.manifest import PART_SPELLINGS, Entry, Manifest
from sonar_cls.data.recorders import sites_of
from sonar_cls.wording import counted, some

M = TypeVar("M", bound=Manifest)


class Clocks(NamedTuple):
    """By path, where names and clock times tell: its site, its date, and that day at that site."""

    sites: dict[str, str]
    dates: dict[str, str]
    days: dict[str, str]


def with_sites_and_days(manifest: M, sources: Sequence[Source], clocks: Clocks) -> M:
    """From the tables' columns, or else from names and clocks. Scores are broken down by these, whatever the groups."""
    stated = {noun: _stated(manifest, sources, noun) for noun in ("site", "day")}
    # A name that the tables show at several sites is not a site's.
    tabled = {clocks.sites.get(path) for path in stated["site"]}
    sites = {path: name for path, name in clocks.sites.items() if name not in tabled}
    sites |= _spread(stated["site"], clocks.sites)
    days = clocks.dates | _spread(stated["day"], {path: f"{sites.get(path)} {on}" for path, on in clocks.dates.items()})
    entries = tuple(replace(each, site=sites.get(each.path), day=days.get(each.path)) for each in manifest.entries)
    return replace(manifest, entries=entries)


def with_groups(manifest: M, sources: Sequence[Source], clocks: Clocks, group_column: str | None) -> M:
    """From the tables' column, or else the day of each recording's clock."""
    sites, _, days = clocks
    stated, columns = _stated_groups(sources, group_column)
    if stated:
        noun = "day" if "day" in columns else groups.noun_of(columns[0])
        # A recording with no events has no row to give its group.
        found = _spread(stated, days)
        found = found if noun == "day" else _spread(found, sites)
        note = f"The {'column' if len(columns) == 1 else 'columns'} {some(columns)} put the recordings in"
    elif days:
        noun, found, note = "day", days, "Their clock times put the recordings in"
    else:
        note = "No day or site is known, so each recording is its own group. `group_by` can read them from the names."
        return replace(manifest, group_noun="group", notes=(*manifest.notes, note))
    entries = tuple(replace(entry, vessel=found.get(entry.path)) for entry in manifest.entries)
    names = sorted({entry.vessel for entry in entries if entry.vessel})
    notes = (*manifest.notes, f"{note} {counted(len(names), noun)}: {some(names)}.")
    return replace(manifest, entries=entries, group_noun=noun, notes=notes)


def with_parts(manifest: M, sources: Sequence[Source]) -> M:
    """From the tables' `split` column, or else from top folders that are all named for parts."""
    parts: dict[str, str] = {}
    for source in sources:
        if column := find_columns(source.table.columns).get("split"):
            for file, line, row in _rows(source):
                where = f"{source.path}, line {line}"
                if (part := read_part(row[column], where)) and parts.setdefault(file, part) != part:
                    raise InputError(f"{where}: {file} is in both {parts[file]} and {part}. A recording stays whole.")
    if parts:
        parts = _spread(parts, {entry.path: entry.vessel for entry in manifest.entries if entry.vessel})
    else:
        # A recording that decisions brought in from elsewhere is named by its whole path, and is in no such folder.
        within = [each for each in manifest.entries if not Path(each.name).is_absolute()]
        tops = {each.path: PART_SPELLINGS.get(each.name.partition("/")[0].lower(), "") for each in within}
        parts = tops if all(tops.values()) and "train" in tops.values() else {}
    if not parts:
        return manifest
    notes = manifest.notes
    if unplaced := [entry.name for entry in manifest.entries if entry.path not in parts]:
        notes += (
            f"The split column gives no part to {counted(len(unplaced), 'recording')}: {some(unplaced)}. "
            "A row with no times can give one.",
        )
    entries = tuple(replace(entry, split=parts.get(entry.path)) for entry in manifest.entries)
    return replace(manifest, entries=entries, notes=notes)


def _rows(source: Source) -> list[tuple[str, int, dict[str, str]]]:
    files = {name: source.own or source.files.get(name) for name in source.table.details}
    return [(str(file), *row) for name, file in files.items() if file for row in source.table.details[name]]


def _stated(manifest: Manifest, sources: Sequence[Source], noun: str) -> dict[str, str]:
    """By path, the one site or day that its rows give. A list of clips has given its column as their groups."""
    found = [(each.path, each.vessel) for each in manifest.entries if manifest.group_noun == noun]
    for source in sources:
        for column in (name for name in source.table.columns if groups.noun_of(name) == noun):
            lines = {(file, row.get(column, "")): line for file, line, row in _rows(source)}
            # Cells that a spreadsheet has rounded name nothing, and are refused only if they are to be the groups.
            with suppress(InputError):
                names = groups.read_identities(source.path, column, [cell for _, cell in lines], [*lines.values()])
                found += zip((file for file, _ in lines), names, strict=True)
    spellings: dict[str, str] = {}
    values = defaultdict(set)
    for file, name in found:
        if name:
            values[file].add(spellings.setdefault(groups.identity(name), name))
    return {file: min(own) for file, own in values.items() if len(own) == 1}


def _stated_groups(sources: Sequence[Source], asked: str | None) -> tuple[dict[str, str], list[str]]:
    """Each recording's group, and the columns that give it. A site and a day together make one."""
    stated: dict[str, str] = {}
    used: list[str] = []
    spellings: dict[str, str] = {}
    for source in sources:
        if not (rows := _rows(source)) or (source.table.is_review and len(sources) > 1):
            continue
        column, several = groups.choose_column(source.path, source.table.columns, asked)
        # A ship's name belongs to an event, and one recording may hold several.
        if asked is None and not several:
            continue
        columns = [column] if column else ["site", "day"] if {"site", "day"} == {*several} else [several[0]]
        if source.table.label_column in columns:
            continue
        lines = [line for _, line, _ in rows]
        cells = [groups.read_identities(source.path, name, [row[name] for *_, row in rows], lines) for name in columns]
        # Unless every row has both, a site could be in two groups, one with its day and one without.
        if len(columns) > 1 and [*map(bool, cells[0])] != [*map(bool, cells[1])]:
            fuller = int(cells[1].count(None) < cells[0].count(None))
            columns, cells = [columns[fuller]], [cells[fuller]]
        for (file, line, _), *names in zip(rows, *cells, strict=True):
            if all(names):
                group = spellings.setdefault(groups.identity(" ".join(names)), " ".join(names))
                if stated.setdefault(file, group) != group:
                    raise InputError(
                        f"{source.path}, line {line}: {file} has two values of {some(columns)}, {stated[file]} and "
                        f"{group}. A recording stays whole: give it one, or choose `group_by` or `group_column`."
                    )
        used = used or columns
    if asked is not None and not used:
        raise InputError(
            f"`group_column` is {asked!r}, but no table has rows under a header. `group_by` reads their names."
        )
    return stated, used


def clocks_of(entries: Sequence[Entry], *, use_names: bool) -> Clocks:
    times = {entry.path: time for entry in entries if (time := audiofeat.clock_time(entry.path))}
    named = sites_of({Path(path): time for path, time in times.items()}) if use_names else {}
    # A name that few files share may not be a site's, and that of a clip may be its class. Either would cut up a day.
    is_shared = len({*named.values()}) <= max(1, len(named) / 2)
    sites = {path: named.get(Path(path), "") * is_shared for path in times}
    dates = {path: f"{time:%Y-%m-%d}" for path, time in times.items()}
    days = {path: f"{sites[path]} {date}".strip() for path, date in dates.items()}
    return Clocks({path: site for path, site in sites.items() if site}, dates, days)


def _spread(known: Mapping[str, str], kin: Mapping[str, str]) -> dict[str, str]:
    """A recording with no value takes that of its kin, if they agree."""
    values = defaultdict(set)
    for path, value in known.items():
        if path in kin:
            values[kin[path]].add(value)
    return {path: min(values[key]) for path, key in kin.items() if len(values[key]) == 1} | dict(known)
