"""What the cards of a review page show."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods import InputError
from tqdm import tqdm

from sonar_cls.data.annotations.synthetic_calls import MARKER
from sonar_cls.data.corpora import simulated
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.pages.review_finds import Find
from sonar_cls.pages.views import View, clock, moment, passage_view, time_at, view_of
from sonar_cls.wording import counted, some


def contents(finds: Sequence[Find]) -> list[str]:
    files = {Path(find.path or "") for find in finds}
    markers = {
        marker for file in files for marker in (file.parent / MARKER, file.parent.parent.parent / simulated.MARKER)
    }
    synthetic = ["The audio is synthetic."] * any(map(Path.is_file, markers))
    passages = ["Each card is at its passage's closest approach, or its middle if that is not known."]
    passages *= any(find.closest is not None for find in finds)
    return [
        f"The page has {counted(len(finds), 'card')} from {counted(len(files), 'recording')}.",
        *passages,
        *synthetic,
    ]


def views_of(finds: Sequence[Find], channel: int | None, progress: bool) -> tuple[list[Find], list[View], list[str]]:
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


def card_of(find: Find, view: View, sizes: Mapping[str, int]) -> dict[str, Any]:
    """As `deck/card.js` takes it. `sizes` are of the classes, if cards are to show their rank."""
    file, seconds = find.path or "", find.start if find.closest is None else find.closest
    decision, label = find.verdict or ("", find.label)
    notes = {
        "This is one of your own examples.": find.is_example,
        "Only its start is shown.": view.is_cut,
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
