import shutil

import pytest
import soundfile
from counted_tables import verdict, written
from sonar_cls import InputError, count, detect, sample
from sonar_cls.results.counts.record import record_of


@pytest.fixture(autouse=True)
def _blank_charts(monkeypatch):
    monkeypatch.setattr("sonar_cls.pages.presence_chart.presence_chart", lambda *_: b"\x89PNG")
    monkeypatch.setattr("sonar_cls.pages.count_page.count_chart", lambda _: None)


@pytest.fixture(scope="module")
def audio(calls, tmp_path_factory):
    """Copies of the run's own recordings, and one from another recorder."""
    folder = tmp_path_factory.mktemp("audio")
    for path in sorted(calls.glob("*.wav"))[:3]:
        shutil.copy(path, folder)
    samples, rate = soundfile.read(path)
    soundfile.write(folder / "reef_20240701_060000.wav", samples[::-1], rate)
    return folder


def test_a_survey_names_its_new_recorders_and_promises_no_rate_there(detector_run, audio):
    survey = detect(detector_run, audio, false_alarms_per_hour=5)
    assert survey.new_recorders == ["reef"]
    assert "new to reef, so its rate of false alarms there is unknown, and may be far above 5" in survey.warnings[-1]
    assert len(detect(detector_run, audio / "reef_20240701_060000.wav", false_alarms_per_hour=5).warnings) == 1


def test_a_known_recorder_is_known_on_another_day_but_not_at_another_place(detector_run, calls, tmp_path):
    first = min(calls.glob("*.wav"))
    later = first.name.replace("2024", "2025")
    assert detect(detector_run, shutil.copy(first, tmp_path / later)).new_recorders == []
    for site in ("north", "south"):
        (tmp_path / "sites" / site).mkdir(parents=True)
        shutil.copy(first, tmp_path / "sites" / site / later)
    assert len(detect(detector_run, tmp_path / "sites").new_recorders) == 2


def test_a_samples_verdicts_give_each_site_the_threshold_that_detect_then_takes(detector_run, audio, calls, tmp_path):
    survey = detect(detector_run, audio, tmp_path / "e.csv", threshold=0)
    assert sample(survey, 20) == sample(tmp_path / "e.csv", 20)
    good = {(row["path"], row["start"]) for row in survey if row["score"] > 0.5 and "reef" not in row["path"]}
    verdicts = [verdict(e, "accepted" if (e.path, e.start) in good else "rejected") for e in sample(survey, 10_000)]
    counts = count(tmp_path / "e.csv", verdicts, tmp_path / "c.csv", precision=1, annotations=calls)
    assert list(counts) == list(count(survey, verdicts))
    assert sum(row["recorded_hours"] for row in counts.totals()[-2:]) == pytest.approx(2 * 4 / 60, abs=1e-4)
    record = dict(record_of(counts))
    assert survey.record["digest"] in record["Detector"]
    assert "reef" in record["New recorders"]
    assert any("that the detector learnt from" in each for each in counts.warnings)

    again = detect(detector_run, audio, tmp_path / "e.csv", threshold=0, thresholds=tmp_path / "c_thresholds.csv")
    assert {(row["path"], row["start"]) for row in again} == good != set()
    with pytest.raises(InputError, match="holds a survey's results"):
        count(again, None, tmp_path / "e.csv", overwrite=True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("bay", "warble", 0.5), "is for the recorders bay"),
        (("reef", "moan", 0.5), "the run's classes are"),
        (("reef", "warble", 50), "line 2: the threshold is 50"),
    ],
)
def test_thresholds_that_fit_nothing_are_refused(detector_run, audio, tmp_path, row, cause):
    table = written(tmp_path / "t.csv", [dict(zip(("Recorder", "Label", "Threshold"), row, strict=True))])
    with pytest.raises(InputError, match=cause):
        detect(detector_run, audio, thresholds=table)
