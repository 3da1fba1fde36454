"""How two models fare, by recorder and day, on the marks that neither learnt from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sonar_cls.data.annotations.same_sounds import same_sounds
from sonar_cls.data.corpora.event import Event
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.finds import Finds
from sonar_cls.workbench.lessons import learnt_by

_CHANGES_SHOWN = 60


def compared(bench: Bench, models: Sequence[int]) -> dict[str, Any]:
    """`found` and `false` have a count for each of the one or two `models`. `changes` are where the two differ."""
    learnt = [learnt_by(bench.project, model)[0] for model in models]
    finds, changes = [bench.finds_of(model) for model in models], []
    days: dict[tuple[str, str], Counter[object]] = defaultdict(Counter)
    for id_ in (id_ for id_ in bench.marks.marked() if all(id_ in each.searched for each in finds)):
        recording, taught = bench.recordings[id_], [event for each in learnt for event in each.get(id_, ())]
        known = [event for event in bench.marks.events(id_) if event.status != "unknown"]
        known = [event for event in known if all(event.label in each.classes for each in finds)]
        fresh = [event for event, same in same_sounds(known, taught) if not same]
        answers = zip(*(_are_found(fresh, each, id_) for each in finds), strict=True) if fresh else ()
        for event, found in zip(fresh, answers, strict=True):
            day = days[recording.recorder, recording.time_at(event.start)[:10]]
            day.update([event.status, *((event.status, index) for index in range(len(models)) if found[index])])
            if found[0] != found[-1]:
                is_call = event.status == "present"
                place = {"recording": id_, "name": recording.title, "start": event.start, "end": event.end}
                changes.append(place | {"label": event.label, "is_call": is_call, "is_better": found[-1] == is_call})

    def row(counts: Counter[object]) -> dict[str, Any]:
        found, false = ([counts[status, index] for index in range(len(models))] for status in ("present", "absent"))
        return {"calls": counts["present"], "found": found, "rejected": counts["absent"], "false": false}

    return {
        "total": row(sum(days.values(), Counter())),
        "days": [{"recorder": recorder, "day": day} | row(days[recorder, day]) for recorder, day in sorted(days)],
        "changes": sorted(changes, key=lambda each: bool(each["is_better"]))[:_CHANGES_SHOWN],
        "changed": len(changes),
    }


def _are_found(events: Sequence[Event], finds: Finds, recording: int) -> Iterator[bool]:
    detections = [*map(finds.event, finds.found_in(recording))]
    pairs = same_sounds(events, detections)
    return (any(detections[index].label == event.label for index in same) for event, same in pairs)
