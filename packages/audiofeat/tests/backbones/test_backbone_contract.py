"""What every family of backbone must do, and each one's parity with the model that it comes from."""

import json
import pickle

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers
from audiofeat import AudioError, EncoderSettings, backbone_names, load_backbone, load_encoder
from audiofeat.backbones.loading import FAMILIES
from audiofeat.testing import write_tiny_whisper
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
SPEECH = SIZES | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
LARGE = SPEECH | {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}
MODELS = {
    "audio-spectrogram-transformer": lambda: transformers.ASTModel(transformers.ASTConfig(**SIZES)),
    "vit": lambda: transformers.ViTModel(transformers.ViTConfig(**SIZES)),
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**SIZES | {"intermediate_size": 128})),
    "wav2vec2": lambda: transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**SPEECH)),
    "wav2vec2-large": lambda: transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**LARGE)),
    "hubert": lambda: transformers.HubertModel(transformers.HubertConfig(**SPEECH)),
    "wavlm": lambda: transformers.WavLMModel(transformers.WavLMConfig(**SPEECH)),
    "wavlm-large": lambda: transformers.WavLMModel(transformers.WavLMConfig(**LARGE)),
}
EVERY = [*FAMILIES, "wav2vec2-large", "wavlm-large"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    torch.manual_seed(0)
    for name, make in MODELS.items():
        model = make()
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(root / name)
    write_tiny_whisper(root / "whisper", blocks=3)
    return {name: root / name for name in EVERY} | {"none": "none"}


@pytest.fixture(scope="module")
def backbones(folders):
    return {name: load_backbone(folder).eval().requires_grad_(False) for name, folder in folders.items()}


def sound(*shape):
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return 0.05 * noise * torch.linspace(0.2, 1, shape[-1]) + 0.1 * torch.sin(0.3 * torch.arange(shape[-1]))


def downloaded(name):
    try:
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError:
        pytest.skip(f"the hub does not serve {name} here")
    return name


@pytest.mark.parametrize("name", ["whisper", "openai/whisper-tiny"])
@torch.no_grad()
def test_whisper_matches_its_source_model_and_feature_extractor(folders, name):
    source = folders.get(name) or downloaded(name)
    backbone, waveform = load_backbone(source).eval(), sound(1, 480000)
    features = transformers.WhisperFeatureExtractor()(waveform.numpy(), sampling_rate=16000, return_tensors="pt")
    torch.testing.assert_close(backbone.prepare(waveform), features.input_features, atol=1e-4, rtol=0)
    expected = transformers.WhisperModel.from_pretrained(source).encoder(features.input_features).last_hidden_state
    torch.testing.assert_close(backbone.final_norm(backbone(features.input_features)), expected, atol=2e-3, rtol=1e-3)


def test_whisper_runs_only_the_real_frames(backbones):
    assert backbones["whisper"](backbones["whisper"].prepare(sound(2, 16000))).shape == (2, 50, 32)


@pytest.mark.parametrize("name", [*EVERY[4:], "facebook/wav2vec2-base-960h"])
@torch.no_grad()
def test_the_wav2vec2_family_matches_its_source_models(folders, name):
    source = folders.get(name) or downloaded(name)
    backbone, waveforms = load_backbone(source).eval(), sound(2, 8000)
    inputs = transformers.Wav2Vec2FeatureExtractor()(waveforms.numpy(), sampling_rate=16000, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(source)(inputs.input_values).last_hidden_state
    actual = backbone.final_norm(backbone(backbone.prepare(waveforms)))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


def test_a_model_trained_on_raw_samples_at_another_rate_gets_them(folders, tmp_path):
    transformers.AutoModel.from_pretrained(folders["hubert"]).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"do_normalize": False, "sampling_rate": 32000}))
    backbone = load_backbone(tmp_path)
    assert backbone.sample_rate == 32000
    assert torch.equal(backbone.prepare(sound(1, 8000)), sound(1, 8000))


def test_a_checkpoint_that_lacks_a_weight_is_refused_and_not_filled_at_random(tmp_path):
    path = write_tiny_whisper(tmp_path) / "model.safetensors"
    weights = safetensors.torch.load_file(path)
    del weights["model.encoder.layers.1.fc1.weight"]
    safetensors.torch.save_file(weights, path, metadata={"format": "pt"})
    with pytest.raises(AudioError, match=r"Missing: encoder\.layers\.1\.fc1\.weight"):
        load_backbone(tmp_path)


@pytest.mark.parametrize("name", EVERY)
def test_a_cut_backbone_gives_the_first_blocks_of_the_whole(folders, backbones, name):
    whole, cut = backbones[name], load_backbone(f"{folders[name]}:2").eval()
    features = whole.prepare(sound(2, 12000))
    blocks = list(whole.blocks(features))
    torch.testing.assert_close(list(cut.blocks(features)), blocks[:2])
    torch.testing.assert_close(blocks[2], whole(features)[:, whole.special_tokens :])
    assert len({whole.identity, cut.identity, load_backbone(folders[name]).identity}) == 2
    with pytest.raises(AudioError, match="has 3 blocks, so it cannot be cut to 4"):
        load_backbone(f"{folders[name]}:4")


@pytest.mark.parametrize("level", ["ignore", "flatten"])
@pytest.mark.parametrize("name", [*EVERY, "none"])
def test_gain_changes_nothing_unless_the_level_is_kept(backbones, name, level):
    backbone, waveforms = backbones[name], sound(1, 12000) * torch.tensor([[1], [1e-3], [30]])
    features = backbone.prepare(waveforms, level=level)
    torch.testing.assert_close(features, features[:1].expand_as(features), atol=2e-3, rtol=0)
    kept = backbone.prepare(waveforms)
    assert backbone.keeps_level == bool((kept[0] - kept[2]).abs().max() > 0.1)
    assert backbone.prepare(torch.zeros(1, 12000), level=level).isfinite().all()


@pytest.mark.parametrize("name", [*EVERY[:5], "none"])
@given(length=st.integers(9728, 14000), hop=st.sampled_from([160, 512, 2560, 1001]), extra=st.integers(0, 6000))
def test_windows_that_share_frames_equal_windows_prepared_alone(backbones, name, length, hop, extra):
    samples = sound(length + extra) + torch.linspace(-0.1, 0.3, length + extra)
    windows = samples.unfold(0, length, hop)
    expected = backbones[name].prepare(windows - windows.mean(1, keepdim=True), level="ignore")
    actual = backbones[name].prepare_windows(samples, length, hop, level="ignore")
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", EVERY)
def test_the_stated_lengths_and_operations_are_the_real_ones(backbones, name):
    backbone = pickle.loads(pickle.dumps(backbones[name]))
    shortest = backbone.lengths[0]
    assert backbone(backbone.prepare(sound(1, shortest))).isfinite().all()
    with pytest.raises(AudioError, match=f"at least {shortest:,}. Raise segment_seconds or sample_rate"):
        backbone.prepare(sound(1, shortest - 1))
    features = backbone.prepare(sound(1, 16000))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        backbone(features)
    assert backbone.operations(16000) == pytest.approx(counter.get_total_flops(), rel=0.1)


@pytest.mark.parametrize("name", EVERY)
def test_recomputing_blocks_leaves_the_gradients_alone(folders, name):
    gradients = []
    for checkpointing in (False, True):
        backbone = load_backbone(folders[name]).eval()
        backbone.gradient_checkpointing = checkpointing
        sum(each.sin().sum() for each in backbone.blocks(backbone.prepare(sound(1, 10000)))).backward()
        gradients.append([each.grad for each in backbone.layers.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_joined_backbones_encode_as_their_blocks_side_by_side(folders, record):
    names = [f"{folders['whisper']}:2", f"{folders['dinov2']}:1", str(folders["wavlm"])]
    path = record("clip.wav", 3)
    joined, *alone = (load_encoder(EncoderSettings(name), device="cpu") for name in ["+".join(names), *names])
    assert joined.embed([path])[0].shape == (3, joined.width) == (3, 32 * 6)
    torch.testing.assert_close(joined.embed([path])[0], torch.cat([each.embed([path])[0] for each in alone], dim=1))


def test_names_are_split_unless_they_are_a_folders(tmp_path):
    (odd := tmp_path / "a+b:3").mkdir()
    assert backbone_names(f"x/y:2 + {odd}:1+{odd}") == [("x/y", 2), (str(odd), 1), (str(odd), None)]
    for text in ("x/y:0", "x/y+", ":2"):
        with pytest.raises(AudioError, match="is not a backbone"):
            backbone_names(text)
