import csv
import json
import shutil
from dataclasses import replace

import audiofeat
import numpy as np
import pytest
import torch
import yaml
from conftest import write_tone, write_tones
from safetensors.torch import load_file
from sonar_cls import Augmentation, Classifier, Hardware, InputError, SplitSettings, TrainSettings, evaluate, train
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.settings import feature_settings
from sonar_cls.training.resolving import batch_size_of


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def weights_of(run):
    return load_file(run / "weights" / "tuning.safetensors")


def test_a_run_learns_and_holds_its_config_split_weights_curves_and_predictions(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["test"]["accuracy"] == 1
    # 16 bins x (32 + 2), a gate of 32, the head's LayerNorm, and 3 classes.
    assert metrics["trainable_parameters"] == 16 * 34 + 32 + 2 * 32 + 3 * 33
    assert not any(name.startswith("backbone") for name in weights_of(run))
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["batch_size"], config["sample_rate"], config["max_frequency"]) == (8, 16000, 8000)
    assert [row["epoch"] for row in rows_of(run / "curves.csv")] == ["1.0", "2.0", "3.0", "4.0", "5.0"]
    tested = {row["name"] for row in rows_of(run / "split.csv") if row["split"] == "test"}
    assert {row["name"] for row in rows_of(run / "test_predictions.csv")} == tested
    assert not (run / "resume.pt").exists()


def test_normalisation_statistics_come_from_the_training_split_only(run, tones):
    names = [row["name"] for row in rows_of(run / "split.csv") if row["split"] == "train"]
    shape = feature_settings(Classifier(run).settings)
    features = audiofeat.cached_features([audiofeat.Clip(tones / name) for name in names], shape)[:]
    torch.testing.assert_close(weights_of(run)["normalise.mean"][:, 0], features.mean(dim=(0, 2)))


def test_changing_the_test_audio_changes_no_weight(run, tones, quick, tmp_path):
    data = shutil.copytree(tones, tmp_path / "data")
    for seed, row in enumerate(rows_of(run / "split.csv")):
        if row["split"] == "test":
            write_tone(data / row["name"], 5000, 3, seed)
    assert train(data, tmp_path / "run", quick)["test"]["accuracy"] < 1
    torch.testing.assert_close(weights_of(tmp_path / "run"), weights_of(run), rtol=0, atol=0)


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "linear"},
        {"method": "full", "learning_rate": None},
        {"method": "hpt:sites=mlp,start=adaptive+lora", "normalise": "batch", "final_norm": False},
        {"method": "ssf", "front_end": "kaldi", "class_weights": True, "schedule": "cosine"},
        {"method": "adapter", "augment": Augmentation(time_mask=500, band_mask=8, mixup=0.3, patchout=0.3)},
        {"method": "bitfit", "hardware": Hardware(accelerator="cpu", precision="bf16", gradient_checkpointing=True)},
    ],
    ids=lambda changes: changes["method"],
)
def test_a_reloaded_run_gives_the_probabilities_that_it_was_tested_with(tones, quick, tmp_path, changes):
    train(tones, tmp_path, settings := replace(quick, epochs=1, **changes))
    stored = rows_of(tmp_path / "test_predictions.csv")[:3]
    timeline = Classifier(tmp_path).predict(tones / stored[0]["name"])
    expected = [[float(row[f"p_{name}"]) for name in timeline.classes] for row in stored]
    np.testing.assert_allclose(
        timeline.probabilities, expected, atol=0.03 if settings.hardware.precision == "bf16" else 1e-4
    )


@pytest.mark.parametrize("level", ["keep", "ignore"])
def test_a_linear_probe_on_cached_embeddings_equals_one_that_runs_the_backbone(tones, quick, tmp_path, level):
    quick = replace(quick, level=level)
    train(tones, tmp_path / "cached", replace(quick, method="linear"))
    # Too little patchout to drop a patch, but enough to rule the cache out.
    train(tones, tmp_path / "plain", replace(quick, method="linear", augment=Augmentation(patchout=1e-9)))
    torch.testing.assert_close(weights_of(tmp_path / "cached"), weights_of(tmp_path / "plain"), atol=1e-4, rtol=0)


def test_compiling_and_saving_memory_leave_the_weights_the_same(tones, quick, tmp_path):
    settings = replace(quick, method="hpt", epochs=1, batch_size=12, learning_rate=0.003)
    train(tones, tmp_path / "plain", settings)
    hardware = Hardware(accelerator="cpu", compile="fuse", accumulate=2, gradient_checkpointing=True)
    with torch.compiler.set_stance(force_backend="aot_eager"):  # Traces all of it, without minutes of C++ compiling.
        train(tones, tmp_path / "compiled", replace(settings, hardware=hardware))
    torch.testing.assert_close(weights_of(tmp_path / "compiled"), weights_of(tmp_path / "plain"), atol=1e-4, rtol=0)


def test_a_finished_run_is_replaced_only_when_asked(run, tones, quick, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(InputError, match="already holds a finished run"):
        train(tones, copy, quick)
    with pytest.raises(InputError, match="does not exist"):
        train(tmp_path / "missing", copy, quick, overwrite=True)
    assert (copy / "metrics.json").read_bytes() == (run / "metrics.json").read_bytes()
    assert train(tones, copy, replace(quick, method="linear", epochs=1), overwrite=True)["method"] == "linear"


def test_unreadable_files_are_listed_together_or_skipped_and_named(quick, tmp_path):
    data = write_tones(tmp_path / "data")
    for take in range(6, 12):
        for label, frequency in (("low", 300), ("high", 3000)):
            write_tone(data / label / f"{take}.wav", frequency, 1, seed=take)
    (data / "low" / "empty.wav").touch()
    (data / "high" / "text.WAV").write_text("not audio")
    with pytest.raises(audiofeat.AudioError, match=r"2 files.*text\.WAV.*empty\.wav"):
        train(data, tmp_path / "run", quick)
    assert not (tmp_path / "run").exists()
    notes = train(data, tmp_path / "run", replace(quick, epochs=1, skip_unreadable=True))["notes"]
    assert sum(note.startswith("Skipped") for note in notes) == 2


def test_a_leak_in_a_split_that_is_insisted_on_is_recorded(tones, quick, tmp_path, caplog):
    rows = [
        f"{path},{path.parent.name},{['train', 'validation', 'test'][int(path.stem) % 3]},boat {path.parent.name}"
        for path in tones.glob("*/*.wav")
    ]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,split,vessel", *rows]))
    insisting = replace(quick, epochs=1, split=SplitSettings(by="corpus"))
    metrics = train(tmp_path / "data.csv", tmp_path / "run", insisting)
    assert "boat high" in metrics["leaks"][0]
    assert metrics["leaks"][0] in caplog.text


def test_a_long_file_gives_nine_overlapping_segments_and_the_manifest_is_saved(tones, quick, tmp_path):
    long = write_tone(tmp_path / "long.wav", 300, 154.86)
    short = [
        f"{tones / label / f'{take}.wav'},{label},{part}"
        for label in ("low", "high")
        for take, part in enumerate(("train", "validation"))
    ]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,split", f"{long},low,test", *short]))
    settings = replace(quick, epochs=1, segment_seconds=30, hop_seconds=15, bands=16)
    train(tmp_path / "data.csv", tmp_path / "run", settings)
    starts = [float(row["start"]) for row in rows_of(tmp_path / "run" / "test_predictions.csv")]
    assert starts == [0, 15, 30, 45, 60, 75, 90, 105, 120]
    assert len(rows_of(tmp_path / "run" / "split.csv")) == 5


@pytest.mark.parametrize(
    ("choice", "papers", "segments", "expected"),
    [("auto", 64, 23088, 64), ("auto", 256, 10**5, 256), ("auto", 64, 240, 16), ("paper", 64, 9, 64)],
)
def test_the_batch_shrinks_with_little_data_except_in_the_papers_recipe(choice, papers, segments, expected):
    assert (
        batch_size_of(TrainSettings(batch_size=choice), Manifest("csv", "", (), batch_size=papers), segments)
        == expected
    )


def test_a_run_scores_another_corpus_whose_classes_are_renamed(run, tmp_path):
    other = write_tones(tmp_path / "other", {"LOW": 306, "whistle": 3010, "rumble": 60})
    with pytest.raises(InputError, match="no class rumble, whistle"):
        evaluate(run, other)
    metrics = evaluate(run, other, tmp_path / "out", rename={"whistle": "high", "rumble": None})
    assert metrics["test"]["confusion"] == [[18, 0, 0], [0, 18, 0], [0, 0, 0]]
    assert metrics["leaks"] == []
    assert len(rows_of(tmp_path / "out" / "test_predictions.csv")) == 36


def test_evaluating_on_the_runs_own_data_gives_its_own_test_scores(run, tones):
    tested = json.loads((run / "metrics.json").read_text())["test"]
    assert evaluate(run, tones)["test"]["confusion"] == tested["confusion"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("compile_mode", ["none", "fuse", "graphs"])
def test_a_run_trained_on_a_gpu_learns_and_predicts_on_the_cpu(tones, quick, tmp_path, compile_mode):
    metrics = train(tones, tmp_path, replace(quick, hardware=Hardware(accelerator="cuda", compile=compile_mode)))
    assert metrics["test"]["accuracy"] == 1
    assert Classifier(tmp_path, hardware=Hardware(accelerator="cpu")).predict(tones / "low" / "0.wav").verdict == "low"


def test_when_validation_is_best_at_epoch_2_of_5_that_epoch_is_tested_and_saved(tones, quick, tmp_path, monkeypatch):
    tested = {}
    for epochs in (2, 5):
        accuracies = iter((0.5, 0.9, 0.6, 0.7, 0.8))
        monkeypatch.setattr(
            "sonar_cls.training.labelling.Labelling.validate",
            lambda _, each=accuracies: {"loss": 1.0, "accuracy": next(each)},
        )
        metrics = train(tones, run := tmp_path / str(epochs), replace(quick, epochs=epochs))
        assert (metrics["best_epoch"], metrics["epochs"]) == (2, epochs)
        tested[epochs] = [(run / name).read_bytes() for name in ("test_predictions.csv", "weights/tuning.safetensors")]
    assert tested[5] == tested[2]
