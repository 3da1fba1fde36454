import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from audiofeat import UnreadableFilesError
from sonar_cls import InputError, SplitSettings, detect, evaluate
from sonar_cls.cli import main
from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from sonar_cls.models.centres.model import CentreModel

COUNTS = ("events", "hits", "false_alarms")


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def marked(tmp_path):
    """Two recordings of 36 s, so 0.02 h in all, with three calls and one click."""
    (folder := tmp_path / "marked").mkdir()
    for seed, (name, labels) in enumerate({"a": "1\t2\tcall\n5\t6\tcall\n9\t10\tclick\n", "b": "3\t4\tcall\n"}.items()):
        soundfile.write(folder / f"{name}.wav", np.random.default_rng(seed).normal(0, 0.01, 72000), 2000)
        (folder / f"{name}.txt").write_text(labels)
    return folder


def test_evaluate_takes_a_surveys_scores_and_agrees_with_it_exactly(detector_run, tmp_path, monkeypatch):
    calls = simulate_calls(tmp_path / "calls", seconds=60, loudness=8, seed=1)
    found = detect(detector_run, calls, tmp_path / "events.csv", threshold=0)
    monkeypatch.setattr(CentreModel, "load", None)
    direct = evaluate(detector_run, calls, tmp_path / "scores", threshold=0.3)
    judged = [row for row in rows_of(tmp_path / "scores" / "test_events.csv") if row["score"]]
    assert sorted(
        (row["path"], float(row["start"]), float(row["end"]), float(row["score"])) for row in judged
    ) == sorted((row["path"], row["start"], row["end"], row["score"]) for row in found)
    assert direct["test"].pop("windows")["average_precision"] > 0.8
    assert evaluate(tmp_path / "events.csv", calls, threshold=0.3)["test"] == direct["test"]
    assert (direct["task"], direct["synthetic"], direct["test"]["events"]) == ("detect", True, 36)
    assert direct["test"]["intervals"]["recall"] is not None
    assert evaluate(found, calls, threshold=0.3)["test"] == direct["test"]


@pytest.mark.parametrize("options", [{}, {"test_only": True}, {"split": SplitSettings()}])
def test_of_its_own_data_a_run_is_scored_on_its_test_part_as_in_training(detector_run, calls, options):
    trained = json.loads((detector_run / "metrics.json").read_bytes())["test"]
    again = evaluate(detector_run, calls, **options)
    assert not again["leaks"]
    for name in (*COUNTS, "average_precision", "hours"):
        assert again["test"][name] == pytest.approx(trained[name])
    assert again["test"]["windows"]["classes"] == pytest.approx(trained["windows"]["classes"], abs=1e-3)


def test_a_table_of_detections_is_scored_as_by_hand(marked, tmp_path, capsys):
    lines = [
        "a.wav,1.2,2.2,Call,0.9",
        "a.wav,20,21,Call,0.8",
        "b.wav,3,4,Call,0.7",
        "b.wav,8,9,gull,1",
        "c.wav,1,2,Call,1",
    ]
    (table := tmp_path / "theirs.csv").write_text("\n".join(["file,start,end,label,score", *lines]))
    metrics = evaluate(table, marked, threshold=0.75)
    call = metrics["test"]["classes"]["Call"]
    assert [call[name] for name in COUNTS] == [3, 1, 1]
    assert (call["average_precision"], call["false_alarms_per_hour"]) == pytest.approx(((1 + 2 / 3) / 3, 50))
    assert metrics["test"]["classes"]["click"]["recall"] == 0
    for said in ("not annotated: gull", "Nothing is detected as click", "1 detection in other recordings"):
        assert said in " ".join(metrics["notes"])
    main(["evaluate", str(table), str(marked), "--rename", "click="])
    assert "test: 3 events, 0.02 h" in capsys.readouterr().out


def test_a_folder_of_tables_may_lack_scores_labels_and_some_recordings(marked, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    for name in ("a.txt", "a_labels.txt"):
        (folder / name).write_text("1\t2\t\n30\t31\t\n")
    metrics = evaluate(folder, marked, rename={"click": None})
    assert [metrics["test"][name] for name in COUNTS] == [3, 1, 1]
    for said in ("taken to have none: b.wav", "2 repeated detections", "have no scores"):
        assert said in " ".join(metrics["notes"] + metrics["caveats"])


def test_detections_that_would_be_read_as_annotations_too_are_refused(marked):
    (marked / "theirs.csv").write_text("file,start,end,label\na.wav,20,21,call\nb.wav,20,21,call\n")
    with pytest.raises(InputError, match="scored against itself"):
        evaluate(marked / "theirs.csv", marked)
    (marked / "theirs.csv").write_text("file,start,end,label,score\na.wav,20,21,call,0.5\n")
    assert [evaluate(marked / "theirs.csv", marked)["test"][name] for name in COUNTS] == [4, 0, 1]


def test_a_site_with_no_calls_gives_its_false_alarms(detector_run, calls, tmp_path):
    soundfile.write(tmp_path / "site.wav", soundfile.read(min(calls.glob("*.wav")))[0] / 2, 2000)
    test = evaluate(detector_run, tmp_path, all_heard=True)["test"]
    assert (test["events"], test["recall"]) == (0, None)
    assert test["false_alarms_per_hour"] == pytest.approx(60 * len(detect(detector_run, tmp_path)))


def test_classes_of_other_names_and_unreadable_files_are_refused_until_the_user_decides(detector_run, marked):
    with pytest.raises(InputError, match="Match them with `rename`"):
        evaluate(detector_run, marked)
    (marked / "b.wav").write_text("not audio")
    with pytest.raises(UnreadableFilesError, match=r"b\.wav"):
        evaluate(detector_run, marked, rename={"call": "upsweep"})
    metrics = evaluate(detector_run, marked, rename={"call": "upsweep"}, skip_unreadable=True)
    assert metrics["test"]["events"] == 2
    assert "no class click" in " ".join(metrics["notes"])
    assert "Skipped" in " ".join(metrics["notes"])


def test_options_that_do_not_apply_are_refused(run, tones, marked, tmp_path):
    with pytest.raises(InputError, match="this run is a classifier"):
        evaluate(run, tones, threshold=0.5)
    with pytest.raises(InputError, match="needs a run's validation"):
        evaluate(marked / "a.txt", marked, false_alarms_per_hour=1)
    with pytest.raises(InputError, match="is not a run folder"):
        evaluate(tmp_path / "nowhere", marked)


def test_a_table_that_was_cut_says_where(marked, tmp_path):
    (table := tmp_path / "theirs.csv").write_text(
        "file,start,end,label,score\na.wav,1,2,call,0.9\nb.wav,9,10,call,0.354\n"
    )
    metrics = evaluate(table, marked)
    assert (metrics["cut_at"], metrics["test"]["classes"]["call"]["threshold"]) == (0.354, 0.354)
    table.write_text(table.read_text().replace("0.354", "0.001"))
    assert "cut_at" not in evaluate(table, marked)


def test_detections_in_milliseconds_are_refused(marked, tmp_path):
    (table := tmp_path / "theirs.csv").write_text("file,start,end,label,score\na.wav,1000,2000,call,0.9\n")
    with pytest.raises(InputError, match="must be in seconds"):
        evaluate(table, marked)


def test_scoring_a_table_imports_no_torch(marked, tmp_path):
    (table := tmp_path / "theirs.csv").write_text("file,start,end,label,score\na.wav,1,2,call,0.9\n")
    script = "import sys; from sonar_cls.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "evaluate", table, marked], check=True)
