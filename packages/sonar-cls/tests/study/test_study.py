import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import yaml
from audiofeat import AudioError
from conftest import write_tone, write_tones
from corpus_layouts import write_deepship
from petl_methods.experiment.study.plans import read_plan
from sonar_cls import InputError, TrainSettings, run_study, train
from sonar_cls.study.running import SHIPPED
from sonar_cls.study.trials import trials_of


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def write_plan(path, backbone, methods, seeds=(0, 1), **settings):
    common = {"backbone": backbone, "segment_seconds": 1, "bands": 64, "epochs": 3, "learning_rate": 0.01}
    path.write_text(
        yaml.safe_dump({"seeds": list(seeds), "settings": common | settings, "methods": methods}, sort_keys=False)
    )
    return path


@pytest.fixture(scope="module")
def study(tones, backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    methods = {
        "<b>probe</b>": {"method": "linear", "sweep": {"learning_rate": ["1e-9", 0.03]}},
        "full": {"method": "full", "learning_rate": 0.003},
        "broken": {"method": "lora:blocks=7"},
    }
    plan = write_plan(folder / "plan.yaml", backbone, methods)
    return plan, folder / "out", run_study(plan, tones, folder / "out")


def test_a_study_outlives_a_failed_run_and_names_it(study):
    _, out, outcome = study
    assert sorted(path.name for path in outcome.failures) == ["seed-0", "seed-1"]
    assert [row["Method"] for row in rows_of(out / "accuracy.csv")] == ["<b>probe</b>", "full"]
    assert "broken is left out" in outcome.page.read_text(encoding="utf-8-sig")


def test_a_sweep_is_chosen_on_validation_and_equal_methods_cannot_be_told_apart(study):
    _, out, _ = study
    assert [row["Choice"] for row in rows_of(out / "sweeps.csv")] == ["", "chosen"]
    assert [row["Test"] for row in rows_of(out / "accuracy.csv")] == ["100.0 ± 0.0"] * 2
    assert rows_of(out / "differences.csv")[1]["Against <b>probe</b>"] == "cannot be told apart"


def test_the_page_stands_alone_and_names_stay_text(study):
    page = study[2].page.read_text(encoding="utf-8-sig")
    assert "&lt;b&gt;probe&lt;/b&gt;" in page
    assert "<b>" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 4
    assert "Split by recording" in page
    assert "Published" not in page
    (cosines,) = json.loads((study[1] / "similarity.json").read_text())["cosines"]
    assert len(cosines) == 2
    assert all(0 < cosine < 1 for cosine in cosines)


def test_a_repeated_study_trains_nothing_again_and_refuses_changed_settings(study, tones):
    plan, out, _ = study
    before = {path: path.stat().st_mtime_ns for path in out.rglob("metrics.json")}
    run_study(plan, tones, out)
    assert {path: path.stat().st_mtime_ns for path in out.rglob("metrics.json")} == before
    with pytest.raises(InputError, match="epochs was 3 and is now 4"):
        run_study(plan, tones, out, overrides={"epochs": 4})


def test_cross_validation_tests_every_segment_once(tones, backbone, tmp_path):
    plan = write_plan(tmp_path / "plan.yaml", backbone, {"probe": {"method": "linear"}}, seeds=[0], split={"folds": 3})
    run_study(plan, tones, tmp_path / "out")
    tested = [(row["name"], row["start"]) for path in tmp_path.rglob("test_predictions.csv") for row in rows_of(path)]
    assert len(tested) == len(set(tested)) == 18 * 3


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"a": {"method": "lorra"}}, "a: there is no method 'lorra'"),
        ({"a": {"bands": None}}, "a: bands has no value"),
        ({"a": {"epoch": 3}}, "a: .*epoch"),
        ({"a": {}, "b": {"split.seed": 1}}, "only on one split"),
        ({"a": {}, "b": {"group_by": "[0-9]"}}, "only on one split"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_trains(tones, backbone, tmp_path, methods, message):
    with pytest.raises(InputError, match=message):
        run_study(write_plan(tmp_path / "plan.yaml", backbone, methods), tones, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_mistyped_method_in_a_plan_is_refused_before_any_heavy_import(tmp_path):
    (tmp_path / "plan.yaml").write_text("methods: {a: {method: hpt+lora}, b: {method: lorra}}")
    script = "from sonar_cls.cli import main; main(['study', 'plan.yaml', 'data'])"
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "error: b: there is no method 'lorra'" in ended.stderr
    assert not re.search(r"\| +(torch|transformers|lightning|matplotlib)$", ended.stderr, re.MULTILINE)


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_shipped_study_with_adapters_has_them_both_as_published_and_working(path, tmp_path):
    adapters = [
        trial.settings.method
        for trial in trials_of(read_plan(path), tmp_path, {})
        if "adapter" in trial.settings.method
    ]
    assert sum("start=zero" in method for method in adapters) == len(adapters) / 2
    assert bool(adapters) == (path.stem != "shift")


def test_a_fault_that_every_run_would_meet_ends_the_study_at_the_first(backbone, tmp_path):
    (write_tones(tmp_path / "data") / "low" / "empty.wav").touch()
    plan = write_plan(tmp_path / "plan.yaml", backbone, {"probe": {"method": "linear"}, "lora": {"method": "lora"}})
    with pytest.raises(AudioError, match=r"^1 file cannot be used: .*empty\.wav"):
        run_study(plan, tmp_path / "data", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out" / "runs").iterdir()] == ["probe"]


def test_deepships_two_missing_classes_are_named_in_the_log_and_the_report(backbone, tmp_path, caplog):
    data = write_deepship(tmp_path / "DeepShip")
    plan = write_plan(tmp_path / "plan.yaml", backbone, {"probe": {"method": "linear"}}, seeds=[0], epochs=1)
    sentence = "2 classes have no audio and are left out: Cargo, Tug."
    with caplog.at_level("INFO", "sonar_cls"):
        metrics = train(data, tmp_path / "run", TrainSettings(backbone=backbone, segment_seconds=1, epochs=1))
    assert sentence in caplog.messages
    assert sentence in metrics["notes"]
    assert sentence in run_study(plan, data, tmp_path / "out").page.read_text(encoding="utf-8-sig")


def test_a_study_reports_on_runs_that_took_no_steps_and_keeps_their_groups(tones, backbone, tmp_path):
    methods = {"frozen": {"method": "linear", "readout": "mean"}, "auto": {"method": "auto", "budget_minutes": 0.001}}
    plan = write_plan(tmp_path / "plan.yaml", backbone, methods, seeds=[0], bands=128, group_by="[0-9]")
    for _ in range(2):
        assert run_study(plan, tones, tmp_path / "out").failures == {}
    costs = rows_of(tmp_path / "out" / "costs.csv")
    assert ([row["Method"] for row in costs], costs[0]["Best epoch"]) == (["frozen", "auto"], "")
    assert all(float(row["Seconds"]) > 0 for row in costs)


def test_a_study_of_detectors_gives_the_average_precision_of_their_runs(backbone, tmp_path):
    for take in range(12):
        samples = 0.02 * np.random.default_rng(take).standard_normal(8 * 16000)
        # Only some calls can be heard, so that the score is neither 0 nor 1.
        for start in (1, 5) if take % 3 else (1,):
            samples[start * 16000 :][:8000] += soundfile.read(write_tone(tmp_path / "call.wav", 1200, 0.5))[0]
        (tmp_path / "data").mkdir(exist_ok=True)
        soundfile.write(tmp_path / "data" / f"{take}.wav", samples, 16000)
    rows = (f"{take}.wav,{start},{start + 0.5},call\n" for take in range(12) for start in (1, 5))
    (tmp_path / "data" / "calls.csv").write_text("file,start,end,label\n" + "".join(rows))
    methods = {"a": {"method": "linear"}, "same": {"method": "linear"}}
    plan = write_plan(
        tmp_path / "plan.yaml", backbone, methods, seeds=[0], bands=128, task="detect", split={"test": 0.5}
    )
    assert run_study(plan, tmp_path / "data", tmp_path / "out").failures == {}
    own = json.loads((tmp_path / "out/runs/a/seed-0/metrics.json").read_text())["test"]["average_precision"]
    first, second = rows_of(tmp_path / "out" / "average_precision.csv")
    assert 0 < own < 1
    assert first["Test"] == second["Test"] == f"{100 * own:.1f}"
    assert second["Against a"] == "cannot be told apart"
