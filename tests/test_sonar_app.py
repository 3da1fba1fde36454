import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from audiofeat.testing import write_tiny_backbone
from petl_methods.study.plans import read_plan
from sonar_cls.study_runs import cells_of
from sonar_cls.synthetic import simulate_vessels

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


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_default_job_says_it_is_synthetic_and_beats_chance_on_unheard_vessels(monkeypatch, capsys):
    # As the job with no arguments, down to the real small backbone, but with the method that takes seconds.
    _, metrics = run_app(monkeypatch, "--method", "linear")
    assert "Synthetic test data" in capsys.readouterr().out
    assert (metrics["backbone"], metrics["split"]["kind"]) == ("facebook/dinov2-small", "vessel")
    assert 0.45 < metrics["test"]["accuracy"] < 1


@pytest.mark.skipif(not DEEPSHIP.is_dir(), reason="needs DeepShip's public sample in ../shared")
def test_real_sonar_trains_and_says_that_two_classes_have_no_audio(monkeypatch, capsys):
    backbone, config = write_tiny_backbone("tiny"), ROOT / "apps" / "configs" / "bioacoustics.yaml"
    _, metrics = run_app(monkeypatch, DEEPSHIP, "--config", config, "--backbone", backbone, "--epochs", 1)
    (note,) = (note for note in metrics["notes"] if "Cargo" in note and "Tug" in note)
    assert metrics["classes"] == ["Passengership", "Tanker"]
    assert all(note in stream for stream in capsys.readouterr())


def test_the_manuals_python_examples_run(capsys):
    simulate_vessels("harbour")
    simulate_vessels("other-harbour", seed=1)
    Path("survey").mkdir()
    shutil.copy(min(Path("harbour").rglob("*.wav")), "survey/monday.wav")
    write_tiny_backbone("facebook/dinov2-small")  # A folder of that name stands in for the hub's model.
    exec(example("docs/classifying.md", "python"), names := {})
    assert names["timeline"].starts.tolist() == [0, 1, 2, 3, 4, 5]
    Path("runs/harbour").rename("runs/first")
    capsys.readouterr()
    exec(example("packages/sonar-cls/README.md", "python"), {})
    assert capsys.readouterr().out.split()[0] in names["metrics"]["classes"]


def test_the_manuals_study_file_gives_the_runs_that_it_describes():
    Path("study.yaml").write_text(text := example("docs/studies.md", "yaml"))
    cells = cells_of(read_plan(Path("study.yaml")), Path("out"), {})
    assert {cell.method for cell in cells} == set(yaml.safe_load(text)["methods"])
    assert [cell.settings.learning_rate for cell in cells] == [1e-3, 1e-2, 3e-4, 1e-3, 3e-4, 1e-3, None]
