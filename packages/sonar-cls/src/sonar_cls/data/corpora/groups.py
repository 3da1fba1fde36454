"""Which files share a source: as a table's column says, or as their names do."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora.columns import SPELLINGS, tidy
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.wording import counted, some

GROUP_COLUMNS = ("group", "site", "tape", "animal", "day")
_UNKNOWN = {"", "-", "?", "#n/a", "n/a", "na", "nan", "none", "null", "unknown"}
# Messages use these for other things, or would give them a wrong plural.
_UNFIT_NOUN = re.compile(
    r"recording|file|filename|path|label|corpus|identical|overlap|id|name|.*([^aeiou]y|[sxz]|[cs]h)"
)
_WHOLE_NUMBER_AS_FLOAT = re.compile(r"(\d+)[.,]0{1,2}|(\d+)\.0+")
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?e\+(\d\d?)")


def choose_column(path: Path, header: Sequence[str], asked: str | None) -> tuple[str | None, tuple[str, ...]]:
    """The column that holds the groups, if one does, and `Manifest.group_columns`."""
    if asked is not None:
        if (name := re.sub(r"[\s-]+", "_", asked.strip().lower())) not in header:
            raise InputError(f"`group_column` is {asked!r}, but the columns of {path} are {some(header, 20)}.")
        return name, ()
    if vessel := next((name for name in SPELLINGS["vessel"] if name in header), None):
        return vessel, ()
    found = tuple(name for name in header if name in GROUP_COLUMNS)
    return found[0] if len(found) == 1 else None, found


def noun_of(column: str | None) -> str:
    """What messages call the groups of a column."""
    if column is None or column in SPELLINGS["vessel"]:
        return "vessel"
    word = re.sub(r"_(id|name)$", "", column)
    return word if word.isalpha() and not _UNFIT_NOUN.fullmatch(word) else "group"


def identity(name: str, column: str | None = None) -> str:
    """The same for names that differ in case or spacing, or as a spreadsheet or pandas saves a number."""
    text = unicodedata.normalize("NFKC", tidy(name)).casefold()
    if (number := _SCIENTIFIC.fullmatch(text)) and len(number[1] or "") >= int(number[2]):
        text = f"{Decimal(text.replace(',', '.')):f}"
    if whole := _WHOLE_NUMBER_AS_FLOAT.fullmatch(text):
        text = whole[1] or whole[2]
    # An MMSI is a number, where another id's zeros and dots may tell two apart.
    return re.sub(r"^0+(?=\d)|[.,' ](?=\d{3})", "", text) if column == "mmsi" else text


def read_identities(path: Path, column: str | None, cells: Sequence[str], lines: Sequence[int]) -> list[str | None]:
    """Each cell's name, in one spelling for each identity since telling them apart would leak; None if unknown."""
    keys = {cell: identity(cell, column) for cell in dict.fromkeys(cells)}
    for cell, key in keys.items():
        if _SCIENTIFIC.fullmatch(key):
            raise InputError(
                f"{path}, line {lines[cells.index(cell)]}: a spreadsheet has rounded the {column} to {cell.strip()}. "
                "Restore the whole numbers, and format that column as text."
            )
    spelling = {keys[cell]: tidy(cell) for cell in sorted(keys, key=tidy, reverse=True)}
    return [None if keys[cell] in _UNKNOWN else spelling[keys[cell]] for cell in cells]


def compile_group_by(group_by: str) -> re.Pattern[str]:
    try:
        return re.compile(group_by)
    except (re.error, OverflowError) as error:
        raise InputError(rf"`group_by` is not a regular expression ({error}): {group_by}. Try ^(.+)_\d+.") from error


def match_in(pattern: re.Pattern[str], file_name: str) -> str | None:
    """The group in a file's name. The name is tried without its suffix too, for a pattern that ends in "$"."""
    match = pattern.search(file_name) or pattern.search(file_name.rpartition(".")[0])
    return (match[min(pattern.groups, 1)] or None) if match else None


def grouped_by(manifest: Manifest, pattern: re.Pattern[str]) -> Manifest:
    """The manifest with each entry's group taken from its file's name, in place of any other."""
    found = {entry.name: match_in(pattern, entry.name.rpartition("/")[2]) for entry in manifest.entries}
    spelling = {group.casefold(): group for group in sorted(filter(None, set(found.values())), reverse=True)}
    if not spelling:
        examples = some(name.rpartition("/")[2] for name in found)
        raise InputError(
            f"`group_by` {pattern.pattern} matches no file's name ({examples}). Folders are not part of it."
        )
    groups = {name: spelling[group.casefold()] for name, group in found.items() if group}
    example = next(iter(groups))
    notes = [f"The files' names give {counted(len(spelling), 'group')}: {some([example])} is in {groups[example]!r}."]
    if unmatched := [name for name in found if name not in groups]:
        notes.append(f"The pattern does not match {counted(len(unmatched), 'file')}: {some(unmatched)}.")
    if any(entry.vessel for entry in manifest.entries):
        notes.append(f"These groups take the place of the {manifest.group_noun}s.")
    return replace(
        manifest,
        entries=tuple(replace(entry, vessel=groups.get(entry.name)) for entry in manifest.entries),
        notes=(*manifest.notes, *notes),
        group_noun="group",
        group_columns=(),
    )


def grouping_notes(manifest: Manifest) -> list[str]:
    labels_of: dict[str, set[str]] = defaultdict(set)
    for entry in manifest.entries:
        if entry.vessel is not None:
            labels_of[entry.vessel].add(entry.label)
    notes, noun = [], manifest.group_noun
    if labels_of and (unknown := {entry.recording for entry in manifest.entries if entry.vessel is None}):
        recordings = counted(len({entry.recording for entry in manifest.entries}), "recording")
        notes.append(f"No {noun} is known for {len(unknown):,} of {recordings}; each is its own group.")
    # A site or a day is expected to hold several classes, and a vessel is not.
    if noun == "vessel" and (shared := sorted(vessel for vessel, labels in labels_of.items() if len(labels) > 1)):
        notes.append(f"Vessels named under more than one class, each taken as one vessel: {some(shared)}.")
    return notes
