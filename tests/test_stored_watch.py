"""A classifier that answers unknown, and what `predict` and `lines` keep. Run this file with NAME to add an example."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import audiofeat
import numpy as np
import pytest
import sonar_cls
import soundfile
from sonar_cls.models.kept import key_of
from stored_examples import _SONAR, CPU, PLACE, STORED, _write_inputs, move, working_in


def heard(out):
    """From the scores that are kept beside the tables, if there are any."""
    result = sonar_cls.predict("watch", "sea.flac", out, hardware=CPU, overwrite=True)
    (timeline,), (passage,) = result.timelines, result.passages()
    lines = [max(sonar_cls.lines("sea.flac", "found/lines.csv", overwrite=True), key=lambda row: row["db"])["hz"]]
    numbers = [*timeline.unfamiliarity.tolist(), *(passage[name] for name in ("start", "end", "level_dbfs")), *lines]
    return {"labels": timeline.labels, "numbers": numbers}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in STORED.glob("*/watch")))
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_stored_watch_gives_its_answers_from_the_run_and_from_what_was_kept(name, is_kept, tmp_path):
    move(STORED / name, folder := tmp_path.resolve() / "stored", PLACE, folder.as_posix())
    with working_in(folder), pytest.MonkeyPatch.context() as patch:
        expected = json.loads(Path("expected.json").read_bytes())
        # Kept scores know a file by its time, which a checkout does not keep.
        for kept in list(Path("found").rglob("*.npz")) if is_kept else ():
            kept.rename(kept.with_stem(key_of(audiofeat.Clip("sea.flac"))))
            patch.setattr("audiofeat.audio.reading._opened", mock.Mock(side_effect=AssertionError("audio was decoded")))
        (total,) = (
            row for row in sonar_cls.count("found/again_passages.csv") if row["recorder"] == "all" and row["detections"]
        )
        assert (total["label"], total["detections"], total["recorded_hours"]) == (
            "dog",
            1,
            pytest.approx(11 / 3600, 0.02),
        )
        found = heard("found/new.csv")
    assert found["labels"] == expected["labels"]
    assert set(found["labels"]) == {"dog", "unknown"}
    np.testing.assert_allclose(found["numbers"], expected["numbers"], rtol=0.02)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, working_in(folder := Path(scratch).resolve()):
        _write_inputs()
        sonar_cls.train(
            "audio",
            "watch",
            sonar_cls.TrainSettings(**_SONAR | {"bands": 128}, method="linear", readout="mean", hardware=CPU),
        )
        dog = np.tile(soundfile.read("audio/dog/1.flac")[0], 8)
        soundfile.write("sea.flac", np.r_[dog, np.random.default_rng(0).normal(0, 0.02, 24000)], 8000, "PCM_S8")
        Path("expected.json").write_text(json.dumps(heard("found/again.csv"), indent=1) + "\n")
        for leftover in (*Path("found").glob("lines*.csv"), Path("found/.lines.csv.written"), Path("captions.csv")):
            leftover.unlink()
        for made in ("cache", "audio"):
            shutil.rmtree(made)
        move(folder, STORED / sys.argv[1], folder.as_posix(), PLACE)
