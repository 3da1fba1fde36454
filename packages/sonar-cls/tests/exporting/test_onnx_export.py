import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import audiofeat
import numpy as np
import onnx
import onnxruntime
import petl_methods as petl
import pytest
import sonar_cls
import soundfile
import soxr
import torch
import transformers
from audiofeat.testing import write_tiny_onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import Classifier, InputError, TrainSettings, cli
from sonar_cls.exporting import graph as graphs
from sonar_cls.exporting import onnx_file
from sonar_cls.exporting.fourier import FourierByProducts
from sonar_cls.exporting.graph import traced
from sonar_cls.exporting.subjects import _of_windows
from sonar_cls.models.networks import build_network, load_backbones
from sonar_cls.models.silence import Silence


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return session, {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


@pytest.fixture(scope="module")
def detector_file(detector_run, tmp_path_factory):
    return sonar_cls.export(detector_run, tmp_path_factory.mktemp("export") / "model.onnx").path


@settings(max_examples=30, deadline=None, derandomize=True)
@given(size=st.integers(2, 300).map(lambda half: 2 * half), hop=st.integers(1, 700), extra=st.integers(0, 500))
def test_transforms_by_products_equal_torchs(size, hop, extra):
    samples = torch.randn(2, size + extra, generator=torch.Generator().manual_seed(size))

    def transforms():
        spectra = torch.stft(samples, size, hop, window=torch.hann_window(size), return_complex=True)
        return spectra, torch.fft.rfft(samples.unfold(-1, size - 1, hop), size)

    with FourierByProducts():
        found = transforms()
    torch.testing.assert_close(found, transforms(), atol=1e-4, rtol=1e-4)


def test_an_hpt_run_scores_as_its_classifier_whatever_the_offset(run, tones, tmp_path, capsys):
    cli.main(["export", str(run), "--out", str(tmp_path / "model.onnx")])
    assert "of the run's validation audio" in capsys.readouterr().out
    session, about = opened(tmp_path / "model.onnx")
    timeline = Classifier(run).predict(tones / "low" / "0.wav")
    segments = audiofeat.read_audio(tones / "low" / "0.wav").reshape(3, 16000) + np.float32(0.3)
    np.testing.assert_allclose(session.run(None, {"waveforms": segments})[0], timeline.probabilities, atol=1e-3)
    times = np.arange(16000) / 16000
    flicker, noise = (
        np.random.default_rng(0).integers(-1, 2, 16000) / 32768,
        np.random.default_rng(0).normal(0, 0.1, 16000),
    )
    others = np.float32([noise, np.sin(2 * np.pi * 700 * times), 0 * times, flicker, 1e-4 * segments[0]])
    answers, unfamiliarity = session.run(["answer", "unfamiliarity"], {"waveforms": np.vstack([segments, others])})
    expected = [*["low"] * 3, "unknown", "unknown", "no signal", "no signal"]
    assert [about["answers"][index] for index in answers[:-1]] == expected
    assert about["answers"][answers[-1]] != "no signal"
    np.testing.assert_allclose(unfamiliarity[:3], timeline.unfamiliarity, atol=0.01)
    assert (about["classes"], about["samples"], about["thresholds"]) == (["high", "low", "middle"], 16000, None)


def test_a_detectors_file_has_what_detection_needs_and_nothing_else(detector_file, detector_run):
    about, stored = opened(detector_file)[1], json.loads((detector_run / "detector.json").read_text())
    assert dict(zip(about["classes"], about["thresholds"], strict=True)) == stored["thresholds"]
    assert (about["format_version"], about["task"], about["samples"]) == (2, "detect", 354_560)
    assert detector_file.with_suffix(".pyz").stat().st_size < 100_000
    graph = onnx.load(detector_file).graph
    assert {node.domain for node in graph.node} == {""}
    assert not {"DFT", "STFT"} & {node.op_type for node in graph.node}
    assert not [weight.name for weight in graph.initializer if 1500 in weight.dims]  # Whisper's positions
    assert str(Path(sonar_cls.__file__).parent).encode() not in detector_file.read_bytes()


def by_runner(exported, *arguments):
    """In an interpreter that can import none of our packages, and nothing heavy."""
    code = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "yaml", "lazy_loader", "charset_normalizer", "safetensors", "PIL"]))
sys.argv = sys.argv[1:]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    ours = [each.__file__ for name, each in sys.modules.items() if name.startswith(("sonar_", "petl_", "audiofeat"))]
    assert ours and all(".pyz" in each for each in ours)
"""
    command = [sys.executable, "-c", code, exported.with_suffix(".pyz"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_runner_writes_detects_table(exported, run, audio, tmp_path):
    assert (done := by_runner(exported, audio, "--out", tmp_path / "ours.csv")).returncode == 0, done.stderr
    sonar_cls.detect(run, audio, tmp_path / "theirs.csv")
    ours, theirs = ([*csv.reader((tmp_path / f"{name}.csv").open())] for name in ("ours", "theirs"))
    assert ours[0] == theirs[0]
    assert len(ours) == len(theirs) > 4
    for one, other in zip(ours[1:], theirs[1:], strict=True):
        assert (one[0], one[3], one[7][:18]) == (other[0], other[3], other[7][:18])
        assert [float(one[i]) for i in (1, 2, 4)] == pytest.approx([float(other[i]) for i in (1, 2, 4)], abs=0.01)
        assert [float(one[i]) for i in (5, 6, 8)] == pytest.approx([float(other[i]) for i in (5, 6, 8)], abs=0.11)


def test_the_runner_writes_detects_table_without_torch(detector_file, detector_run, calls, tmp_path):
    samples, rate = soundfile.read(min(calls.glob("*.wav")))
    (audio := tmp_path / "audio").mkdir()
    soundfile.write(audio / "a_20240501_000000.wav", np.r_[samples, np.zeros(9 * rate), np.tile(samples, 3)], rate)
    soundfile.write(audio / "b_20240501_000000.flac", soxr.resample(samples, rate, 3 * rate), 3 * rate)
    soundfile.write(audio / "dead.wav", 0 * samples, rate)
    assert_runner_writes_detects_table(detector_file, detector_run, audio, tmp_path)


def test_the_runner_replaces_nothing_and_names_a_bad_file(detector_file, calls, tmp_path):
    (bad := tmp_path / "bad.wav").write_text("no audio")
    done = by_runner(detector_file, calls, bad, "--out", tmp_path / "events.csv")
    assert (done.returncode, "bad.wav" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    written = (tmp_path / "events.csv").read_bytes()
    assert "exists" in by_runner(detector_file, bad, "--out", tmp_path / "events.csv").stderr
    assert (tmp_path / "events.csv").read_bytes() == written


def test_a_tuned_detector_that_ranks_its_bands_exports(calls, detecting, tmp_path):
    chosen = replace(detecting, method="hpt-gated", level="ranks", sample_rate=4000, epochs=1, learning_rate=0.01)
    sonar_cls.train(calls, tmp_path / "run", chosen)
    exported = sonar_cls.export(tmp_path / "run", tmp_path / "tuned.onnx").path
    assert_runner_writes_detects_table(exported, tmp_path / "run", min(calls.glob("*.wav")), tmp_path)


def agrees(network, method, samples):
    torch.manual_seed(0)
    petl.attach(network, method, train=network.trained_whole)
    waveforms = torch.randn(3, samples) * torch.linspace(0, 0.2, samples)
    waveforms -= waveforms.mean(dim=1, keepdim=True)
    with torch.no_grad():
        # A new tuning changes nothing, so leaving it out would not show.
        for weight in network.eval().parameters():
            weight += 0.05 * torch.randn_like(weight) * weight.requires_grad
        expected = network(network.prepare(waveforms)).numpy()
    silence, embedder = Silence.unknown(1), SimpleNamespace(unknown=None)
    model = SimpleNamespace(network=network, classes="abc", silence=silence, embedder=embedder)
    subject = _of_windows(model, False, audiofeat.FeatureSettings(segment_seconds=samples / 16000), {})
    session = onnxruntime.InferenceSession(traced(subject).SerializeToString())
    for rows in (slice(1), slice(None)):
        found = session.run(["logits"], {"waveforms": waveforms[rows].numpy()})[0]
        np.testing.assert_allclose(found, expected[rows], atol=2e-4)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("hpt+adapter+lora+ssf", {"front_end": "kaldi", "level": "flatten"}),
        ("lora+ssf+bitfit", {"normalise": "batch"}),
    ],
)
def test_every_tuning_exports_merged_or_not(backbone, method, changes):
    chosen = TrainSettings(readout="token", bands=32, segment_seconds=0.6, **changes)
    agrees(build_network(load_backbones(backbone, None), 3, chosen), method, 9600)


def test_joined_backbones_export_with_their_own_front_ends(backbone, whisper, tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **sizes)
    transformers.Wav2Vec2Model(config).save_pretrained(tmp_path / "wav2vec2")
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=56, **sizes)).save_pretrained(tmp_path / "dinov2")
    backbones = load_backbones(f"{whisper}:1+{backbone}:1+{tmp_path}/wav2vec2+{tmp_path}/dinov2+none", None)
    chosen = TrainSettings(readout="mean+deviation+maximum", level="flatten")
    agrees(build_network(backbones, 3, chosen), "linear", 12000)


def shifted(graph, amount):
    (bias,) = (weight for weight in graph.graph.initializer if weight.name.endswith("head.0.biases"))
    bias.raw_data = (onnx.numpy_helper.to_array(bias) + np.float32(amount)).tobytes()
    return graph


@pytest.fixture
def traced_already(detector_file, monkeypatch):
    monkeypatch.setattr(onnx_file, "traced", lambda *_: onnx.load(detector_file))


@pytest.mark.usefixtures("traced_already")
def test_a_run_whose_audio_is_gone_is_checked_on_sweeps_and_says_so(detector_run, tmp_path):
    moved = shutil.copytree(detector_run, tmp_path / "run")
    config = moved / "config.yaml"
    config.write_text(re.sub(r"(?m)^data:.*(\n *- .*)*", f"data: {tmp_path}/gone", config.read_text()))
    assert sonar_cls.export(moved, tmp_path / "model.onnx").audio.startswith("synthetic")


@pytest.mark.usefixtures("traced_already")
def test_int8_is_smaller_and_changes_at_most_one_decision_in_a_hundred(detector_file, detector_run, tmp_path):
    result = sonar_cls.export(detector_run, tmp_path / "model.json", int8=True)
    assert result.path.stat().st_size < detector_file.stat().st_size
    assert 0 < result.mean_change < result.largest_change <= 0.1
    assert result.changed_decisions <= result.segments / 100
    assert opened(result.path.read_bytes())[1] == opened(detector_file)[1] | {"precision": result.precision}


@pytest.mark.usefixtures("traced_already")
def test_int8_gives_up_speed_to_keep_the_decisions_and_is_refused_if_that_fails(detector_run, tmp_path, monkeypatch):
    def too_coarse(graph):
        return shifted(graph, -1)

    monkeypatch.setattr(graphs, "quantize_dynamic", lambda graph, path, *_, **__: onnx.save(too_coarse(graph), path))
    result = sonar_cls.export(detector_run, tmp_path / "model.onnx", int8=True)
    assert (result.precision, result.changed_decisions <= result.segments / 100) == ("int8 weights", True)
    assert onnx.TensorProto.INT8 in {weight.data_type for weight in onnx.load(result.path).graph.initializer}
    monkeypatch.setattr(graphs, "_stored_in_int8", lambda graph, _: too_coarse(graph))
    with pytest.raises(InputError, match=r"changes \d+ of \d+ decisions, where 1% may"):
        sonar_cls.export(detector_run, tmp_path / "refused.onnx", int8=True)
    assert not (tmp_path / "refused.onnx").exists()


def test_a_run_on_an_onnx_backbone_is_refused_by_name(tones, quick, tmp_path):
    backbone = str(write_tiny_onnx(tmp_path / "perch.onnx"))
    sonar_cls.train(
        tones, tmp_path / "run", replace(quick, method="linear", backbone=backbone, readout="mean", bands=128)
    )
    with pytest.raises(InputError, match=r"perch\.onnx, is an ONNX file"):
        sonar_cls.export(tmp_path / "run", tmp_path / "model.onnx")


def test_a_file_that_disagrees_with_its_run_is_not_kept(detector_file, detector_run, tmp_path, monkeypatch):
    wrong = shifted(onnx.load(detector_file), 0.01)
    monkeypatch.setattr(onnx_file, "traced", lambda *_: wrong)
    (out := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(InputError, match="exists"):
        sonar_cls.export(detector_run, out)
    with pytest.raises(InputError, match=r"differs .* in a logit"):
        sonar_cls.export(detector_run, out, overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.onnx", "earlier")]
    with pytest.raises(InputError, match="inputs"):
        sonar_cls.export(detector_run, detector_run / "detector.json", overwrite=True)
