"""What a run does where the user says nothing."""

import json
from dataclasses import replace

import audiofeat
import numpy as np
import pytest
import soundfile
import yaml
from audiofeat.testing import write_tiny_onnx
from conftest import write_tone
from lightning.pytorch import Callback
from sonar_cls import Classifier, Detector, Hardware, InputError, SplitSettings, TrainSettings, train
from sonar_cls.cli import main
from sonar_cls.data.corpora.clips import bounded_clips
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.settings import AUDIOSET_BACKBONE, SMALL_BACKBONE, feature_settings
from sonar_cls.training import resolving

CPU = Hardware(accelerator="cpu")


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))


def test_with_no_method_the_command_searches_says_each_note_once_and_its_config_repeats_it(
    tones, whisper, tmp_path, capsys
):
    main(["train", str(tones), f"--backbone={whisper}", "--budget_minutes=1e-9", f"--out={tmp_path / 'auto'}"])
    printed, metrics = "".join(capsys.readouterr()), json.loads((tmp_path / "auto" / "metrics.json").read_bytes())
    once = [metrics["auto"]["reason"], metrics["split"]["description"], *metrics["notes"], *metrics["caveats"]]
    assert (TrainSettings().method, {printed.count(sentence) for sentence in once}) == ("auto", {1})
    assert printed.startswith("Named the right class for ")
    assert printed.partition("Trying models")[0].count("To use it on other audio: sonar-cls predict") == 1
    main(["train", f"--config={tmp_path / 'auto' / 'config.yaml'}", f"--out={tmp_path / 'again'}"])
    assert "Trying models" not in capsys.readouterr().err
    assert len({(tmp_path / run / "test_predictions.csv").read_bytes() for run in ("auto", "again")}) == 1


def test_a_callback_or_an_option_of_the_token_readout_gets_a_tuning_with_no_method_named(tones, backbone, tmp_path):
    class Counting(Callback):
        epochs = 0

        def on_train_epoch_end(self, trainer, module):
            self.epochs += 1

    settings = TrainSettings(backbone=backbone, segment_seconds=1, epochs=2, budget_minutes=1e-9, hardware=CPU)
    train(tones, tmp_path / "watched", settings, callbacks=[counting := Counting()])
    train(tones, tmp_path / "bands", replace(settings, bands=32))
    assert counting.epochs == 2
    assert [config_of(tmp_path / run)["method"] for run in ("watched", "bands")] == ["hpt-gated"] * 2


def test_an_ast_gets_its_own_front_end_except_under_the_papers_presets(tones, backbone, tmp_path):
    given = {"backbone": backbone, "segment_seconds": 1, "hop_seconds": 3, "epochs": 1, "hardware": CPU}
    train(tones, tmp_path / "own", TrainSettings(method="linear", **given))
    train(tones, tmp_path / "paper", TrainSettings.from_preset("paper-linear", **given))
    found = [(config_of(tmp_path / run)["front_end"], config_of(tmp_path / run)["fill"]) for run in ("own", "paper")]
    assert found == [("kaldi", "repeat"), ("paper", "zeros")]


def test_without_the_ast_a_tuning_names_the_backbone_that_it_takes_unless_the_ast_was_asked_for(
    tones, quick, backbone, tmp_path, monkeypatch
):
    def load(name, stride):
        return [audiofeat.load_backbone(backbone if name == SMALL_BACKBONE else tmp_path / "absent")]

    monkeypatch.setattr(resolving, "load_backbones", load)
    metrics = train(tones, tmp_path / "run", replace(quick, backbone=None, epochs=1))
    assert metrics["backbone"] == SMALL_BACKBONE
    assert any(AUDIOSET_BACKBONE in note and SMALL_BACKBONE in note for note in metrics["notes"])
    for asked in (replace(quick, backbone=AUDIOSET_BACKBONE), TrainSettings.from_preset("paper-hpt-16")):
        with pytest.raises(audiofeat.WeightsError):
            train(tones, tmp_path / "refused", asked)


@pytest.mark.parametrize("readout", ["mean+deviation", "token"])
def test_sound_above_the_band_of_the_training_files_changes_no_answer(quick, tmp_path, readout):
    for label, frequency in {"low": 300, "high": 1200}.items():
        for take in range(4):
            write_tone(tmp_path / "data" / label / f"{take}.wav", frequency + take, 1, take, rate=8000)
    settings = replace(quick, method="linear", readout=readout, bands=128, sample_rate=16000, epochs=1)
    train(tmp_path / "data", tmp_path / "run", settings)
    classifier = Classifier(tmp_path / "run")
    samples = soundfile.read(write_tone(tmp_path / "fast.wav", 300, 1, rate=48000))[0]
    whistle = 0.1 * np.sin(2 * np.pi * 6000 * np.arange(48000) / 48000) * np.hanning(48000)
    soundfile.write(tmp_path / "whistle.wav", samples + whistle, 48000, "FLOAT")
    plain, with_whistle = (classifier.embed(tmp_path / name) for name in ("fast.wav", "whistle.wav"))
    np.testing.assert_allclose(with_whistle.vectors, plain.vectors, atol=0.02)
    assert 3500 < feature_settings(classifier.settings).frequency_range[1] <= 4000


def test_the_length_of_a_short_clip_is_no_cue_to_its_class(quick, tmp_path):
    for seed in range(40):
        (folder := tmp_path / "data" / ("short", "long")[seed % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(
            folder / f"{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 8000 * (1 + seed % 2)), 16000
        )
    plain = replace(quick, backbone="none", method="linear", bands=128, split=SplitSettings(test=0.5))
    assert train(tmp_path / "data", tmp_path / "zeros", replace(plain, fill="zeros"))["test"]["accuracy"] == 1
    assert train(tmp_path / "data", tmp_path / "run", plain)["test"]["accuracy"] <= 0.75


def test_a_short_stretchs_segment_stops_at_a_neighbour_of_another_class(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.01, 80000)
    samples[40000:] *= 30
    soundfile.write(path := str(tmp_path / "x.wav"), samples, 8000)
    entries = [Entry(path, "x.wav", "quiet", "x", None, 4.5, 4.9), Entry(path, "x.wav", "loud", "x", None, 5, 10)]
    shape = feature_settings(TrainSettings(sample_rate=8000, segment_seconds=2))
    ((_, segment),) = audiofeat.stream_segments(bounded_clips(entries)[0], shape)
    assert np.abs(segment).max() < 0.1


def test_an_onnx_model_classifies_at_its_own_rate_and_refuses_a_tuning(tones, tmp_path):
    settings = TrainSettings(backbone=str(write_tiny_onnx(tmp_path / "perch.onnx")), hardware=CPU)
    tried = train(tones, tmp_path / "auto", settings)["auto"]["tried"]
    assert (tried[0]["sample_rate"], {row["method"] for row in tried}) == (32000, {"linear"})
    assert train(tones, tmp_path / "run", replace(settings, method="linear"))["test"]["accuracy"] == 1
    classifier = Classifier(tmp_path / "run")
    assert (classifier.settings.sample_rate, classifier.predict(tones / "high" / "0.wav").verdict) == (32000, "high")
    with pytest.raises(InputError, match=r"perch\.onnx cannot be tuned"):
        train(tones, tmp_path / "tuned", replace(settings, method="lora"))


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_an_onnx_model_detects(tmp_path, method):
    rows, starts = ["path,start,end,label"], [2, 7, 12]
    (data := tmp_path / "data").mkdir()
    for number in range(3):
        samples = np.random.default_rng(number).normal(0, 0.01, 16 * 32000)
        for start in starts:
            samples[start * 32000 :][:32000] += 0.3 * np.sin(2 * np.pi * 2000 * np.arange(32000) / 32000)
            rows.append(f"{number}.wav,{start},{start + 1},call")
        soundfile.write(data / f"{number}.wav", samples, 32000)
    (data / "calls.csv").write_text("\n".join(rows))
    backbone = str(write_tiny_onnx(tmp_path / "perch.onnx"))
    train(data, tmp_path / "run", TrainSettings(task="detect", method=method, backbone=backbone, hardware=CPU))
    assert [event.start for event in Detector(tmp_path / "run").detect(data / "0.wav")] == pytest.approx(
        starts, abs=0.4
    )
