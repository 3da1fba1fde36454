import copy
import json
import shutil
import socket

import huggingface_hub
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers
from audiofeat import AudioError, load_backbone
from audiofeat.backbones.importers import IMPORTERS
from audiofeat.testing import write_tiny_backbone
from hypothesis import given
from hypothesis import strategies as st

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SOURCES = {
    "audio-spectrogram-transformer": lambda: transformers.ASTForAudioClassification(
        transformers.ASTConfig(**SIZES, intermediate_size=48, num_mel_bins=64, max_length=96, time_stride=8)
    ),
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**SIZES, intermediate_size=48)),
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**SIZES, patch_size=16)),
}


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def assert_matches_source(name, features, tolerance=2e-5):
    source = transformers.AutoModel.from_pretrained(name)
    if source.config.model_type == "audio-spectrogram-transformer":
        backbone, expected = load_backbone(name), source(features.mT)
    else:
        backbone = load_backbone(name, patch_stride=source.config.patch_size)
        resize = {"interpolate_pos_encoding": True} if source.config.model_type == "vit" else {}
        expected = source(features[:, None].expand(-1, 3, -1, -1), **resize)
    actual = backbone.final_norm(backbone(features))
    torch.testing.assert_close(actual, expected.last_hidden_state, atol=tolerance, rtol=1e-4)


@pytest.mark.parametrize("model_type", IMPORTERS)
@pytest.mark.parametrize("file_name", ["model.safetensors", "pytorch_model.bin"])
def test_each_importer_matches_its_source_model(tmp_path, model_type, file_name):
    torch.manual_seed(0)
    model = SOURCES[model_type]()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    if file_name == "pytorch_model.bin":
        (tmp_path / "model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / file_name)
    assert_matches_source(tmp_path, randn(2, 64, 96))


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("facebook/dinov2-small", 157),
        ("google/vit-base-patch16-224", 157),
        ("MIT/ast-finetuned-audioset-10-10-0.4593", 1024),
    ],
)
def test_the_published_checkpoints_match_their_source_models(name, frames):
    try:
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError:
        pytest.skip(f"the hub does not serve {name} here")
    assert_matches_source(name, randn(1, 128, frames), 1e-3)


def test_a_checkpoint_in_the_audioset_format_loads_whole_into_transformers_and_matches(tiny_ast):
    _, report = transformers.ASTForAudioClassification.from_pretrained(tiny_ast, output_loading_info=True)
    assert not any(report.values())
    assert_matches_source(tiny_ast, randn(1, 128, 1024))


def test_a_half_precision_checkpoint_loads_as_float32(tiny_ast, tmp_path):
    shutil.copy(tiny_ast / "config.json", tmp_path)
    weights = safetensors.torch.load_file(tiny_ast / "model.safetensors")
    safetensors.torch.save_file({name: value.half() for name, value in weights.items()}, tmp_path / "model.safetensors")
    features = randn(1, 128, 32)
    torch.testing.assert_close(load_backbone(tmp_path)(features), load_backbone(tiny_ast)(features), atol=0.02, rtol=0)


def positions_used(backbone, bands, frames):
    tokens = backbone.embeddings(torch.zeros(1, bands, frames))[0, 2:]
    return tokens - backbone.embeddings.projection.bias


@pytest.fixture
def learned_grid(tiny_ast):
    weights = safetensors.torch.load_file(tiny_ast / "model.safetensors")
    return weights["audio_spectrogram_transformer.embeddings.position_embeddings"][0, 2:].view(12, 101, 32)


def resized(grid, rows, columns):
    return F.interpolate(grid.permute(2, 0, 1)[None], (rows, columns), mode="bilinear")[0].flatten(1).T


def test_five_seconds_take_the_middle_15_of_101_time_positions(tiny_ast, learned_grid):
    backbone = load_backbone(tiny_ast)
    assert backbone(randn(1, 128, 157)).shape == (1, 182, 32)
    torch.testing.assert_close(positions_used(backbone, 128, 157), learned_grid[:, 43:58].flatten(0, 1))


def test_a_longer_clip_interpolates_the_grid(tiny_ast, learned_grid):
    torch.testing.assert_close(positions_used(load_backbone(tiny_ast), 128, 1506), resized(learned_grid, 12, 150))


def test_64_bands_by_251_frames_fit_the_grid_on_both_axes(tiny_ast, learned_grid):
    expected = resized(learned_grid[:, 38:62], 5, 24)
    torch.testing.assert_close(positions_used(load_backbone(tiny_ast), 64, 251), expected)


def test_a_wider_stride_spans_the_same_stretch_of_the_grid(tiny_ast, learned_grid):
    used = positions_used(load_backbone(tiny_ast, patch_stride=20), 128, 157)
    torch.testing.assert_close(used, resized(learned_grid[:, 43:58], 6, 8))


def test_an_image_model_overlaps_its_patches_at_stride_10_by_default(tmp_path):
    SOURCES["dinov2"]().save_pretrained(tmp_path)
    backbone = load_backbone(tmp_path)
    assert (backbone(randn(1, 128, 157)).shape, backbone.special_tokens, backbone.width) == ((1, 181, 32), 1, 32)


@given(bands=st.integers(16, 140), frames=st.integers(16, 200))
def test_special_only_gives_the_special_tokens_of_the_full_pass(tiny_ast, bands, frames):
    backbone, features = load_backbone(tiny_ast), randn(2, bands, frames)
    torch.testing.assert_close(backbone(features, special_only=True), backbone(features)[:, :2])


def test_special_only_runs_the_last_mlp_on_two_tokens_and_keeps_its_hooks(tiny_ast):
    backbone, seen = load_backbone(tiny_ast), []
    for layer in backbone.layers:
        layer.mlp.register_forward_hook(lambda module, inputs, output: seen.append(output.shape[1]))
    backbone(randn(1, 128, 157), special_only=True)
    assert seen == [182, 2]


@pytest.mark.parametrize(("checkpointing", "special_only"), [(True, False), (False, True), (True, True)])
def test_checkpointing_and_special_only_leave_the_gradients_alone(tiny_ast, checkpointing, special_only):
    plain = load_backbone(tiny_ast)
    other, calls = copy.deepcopy(plain), []
    other.gradient_checkpointing = checkpointing
    other.layers[0].attention.register_forward_hook(lambda *args: calls.append(1))
    for backbone, option in ((plain, False), (other, special_only)):
        backbone.final_norm(backbone(randn(2, 64, 40), special_only=option)[:, :2]).sin().sum().backward()
    assert len(calls) == 1 + checkpointing
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (other, plain)), atol=1e-4, rtol=1e-4)


def test_patchout_keeps_a_share_of_each_items_own_patches_in_training_only(tiny_ast):
    backbone, features = load_backbone(tiny_ast), randn(1, 128, 157).expand(2, -1, -1)
    torch.manual_seed(0)
    kept, whole = backbone._embedded(features, 0.25), backbone.embeddings(features)
    index = (kept[:, :, None] == whole[:, None]).all(-1).nonzero()[:, 2].view(2, 2 + 135)
    assert index[:, :2].tolist() == [[0, 1], [0, 1]]
    assert (index.diff() > 0).all()
    assert not torch.equal(index[0], index[1])
    assert torch.equal(backbone.eval()(features, patchout=0.25), backbone(features))


def test_the_backbone_runs_under_autocast_and_compiles_as_one_graph(tiny_ast):
    backbone, features = load_backbone(tiny_ast), randn(2, 64, 40)
    expected = backbone(features, special_only=True)
    compiled = torch.compile(backbone, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(features, special_only=True), expected)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(backbone(features, special_only=True).float(), expected, atol=0.1, rtol=0)


def test_writing_and_loading_draw_no_random_numbers(tmp_path):
    state = torch.get_rng_state()
    load_backbone(write_tiny_backbone(tmp_path))
    assert torch.equal(torch.get_rng_state(), state)


def test_features_smaller_than_a_patch_are_a_clear_error(tiny_ast):
    with pytest.raises(AudioError, match="128 bands x 7 frames are smaller than the backbone's patch"):
        load_backbone(tiny_ast)(randn(1, 128, 7))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: (folder / "config.json").unlink(), "it has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be read as JSON"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no file named model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("version https"), "cut short or damaged"),
        (lambda folder: edit_config(folder, model_type="bert"), "its model_type is bert"),
        (lambda folder: edit_config(folder, model_type="dinov2", use_swiglu_ffn=True), "SwiGLU"),
        (lambda folder: edit_config(folder, num_hidden_layers=3), "do not fit.*Missing.*layers.2"),
        (lambda folder: edit_config(folder, num_hidden_layers=1), "do not fit.*Unexpected.*layers.1"),
        (lambda folder: edit_config(folder, hidden_size="wide"), "hidden_size"),
    ],
)
def test_weights_that_cannot_be_had_are_one_line_naming_the_alternatives(tmp_path, harm, cause):
    harm(folder := write_tiny_backbone(tmp_path / "ast"))
    with pytest.raises(AudioError, match=rf"^cannot load the backbone .*{cause}.*facebook/dinov2-small\.\Z"):
        load_backbone(folder)


@pytest.fixture
def hub_cache(tiny_ast, tmp_path, monkeypatch):
    """The folder of the model "lab/tiny" in a hub cache of our own."""
    model, commit = tmp_path / "models--lab--tiny", "0" * 40
    (model / "refs").mkdir(parents=True)
    (model / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return shutil.copytree(tiny_ast, model / "snapshots" / commit)


def test_a_model_in_the_hub_cache_loads_with_no_network(hub_cache, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *args: pytest.fail("used the network"))
    assert load_backbone("lab/tiny").width == 32


def test_a_model_that_is_not_cached_is_one_line_when_offline(hub_cache, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(AudioError, match=r'^cannot load the backbone "lab/other".*cannot be reached.*connect once\.\Z'):
        load_backbone("lab/other")


def test_with_no_network_no_download_is_tried_and_retried(hub_cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: f"http://127.0.0.1:{deaf.getsockname()[1]}/x")
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
        with pytest.raises(AudioError, match="the hub cannot be reached"):
            load_backbone("lab/other")


def test_a_truncated_hub_download_is_named_then_made_again(hub_cache, tiny_ast, monkeypatch, caplog):
    def from_pretrained(name, force_download=False, **options):
        if force_download:
            shutil.copy(tiny_ast / path.name, path)
        return load(hub_cache, **options)

    path, load = hub_cache / "model.safetensors", transformers.AutoModel.from_pretrained
    path.write_bytes(path.read_bytes()[:50000])
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", from_pretrained)
    monkeypatch.setattr("audiofeat.backbones.hub._ask_hub", lambda *names: None)
    torch.testing.assert_close(load_backbone("lab/tiny").state_dict(), load_backbone(tiny_ast).state_dict())
    assert "lab/tiny is cut short" in caplog.text


def test_a_sharded_checkpoint_loads_like_a_whole_one(tiny_ast, tmp_path):
    transformers.AutoModel.from_pretrained(tiny_ast).save_pretrained(tmp_path, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert load_backbone(tmp_path).identity == load_backbone(tiny_ast).identity
