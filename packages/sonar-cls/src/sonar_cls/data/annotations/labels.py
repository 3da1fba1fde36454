"""Which column holds the classes, and which labels are not classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora.columns import column_name
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.groups import GROUP_COLUMNS
from sonar_cls.wording import some

# The one class of annotations that have no labels.
ONLY_CLASS = "event"
# Kaleidoscope's, beside the person's MANUAL ID.
AUTOMATIC_LABELS = {"auto_id", "top1match"}
# In birdsong, "a" and "A" are different syllables.
_SHORTEST_WORD = 3
_UNKNOWN = re.compile(r"|\?+|unk|unknown|unidentified|unid|unsure|uncertain|n/a|#n/a", re.IGNORECASE)
_DOUBTED = re.compile(r"(.+?) ?(?:\?+|\(\?\))")
# Between digits, a space or a hyphen may tell two types of call apart.
_JOINT = re.compile(r"(?<=[^\W\d_])[ _-]+(?=\w)|(?<=\d)[ _-]+(?=[^\W\d])")
_BACKGROUND = re.compile(
    r"_*(?:background(?:[ _-]?noise)?|none|nothing|negatives?|silence|sil|(?:no|non|not)[ _-]?(?:call|event)s?)_*",
    re.IGNORECASE,
)
# In a table these may be what is sought. As a folder beside the classes they are not.
_BACKGROUND_FOLDER = re.compile(r"_*(?:bg|noise|ambient|ambient[ _-]noise|empty|absent|neg|others?)_*", re.IGNORECASE)
_LABEL_COLUMN = re.compile(
    r"(?:(?:event|sound|call|signal|song|manual)_?)?(?:labels?|class|category|type|annotations?|tags?)(?:_?name)?"
    r"|species(?:_?(?:code|name|id))?|(?:common|scientific)_?name|taxon|manual_id|call|sound|event"
)
_OTHER_COLUMN = re.compile(
    r".*(?:\(.*\)|note|comment|remark|descri|date|time|file|path|annotator|analyst|observer|author|quality).*"
    r"|selection|view|channel|split|subset|partition|recording|id|confidence|score|decision|" + "|".join(GROUP_COLUMNS)
)


def choose_label_column(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, str]], asked: str | None, taken: Collection[str]
) -> str | None:
    """The one filled column with a label's name, or else the one filled with words. None if there is none."""
    if asked is not None:
        if (name := column_name(asked)) not in columns and rows:
            raise InputError(f"`label_column` is {asked!r}, but the columns of {path} are {some(columns, 20)}.")
        return name
    filled = [name for name in columns if name not in taken and any(row[name].strip() for row in rows)]
    plausible = (
        [name for name in filled if _LABEL_COLUMN.fullmatch(name)]
        or [name for name in filled if name in AUTOMATIC_LABELS]
        or [
            name
            for name in filled
            if not _OTHER_COLUMN.fullmatch(name) and any(re.search(r"[^\W\d_]", row[name]) for row in rows)
        ]
    )
    if len(plausible) > 1:
        examples = (f"{name} ({next(cell for row in rows if (cell := row[name].strip()))[:30]})" for name in plausible)
        raise InputError(f"{path}: the classes could be in {some(examples, 10)}. Name one with `label_column`.")
    return plausible[0] if plausible else None


def with_unknowns(events: Sequence[Event]) -> list[Event]:
    """An event that is called unknown, or has no label where others do, could be of any class. "wren?" may be one."""

    def known(event: Event) -> Event:
        if _UNKNOWN.fullmatch(event.label):
            return replace(event, label="", status="unknown")
        if event.status == "present" and (doubted := _DOUBTED.fullmatch(event.label)):
            return replace(event, label=doubted[1], status="unknown")
        return event

    return [*map(known, events)] if any(event.label for event in events) else list(events)


def usual_spellings(events: Iterable[Event]) -> dict[str, str]:
    """For each label that differs from a commoner one only in case, spacing or a final full stop, that one."""
    counts = Counter(event.label for event in events)
    usual: dict[str, str] = {}
    spellings = {}
    for label in sorted(counts, key=lambda each: (-counts[each], len(each), each.swapcase())):
        key = _JOINT.sub("", unicodedata.normalize("NFKC", label).casefold().removesuffix("."))
        if len(key) >= _SHORTEST_WORD and usual.setdefault(key, label) != label:
            spellings[label] = usual[key]
    return spellings


def respelt(event: Event, spellings: Mapping[str, str]) -> Event:
    return replace(event, label=spellings[event.label]) if event.label in spellings else event


def spelling_note(spellings: Mapping[str, str]) -> str:
    pairs = (f'"{label}" as "{usual}"' for label, usual in spellings.items())
    return f"Labels that differ only in case, spacing or a full stop are one class: read {some(pairs, 10)}."


def has_label_column(names: Sequence[str], asked: str | None) -> bool:
    return any(_LABEL_COLUMN.fullmatch(name) or name == column_name(asked or "") for name in names)


def as_marks(events: Iterable[Event]) -> Iterator[Event]:
    """For formats that have no status: what is absent is left out, and what is unknown is called so."""
    for event in events:
        if event.status != "absent":
            yield event if event.status == "present" else replace(event, label="Unknown")


def is_background(label: str) -> bool:
    return bool(_BACKGROUND.fullmatch(label))


def is_background_folder(name: str) -> bool:
    return is_background(name) or bool(_BACKGROUND_FOLDER.fullmatch(name))
