import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import write_tone
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import Classifier, Detector, detect, evaluate, predict, search, train
from sonar_cls.models.silence import mended

RATE = 2000
DEATHS = {
    "zeros": np.zeros,
    "stuck": lambda count: np.full(count, 0.25),
    "flicker": lambda count: np.random.default_rng(0).integers(-1, 2, count) / 2**15,
}


@pytest.fixture(scope="module")
def detector(detector_run):
    return Detector(detector_run)


@pytest.fixture
def minute(calls):
    return soundfile.read(min(calls.glob("*.wav")))[0]


@pytest.mark.parametrize("dead", DEATHS.values(), ids=DEATHS)
def test_a_hydrophone_that_dies_has_its_calls_and_its_minute_of_effort(detector_run, detector, minute, dead, tmp_path):
    soundfile.write(tmp_path / "A_20240601_055830.wav", np.r_[minute, dead(180 * RATE)], RATE)
    soundfile.write(tmp_path / "A_20240602_050000.wav", dead(20 * RATE), RATE)
    survey, calls = detect(detector_run, tmp_path), detector.detect(minute, sample_rate=RATE)
    assert [row["start"] for row in survey] == pytest.approx([each.start for each in calls], abs=0.1)
    assert {(row["hour"], round(60 * row["recorded_hours"], 2)) for row in survey.hours()} == {
        ("2024-06-01T05:00:00", 1)
    }
    assert [(row["events"], row["notes"]) for row in survey.files()] == [
        (len(calls), "It has no signal for 3.0 min, first at 60.0 s."),
        (None, "It has no signal."),
    ]
    assert "A_20240602_050000.wav" in survey.warnings[0]


def test_dropouts_and_stubs_of_background_are_no_calls(detector, minute):
    calls = detector.detect(minute, sample_rate=RATE)
    gaps = np.diff([0, *(time for each in calls for time in (each.start, each.end)), 60])[::2]
    start = [0, *(each.end for each in calls)][gaps.argmax()] + 1
    background = minute[round(start * RATE) : round((start + gaps.max() - 2) * RATE)]
    assert not detector.detect(background, sample_rate=RATE)
    for seconds in (0.05, 0.3, 1, 3):
        broken = np.insert(background, len(background) // 2, np.zeros(round(seconds * RATE)))
        assert not detector.detect(broken, sample_rate=RATE)
        assert not detector.detect(background[: round(seconds * RATE)], sample_rate=RATE)


def test_silence_has_no_class_in_any_output(run, tmp_path):
    tone = soundfile.read(write_tone(tmp_path / "a" / "dies.wav", 300, 2.5))[0]
    soundfile.write(tmp_path / "a" / "dies.wav", np.r_[tone, np.zeros(40000)], 16000)
    soundfile.write(tmp_path / "a" / "none.wav", np.zeros(32000), 16000)
    write_tone(tmp_path / "a" / "stub.wav", 300, 0.1)
    result = predict(run, tmp_path / "a", tmp_path / "p.csv", audacity=True, spectrogram=True)
    assert [each.verdict for each in result.timelines] == ["low", "no signal", "no signal"]
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert [row["predicted"] for row in rows[:5]] == ["low"] * 3 + ["no signal"] * 2
    assert {row["p_low"] for row in rows[3:]} == {""}
    assert (tmp_path / "p_annotations" / "dies.labels.txt").read_text() == "0.000000\t3.000000\tlow\n"
    assert np.isnan(Classifier(run).embed(np.zeros(16000), sample_rate=16000).vectors).all()


def test_a_run_that_learnt_from_padded_clips_hears_them_as_it_did_then(tones, quick, tmp_path):
    for path in shutil.copytree(tones, tmp_path / "padded").rglob("*.wav"):
        soundfile.write(path, np.r_[soundfile.read(path)[0][:2400], np.zeros(13600)], 16000)
    metrics = train(tmp_path / "padded", tmp_path / "run", replace(quick, epochs=1))
    again = evaluate(tmp_path / "run", tmp_path / "padded")["test"]
    assert again["items"] == metrics["test"]["items"]
    assert again["calibration_error"] == pytest.approx(metrics["test"]["calibration_error"], abs=1e-4)


def test_dead_time_adds_no_hours_to_an_evaluation_and_no_hits_to_a_search(detector_run, calls, minute, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.r_[minute[:-1], np.zeros(60 * RATE)], RATE)
    assert evaluate(detector_run, tmp_path, all_heard=True)["test"]["hours"] == pytest.approx(1 / 60, abs=1e-5)
    hits = search(tmp_path / "a.wav", max(calls.glob("*.txt")), top=1000, backbone="none")
    assert 50 < max(hit.end for hit in hits) <= 60


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.integers(0, 1000), min_size=2, max_size=6, unique=True))
def test_mending_keeps_the_sound_in_place_and_fills_gaps_only_with_it(edges):
    silent = np.sort(edges)[: len(edges) // 2 * 2].reshape(-1, 2)
    window, is_near = np.arange(1.0, 1001), np.zeros(1000, bool)
    for start, end in silent:
        window[start:end], is_near[max(0, start - 16) : end + 16] = 0, True
    filled = mended(window, silent)
    assert (filled[~is_near] == window[~is_near]).all()
    assert is_near.all() or set(filled) <= set(window[~is_near])
