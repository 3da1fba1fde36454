"""Whether a model's threshold cuts through the calls.

Held-back marks cannot show it, since they were found by their likeness to the rest: an early model detects them all,
and half of the calls. The sounds that score just below the threshold can.
"""

from collections.abc import Iterator

from sonar_cls.data.corpora.event import Event
from sonar_cls.wording import some
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.marks import said_of

_FEWEST = 3


def near_miss_notes(bench: Bench) -> Iterator[str]:
    finds, unjudged, missed = bench.finds, [], []
    for label, nearest in finds.just_below.items():
        said = [_is_call(bench, int(find["recording"]), finds.event(find)) for find in nearest]
        calls, others = said.count(True), said.count(False)
        if calls + others < _FEWEST <= len(said):
            unjudged.append(label)
        elif calls >= _FEWEST and calls > others:
            missed.append(label)
    if missed:
        yield (
            f"This model is missing calls that you would label {some(missed)}: you accepted most of the sounds that "
            "it just failed to detect. Learn again before you count."
        )
    if unjudged:
        yield (
            f"This model may be missing many calls that you would label {some(unjudged)}. To find out, judge the "
            "doubtful. If nearly all of them are calls, learn again."
        )


def _is_call(bench: Bench, recording: int, sound: Event) -> bool | None:
    """None if nobody has said."""
    if statuses := said_of(sound, bench.marks.events(recording)):
        return True if "present" in statuses else False if "absent" in statuses else None
    return False if bench.marks.is_heard(recording, sound) else None
