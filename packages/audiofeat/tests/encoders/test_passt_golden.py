"""PaSST at full size against the recorded outputs of hear21passt, on weights and audio generated from seeds."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from audiofeat import EncoderSettings, load_encoder
from audiofeat.encoders.passt import PasstMel

GOLDEN = Path(__file__).resolve().parents[5] / "shared" / "golden" / "passt"
pytestmark = pytest.mark.skipif(not GOLDEN.exists(), reason="needs ../shared/golden/passt")


def chirp(seconds):
    count = round(seconds * 32000)
    t = np.arange(count) / 32000
    noise = np.random.RandomState(1000).standard_normal(count)
    return (0.3 * np.sin(2 * np.pi * (200 * t + 150 * t**2)) + 0.05 * noise).astype(np.float32)


def assert_golden(actual, key):
    with np.load(GOLDEN / "outputs.npz") as outputs:
        expected = outputs[key]
    print(key, "differs by", np.abs(actual.numpy() - expected).max())
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-3, rtol=0, strict=True)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    weights = {}
    for seed, (name, shape) in enumerate(json.loads((GOLDEN / "shapes.json").read_text()).items()):
        values = (0.02 * np.random.RandomState(seed).standard_normal(shape)).astype(np.float32)
        weights[name] = torch.from_numpy(values + (len(shape) == 1 and name.endswith(".weight")))
    path = tmp_path_factory.mktemp("golden") / "passt.pt"
    torch.save(weights, path)
    yield path
    path.unlink()


def test_front_end_matches_hear21passt():
    assert_golden(PasstMel()(torch.from_numpy(chirp(2))[None])[0], "mel_2s")


def test_scene_embeddings_match_hear21passt(checkpoint):
    encoder = load_encoder(EncoderSettings(checkpoint, "scene"))
    assert encoder.width == 1295
    for seconds in (2, 10, 12):
        assert_golden(encoder.embed_samples(chirp(seconds))[0], f"scene_{seconds}s")


@pytest.mark.parametrize(("module", "width"), [("base", 1295), ("base2level", 2590), ("base2levelmel", 3358)])
def test_timestamp_embeddings_match_hear21passt(checkpoint, module, width):
    encoder = load_encoder(EncoderSettings(checkpoint, module))
    assert encoder.width == width
    assert_golden(encoder.embed_samples(chirp(0.5)), f"timestamps_{module}_half_s")
