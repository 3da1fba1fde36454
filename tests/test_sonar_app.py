import json
import runpy
import sys
from pathlib import Path

import pytest
from audiofeat.testing import write_tiny_backbone

ROOT = Path(__file__).parents[1]
DEEPSHIP = ROOT.parent / "shared" / "data" / "deepship-sample"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUDIOFEAT_CACHE", str(tmp_path / "cache"))


def run_app(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["sonar_train.py", *map(str, arguments)])
    runpy.run_path(str(ROOT / "apps" / "sonar_train.py"), run_name="__main__")
    (run,) = Path("runs").iterdir()
    return run, json.loads((run / "metrics.json").read_text())


@pytest.mark.skipif(not DEEPSHIP.is_dir(), reason="needs DeepShip's public sample in ../shared")
def test_real_sonar_trains_and_says_that_two_classes_have_no_audio(monkeypatch, capsys):
    backbone, config = write_tiny_backbone("tiny"), ROOT / "apps" / "configs" / "bioacoustics.yaml"
    _, metrics = run_app(monkeypatch, DEEPSHIP, "--config", config, "--backbone", backbone, "--epochs", 1)
    (note,) = (note for note in metrics["notes"] if "Cargo" in note and "Tug" in note)
    assert metrics["classes"] == ["Passengership", "Tanker"]
    assert "".join(capsys.readouterr()).count(note) == 1


@pytest.mark.parametrize(
    ("arguments", "method"),
    [([], "hpt-gated"), (["--preset", "paper-linear"], "linear"), (["--method", "auto"], "auto")],
)
def test_the_job_is_hpt_unless_another_is_asked_for(monkeypatch, capsys, arguments, method):
    with pytest.raises(SystemExit, match="0"):
        run_app(monkeypatch, *arguments, "--print_config")
    assert f"method: {method}\n" in capsys.readouterr().out
