import csv
import shutil
from dataclasses import replace

import pytest
import soundfile
from conftest import write_tone
from sonar_cls import InputError, SplitSettings, evaluate, train


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def scored(folder):
    return {row["name"] for row in rows_of(folder / "test_predictions.csv")}


def test_what_the_run_learnt_from_is_left_out_whatever_it_is_called_now(run, tones, tmp_path):
    for path in tones.rglob("*.wav"):
        (folder := tmp_path / "renamed" / path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"take {path.stem}.flac", *soundfile.read(path, dtype="int16"))
    write_tone(tmp_path / "renamed" / "low" / "0.wav", 310, 3, seed=99)
    metrics = evaluate(run, tmp_path / "renamed", tmp_path / "scores")
    tested = {name.replace("/", "/take ").replace(".wav", ".flac") for name in scored(run)}
    assert scored(tmp_path / "scores") == {"low/0.wav", *tested}
    assert "Left out 15 files that the run learnt from" in " ".join(metrics["notes"])


def test_the_test_part_is_the_runs_own_whatever_its_seed_was(tones, quick, run, tmp_path):
    train(tones, tmp_path / "run", replace(quick, epochs=1, split=SplitSettings(seed=5)))
    evaluate(tmp_path / "run", tones, tmp_path / "scores", test_only=True)
    assert scored(tmp_path / "scores") == scored(tmp_path / "run") != scored(run)


def test_a_run_whose_split_records_no_content_still_knows_its_audio(run, tones, tmp_path):
    copy, rows = shutil.copytree(run, tmp_path / "run"), rows_of(run / "split.csv")
    with (copy / "split.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [name for name in rows[0] if name != "content"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    evaluate(copy, shutil.copytree(tones, tmp_path / "moved"), tmp_path / "scores")
    assert scored(tmp_path / "scores") == scored(run)


def test_data_that_the_run_learnt_all_of_is_refused(run, tones, tmp_path):
    shutil.copytree(tones, tmp_path / "learnt")
    for name in scored(run):
        (tmp_path / "learnt" / name).unlink()
    with pytest.raises(InputError, match="learnt from all"):
        evaluate(run, tmp_path / "learnt")
