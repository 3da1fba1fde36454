"""A page on which to accept, reject or relabel detections, and to save the decisions as annotations."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder, claim, write_text
from petl_methods.experiment.reports import render_page
from tqdm import tqdm

from sonar_cls.data.annotations import plain, read_named
from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.pairing import Pairing
from sonar_cls.data.annotations.reviews import verdicts_on
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.sources import Source, earlier_reviews, source_of
from sonar_cls.data.annotations.synthetic_calls import MARKER
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import digest, portable
from sonar_cls.pages.views import View, moment, view_of
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

EVENTS_PER_PAGE = 500
# Of what the page keeps in the browser.
FORMAT_VERSION = 1
# Decisions are sought this many folders above a recording: its day, card, site and survey.
_LEVELS_UP = 4

Found = tuple[str, Event]


def review(
    events: str | Path | Iterable[Any],
    out: str | Path = "review.html",
    *,
    audio: str | Path | None = None,
    decisions: str | Path | None = None,
    page: int = 1,
    channel: int | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Make a page on which to hear detections or search hits, and accept, reject or relabel them.

    Args:
        events: What detect or search wrote or returned, or any table of events.
        out: The page, one HTML file that needs no server. Its path is returned.
        audio: The recordings' folder, or the one recording, if the table's own paths do not lead there.
        decisions: Earlier decisions, or their folder, if they are not with the recordings, the table or the page.
        page: More than 500 events are dealt into pages, each an even sample across classes and scores. Which one.
        channel: The channel to show, counted from 0. By default all are averaged.
        label_column: The column that holds the classes, where several could.
        overwrite: Replace the page that is there.
        progress: Show a progress bar.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} would not open in a browser. Give `out` a name that ends in .html.")
    if isinstance(events, str | Path):
        table = read_named(path := Path(events).expanduser(), label_column)
    else:
        table = plain.read_held(path := Path("the list of finds"), events, label_column)
    if not (marks := on_channel(table.events, channel)):
        where = f" on channel {channel}" * bool(table.events)
        raise InputError(f"{path} holds no events{where}, so there is nothing to review.")
    classes = sorted({event.label for event in marks} - {""})
    marks = marks if classes else [replace(event, label=ONLY_CLASS) for event in marks]
    found, warnings = _with_recordings(path, replace(table, events=marks), audio)
    sample, facts = _sample(found, page)
    with claim(out, overwrite=overwrite, inputs=[path]):
        views, unreadable = _views(sample, channel, progress)
        shown = [(file, event) for file, event, _ in views]
        earlier, judged = ([None] * len(shown), []) if table.is_review else _earlier(shown, [path, out], decisions)
        for sentence in (facts := facts + judged):
            logger.info("%s", sentence)
        for sentence in (warnings := warnings + unreadable):
            logger.warning("%s", sentence)
        files = {file for file, _, _ in views}
        facts.insert(0, f"{counted(len(views), 'event')} in {counted(len(files), 'recording')}.")
        if any((folder / MARKER).is_file() for folder in {Path(file).parent for file in files}):
            facts.append("The audio is synthetic (simulated calls).")
        rows = [
            (portable(file), e.start, e.end, e.label, plain.DECISIONS[e.status] if table.is_review else "", e.score)
            for file, e, _ in views
        ]
        html = render_page(
            __package__,
            "review.html",
            title=f"Review of {portable(path.name)}",
            facts=facts,
            warnings=warnings,
            cards=[(portable(Path(file).name), moment(event.start), event, view) for file, event, view in views],
            saved_as=f"{portable(out.stem)}-decisions",
            data={
                "rows": rows,
                "earlier": [e and (plain.DECISIONS[e.status], e.label, e.start, e.end) for e in earlier],
                "classes": sorted({*(classes or [ONLY_CLASS]), *(each.label for each in earlier if each)} - {""}),
                "key": f"sonar-cls review {FORMAT_VERSION} {digest([(out.name,), *rows])}",
                "savedAs": f"{portable(out.stem)}-decisions",
            },
        )
        write_text(out, html)
    return out


def _with_recordings(path: Path, table: Table, audio: str | Path | None) -> tuple[list[Found], list[str]]:
    """Each event that has a recording, with its absolute path; and sentences on the rest."""
    names, path = list(dict.fromkeys(event.path or "" for event in table.events)), path.absolute()
    files: dict[str, Path] = {}
    if audio is None:
        finder = FileFinder()
        for name in filter(None, names):
            places = (finder.find(base, name) for base in (path.parent, Path.cwd()))
            files |= next(({name: Path(file)} for file, exists in places if exists and audiofeat.is_audio(file)), {})
    folder = path.parent if audio is None else Path(audio).expanduser().absolute()
    if not folder.exists():
        raise InputError(f"{audio} does not exist. Give `audio` the folder of the recordings.")
    # If some paths lead to their files, a namesake of one that does not is another recording.
    if not files:
        pairing = Pairing(audiofeat.find_audio(folder) if folder.is_dir() else [folder])
        pairing.learn_places([(path, table.names)])
        source = source_of(path, table, pairing, None if folder.is_dir() else folder)
        files = {"": source.own} if source.own else source.files
    missing = [name for name in names if name not in files]
    if not files:
        problem = "names no recording" if names == [""] else f"names {some(missing)}, not found there or in {folder}"
        raise InputError(f"{path} {problem}. Say where the audio is with `audio`.")
    found = [(str(file), event) for file, own in Source(path, table, files).events().items() for event in own]
    left_out = f"Left out {counted(len(table.events) - len(found), 'event')} with no audio here: {some(missing)}."
    return found, [left_out] * bool(missing)


def _earlier(
    shown: Sequence[Found], beside: Sequence[Path], decisions: str | Path | None
) -> tuple[list[Event | None], list[str]]:
    """What an earlier review decided of each event, and a sentence on that. `shown` is in order of file."""
    files = [Path(file) for file in dict.fromkeys(file for file, _ in shown)]
    folders = {each.absolute().parent for each in beside} | {
        folder for file in files for folder in file.parents[:_LEVELS_UP]
    }
    folders |= {inner for folder in folders for name in ("[Rr]eview*", "[Dd]ecision*") for inner in folder.glob(name)}
    reviews = earlier_reviews(sorted(folders), None if decisions is None else Path(decisions).expanduser(), files)
    decided = [review.events() for review in reviews]
    verdicts: list[Event | None] = []
    for file, own in groupby(shown, lambda each: Path(each[0])):
        verdicts += verdicts_on([event for _, event in own], [each.get(file, []) for each in decided])
    count, names = sum(map(bool, verdicts)), some(portable(review.path.name) for review in reviews)
    return verdicts, [f"Shown as already judged, from {names}: {counted(count, 'event')}."] * bool(count)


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
