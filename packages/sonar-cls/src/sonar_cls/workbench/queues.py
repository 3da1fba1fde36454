"""What to judge next. A new queue is one function, and one line here and in the page's review.js."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.pages.views import moment
from sonar_cls.results.counts.best_finds import best_finds
from sonar_cls.results.counts.sampling import sample_order
from sonar_cls.results.counts.verdicts import UNJUDGED
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.marks import said_of

CARDS = 24
Card = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    """`confirm` is how many accepted calls confirm a day. `label` and `like` are as `Bench.find_like` has them."""

    label: str
    like: str
    reviewer: str
    confirm: int
    size: int


def cards_of(bench: Bench, queue: str, asked: Asked) -> list[Card]:
    if queue in ("doubtful", "daily", "sample") and not bench.model:
        return []
    cards = (card for card in QUEUES[queue](bench, asked) if asked.label in ("", card["label"]))
    return list(islice(cards, asked.size))


def _card(bench: Bench, id_: int, event: Event) -> Card:
    recording = bench.recordings[id_]
    where = {"name": recording.title, "moment": moment(event.start)}
    clock = recording.time_at(event.start)[:19].replace("T", " ")
    sound = {name: getattr(event, name) for name in ("start", "end", "low", "high", "label", "score")}
    return {"recording": id_, "original": event.label, "decision": "", "clock": clock} | where | sound


def _new(bench: Bench, finds: Iterator[tuple[int, Event]]) -> Iterator[Card]:
    """Those of which nothing is known yet, and that can be listened to."""
    for id_, event in finds:
        is_known = bench.marks.is_heard(id_, event) or said_of(event, bench.marks.events(id_))
        if not (bench.recordings[id_].error or is_known):
            yield _card(bench, id_, event)


def _like(bench: Bench, asked: Asked) -> Iterator[Card]:
    by_class = defaultdict(list)
    for id_, hit in bench.hits(asked.label, asked.like) or ():
        # A hit's ends are rough. One that touches a marked call is that call again, and would be learnt twice.
        calls = (each for each in bench.marks.events(id_) if (each.label, each.status) == (hit.label, "present"))
        if not any(each.start < hit.end and hit.start < each.end for each in calls):
            by_class[hit.label].append((id_, hit))
    # Classes take turns, or the one that is easiest to find would get every verdict.
    return filter(None, chain.from_iterable(zip_longest(*(_new(bench, iter(own)) for own in by_class.values()))))


def _doubtful(bench: Bench, asked: Asked) -> Iterator[Card]:
    finds = bench.finds
    own = finds.by_doubt[_of_class(bench, finds.by_doubt, asked)] if asked.label else finds.by_doubt
    return _new(bench, ((int(find["recording"]), finds.event(find)) for find in own))


def _of_class(bench: Bench, finds: np.ndarray, asked: Asked) -> np.ndarray:
    return np.array([asked.label in ("", label) for label in bench.finds.classes])[finds["label"]]


def _detected(bench: Bench, indices: np.ndarray, asked: Asked) -> Iterator[Card]:
    own = bench.finds.found[indices]
    return (_card(bench, int(find["recording"]), bench.finds.event(find)) for find in own[_of_class(bench, own, asked)])


def _daily(bench: Bench, asked: Asked) -> Iterator[Card]:
    return _detected(bench, best_finds(bench.judged(), "day", asked.confirm), asked)


def _sample(bench: Bench, asked: Asked) -> Iterator[Card]:
    judged = bench.judged()
    is_open = (judged.status == UNJUDGED) & _of_class(bench, bench.finds.found, asked)
    order = sample_order(judged.detections, int((~is_open).sum()) + asked.size)
    # A score would sway the reviewer.
    return (card | {"score": None} for card in _detected(bench, order[is_open[order]], asked))


def _judged(bench: Bench, asked: Asked) -> Iterator[Card]:
    marks = {mark for id_ in bench.marks.marked() for _, mark in bench.marks.decided(id_) if mark.kind == "verdict"}
    for mark in sorted((mark for mark in marks if mark.reviewer == asked.reviewer), key=lambda mark: -(mark.row or 0)):
        card = _card(bench, mark.recording, replace(mark.events()[0], label=mark.original_label or mark.label))
        said = {"label": mark.label, "decision": mark.verdict, "reviewer": mark.reviewer}
        yield card | said | {"key": mark.key, "row": mark.row}


QUEUES: dict[str, Callable[[Bench, Asked], Iterator[Card]]] = {
    "like": _like,
    "doubtful": _doubtful,
    "daily": _daily,
    "sample": _sample,
    "judged": _judged,
}
