import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, read_annotations, train
from sonar_cls.data.annotations.database import Mark, create
from sonar_cls.data.annotations.heard_stretches import divided
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.training.detection import excerpts
from sonar_cls.training.detection.learning import frozen_tokeniser, opened
from sonar_cls.training.detection.takes import takes_of

FIRST, SECOND = "SIM_20240501_060000.wav", "SIM_20240502_070000.wav"


def written(path, folder, *marks):
    create(path, {"folder": str(folder)}, {1: FIRST, 2: SECOND}, marks)
    return path


def verdict(key, start, word, label="a", **more):
    return Mark(key, 1, "verdict", start, start + 1, label, verdict=word, **more)


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ([Mark("k", 1, "box", 1, 2, "a"), Mark("k", 1, "box", 5, 6, "b")], [(5, "b", "present")]),
        ([Mark("k", 1, "box", 1, 2, "a"), Mark("k", 1, "box", 1, 2, "a", is_removed=True)], []),
        ([verdict("k", 1, "accepted"), verdict("later model", 1.2, "rejected")], [(1.2, "a", "absent")]),
        ([verdict("k", 1, "rejected"), Mark("box", 1, "box", 1.1, 2, "a")], [(1.1, "a", "present")]),
        ([Mark("box", 1, "box", 1.1, 2, "a"), verdict("k", 1, "accepted")], [(1.1, "a", "present")]),
        ([verdict("k", 1, "accepted", "b", original_label="a")], [(1, "b", "present"), (1, "a", "absent")]),
        ([verdict("k", 1, "unsure"), verdict("l", 1, "rejected", "b")], [(1, "a", "unknown"), (1, "b", "absent")]),
    ],
)
def test_each_sound_has_one_answer_for_each_class(tmp_path, marks, expected):
    events = read_annotations(written(tmp_path / "marks.sqlite", tmp_path, *marks))
    assert [(event.start, event.label, event.status) for event in events] == expected


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(path := written(tmp_path / "marks.sqlite", tmp_path))) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer version"):
        read_annotations(path)


def test_a_database_that_is_cut_short_gets_one_line(tmp_path):
    path = written(tmp_path / "marks.sqlite", tmp_path, verdict("k", 1, "accepted"))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="is damaged"):
        read_annotations(path)


def test_unmarked_time_is_background_only_where_it_was_heard_whole_even_after_a_move(calls, tmp_path):
    heard = [Mark("h", 1, "heard", 10, 20), Mark("i", 1, "heard", 18, 30), Mark("j", 2, "heard", 0, 60)]
    written(tmp_path / "project/marks.sqlite", tmp_path / "gone", Mark("k", 1, "box", 12, 13, "a"), *heard)
    shutil.copytree(calls, tmp_path / "audio", ignore=shutil.ignore_patterns("*.txt"))
    entries = read_recordings(tmp_path / "audio", annotations=tmp_path / "project").entries
    assert [(e.name, round(e.start), e.end and round(e.end), e.is_reviewed, e.labels) for e in entries] == [
        (FIRST, 0, 10, False, ()),
        (FIRST, 10, 30, True, ("a",)),
        (FIRST, 30, None, False, ()),
        (SECOND, 0, None, True, ()),
    ]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(heard=st.lists(st.tuples(st.integers(0, 59), st.integers(1, 60)).map(lambda e: (e[0], min(sum(e), 60)))))
def test_a_files_stretches_cover_it_and_share_its_tokens(calls, heard):
    entries = list(divided(Entry(str(calls / FIRST), FIRST, "", FIRST, None, events=(), is_reviewed=False), heard))
    for second in range(60):
        (own,) = [each for each in entries if each.span[0] <= second + 0.5 < each.span[1]]
        assert own.is_reviewed == any(start <= second < end for start, end in heard)
    assert {(clip.start, clip.end) for clip in excerpts.clips_of(entries)} == {(0, None)}


def test_of_much_unheard_audio_only_the_tokens_around_verdicts_are_held(calls, detecting, monkeypatch):
    manifest = read_recordings(calls)
    events = (Event(5, 6, "a"), Event(50, 51, "a", status="absent"))
    entries = [(replace(manifest.entries[0], events=events, is_reviewed=False), "")]
    chosen, backbones = opened(manifest, replace(detecting, sample_rate=16000))
    tokeniser = frozen_tokeniser(backbones, 1, chosen)
    (whole,) = takes_of(entries, tokeniser, chosen, False)[0]
    monkeypatch.setattr(excerpts, "_UNHEARD_TOKENS", 800)
    takes = takes_of(entries, tokeniser, chosen, False)[0]
    assert [(take.entry.start, take.end, take.entry.events) for take in takes] == [
        (1, 10, events[:1]),
        (46, 55, events[1:]),
    ]
    assert (takes[1].rows == whole.rows[46 * 50 : 55 * 50]).all()
    assert len(takes_of(entries, tokeniser, chosen, False, is_test=True)[0]) == 1


def test_false_alarms_are_timed_over_the_heard_stretches_alone(calls, detecting, tmp_path):
    marks = [Mark("h", 1, "heard", 0, 36), Mark("i", 2, "heard", 24, 60)]
    for recording, name in enumerate((FIRST, SECOND), 1):
        own = read_annotations(next(calls.glob(name.replace("wav", "*.txt"))))
        marks += [Mark(f"{name} {e}", recording, "box", e.start, e.end, e.label, e.low, e.high) for e in own]
    path = written(tmp_path / "marks.sqlite", calls, *marks)
    validation = train(calls, tmp_path / "run", replace(detecting, annotations=str(path)))["validation"]
    assert validation["hours"] == pytest.approx(72 / 3600, rel=0.01)
    assert validation["events"] == 12


def test_a_detector_that_learns_from_excerpts_validates_on_every_mark_at_its_own_time(
    calls, detecting, tmp_path, monkeypatch
):
    marks = [
        Mark(f"{name} {e}", recording, "box", e.start, e.end, e.label, e.low, e.high)
        for recording, name in enumerate((FIRST, SECOND), 1)
        for e in read_annotations(next(calls.glob(name.replace("wav", "*.txt"))))
        if e.label == "upsweep"
    ]
    monkeypatch.setattr(excerpts, "_UNHEARD_TOKENS", 400)
    monkeypatch.setattr(excerpts, "_LEAST_REACH_TOKENS", 1)
    path = written(tmp_path / "marks.sqlite", calls, *marks)
    metrics = train(calls, tmp_path / "run", replace(detecting, annotations=str(path)))
    assert metrics["split"]["segments"]["train"] < 500
    assert (metrics["validation"]["events"], metrics["validation"]["hits"]) == (6, 6)
