import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import Classifier, Detector, Event, InputError, SplitSettings, train
from sonar_cls.data.annotations.synthetic_calls import SAMPLE_RATE, call, simulate_calls
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import EventShape, find_events
from sonar_cls.results.window_precision import window_targets

NAN = float("nan")


def metrics_of(run):
    return json.loads((run / "metrics.json").read_bytes())


@pytest.fixture(scope="module")
def detector_run(calls, detecting, tmp_path_factory):
    """On the spectrogram itself, which tells these calls apart better than a backbone of random weights does."""
    train(calls, folder := tmp_path_factory.mktemp("spectrogram"), replace(detecting, backbone="none"))
    return folder


def test_days_are_kept_whole_and_the_rate_comes_from_the_events(detector_run):
    metrics, chosen = metrics_of(detector_run), Detector(detector_run).settings
    assert (metrics["synthetic"], metrics["split"]["kind"], metrics["classes"]) == (True, "day", ["upsweep", "warble"])
    assert (chosen.sample_rate, chosen.readout) == (2000, "centres")
    assert metrics["test"]["events"] == 6
    assert any("from only 1 independent source," in each for each in metrics["caveats"])
    assert metrics["test"]["average_precision"] > 0.9


def test_two_overlapping_species_are_both_found_in_their_places(detector_run, calls, tmp_path):
    samples = 0.03 * np.random.default_rng(0).standard_normal(20 * SAMPLE_RATE)
    for label, start, seconds in (("upsweep", 9.5, 1.0), ("warble", 9.7, 0.8)):
        samples[round(start * SAMPLE_RATE) :][: round(seconds * SAMPLE_RATE)] += 0.3 * call(label, seconds)
    soundfile.write(tmp_path / "both.wav", samples, SAMPLE_RATE)
    events = Detector(detector_run).detect(tmp_path / "both.wav")
    assert sorted(event.label for event in events) == ["upsweep", "warble"]
    assert all(abs((event.start + event.end) / 2 - 10) < 0.5 for event in events)
    np.testing.assert_allclose(sorted((e.low, e.high) for e in events), [(90, 220), (450, 650)], atol=25)


def test_the_detector_finds_what_the_run_was_tested_with(detector_run):
    with (detector_run / "test_events.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["score"] and float(row["score"]) > 0.01]
    events = Detector(detector_run).detect(rows[0]["path"], threshold=0.01)
    tested = sorted((row["label"], float(row["start"]), float(row["score"])) for row in rows)
    found = sorted((event.label, event.start, event.score) for event in events)
    np.testing.assert_allclose([each[1:] for each in found], [each[1:] for each in tested], atol=2e-3)


def test_each_kind_of_run_names_what_to_use_with_it(detector_run, run):
    with pytest.raises(InputError, match="is a detector"):
        Classifier(detector_run)
    with pytest.raises(InputError, match="is a classifier"):
        Detector(run)


@pytest.mark.parametrize("method", ["auto", "lora", "hpt"])
def test_one_recording_is_enough_and_no_test_score_is_claimed(detecting, tmp_path, method):
    data = simulate_calls(tmp_path / "data", days=1, seconds=180, loudness=8)
    chosen = replace(detecting, method=method, epochs=1, sample_rate=2000, budget_minutes=0.0005)
    metrics = train(data, tmp_path / "run", chosen)
    assert metrics["test"] is None
    assert any("No audio was set aside for a test" in note for note in metrics["notes"])
    assert any("stretches of time" in note for note in metrics["notes"])
    assert metrics["validation"]["events"] == 18 if method == "auto" else metrics["validation"]["events"] < 9
    assert metrics["validation"]["average_precision"] > 0.8


def test_every_day_is_tested_once_over_the_folds(calls, detecting, tmp_path):
    tested = []
    for fold in range(3):
        train(calls, tmp_path / str(fold), replace(detecting, split=SplitSettings(folds=3, fold=fold)))
        with (tmp_path / str(fold) / "split.csv").open(newline="") as file:
            tested += [row["name"] for row in csv.DictReader(file) if row["split"] == "test"]
    assert sorted(tested) == sorted(path.name for path in calls.glob("*.wav"))


def test_corrected_annotations_keep_the_test_days(calls, detecting, tmp_path):
    def parts():
        with (tmp_path / "run" / "split.csv").open(newline="") as file:
            return {row["name"]: row["split"] for row in csv.DictReader(file)}

    data = shutil.copytree(calls, tmp_path / "data")
    train(data, tmp_path / "run", detecting)
    before = parts()
    simulate_calls(data, days=9, seconds=60, loudness=8)
    train(data, tmp_path / "run", detecting, overwrite=True)
    assert len(parts()) == 9
    assert before.items() <= parts().items()


@pytest.mark.parametrize(
    ("event", "is_reviewed", "expected"),
    [
        (Event(2.9, 3.5, "a"), True, [[0, 0], [NAN, 0], [1, 0], [1, 0], [0, 0]]),
        (Event(1.6, 9.0, "b"), True, [[0, NAN], [0, 1], [0, 1], [0, 1], [0, 1]]),
        (Event(2.5, 2.5, "a"), True, [[0, 0], [1, 0], [1, 0], [0, 0], [0, 0]]),
        (Event(4.5, 4.6, "", status="unknown"), True, [[0, 0], [0, 0], [0, 0], [NAN, NAN], [NAN, NAN]]),
        (Event(0.2, 0.8, "a", status="absent"), False, [[0, NAN], *[[NAN, NAN]] * 4]),
        (Event(0.2, 0.8, "b"), False, [[NAN, 1], *[[NAN, NAN]] * 4]),
    ],
)
def test_a_window_holds_an_event_lacks_it_or_is_left_out(event, is_reviewed, expected):
    entry = Entry("a.wav", "a.wav", "", "a.wav", None, events=(event,), is_reviewed=is_reviewed)
    np.testing.assert_array_equal(window_targets(entry, ["a", "b"], np.arange(5.0), 2.0), expected)


def ideal_events(spans, shape, seconds=120.0):
    """What is found by a model that is right about every window."""
    starts, events = np.arange(0, seconds - 1.9, 0.5), tuple(Event(*span, "a") for span in spans)
    targets = window_targets(Entry("", "", "", "", None, events=events), ["a"], starts, 2.0)[:, 0]
    logits = np.nan_to_num(12 * targets - 6, nan=-2)
    found = find_events("a", shape, logits, starts, 2.0, 0.5, seconds)
    return sorted((event.start, event.end) for event in found if event.score > 0.5)


def test_a_long_event_is_one_event_with_about_its_own_ends():
    found = ideal_events([(10, 50), (60, 75), (100, 120)], EventShape(20, 40, None, None))
    np.testing.assert_allclose(found, [(10, 50), (60, 75), (100, 120)], atol=1)


def test_calls_in_a_bout_are_counted_one_by_one():
    spans = [(start, start + 1) for start in (10.2, 13.9, 17.5, 60.0)]
    np.testing.assert_allclose(ideal_events(spans, EventShape(1, 1.2, None, None)), spans, atol=0.3)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.floats(-40, 40), min_size=1, max_size=60), st.sampled_from([0.0, 0.4, 30.0]))
def test_events_lie_inside_the_audio_whatever_the_scores(logits, seconds):
    starts, end = 0.5 * np.arange(len(logits)), 0.5 * len(logits) + 1.7
    found = list(find_events("a", EventShape(seconds, seconds, None, None), np.array(logits), starts, 2.0, 0.5, end))
    assert all(0 <= event.start < event.end <= end and 0 < event.score <= 1 for event in found)
    assert found or min(logits) < 0


def test_a_rate_of_false_alarms_admits_as_many_as_validation_had_at_that_rate():
    decisions = Decisions(2, 0.5, {}, {}, {"a": [0.9, 0.7, 0.4, 0.2]}, hours=2.0)
    admitted = {
        rate: sum(score >= decisions.thresholds_for(rate)["a"] for score in decisions.false_alarms["a"])
        for rate in (0, 0.9, 1, 50)
    }
    assert admitted == {0: 0, 0.9: 1, 1: 2, 50: 4}
