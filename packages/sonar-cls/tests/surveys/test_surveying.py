import csv
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import audiofeat
import numpy as np
import pytest
import soundfile
from sonar_cls import Detector, Event, Hardware, InputError, detect, read_annotations
from sonar_cls.cli import main
from sonar_cls.models.centres.model import CentreModel
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import threshold_caveats
from sonar_cls.models.kept import key_of
from sonar_cls.models.peaks import EventShape
from sonar_cls.results.findings import Findings
from sonar_cls.results.survey import Survey


@pytest.fixture
def audio(calls, tmp_path):
    (folder := tmp_path / "audio").mkdir()
    for path in sorted(calls.glob("*.wav"))[:3]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(autouse=True)
def _blank_chart(monkeypatch):
    """Drawing takes longer than detecting, and test_presence.py covers it."""
    monkeypatch.setattr("sonar_cls.pages.presence_chart.presence_chart", lambda *_: b"\x89PNG")


@pytest.fixture
def heard(monkeypatch):
    """The name of each file that the model is run on."""
    names, scores = [], CentreModel.scores
    monkeypatch.setattr(CentreModel, "scores", lambda *args: names.append(Path(args[1].path).name) or scores(*args))
    return names


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_the_calls_with_their_clock_times(detector_run, calls, audio, tmp_path, capsys):
    main(["detect", str(detector_run), str(audio), "--out", str(tmp_path / "e.csv"), "--raven", "--audacity"])
    rows, first = rows_of(tmp_path / "e.csv"), min(audio.iterdir())
    assert list(rows[0]) == ["path", "start", "end", "label", "score", "low_hz", "high_hz", "clock_time", "level_db"]
    own = [row for row in rows if row["path"] == str(first)]
    marked = read_annotations(calls / f"{first.stem}.Table.1.selections.txt")
    assert len(own) >= 3
    for row in own:
        assert any(row["label"] == event.label and abs(float(row["start"]) - event.start) < 1 for event in marked)
    assert own[0]["clock_time"].startswith(f"2024-05-01T06:00:{int(float(own[0]['start'])):02}.")
    for ending in (".Table.1.selections.txt", ".labels.txt"):
        written = read_annotations(tmp_path / "e_annotations" / f"{first.stem}{ending}")
        assert [(each.start, each.label) for each in written] == [(float(row["start"]), row["label"]) for row in own]
    assert f"\t{first}\t" in (tmp_path / "e_annotations" / f"{first.stem}.Table.1.selections.txt").read_text()
    assert sum(int(row["events"]) for row in rows_of(tmp_path / "e_days.csv")) == len(rows)
    assert (tmp_path / "e_presence.png").exists()
    shown = capsys.readouterr().out
    assert f"Made {len(rows)} detections in 3.0 min of audio, in 3 recordings." in shown
    assert f"sonar-cls review {tmp_path / 'e.csv'}" in shown


def test_without_out_nothing_is_written_and_pandas_takes_the_result(detector_run, audio, tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    survey = detect(detector_run, audio)
    frame, one = pandas.DataFrame(survey), Detector(detector_run).detect(min(audio.iterdir()))
    assert list(tmp_path.iterdir()) == [audio]
    assert frame.shape == (len(survey), 9)
    assert frame.score.tolist()[: len(one)] == pandas.DataFrame(one).score.tolist()
    assert pandas.DataFrame(survey.hours()).events.sum() == len(survey)


def test_another_threshold_imports_no_torch_and_replaces_unedited_outputs(detector_run, audio, tmp_path):
    loose = list(detect(detector_run, audio, tmp_path / "e.csv", threshold=0, raven=True))
    cut = float(np.median([row["score"] for row in loose]))
    script = "import sys; from sonar_cls.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    arguments = ["detect", detector_run, audio, "--out", tmp_path / "e.csv", "--threshold", repr(cut)]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    strict = [row["score"] for row in loose if row["score"] >= cut]
    assert [float(row["score"]) for row in rows_of(tmp_path / "e.csv")] == strict
    assert sum(len(read_annotations(path)) for path in (tmp_path / "e_annotations").iterdir()) == len(strict)


def test_a_repeat_runs_the_model_only_on_what_is_new_changed_or_damaged(detector_run, audio, tmp_path, heard):
    first, second, _ = sorted(audio.iterdir())
    detect(detector_run, audio, tmp_path / "a.csv")
    detect(detector_run, audio.rename(tmp_path / "moved"), tmp_path / "b.csv")
    (tmp_path / "moved").rename(audio)
    assert len(heard) == 3
    (scores,) = (tmp_path / "window_scores").glob(f"*/{key_of(audiofeat.Clip(second))}.npz")
    scores.write_bytes(scores.read_bytes()[:500])
    soundfile.write(first, soundfile.read(first)[0][:20000], 2000)
    shutil.copy(second, audio / "new.wav")
    detect(detector_run, audio, tmp_path / "a.csv")
    assert heard[3:] == [first.name, second.name, "new.wav"]


def test_files_of_one_name_size_and_time_are_told_apart(calls, tmp_path):
    keys = set()
    for index, path in enumerate(sorted(calls.glob("*.wav"))[:2]):
        (tmp_path / str(index)).mkdir()
        os.utime(copy := shutil.copy(path, tmp_path / str(index) / "a.wav"), (1, 1))
        keys.add(key_of(audiofeat.Clip(copy)))
    assert len(keys) == 2


def test_an_interrupted_survey_goes_on(detector_run, audio, tmp_path, heard, monkeypatch):
    scores = CentreModel.scores

    def interrupted(*args):
        if len(heard) == 2:
            raise KeyboardInterrupt
        return scores(*args)

    with monkeypatch.context() as patch:
        patch.setattr(CentreModel, "scores", interrupted)
        with pytest.raises(KeyboardInterrupt):
            detect(detector_run, audio, tmp_path / "e.csv")
    resumed = detect(detector_run, audio, tmp_path / "e.csv")
    assert heard == sorted(path.name for path in audio.iterdir())
    assert list(resumed) == list(detect(detector_run, audio))


def test_the_same_command_twice_scores_each_file_once_and_gives_both_all(detector_run, audio, tmp_path, heard):
    with ThreadPoolExecutor(2) as jobs:
        first, second = jobs.map(lambda _: list(detect(detector_run, audio, tmp_path / "o" / "e.csv")), range(2))
    assert heard == sorted(path.name for path in audio.iterdir())
    assert first == second
    assert len(rows_of(tmp_path / "o" / "e.csv")) == len(first) > 6


def test_scores_in_bf16_are_never_taken_for_those_in_fp32(detector_run, audio, tmp_path, heard):
    file = min(audio.iterdir())
    detect(detector_run, file, tmp_path / "rough.csv", hardware=Hardware(precision="bf16"))
    assert list(detect(detector_run, file, tmp_path / "e.csv")) == list(detect(detector_run, file))
    assert len(heard) == 3


def test_a_site_on_a_drive_that_is_not_there_is_named_and_fails_the_command(detector_run, audio, tmp_path, capsys):
    (audio / "south").symlink_to(tmp_path / "unplugged")
    with pytest.raises(SystemExit, match="1"):
        main(["detect", str(detector_run), str(audio), "--out", str(tmp_path / "e.csv")])
    assert "south" in capsys.readouterr().err
    assert [Path(row["path"]).name for row in rows_of(tmp_path / "e_files.csv") if row["error"]] == ["south"]


def test_bad_files_are_listed_and_the_others_are_searched(detector_run, audio, tmp_path, capsys):
    (audio / "SIM_20240601_000000.wav").write_text("not audio")
    (audio / "gone.wav").symlink_to(tmp_path / "nowhere")
    soundfile.write(audio / "slow.wav", np.random.default_rng(0).normal(0, 0.01, 3000), 1000)
    with pytest.raises(SystemExit, match="1"):
        main(["detect", str(detector_run), str(audio), "--out", str(tmp_path / "e.csv")])
    files = {row["path"].rpartition("/")[2]: row for row in rows_of(tmp_path / "e_files.csv")}
    assert [name for name, row in files.items() if row["error"]] == ["SIM_20240601_000000.wav", "gone.wav"]
    assert files["gone.wav"]["events"] == ""
    assert "no sound above 500 Hz" in files["slow.wav"]["notes"]
    assert "there is no warble" in files["slow.wav"]["notes"]
    assert {row["day"] for row in rows_of(tmp_path / "e_days.csv")} == {"2024-05-01", "2024-05-02", "2024-05-03"}
    said = capsys.readouterr().err
    assert "2 files could not be read" in said
    assert "1 file with no clock time: slow.wav" in said
    (audio / "gone.wav").unlink()
    assert len(detect(detector_run, audio, tmp_path / "e.csv").failures) == 1


def test_a_repeat_loses_nothing_unasked(detector_run, audio, tmp_path):
    out, first = tmp_path / "e.csv", min(audio.iterdir())
    out.write_text("mine")
    with pytest.raises(InputError, match="exists"):
        detect(detector_run, audio, out)
    detect(detector_run, audio, out, raven=True, overwrite=True)
    with pytest.raises(InputError, match="covers 2 recordings that this job leaves out"):
        detect(detector_run, first, out)
    with pytest.raises(InputError, match="another run, channel"):
        detect(detector_run, audio, out, channel=0)
    (table := tmp_path / "e_annotations" / f"{first.stem}.Table.1.selections.txt").write_text("corrected")
    for _ in range(2):
        detect(detector_run, audio, out, threshold=0.1)
    assert table.read_text() == "corrected"
    out.write_text("sorted by hand")
    with pytest.raises(InputError, match="has been edited"):
        detect(detector_run, audio, out)
    detect(detector_run, first, out, raven=True, overwrite=True)
    assert list(table.parent.iterdir()) == [table]
    assert len(read_annotations(table)) == len(rows_of(out))


@pytest.mark.parametrize("name", ["e_days.csv", "e_annotations/SIM_20240501_060000.labels.txt"])
def test_a_users_file_with_an_outputs_name_is_never_replaced(detector_run, audio, tmp_path, name, heard):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not written by this survey"):
        detect(detector_run, audio, tmp_path / "e.csv", audacity=True, overwrite=True)
    assert ((tmp_path / name).read_text(), heard) == ("mine", [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": 0.5, "false_alarms_per_hour": 1}, "not both"),
        ({"time_pattern": "%d.%m.%Y"}, "fits no file's name"),
        ({"group_by": "site"}, "matches no file's name"),
        ({"raven": True}, "needs `out`"),
    ],
)
def test_bad_options_are_refused_before_any_work(detector_run, audio, heard, options, message):
    with pytest.raises(InputError, match=message):
        detect(detector_run, audio, **options)
    assert not heard


def test_a_model_that_cannot_be_loaded_is_not_blamed_on_each_file(detector_run, audio, tmp_path):
    with pytest.raises(ValueError, match="cannot load the backbone"):
        detect(detector_run, audio, backbone=str(tmp_path))


def test_scores_of_a_newer_version_are_refused_and_kept(detector_run, audio, tmp_path):
    detect(detector_run, min(audio.iterdir()), tmp_path / "e.csv")
    (path,) = (tmp_path / "window_scores").glob("*/*.npz")
    np.savez(path, format_version=3)
    with pytest.raises(InputError, match="newer version"):
        detect(detector_run, audio, tmp_path / "e.csv")


def test_a_rate_that_validation_was_too_short_for_is_named():
    decisions = Decisions(2, 0.5, {}, hours=0.5)
    assert "could be up to 6." in threshold_caveats(decisions, None, 1)[0]  # The rule of three: 3 / 0.5 h.
    assert not threshold_caveats(decisions, None, 10)


def test_a_guessed_threshold_is_named_unless_another_is_given():
    decisions = Decisions(2, 0.5, {}, guessed=["click"])
    assert "of click is a guess" in threshold_caveats(decisions, None, None)[0]
    assert not threshold_caveats(decisions, 0.7, None)


def test_a_file_that_is_too_slow_for_a_class_does_not_raise_its_rate():
    decisions = Decisions(1, 0.25, {"call": EventShape(1, 1, None, None)})
    recordings = [Findings(Path(name), seconds=3600, live=np.array([[0.0, 3600]])) for name in ("fast", "slow")]
    recordings[1].out_of_band = (0,)
    for each in recordings:
        each.keep([Event(start, start + 1, "call", score=0.9) for start in range(0, 70, 10)], decisions)
    assert Survey(recordings, decisions, {"call": 0.5}).as_text().splitlines()[-1].split()[2:4] == ["14", "7.0"]
