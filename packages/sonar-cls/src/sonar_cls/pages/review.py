"""A page on which to accept, reject or relabel detections, and to save the decisions as annotations."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder, claim, write_text
from petl_methods.experiment.reports import render_page
from tqdm import tqdm

from sonar_cls.data.annotations import format_of, not_annotations
from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.pairing import Pairing
from sonar_cls.data.annotations.synthetic_calls import MARKER
from sonar_cls.data.annotations.tables import Opening
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import digest, portable
from sonar_cls.pages.views import View, moment, view_of
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

EVENTS_PER_PAGE = 500
# Of what the page keeps in the browser.
FORMAT_VERSION = 1
_DECISIONS = {"present": "accepted", "absent": "rejected", "unknown": "unsure"}

Found = tuple[str, Event]


def review(
    events: str | Path,
    out: str | Path = "review.html",
    *,
    audio: str | Path | None = None,
    page: int = 1,
    channel: int | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Writes one HTML file on which to see, hear and judge a table's events, and returns its path.

    Args:
        events: Detections, search hits, or any table that `read_annotations` reads.
        out: The page.
        audio: The recordings' folder, or the one recording, if the table's own paths do not lead there.
        page: More than 500 events are dealt into pages, each an even sample across classes and scores. Which one.
        channel: The channel to show, counted from 0. By default all are averaged.
        label_column: The column that holds the classes, where several could.
        overwrite: Replace `out`.
        progress: Show a progress bar.
    """
    path, out = Path(events).expanduser(), Path(out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} would not open in a browser. Give `out` a name that ends in .html.")
    if (kind := format_of(Opening.of(path))) is None:
        raise not_annotations(path)
    table = kind.read(path, label_column)
    if not table.events:
        raise InputError(f"{path} holds no events, so there is nothing to review.")
    classes = sorted({event.label for event in table.events} - {""})
    labelled = table.events if classes else [replace(event, label=ONLY_CLASS) for event in table.events]
    found, warnings = _with_recordings(path, labelled, audio)
    sample, facts = _sample(found, page)
    with claim(out, overwrite=overwrite, inputs=[path]):
        views, unreadable = _views(sample, channel, progress)
        for sentence in facts:
            logger.info("%s", sentence)
        for sentence in (warnings := warnings + unreadable):
            logger.warning("%s", sentence)
        files = {file for file, _, _ in views}
        facts.insert(0, f"{counted(len(views), 'event')} in {counted(len(files), 'recording')}.")
        if any((folder / MARKER).is_file() for folder in {Path(file).parent for file in files}):
            facts.append("The audio is synthetic (simulated calls).")
        rows = [
            (portable(file), e.start, e.end, e.label, _DECISIONS[e.status] if table.is_review else "", e.score)
            for file, e, _ in views
        ]
        html = render_page(
            __package__,
            "review.html",
            title=f"Review of {portable(path.name)}",
            facts=facts,
            warnings=warnings,
            cards=[(portable(Path(file).name), moment(event.start), event, view) for file, event, view in views],
            saved_as=decisions_name(out),
            data={
                "rows": rows,
                "classes": classes or [ONLY_CLASS],
                "key": f"sonar-cls review {FORMAT_VERSION} {digest([(out.name,), *rows])}",
                "savedAs": decisions_name(out),
            },
        )
        write_text(out, html)
    return out


def decisions_name(out: Path) -> str:
    return f"{portable(out.stem)}-decisions.csv"


def _with_recordings(table: Path, events: Sequence[Event], audio: str | Path | None) -> tuple[list[Found], list[str]]:
    """Each event that has a recording, with its absolute path; and sentences on the rest."""
    names, table = list(dict.fromkeys(event.path or "" for event in events)), table.absolute()
    files: dict[str, str] = {}
    if audio is None:
        finder = FileFinder()
        for name in filter(None, names):
            places = (finder.find(base, name) for base in (table.parent, Path.cwd()))
            files |= next(({name: file} for file, exists in places if exists and audiofeat.is_audio(file)), {})
    folder = table.parent if audio is None else Path(audio).expanduser().absolute()
    if not folder.exists():
        raise InputError(f"{audio} does not exist. Give `audio` the folder of the recordings.")
    # If some paths lead to their files, a namesake of one that does not is another recording.
    if not files:
        pairing = Pairing(audiofeat.find_audio(folder) if folder.is_dir() else [folder])
        files = {name: str(file) for name, file in pairing.named_in(table, [*filter(None, names)]).items()}
        if names == [""] and (own := pairing.named_after(table) if folder.is_dir() else folder):
            files = {"": str(own)}
    missing = [name for name in names if name not in files]
    if not files:
        problem = "names no recording" if names == [""] else f"names {some(missing)}, not found there or in {folder}"
        raise InputError(f"{table} {problem}. Say where the audio is with `audio`.")
    found = [(files[event.path or ""], event) for event in events if (event.path or "") in files]
    left_out = f"Left out {counted(len(events) - len(found), 'event')} with no audio here: {some(missing)}."
    return found, [left_out] * bool(missing)


def _sample(found: Sequence[Found], page: int) -> tuple[list[Found], list[str]]:
    """Every so many of the events, ranked by class and score. The pages share none, and together hold all."""
    pages = math.ceil(len(found) / EVENTS_PER_PAGE)
    if not 1 <= page <= pages:
        raise InputError(f"`page` is {page}, but the {counted(len(found), 'event')} fill {counted(pages, 'page')}.")
    ranked = sorted(found, key=lambda each: (each[1].label, -(each[1].score or 0), each[0], each[1].start))
    sample, facts = ranked[page - 1 :: pages], []
    if pages > 1:
        facts.append(
            f"This is page {page} of {pages:,}: one in {pages:,} of the {len(found):,} events, "
            "taken evenly across classes and scores."
        )
    if absent := sorted({event.label for _, event in found} - {event.label for _, event in sample}):
        facts.append(f"Only on other pages: {some(absent, 10)}.")
    return sample, facts


def _views(
    sample: Sequence[Found], channel: int | None, progress: bool
) -> tuple[list[tuple[str, Event, View]], list[str]]:
    views, reasons = [], []
    # In order of time, since an MP3 is read from its start.
    in_order = sorted(sample, key=lambda each: (each[0], each[1].start))
    for file, event in tqdm(in_order, "Excerpts", unit="event", leave=False, disable=None if progress else True):
        try:
            views.append((file, event, view_of(file, event, channel)))
        except audiofeat.AudioError as error:
            reasons.append(portable(str(error)))
    if not views:
        raise InputError(f"No event can be shown. {reasons[0]}")
    left_out = f"Left out {counted(len(reasons), 'event')} that cannot be read: {some(dict.fromkeys(reasons))}."
    return views, [left_out] * bool(reasons)
