import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import sonar_cls
import soundfile
from conftest import write_tone
from petl_methods.experiment.files import write_table
from sonar_cls import Classifier, InputError
from sonar_cls.cli import main

RATE = 16000


def rows_of(path, delimiter=","):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


def noise(seconds, level=0.002):
    return np.random.default_rng(5).normal(0, level, seconds * RATE)


@pytest.fixture(scope="module")
def frozen(tones, quick, whisper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    sonar_cls.train(tones, folder, replace(quick, method="linear", backbone=whisper, front_end=None, bands=128))
    return folder


@pytest.mark.parametrize("kind", ["run", "frozen"])
def test_tuned_or_frozen_it_answers_a_class_unknown_or_no_signal(kind, request, tmp_path):
    known, other = (soundfile.read(write_tone(tmp_path / "a.wav", tone, 2, seed=9))[0] for tone in (306, 640))
    samples = np.r_[known, other, noise(2, 0.1), np.zeros(2 * RATE)]
    timeline = Classifier(run := request.getfixturevalue(kind)).predict(samples, sample_rate=RATE)
    assert timeline.labels == ["low"] * 2 + ["unknown"] * 4 + ["no signal"] * 2
    assert set(timeline.best_guesses[:6]) <= set(timeline.classes)
    assert (timeline.verdict, timeline.best_guess) == ("unknown", "low")
    assert json.loads((run / "metrics.json").read_text())["unknown"]["expected"] == 0.05


def test_a_recorders_gain_makes_nothing_unknown(frozen, tones):
    samples, classifier = soundfile.read(tones / "low" / "2.wav")[0], Classifier(frozen)
    loud, quiet = (classifier.predict(gain * samples, sample_rate=RATE) for gain in (1, 0.01))
    np.testing.assert_allclose(quiet.unfamiliarity, loud.unfamiliarity, atol=0.02)
    np.testing.assert_allclose(loud.levels - quiet.levels, 40, atol=0.01)


def test_a_passage_over_two_files_and_midnight_is_one_row_with_clock_times(frozen, tmp_path, capsys):
    vessel = soundfile.read(write_tone(tmp_path / "a.wav", 1224, 21, seed=9))[0]
    vessel *= np.repeat(10 ** (-np.abs(np.arange(21) - 14) / 20), RATE)
    (folder := tmp_path / "sea").mkdir()
    for name, part in zip(
        ("20240301_235930", "20240302_000000"), np.split(np.r_[noise(20), vessel, noise(19)], 2), strict=True
    ):
        soundfile.write(folder / f"pier_{name}.wav", part, RATE, "FLOAT")
    main(["predict", str(frozen), str(folder), "--out", str(tmp_path / "p.csv"), "--raven"])
    printed = capsys.readouterr()
    assert printed.out.startswith("Found 1 passage in 1.0 min of audio: 1 middle. 65% of the sound is unknown.")
    assert "Most of the sound is unlike the training audio (65% at pier)" in printed.err
    assert "235930.wav: middle from 20 to 30 s\n" in printed.out  # As a whole, each file is unknown.
    assert "000000.wav: middle from 0 to 11 s\n" in printed.out
    (row,) = rows_of(tmp_path / "p_passages.csv")
    assert row["path"].endswith("000000.wav")
    assert [float(row[name]) for name in ("start", "end", "seconds")] == [0, 11, 21]
    assert (row["clock_time"], row["end_time"]) == ("2024-03-01T23:59:50.000", "2024-03-02T00:00:11.000")
    assert abs(float(row["closest_approach"]) - 4.5) <= 1
    hours = [each for each in rows_of(tmp_path / "p_hours.csv") if each["label"] == "middle"]
    assert [(each["events"], float(each["present_seconds"])) for each in hours] == [("1", 10), ("0", 11)]
    tables = sorted((tmp_path / "p_annotations").iterdir())
    parts = [(float(each["Begin Time (s)"]), float(each["End Time (s)"])) for t in tables for each in rows_of(t, "\t")]
    assert parts == [(20, 30), (0, 11)]

    write_table(verdicts := tmp_path / "verdicts.csv", [*row, "decision"], [[*row.values(), "accepted"]])
    counts = sonar_cls.count(tmp_path / "p_passages.csv", verdicts, out=tmp_path / "counts.csv")
    days = {each["day"]: each["estimate"] for each in counts if (each["recorder"], each["label"]) == ("pier", "middle")}
    assert days == {"2024-03-01": 1, "2024-03-02": 0, "all": 1}
    assert {each["presence"] for each in counts if each["label"] == "middle"} == {"confirmed"}
    by_day = [each for each in rows_of(tmp_path / "p_days.csv") if each["label"] == "middle"]
    assert [(each["events"], each["hours_with_events"]) for each in by_day] == [("1", "1"), ("0", "1")]
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert f"The run in the folder {frozen.name} (weights" in page
    assert "had not learnt from pier" in page


def test_a_run_without_the_figures_says_that_it_cannot_answer_unknown(frozen, tmp_path, caplog):
    old = shutil.copytree(frozen, tmp_path / "old")
    (old / "familiarity.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match="missing or damaged"):
        Classifier(old)
    metrics = json.loads((old / "metrics.json").read_text())
    (old / "metrics.json").write_text(json.dumps({name: each for name, each in metrics.items() if name != "unknown"}))
    timeline = Classifier(old).predict(noise(2), sample_rate=RATE)
    assert timeline.labels == timeline.best_guesses
    assert 'cannot answer "unknown"' in caplog.text
