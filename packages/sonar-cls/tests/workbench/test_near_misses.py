"""What the workbench makes of marks that lie near a model's threshold, or near a search's hit."""

from types import SimpleNamespace

import numpy as np
import pytest
from sonar_cls import Event
from sonar_cls.workbench import queues
from sonar_cls.workbench.finds import FIND, Finds, doubt_order
from sonar_cls.workbench.near_misses import near_miss_notes


def bench_with(marks, is_heard=False, **parts):
    return SimpleNamespace(marks=SimpleNamespace(events=lambda _: marks, is_heard=lambda *_: is_heard), **parts)


@pytest.mark.parametrize(
    ("calls", "others", "is_heard", "said"),
    [
        (0, 0, False, "This model may be missing many calls that you would label song"),
        (2, 0, False, "This model may be missing many calls that you would label song"),
        (5, 1, False, "This model is missing calls that you would label song"),
        (3, 4, False, ""),
        (3, 0, True, ""),
    ],
)
def test_verdicts_just_below_the_threshold_say_whether_calls_are_being_missed(calls, others, is_heard, said):
    faint = [{"recording": 1, "start": 2 * index} for index in range(12)]
    finds = SimpleNamespace(just_below={"song": faint}, event=lambda e: Event(e["start"], e["start"] + 1, "song"))
    statuses = ["present"] * calls + ["absent"] * others
    marks = [Event(2 * index, 2 * index + 1, "song", status=status) for index, status in enumerate(statuses)]
    notes = list(near_miss_notes(bench_with(marks, is_heard, finds=finds)))
    assert [note[: len(said)] for note in notes] == [said] * bool(said)


def test_a_hit_that_is_partly_on_a_boxed_call_is_not_offered_as_another_call():
    hits = [(1, Event(0.94, 1.19, "song")), (1, Event(1.4, 1.65, "song"))]
    recording = SimpleNamespace(error="", title="a.wav", time_at=lambda _: "")
    bench = bench_with([Event(1.11, 1.34, "song")], hits=lambda *_: hits, recordings={1: recording})
    assert [card["start"] for card in queues.cards_of(bench, "like", queues.Asked("", "", "A", 1, 24))] == [1.4]


def test_a_page_of_the_doubtful_spans_both_sides_of_the_threshold_and_the_sure_come_last():
    margins = np.r_[np.random.default_rng(0).uniform(-2.5, 2, 2000), -6, 9, 3]
    ordered = margins[doubt_order(margins)]
    assert np.histogram(ordered[:24], np.linspace(-2.5, 2, 7))[0].tolist() == [4] * 6
    assert ordered[-3:].tolist() == [3, -6, 9]
    assert sorted(ordered) == sorted(margins)


def test_the_near_misses_are_a_classs_own_finds_a_little_below_its_threshold():
    scores = [(0, 0.6), (0, 0.45), (0, 0.25), (0, 0.15), (1, 0.45), (1, 0.7)]
    finds = SimpleNamespace(
        classes=["song", "call"],
        decisions=SimpleNamespace(shapes=["song", "call"], thresholds={"song": 0.5, "call": 0.8}),
        by_doubt=np.array([(1, 0, 1, *each) for each in scores], FIND),
    )
    below = Finds.just_below.func(finds)
    assert {label: own["score"].tolist() for label, own in below.items()} == {"song": [0.45, 0.25], "call": [0.7]}
