import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audiofeat.testing import write_tiny_backbone
from conftest import write_tone, write_tones
from sonar_cls import Classifier, InputError, train
from sonar_cls.cli import main
from sonar_cls.models.model import WindowModel


def rows_of(path, delimiter=","):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


@pytest.mark.parametrize(("seconds", "ends"), [(30, list(range(1, 31))), (0.5, [0.5])])
def test_files_longer_and_shorter_than_a_segment_are_classified(run, tmp_path, seconds, ends):
    timeline = Classifier(run).predict(write_tone(tmp_path / "a.flac", 3000, seconds, rate=44100))
    assert timeline.ends.tolist() == ends
    np.testing.assert_allclose(timeline.probabilities.sum(axis=1), 1, atol=1e-6)
    assert seconds < 1 or timeline.best_guess == "high"


def test_predict_writes_every_format_and_one_bad_file_loses_no_other(run, tmp_path, capsys):
    parts = [soundfile.read(write_tone(tmp_path / "part.wav", tone, 2))[0] for tone in (300, 3000)]
    (survey := tmp_path / "survey").mkdir()
    soundfile.write(survey / "pass, día 1.wav", np.concatenate(parts), 16000)
    write_tone(survey / "pass, día 1.flac", 1200, 1)
    (survey / "broken.wav").write_bytes(b"RIFF")
    command = [
        "predict",
        str(run),
        str(survey),
        "--out",
        str(tmp_path / "p.csv"),
        "--raven",
        "--audacity",
        "--spectrogram",
    ]
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "1 file could not be read" in capsys.readouterr().err
    assert [row["predicted"] for row in rows_of(tmp_path / "p.csv")] == ["middle", "low", "low", "high", "high"]
    assert [bool(row["error"]) for row in rows_of(tmp_path / "p_files.csv")] == [False, False, True]
    stem = tmp_path / "p_annotations" / "pass, día 1 (2)"
    selections = rows_of(stem.with_name(f"{stem.name}.Table.1.selections.txt"), "\t")
    found = [(float(row["Begin Time (s)"]), float(row["End Time (s)"]), row["Annotation"]) for row in selections]
    assert found == [(0, 2, "low"), (2, 4, "high")]
    assert stem.with_suffix(".labels.txt").read_text() == "0.000000\t2.000000\tlow\n2.000000\t4.000000\thigh\n"
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_class_named_like_a_formula_stays_text(quick, tmp_path):
    data = write_tones(tmp_path / "data", {"=1+1": 300, "$a^$": 3000})
    train(data, tmp_path / "run", quick)
    main(
        [
            "predict",
            str(tmp_path / "run"),
            str(data / "=1+1" / "0.wav"),
            "--out",
            str(tmp_path / "p.csv"),
            "--raven",
            "--spectrogram",
        ]
    )
    assert rows_of(tmp_path / "p.csv")[0]["predicted"] == "'=1+1"
    assert rows_of(tmp_path / "p_annotations" / "0.Table.1.selections.txt", "\t")[0]["Annotation"] == "'=1+1"


def test_a_run_is_refused_on_other_weights_and_in_a_newer_format(run, tmp_path):
    with pytest.raises(InputError, match="another backbone"):
        Classifier(run, backbone=str(write_tiny_backbone(tmp_path / "other", seed=1)))
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "run.json").write_text(json.dumps({"kind": "sonar-cls", "format_version": 3}))
    with pytest.raises(InputError, match="Upgrade sonar-cls"):
        Classifier(copy)


def test_a_run_trained_on_5_second_segments_classifies_30_seconds_and_half_a_second(tones, quick, tmp_path):
    train(tones, tmp_path / "run", replace(quick, segment_seconds=5, epochs=1))
    for seconds, ends in ((30, [5, 10, 15, 20, 25, 30]), (0.5, [0.5])):
        timeline = Classifier(tmp_path / "run").predict(write_tone(tmp_path / "a.wav", 300, seconds))
        assert timeline.ends.tolist() == ends
        np.testing.assert_allclose(timeline.probabilities.sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError(28, "No space left on device"), SystemExit("killed")])
def test_a_survey_that_is_cut_short_goes_on_to_the_same_tables(run, tones, tmp_path, monkeypatch, capsys, fault):
    main(["predict", str(run), str(tones / "low"), "--out", str(tmp_path / "whole" / "p.csv")])
    command = ["predict", str(run), str(tones / "low"), "--out", str(tmp_path / "p.csv")]
    scores, heard = WindowModel.scores, []

    def failing_at_the_fourth(self, sound):
        heard.append(Path(sound.path).name)
        if len(heard) == 4:
            raise fault
        return scores(self, sound)

    monkeypatch.setattr(WindowModel, "scores", failing_at_the_fourth)
    with pytest.raises(SystemExit):
        main(command)
    if not isinstance(fault, SystemExit):
        assert "not complete" in capsys.readouterr().err
    main(command)
    assert heard == [f"{take}.wav" for take in (0, 1, 2, 3, 3, 4, 5)]
    for ending in (".csv", "_files.csv"):
        assert (tmp_path / f"p{ending}").read_bytes() == (tmp_path / "whole" / f"p{ending}").read_bytes()
