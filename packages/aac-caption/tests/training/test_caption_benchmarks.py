"""The measuring scripts still run, at sizes too small to measure anything."""

import csv
import logging
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from audiofeat.testing import write_tiny_backbone

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
        for logger in (logging.getLogger(), logging.getLogger("transformers")):
            monkeypatch.setattr(logger, "handlers", list(logger.handlers))
        runpy.run_path(str(BENCHMARKS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_speed_benchmark_times_every_contender_in_training_and_search(script):
    text = script("caption_speed.py", "--layers", 1, "--width", 64, "--rounds", 1, "--search-clips", 1)
    assert [text.count(f"| {name} ") for name in ("thesis", "transformers", "ours", "limit")] == [2] * 4


def test_the_trial_of_new_sounds_scores_old_and_new_classes(script, tmp_path):
    for label in range(10):
        (tmp_path / f"esc10/{label}").mkdir(parents=True)
        for fold in (1, 4, 5):
            samples = np.random.default_rng([label, fold]).normal(0, 0.1, 4000)
            soundfile.write(tmp_path / f"esc10/{label}/{fold}-{label}{fold}-A.wav", samples, 16000)
    options = ["--seeds", 1, "--epochs", 1, "--model", write_tiny_backbone(tmp_path / "backbone")]
    text = script("esc10_adapting.py", tmp_path / "esc10", tmp_path / "out", "new-sounds", *options)
    assert text.splitlines()[-1].startswith("mean: new classes 0.")
    text = script("esc10_adapting.py", tmp_path / "esc10", tmp_path / "out", "marks", *options)
    assert text.splitlines()[-1].endswith(" of 10 of its own test clips")


def test_each_split_of_the_esc10_pairs_is_made_of_its_own_folds(script, tmp_path):
    for label in range(10):
        (tmp_path / f"esc10/{label}").mkdir(parents=True)
        for fold in range(1, 6):  # A clip's loudness tells its fold.
            soundfile.write(tmp_path / f"esc10/{label}/{fold}-1-A.wav", np.tile([0.1, -0.1], 2000) * fold, 16000)
    options = ["--pairs", 22, "--backbone", write_tiny_backbone(tmp_path / "backbone"), "--also", tmp_path / "esc10/0"]
    text = script("esc10_pairs.py", tmp_path / "esc10", tmp_path / "out", *options)
    assert "4 pairs from fold 5" in text
    assert "5 files captioned without a warning" in text
    folds = {"train": set(), "validation": set(), "test": set()}
    with (tmp_path / "out/esc10-pairs.csv").open() as file:
        for row in csv.DictReader(file):
            samples, _ = soundfile.read(tmp_path / "out/audio" / row["file_name"])
            folds[row["split"]] |= set(np.round(10 * np.abs(samples)))
    assert folds == {"train": {1, 2, 3}, "validation": {4}, "test": {5}}
