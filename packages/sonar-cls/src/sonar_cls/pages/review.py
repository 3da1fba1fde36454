"""A page on which to accept, reject or relabel detections, and to save the verdicts."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import claim, write_text
from petl_methods.experiment.reports import render_page

from sonar_cls.data.annotations import plain, read_named
from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora.manifest import digest, portable
from sonar_cls.pages.review_cards import card_of, contents, views_of
from sonar_cls.pages.review_finds import finds_of, with_recordings, with_verdicts
from sonar_cls.pages.review_queues import best_of_periods, dealt, random_sample, verdicts_so_far, with_closest_approach
from sonar_cls.results.counts.periods import Per
from sonar_cls.results.counts.reading import read_detections
from sonar_cls.results.counts.verdicts import judge

logger = logging.getLogger(__name__)

# Of what the page keeps in the browser. The first kept a list, for a page of exactly the same events.
FORMAT_VERSION = 2


def review(
    events: str | Path | Iterable[Any],
    out: str | Path = "review.html",
    *,
    sample: int | None = None,
    best: Per | None = None,
    calls_to_confirm: int = 1,
    audio: str | Path | None = None,
    decisions: str | Path | None = None,
    page: int = 1,
    channel: int | None = None,
    time_pattern: str | None = None,
    group_by: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Make a page on which to hear detections, passages or search hits, and accept, reject or relabel them.

    Args:
        events: What detect, predict or search wrote or returned, or any table of events.
        out: The page, one HTML file that needs no server. Its path is returned.
        sample: Show a random sample of this many, to count from. A larger number extends the same sample.
        best: Show the highest scores of each such period, to confirm presence.
        calls_to_confirm: With `best`, how many accepted calls confirm a period.
        audio: The recordings' folder, or the one recording, if the table's own paths do not lead there.
        decisions: Verdicts that were saved earlier, or their folder, if they are not beside the page. Without
            `sample` or `best`, they are also sought beside the table, the recordings and three folders above those.
        page: More than 500 events are dealt into pages, each an even sample across classes and scores. Which one.
        channel: The channel to show, counted from 0. By default all are averaged.
        time_pattern: With `sample` or `best`, as you will give it to count.
        group_by: With `sample` or `best`, as you will give it to count.
        label_column: The column that holds the classes, where several could.
        overwrite: Replace the page that is there. A `sample` or `best` page of the same table is replaced anyway.
        progress: Show a progress bar.
    """
    out, queue = Path(out).expanduser(), "sample" if sample is not None else "best" if best else "all"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} would not open in a browser. Give `out` a name that ends in .html.")
    if (sample is not None) + bool(best) + (page != 1) > 1:
        raise InputError("`sample`, `best` and `page` each choose the events to show. Give one of them.")
    source = Path(events).expanduser() if isinstance(events, str | Path) else Path("the list of finds")
    kept = None if decisions is None else Path(decisions).expanduser()
    if queue == "all":
        table, classes = _whole_table(events, source, channel, label_column)
        found, warnings = with_recordings(source, table, audio)
        (finds, facts), sizes = dealt(found, page), Counter(find.label for find in found)
    else:
        if not len(detections := read_detections(events, time_pattern, group_by, label_column)):
            raise InputError(f"{source} holds no events, so there is nothing to review.")
        judged = judge(detections, verdicts_so_far(kept, out.absolute().parent))
        finds, facts = best_of_periods(judged, best, calls_to_confirm) if best else random_sample(judged, sample or 0)
        table = Table([*with_closest_approach(finds, source)], details={find.path or "": [] for find in finds})
        (finds, warnings), classes, sizes = with_recordings(source, table, audio), [*detections.classes], Counter()
    key = f"sonar-cls review {FORMAT_VERSION} {digest([(out.name, str(source.absolute()))])}"
    with claim(out, overwrite=overwrite or _is_earlier_queue(out, key, queue), inputs=[source]):
        finds, views, unreadable = views_of(finds, channel, progress)
        if queue == "all" and not table.is_review:
            finds, earlier = with_verdicts(finds, [source, out], kept)
            facts += earlier
        facts, warnings = [*contents(finds), *facts], warnings + unreadable
        logger.info("%s", " ".join(facts))
        for sentence in warnings:
            logger.warning("%s", sentence)
        shown = sorted(zip(finds, views, strict=True), key=lambda pair: 0 if queue == "all" else pair[0].place)
        rows = [(portable(find.path or ""), find.start, find.end, find.label, "", find.score) for find in finds]
        counting = f"Put it {'with your other verdicts' if kept else 'beside this page'}, and run sonar-cls count."
        data = {
            "items": [card_of(find, view, sizes) for find, view in shown],
            "queue": queue,
            "callsToConfirm": calls_to_confirm,
            "classes": sorted({*classes, *(find.verdict[1] for find in finds if find.verdict)} - {""}),
            "key": key,
            "firstKey": f"sonar-cls review 1 {digest([(out.name,), *rows])}" * (queue == "all"),
            "savedAs": f"{portable(out.stem)}-decisions",
            "nextStep": "To teach a detector, put it with the recordings and train." if queue == "all" else counting,
        }
        title = f"Review of {portable(source.name)}"
        write_text(out, render_page(__package__, "review.html", title=title, facts=facts, warnings=warnings, data=data))
    return out


def _is_earlier_queue(out: Path, key: str, queue: str) -> bool:
    """Such a page holds nothing of the user's: its verdicts are in the browser, where the next one finds them."""
    marks = (f'"key": "{key}"', f'"queue": "{queue}"')
    return queue != "all" and out.is_file() and all(map(out.read_text("utf-8", "replace").__contains__, marks))


def _whole_table(events: Any, source: Path, channel: int | None, label_column: str | None) -> tuple[Table, list[str]]:
    """With a find for each row; and its classes."""
    is_file = isinstance(events, str | Path)
    table = read_named(source, label_column) if is_file else plain.read_held(source, events, label_column)
    if not (finds := on_channel(finds_of(source, table), channel)):
        where = f" on channel {channel}" * bool(table.events)
        raise InputError(f"{source} holds no events{where}, so there is nothing to review.")
    if classes := sorted({find.label for find in finds} - {""}):
        return replace(table, events=finds), classes
    return replace(table, events=[replace(find, label=ONLY_CLASS) for find in finds]), [ONLY_CLASS]
