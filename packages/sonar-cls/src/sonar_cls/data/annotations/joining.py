"""Each recording's events, from the marks of all its tables and the decisions of all its reviews."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations.labels import ONLY_CLASS, is_background, respelt, spelling_note, usual_spellings
from sonar_cls.data.annotations.reviews import corrected
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.corpora.event import Event
from sonar_cls.wording import counted, some

Marks = Mapping[Path, Sequence[Event]]


def joined_events(
    tables: Sequence[Marks], reviews: Sequence[Marks], channel: int | None
) -> tuple[dict[Path, tuple[Event, ...]], list[str]]:
    """The events in order, and notes on what was made of their labels. `reviews` has the oldest first."""
    marks, decisions = ([e for table in each for own in table.values() for e in own] for each in (tables, reviews))
    has_labels = any(event.label for event in (marks if tables else decisions))
    spellings = usual_spellings([*marks, *decisions])

    def labelled(event: Event) -> Event:
        if event.label or (has_labels and event.status == "unknown"):
            return respelt(event, spellings)
        if has_labels:
            return replace(event, status="unknown")
        return event if event.status == "unknown" else replace(event, label=ONLY_CLASS)

    annotated: dict[Path, list[Event]] = defaultdict(list)
    decided: dict[Path, list[list[Event]]] = defaultdict(list)
    for table in tables:
        for file, own in table.items():
            annotated[file] += map(labelled, own)
    for review in reviews:
        for file, own in review.items():
            decided[file].append([*map(labelled, own)])
    notes = [spelling_note(spellings)] if spellings else []
    annotated = {file: on_channel(own, channel) for file, own in annotated.items()}
    notes += _channel_notes(marks, sum(map(len, annotated.values())), channel)

    events, background, repeats = {}, Counter[str](), 0
    added = removed = 0
    for file in annotated.keys() | decided.keys():
        marked = corrected(first := annotated.get(file, []), decided[file])
        before, after = ({each for each in own if each.status == "present"} for own in (first, marked))
        added, removed = added + len(after - before), removed + len(before - after)
        distinct = {(e.start, e.end, e.label, e.status, e.low or 0.0, e.high or 0.0): e for e in marked}
        repeats += len(marked) - len(distinct)
        background.update(event.label for event in marked if is_background(event.label))
        events[file] = tuple(distinct[key] for key in sorted(distinct) if not is_background(distinct[key].label))

    if reviews and tables:
        notes.append(f"The decisions added {counted(added, 'event')} and removed {removed:,} that the tables marked.")
    if not has_labels and any(events.values()):
        notes.append(f'The events have no labels, so they are one class, "{ONLY_CLASS}".')
    if unknown := sum(event.status == "unknown" for marked in events.values() for event in marked):
        notes.append(f"Ignored, as neither event nor background: {counted(unknown, 'mark')}, unknown or with no label.")
    if background:
        notes.append(f"Taken as background: {counted(background.total(), 'mark')} of {some(sorted(background))}.")
    if repeats:
        notes.append(f"Left out {counted(repeats, 'repeated event')}.")
    return events, notes


def _channel_notes(marks: Sequence[Event], kept: int, channel: int | None) -> list[str]:
    if kept == len(marks):
        return []
    if channel is None:
        return [f"A call that is marked on several channels is one event, so {len(marks):,} marks make {kept:,}."]
    if not kept:
        others = some(sorted({str(event.channel) for event in marks}))
        raise InputError(
            f"`channel` is {channel}, but every mark is on channel {others}. We count from 0, where Raven counts from "
            "1. Choose a channel that is marked, or delete the tables' Channel column if their marks hold for all."
        )
    return [f"Left out {counted(len(marks) - kept, 'mark')} on other channels than {channel} (Raven's {channel + 1})."]
