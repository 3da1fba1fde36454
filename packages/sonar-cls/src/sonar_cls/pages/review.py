"""A page on which to accept, reject or relabel detections, and to save the verdicts."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import claim, write_text
from petl_methods.experiment.reports import render_page
from tqdm import tqdm

from sonar_cls.data.annotations import plain, read_named
from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.synthetic_calls import MARKER
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora import simulated
from sonar_cls.data.corpora.manifest import digest, portable
from sonar_cls.pages.review_finds import Find, finds_of, with_recordings, with_verdicts
from sonar_cls.pages.review_queues import dealt
from sonar_cls.pages.views import View, clock, moment, passage_view, time_at, view_of
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

# Of what the page keeps in the browser. The first kept a list, for a page of exactly the same events.
FORMAT_VERSION = 2
_NEXT_STEPS = {
    "all": "Put it with the recordings, and train again.",
    "sample": "Put it beside this page, and run sonar-cls count.",
    "best": "Put it beside this page, and run sonar-cls count.",
}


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
    source = Path(events).expanduser() if isinstance(events, str | Path) else Path("the list of finds")
    kept, queue = None if decisions is None else Path(decisions).expanduser(), "all"
    table, classes = _whole_table(events, source, channel, label_column)
    found, warnings = with_recordings(source, table, audio)
    finds, facts = dealt(found, page)
    with claim(out, overwrite=overwrite, inputs=[source]):
        finds, views, unreadable = _views(finds, channel, progress)
        if queue == "all" and not table.is_review:
            finds, judged = with_verdicts(finds, [source, out], kept)
            facts += judged
        files = {Path(find.path or "") for find in finds}
        facts.insert(0, f"{counted(len(finds), 'event')} in {counted(len(files), 'recording')}.")
        for sentence in facts:
            logger.info("%s", sentence)
        for sentence in (warnings := warnings + unreadable):
            logger.warning("%s", sentence)
        if any(map(_is_simulated, {file.parent for file in files})):
            facts.append("The audio is synthetic.")
        sizes = Counter(find.label for find in found) if queue == "all" else {}
        shown = sorted(zip(finds, views, strict=True), key=lambda pair: 0 if queue == "all" else pair[0].place)
        rows = [(portable(find.path or ""), find.start, find.end, find.label, "", find.score) for find in finds]
        data = {
            "items": [_item(find, view, sizes) for find, view in shown],
            "queue": queue,
            "classes": sorted({*classes, *(find.verdict[1] for find in finds if find.verdict)} - {""}),
            "key": f"sonar-cls review {FORMAT_VERSION} {digest([(out.name, str(source.absolute()))])}",
            "firstKey": f"sonar-cls review 1 {digest([(out.name,), *rows])}" * (queue == "all"),
            "savedAs": f"{portable(out.stem)}-decisions",
            "nextStep": _NEXT_STEPS[queue],
        }
        title = f"Review of {portable(source.name)}"
        write_text(out, render_page(__package__, "review.html", title=title, facts=facts, warnings=warnings, data=data))
    return out


def _whole_table(events: Any, source: Path, channel: int | None, label_column: str | None) -> tuple[Table, list[str]]:
    """With a find for each row; and its classes."""
    is_file = isinstance(events, str | Path)
    table = read_named(source, label_column) if is_file else plain.read_held(source, events, label_column)
    if not (finds := on_channel(finds_of(table), channel)):
        where = f" on channel {channel}" * bool(table.events)
        raise InputError(f"{source} holds no events{where}, so there is nothing to review.")
    if classes := sorted({find.label for find in finds} - {""}):
        return replace(table, events=finds), classes
    return replace(table, events=[replace(find, label=ONLY_CLASS) for find in finds]), [ONLY_CLASS]


def _is_simulated(folder: Path) -> bool:
    return (folder / MARKER).is_file() or (folder.parent.parent / simulated.MARKER).is_file()


def _views(finds: Sequence[Find], channel: int | None, progress: bool) -> tuple[list[Find], list[View], list[str]]:
    """Those that can be read, in order of time since an MP3 is read from its start; and a sentence on the rest."""
    shown, views, reasons = [], [], []
    in_order = sorted(finds, key=lambda find: (find.path, find.start))
    for find in tqdm(in_order, "Excerpts", unit="event", leave=False, disable=None if progress else True):
        try:
            file, closest = find.path or "", find.closest
            views.append(
                view_of(file, find, channel) if closest is None else passage_view(file, find, closest, channel)
            )
            shown.append(find)
        except audiofeat.AudioError as error:
            reasons.append(portable(str(error)))
    if not views:
        raise InputError(f"No event can be shown. {reasons[0]}")
    left_out = f"Left out {counted(len(reasons), 'event')} that cannot be read: {some(dict.fromkeys(reasons))}."
    return shown, views, [left_out] * bool(reasons)


def _item(find: Find, view: View, sizes: Mapping[str, int]) -> dict[str, Any]:
    """As `deck/card.js` takes it. `sizes` are of the classes, if cards are to show their rank."""
    file, seconds = find.path or "", find.start if find.closest is None else find.closest
    decision, label = find.verdict or ("", find.label)
    notes = {
        "This is one of your own examples.": find.is_example,
        "Only its start is shown.": view.is_cut,
        "This part of the passage is around its closest approach.": find.closest is not None,
    }
    return {
        "path": portable(file),
        "start": find.start,
        "end": find.end,
        "original": find.label,
        "label": label or find.label,
        "decision": decision,
        "score": find.score,
        "rank": f"no. {find.place:,} of {sizes[find.label]:,}" if sizes and find.score is not None else "",
        "name": portable(Path(file).name),
        "moment": moment(seconds),
        "clock": clock(find.time or time_at(file, seconds)),
        "note": " ".join(note for note, applies in notes.items() if applies),
        "period": find.period,
        "confirmed": find.confirmed,
        "excerpt": view.as_data(),
    }
