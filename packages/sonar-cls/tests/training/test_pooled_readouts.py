import json
import shutil
from dataclasses import replace
from unittest import mock

import audiofeat
import numpy as np
import pytest
import soundfile
import torch
import yaml
from conftest import write_tone, write_tones
from petl_methods.grammar import named_methods
from petl_methods.readouts import POOLINGS
from sonar_cls import Augmentation, Classifier, InputError, SplitSettings, TrainSettings, evaluate, settings, train
from sonar_cls.results.predictions import Predictions
from sonar_cls.training.readout_fit import calibration


@pytest.fixture(scope="module")
def pooled(quick, whisper):
    return replace(quick, backbone=whisper, method="linear", bands=128, epochs=1, learning_rate=None)


def no_backbone_runs():
    return mock.patch.object(audiofeat.Backbone, "_run", autospec=True, side_effect=_only_silence)


def _only_silence(backbone, step, tokens):
    assert len(tokens) == 1, "a backbone ran on a batch"  # One silent segment checks the length.
    return step(tokens)


def test_the_settings_know_the_poolings_that_there_are():
    assert tuple(POOLINGS) == settings.POOLINGS


@pytest.mark.parametrize("method", [*named_methods(), "hpt:start=adaptive+lora"])
def test_every_method_trains_above_joined_backbones_and_reloads_to_what_was_tested(
    tones, pooled, backbone, whisper, tmp_path, method
):
    metrics = train(
        tones, tmp_path, replace(pooled, method=method, backbone=f"{whisper}+{backbone}:1", patch_stride=16)
    )
    assert (metrics["readout"], metrics["test"]["accuracy"]) == ("mean+deviation", 1)
    tested, classifier = Predictions.load(tmp_path / "test_predictions.npz"), Classifier(tmp_path)
    again = np.concatenate([classifier.predict(tones / name).probabilities for name in dict.fromkeys(tested.names)])
    np.testing.assert_allclose(again, tested.probabilities, atol=1e-4)


def test_a_frozen_readout_takes_no_steps_and_has_a_weight_per_block_pooling_and_class(tones, pooled, tmp_path):
    metrics = train(tones, tmp_path, replace(pooled, readout="Maximum + mean"))
    assert metrics["trainable_parameters"] == (2 * 2 * 32 + 1) * 3
    assert "best_epoch" not in metrics
    assert evaluate(tmp_path, tones, split=pooled.split)["test"]["confusion"] == metrics["test"]["confusion"]


@pytest.mark.parametrize("readout", ["token", "mean"])
def test_another_split_of_a_linear_probe_runs_no_backbone(tones, quick, tmp_path, readout):
    probe = replace(quick, method="linear", readout=readout, bands=128, epochs=1)
    first = train(tones, tmp_path / "first", probe)
    with no_backbone_runs():
        second = train(tones, tmp_path / "second", replace(probe, seed=1, split=SplitSettings(seed=1)))
    assert first["split"]["fingerprint"] != second["split"]["fingerprint"]


@pytest.mark.parametrize(
    ("changes", "counts"),
    [({}, False), ({"level": "flatten"}, False), ({"level": "keep"}, True), ({"readout": "token"}, False)],
)
def test_gain_changes_the_answer_only_if_the_level_is_kept(tones, pooled, backbone, tmp_path, changes, counts):
    train(
        tones, tmp_path / "run", replace(pooled, **changes, **({"backbone": backbone} if "readout" in changes else {}))
    )
    samples, rate = soundfile.read(tones / "low" / "0.wav")
    for name, gain in (("quiet", 0.01), ("loud", 10)):
        soundfile.write(tmp_path / f"{name}.wav", gain * samples, rate, "FLOAT")
    quiet, loud = (Classifier(tmp_path / "run").predict(tmp_path / f"{name}.wav") for name in ("quiet", "loud"))
    assert (np.abs(quiet.probabilities - loud.probabilities).max() > 1e-3) == counts


def test_a_playback_speed_reaches_ultrasound_and_times_stay_the_recordings_own(pooled, tmp_path):
    for label, frequency in {"low": 25000, "high": 50000}.items():
        for take in range(4):
            write_tone(tmp_path / "bats" / label / f"{take}.wav", frequency + 50 * take, 0.2, take, rate=256000)
    metrics = train(tmp_path / "bats", tmp_path / "run", replace(pooled, sample_rate=256000, segment_seconds=0.05))
    timeline = Classifier(tmp_path / "run").predict(tmp_path / "bats" / "high" / "0.wav")
    assert (metrics["test"]["accuracy"], timeline.verdict) == (1, "high")
    assert timeline.ends.tolist() == pytest.approx([0.05, 0.1, 0.15, 0.2])


def test_empty_mel_bands_are_named(tones, quick, tmp_path):
    metrics = train(
        tones,
        tmp_path,
        replace(
            quick, sample_rate=384000, max_frequency=192000, bands=128, segment_seconds=0.05, hop_seconds=2, epochs=1
        ),
    )
    assert any("15 of the 128 mel bands" in note for note in metrics["notes"])


def test_augmentation_works_above_a_pooled_readout(tones, pooled, tmp_path):
    augment = Augmentation(time_mask=5, band_mask=5, mixup=0.3, patchout=0.2)
    assert train(tones, tmp_path, replace(pooled, augment=augment))["best_epoch"] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"readout": "token"}, "has a class token"),
        ({"bands": 64}, "`bands` applies only to the token readout"),
        ({"method": "lora", "refit": True}, "A tuning needs its validation part"),
        ({"segment_seconds": 31, "sample_rate": 16000}, "takes at most 480,000"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(tones, pooled, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        train(tones, tmp_path / "run", replace(pooled, **changes))
    assert not (tmp_path / "run").exists()


def test_a_mistyped_readout_is_refused_by_the_settings():
    with pytest.raises(InputError, match="mean\\+deviation\\+maximum"):
        TrainSettings(readout="median")


def test_calibration_recovers_the_probabilities_that_made_the_labels():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 3, generator=generator)
    truth = logits.softmax(dim=1)
    targets = (torch.multinomial(truth, 1, generator=generator) == torch.arange(3)).float()
    scores = 0.05 * logits + 0.3
    scale, shift = calibration(scores, targets, torch.ones(5000))
    assert ((scores * scale + shift).softmax(dim=1) - truth).abs().mean() < 0.015


def test_training_again_on_more_files_keeps_the_test_set(pooled, tmp_path):
    def tested():
        return set(Predictions.load(tmp_path / "run" / "test_predictions.npz").names)

    data = write_tones(tmp_path / "data")
    train(data, tmp_path / "run", pooled)
    before = tested()
    for take in range(6, 12):
        write_tone(data / "low" / f"{take}.wav", 310, 3, take)
    afresh = train(data, tmp_path / "afresh", pooled)
    again = train(data, tmp_path / "run", pooled, overwrite=True)
    assert before < tested()
    assert again["split"]["fingerprint"] != afresh["split"]["fingerprint"]
    other_seed = train(data, tmp_path / "run", replace(pooled, split=SplitSettings(seed=5)), overwrite=True)
    assert "earlier split" not in other_seed["split"]["description"]


def test_renamed_test_files_stay_in_the_test_and_a_corrected_one_is_also_scored_as_first_labelled(pooled, tmp_path):
    data = write_tones(tmp_path / "data")
    train(data, tmp_path / "run", pooled)
    before = set(Predictions.load(tmp_path / "run" / "test_predictions.npz").names)
    (data / next(name for name in before if name.startswith("low"))).rename(data / "high" / "second thoughts.wav")
    for _ in range(2):
        metrics = train(data, tmp_path / "run", pooled, overwrite=True)
        assert "18 files kept in place" in metrics["split"]["description"]
        assert (metrics["test"]["accuracy"], metrics["test_on_first_labels"]["accuracy"]) == (pytest.approx(2 / 3), 1)


def test_a_moved_backbone_is_cut_as_in_training(tones, pooled, whisper, tmp_path):
    first = shutil.copytree(whisper, tmp_path / "first")
    train(tones, tmp_path / "run", replace(pooled, backbone=f"{first}:1"))
    assert yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["backbone"] == f"{first}:1"
    shutil.rmtree(first)
    with pytest.raises(InputError, match="which is gone"):
        Classifier(tmp_path / "run")
    classifier = Classifier(tmp_path / "run", backbone=whisper)
    assert classifier.classes == tuple(json.loads((tmp_path / "run" / "metrics.json").read_bytes())["classes"])
    assert classifier.predict(tones / "low" / "0.wav").verdict == "low"
