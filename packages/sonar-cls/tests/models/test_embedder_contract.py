"""What every kind of embedder must do, under a head."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from audiofeat.testing import write_tiny_onnx
from conftest import write_tone
from sonar_cls import Hardware, TrainSettings, train
from sonar_cls.models.model import WindowModel
from sonar_cls.models.sounds import Sound
from sonar_cls.settings import prediction_settings


@pytest.fixture(scope="module", params=["class token", "pooled tokens", "onnx"])
def model(request, tones, tmp_path_factory):
    if request.param == "class token":
        return WindowModel(request.getfixturevalue("run"), None, None, Hardware(accelerator="cpu"))
    folder = tmp_path_factory.mktemp("embedder")
    backbone = request.getfixturevalue("whisper") if request.param != "onnx" else write_tiny_onnx(folder / "m.onnx")
    train(tones, folder / "run", TrainSettings(method="linear", backbone=str(backbone), segment_seconds=1))
    return WindowModel(folder / "run", None, None, Hardware(accelerator="cpu"))


@pytest.fixture
def sound(model, tmp_path):
    """A low tone that drops out from 2 to 4 s."""
    samples = soundfile.read(write_tone(tmp_path / "a.wav", 300, 6))[0]
    samples[32000:64000] = 0
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    return lambda: Sound.of(tmp_path / "a.wav", prediction_settings(model.settings, 0.5, None))


def test_rows_come_in_order_of_time_whatever_the_batch_and_none_is_made_of_silence(model, sound):
    whole = [(rows.starts, rows.vectors) for rows in model.embedder.rows(sound())]
    singly = [rows.vectors for rows in replace(model.embedder, batch_size=1).rows(sound())]
    starts, vectors = np.concatenate([each[0] for each in whole]), torch.cat([each[1] for each in whole])
    assert starts.tolist() == (0.5 * np.arange(11)).tolist()
    assert starts[vectors.isnan().any(dim=1).numpy()].tolist() == [2, 2.5, 3]
    torch.testing.assert_close(torch.cat(singly), vectors, atol=1e-3, rtol=1e-3, equal_nan=True)


def test_a_model_travels_without_its_weights_and_hears_the_tone_on_both_sides_of_the_gap(model, sound):
    scores, sent = model.scores(sound()), pickle.dumps(model)
    assert len(sent) < 10_000
    np.testing.assert_array_equal(pickle.loads(sent).scores(sound()).logits, scores.logits)
    assert {model.classes[index] for index in scores.logits[scores.has_signal].argmax(axis=1)} == {"low"}
