import io
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor
from sonar_cls import Event, Survey
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import EventShape
from sonar_cls.pages.presence_chart import _PALE, presence_chart
from sonar_cls.results.findings import Findings

DECISIONS = Decisions(2, 0.5, {"call": EventShape(1, 1, None, None)})
NOON = datetime(2024, 5, 1, 12)


def recording(clock, seconds, spans=(), recorder="", **known):
    found = Findings(Path(f"{clock:%H%M}.wav"), clock, recorder, seconds, **{"live": np.array([[0, seconds]])} | known)
    found.keep([Event(*span, "call", score=0.9) for span in spans], DECISIONS)
    return found


def survey_of(*recordings):
    return Survey(recordings, DECISIONS, {"call": 0.5})


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_a_gap_has_no_row_and_a_quiet_hour_has_a_zero():
    late = recording(NOON + timedelta(hours=11.75), 1800, [(10, 11), (890, 930), (1000, 1001)])
    survey = survey_of(late, recording(NOON, 360))
    assert cells(survey.hours(), "hour", "events", "present_seconds", "recorded_hours", "events_per_hour") == [
        ("2024-05-01T12:00:00", 0, 0, 0.1, 0),
        ("2024-05-01T23:00:00", 2, 11, 0.25, 8),
        ("2024-05-02T00:00:00", 1, 31, 0.25, 4),
    ]
    assert cells(survey.days(), "day", "events", "hours_with_events", "recorded_hours") == [
        ("2024-05-01", 2, 1, 0.35),
        ("2024-05-02", 1, 1, 0.25),
    ]
    assert "2024-05-01 23:00 (2)" in survey.as_text()


def test_time_that_two_files_share_is_counted_once_in_every_figure():
    first, second = recording(NOON, 1200, [(700, 701)]), recording(NOON + timedelta(minutes=10), 1200, [(100, 101)])
    survey = survey_of(first, second, recording(NOON, 60, [(5, 6)], "other"))
    assert cells(survey.hours(), "recorder", "events", "recorded_hours") == [("", 1, 0.5), ("other", 1, 0.016667)]
    assert len(survey) == sum(row["events"] for row in survey.files()) == 2


def test_a_call_that_only_one_of_two_overlapping_files_has_is_not_lost():
    survey = survey_of(recording(NOON, 600, [(70, 71)]), recording(NOON, 600, [(70, 71), (300, 301)]))
    assert cells(survey, "start") == [(70,), (300,)]


@pytest.mark.parametrize(
    ("after", "start", "rows"),
    [(60, 0.5, [(58.5, 61.5)]), (60, 5, [(58.5, 59.5), (5, 6)]), (120, 0.5, [(58.5, 59.5), (0.5, 1.5)])],
)
def test_a_call_over_the_join_of_consecutive_files_is_one_event(after, start, rows):
    later = recording(NOON + timedelta(seconds=after), 60, [(start, start + 1)])
    survey = survey_of(recording(NOON, 60, [(58.5, 59.5)]), later)
    assert cells(survey, "start", "end") == rows
    assert cells(survey.days(), "events") == [(len(rows),)]


def test_a_passage_through_several_files_is_one_event_and_present_all_that_time():
    files = [(0, (1000, 1800)), (30, (0, 1800)), (60, (0, 100))]
    survey = survey_of(*(recording(NOON + timedelta(minutes=at), 1800, [span]) for at, span in files))
    assert cells(survey, "start", "end") == [(1000, 3700)]
    assert cells(survey.hours(), "events", "present_seconds") == [(1, 2600), (0, 100)]


def test_a_file_too_slow_for_a_class_is_no_effort_for_that_class_alone():
    decisions = Decisions(2, 0.5, {"call": EventShape(1, 1, 100, 200), "whistle": EventShape(1, 1, 5000, 9000)})
    files = [recording(NOON, 1800, out_of_band=(1,)), recording(NOON + timedelta(hours=1), 900)]
    survey = Survey(files, decisions, {"call": 0.5, "whistle": 0.5})
    assert cells(survey.hours(), "label", "recorded_hours") == [("call", 0.5), ("call", 0.25), ("whistle", 0.25)]
    assert cells(survey.days(), "label", "recorded_hours") == [("call", 0.75), ("whistle", 0.25)]


def test_a_file_that_runs_a_moment_past_the_hour_adds_no_hour():
    assert cells(survey_of(recording(NOON, 3600.2, [(3600.1, 3600.2)])).hours(), "events", "recorded_hours") == [(1, 1)]


def test_a_zone_is_kept_where_it_is_stated_and_never_lent_to_other_files():
    survey = survey_of(recording(NOON.replace(tzinfo=UTC), 60, [(1.5, 2)]), recording(NOON, 60, [(1.5, 2)]))
    assert cells(survey, "clock_time") == [("2024-05-01T12:00:01.500+00:00",), ("2024-05-01T12:00:01.500",)]
    assert cells(survey.hours(), "recorder", "events") == [("(UTC)", 1), ("(no zone)", 1)]


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 200)), min_size=1, max_size=6))
def test_recorded_hours_are_the_minutes_that_any_file_covers(files):
    each_minute = lambda minutes: [(60 * minute + 9, 60 * minute + 10) for minute in range(minutes)]  # noqa: E731
    survey = survey_of(*(recording(NOON + timedelta(minutes=at), 60 * n, each_minute(n)) for at, n in files))
    minutes = len({minute for at, n in files for minute in range(at, at + n)})
    assert sum(row["events"] for row in survey.days()) == minutes
    assert sum(row["recorded_hours"] for row in survey.hours()) == pytest.approx(minutes / 60, abs=1e-4)
    assert {row["events_per_hour"] for row in survey.hours()} == {60}


@pytest.mark.parametrize("days", [1, 9])
def test_the_chart_does_not_draw_an_hour_as_silent_while_a_vessel_is_still_passing(days):
    def pale_pixels(end):
        survey = survey_of(recording(NOON, 5 * 3600, [(100, end)]), recording(NOON + timedelta(days), 60))
        pixels = np.array(Image.open(io.BytesIO(presence_chart(survey._presences, ["call"]))).convert("RGB"))
        return (pixels[: -len(pixels) // 5] == ImageColor.getrgb(_PALE)).all(axis=2).sum()

    assert pale_pixels(3600) < 50 < 500 < pale_pixels(4 * 3600)


def test_the_chart_takes_one_hour_and_a_clock_that_was_reset():
    reset = [recording(datetime(1970, 1, 1), 60, [(1, 2)], "$x$"), recording(NOON, 60, [], "$x$")]
    survey = survey_of(*reset, recording(NOON, 60))
    assert presence_chart(survey._presences, ["call"]).startswith(b"\x89PNG")
