import pickle
import shutil
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from audiofeat import (
    EncoderSettings,
    WeightsError,
    absolute_backbones,
    backbone_names,
    backbone_path,
    load_backbone,
    load_encoder,
)
from audiofeat.testing import write_tiny_onnx, write_tiny_whisper


@pytest.fixture(scope="module")
def perch(tmp_path_factory):
    return write_tiny_onnx(tmp_path_factory.mktemp("onnx") / "perch.onnx")


@pytest.fixture
def write(tmp_path):
    def model(signature, body, **metadata):
        parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {signature} {{ {body} }}')
        onnx.helper.set_model_props(parsed, metadata)
        onnx.save(parsed, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return model


def noise(*shape):
    return 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(0))


def tokens(backbone, waveforms):
    [block] = backbone.blocks(backbone.prepare(waveforms))
    return block


def by_onnxruntime(path, output, waveforms):
    return torch.from_numpy(onnxruntime.InferenceSession(path).run([output], {"inputs": waveforms.numpy()})[0])


def test_perch_2s_signature_needs_nothing_stated(perch):
    backbone = pickle.loads(pickle.dumps(load_backbone(perch)))
    assert (backbone.sample_rate, backbone.width, backbone.is_tunable) == (32000, 1536, False)
    waveforms = noise(3, 160000)
    torch.testing.assert_close(tokens(backbone, waveforms), by_onnxruntime(perch, "embedding", waveforms)[:, None])


def test_a_fixed_length_hears_a_short_window_repeated_and_a_long_one_in_pieces(perch):
    backbone, short, long = load_backbone(perch), noise(2, 32000), noise(1, 200000)
    torch.testing.assert_close(tokens(backbone, short)[:, 0], by_onnxruntime(perch, "embedding", short.tile(5)))
    pieces = torch.cat([long[:, :160000], long[:, 40000:]])
    torch.testing.assert_close(tokens(backbone, long)[0], by_onnxruntime(perch, "embedding", pieces))
    in_time = load_backbone(f"{perch}:rate=16000,output=spectrogram")
    torch.testing.assert_close(tokens(in_time, short), by_onnxruntime(perch, "spectrogram", short.tile(5))[:, :100])


@pytest.mark.parametrize(
    ("shape", "framed"),
    [("b, n", "0, -1, 4"), ("2, 8", "0, -1, 4"), ("1, n", "0, -1, 4"), ("b, 1, n", "0, -1, 4"), ("n", "-1, 4")],
)
def test_batch_and_length_may_be_fixed_or_free(write, shape, framed):
    axes = framed.count(",") + 1
    signature = f"(float[{shape}] x) => (float[{', '.join('?' * axes)}] y) <int64[{axes}] shape = {{{framed}}}>"
    backbone = load_backbone(write(signature, "y = Reshape(x, shape)", sample_rate="8000"))
    assert (backbone.sample_rate, backbone.width) == (8000, 4)
    torch.testing.assert_close(tokens(backbone, noise(3, 8)), noise(3, 8).view(3, 2, 4))


def test_an_exported_whisper_gives_the_tokens_of_its_source(tmp_path):
    class FromSamples(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.whisper = load_backbone(write_tiny_whisper(tmp_path, blocks=1))

        def forward(self, samples):
            return self.whisper(self.whisper.prepare(samples))

    source, path = FromSamples().eval(), tmp_path / "whisper.onnx"
    torch.onnx.export(source, (noise(2, 16000),), path, external_data=True, verbose=False, optimize=False)
    waveforms = noise(3, 16000) * torch.tensor([[1], [0.1], [3]])
    actual = tokens(load_backbone(f"{path}:rate=16000"), waveforms)
    torch.testing.assert_close(actual, source(waveforms).detach(), atol=1e-3, rtol=1e-3)


def test_the_identity_follows_external_weights_and_what_is_stated_but_not_the_place(perch, tmp_path):
    (path := tmp_path / "a" / "model.onnx").parent.mkdir()
    onnx.save(onnx.load(perch), path, save_as_external_data=True, location="weights.bin")
    copy = shutil.copytree(path.parent, tmp_path / "b") / path.name
    assert load_backbone(copy).identity == load_backbone(path).identity != load_backbone(f"{path}:rate=8000").identity
    with copy.with_name("weights.bin").open("r+b") as file:
        file.write(np.float32(0.5).tobytes())
    assert load_backbone(copy).identity != load_backbone(path).identity
    assert not torch.equal(*load_backbone(copy).parameters(), *load_backbone(path).parameters())


def test_what_is_stated_stays_with_the_name(perch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(perch, "a+b.onnx")
    text = "a+b.onnx:rate=32000,output=embedding:1+x/y:2"
    assert backbone_names(text) == [("a+b.onnx:rate=32000,output=embedding", 1), ("x/y", 2)]
    assert absolute_backbones(text) == f"{tmp_path}/{text}"
    assert backbone_path(backbone_names(text)[0][0]).is_file()


def test_it_is_an_encoder_too(perch, record):
    assert load_encoder(EncoderSettings(perch), device="cpu").embed([record("a.wav", 3)])[0].shape == (3, 1536)


SAME = "y = Identity(x)"


@pytest.mark.parametrize(
    ("signature", "body", "stated", "cause"),
    [
        ("(float[b, n] x) => (float[b, n] y)", SAME, "", r"does not say its sample rate.*model\.onnx:rate="),
        ("(float[b, n] x) => (float[b, n] y)", SAME, ":rate=32k", "only rate=HZ.*not rate=32k"),
        ("(float[b, n] x) => (float[b, n] y)", SAME, ":rate=32", "its rate must be from 100"),
        ("(float[b, n] x) => (float[b, n] y)", SAME, ":rate=800,output=z", "its outputs are y. State"),
        ("(float[b, n] x) => (float[b, n] y, float[b, n] z)", f"{SAME} z = Abs(x)", "", "outputs are y, z. State"),
        ("(float[b, 80, 3000] x) => (float[b, 80, 3000] y)", SAME, "", r"\['b', 80, 3000\].*takes only samples"),
        ("(int64[b, n] x) => (int64[b, n] y)", SAME, "", "int64.*takes only samples"),
        ("(float[b, n] x, float[b, n] m) => (float[b, n] y)", "y = Mul(x, m)", "", " and m, .*takes only samples"),
        ("(float[b, n] x) => (float y)", "y = ReduceMean<keepdims = 0>(x)", ":rate=800", "an embedding is floats"),
        ("(float[b, n] x) => (float[b, n] y)", "y = Log(x)", ":rate=800", "NaN"),
        ("(float[b, n] x) => (float[b, 7] y) <int64[2] s = {0, 7}>", "y = Reshape(x, s)", ":rate=800", ":samples="),
    ],
)
def test_a_model_that_does_not_fit_gets_one_line(write, capfd, signature, body, stated, cause):
    with pytest.raises(WeightsError, match=rf'^cannot load the backbone ".*model\.onnx": .*{cause}.*\.\Z'):
        load_backbone(f"{write(signature, body)}{stated}")
    assert capfd.readouterr() == ("", "")


def test_a_missing_or_damaged_file_or_library_gets_one_line(perch, tmp_path, monkeypatch):
    with pytest.raises(WeightsError, match="no such file"):
        load_backbone(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_bytes(perch.read_bytes()[:999])
    with pytest.raises(WeightsError, match=r"^cannot load the backbone .*a\.onnx.*\.\Z"):
        load_backbone(tmp_path / "a.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(WeightsError, match=r"Install petl-audiofeat\[onnx\]"):
        load_backbone(tmp_path / "a.onnx")
