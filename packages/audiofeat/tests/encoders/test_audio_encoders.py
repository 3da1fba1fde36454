import fractions
import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from audiofeat import AudioError, EncoderSettings, cached_embeddings, find_audio, load_encoder, read_audio
from audiofeat.encoders import passt_weights, waveform
from audiofeat.encoders.encoder import average_into
from audiofeat.encoders.registry import ENCODERS
from audiofeat.testing import write_tiny_backbone, write_tiny_passt
from hypothesis import given
from hypothesis import strategies as st

CLOTHO = Path(__file__).resolve().parents[5] / "shared" / "data" / "clotho"
OUTPUTS = ["sequence", "scene", "base", "base2level", "base2levelmel"]


def noise(count):
    return (0.1 * np.random.default_rng(count).standard_normal(count)).astype(np.float32)


def on_cpu(*arguments, **options):
    return load_encoder(EncoderSettings(*arguments, **options), device="cpu")


@pytest.fixture(scope="module")
def tiny_vit(tmp_path_factory):
    config = transformers.ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
    transformers.ViTModel(config).save_pretrained(folder := tmp_path_factory.mktemp("vit"))
    return folder


@pytest.fixture
def paths(record):
    return [record("a.wav", 3.2, 44100), record("b.flac", 0.05), record("c.wav", 1, 32000)]


@pytest.fixture(params=ENCODERS, ids=lambda kind: kind.__name__)
def settings(request, paths, tmp_path, tiny_ast, tiny_passt):
    """Settings for each registered encoder, under which the three `paths` give 3, 1 and 1 positions, or frames."""
    for path, positions in zip(paths, (3, 1, 1), strict=True):
        np.save(path.with_suffix(".npy"), np.random.default_rng(path.stat().st_size).random((positions, 32)))
    examples = [EncoderSettings("precomputed", folder=tmp_path), EncoderSettings(tiny_passt), EncoderSettings(tiny_ast)]
    examples.insert(2, EncoderSettings("whisper-mel-80", positions=None))
    return next(example for example in examples if request.param.accepts(example.name))


def test_every_encoder_embeds_a_clip_the_same_alone_in_a_batch_and_from_the_cache(settings, paths):
    encoder = load_encoder(settings)
    together, cached = encoder.embed(paths), cached_embeddings(paths, settings)
    positions = (3, 1, 1) if settings.positions else (323, 8, 103)
    assert [tuple(each.shape) for each in together] == [(count, encoder.width) for count in positions]
    assert (len(cached), cached.width, cached.identity) == (3, encoder.width, encoder.identity)
    torch.testing.assert_close([encoder.embed([path])[0] for path in paths], together)
    torch.testing.assert_close(list(pickle.loads(pickle.dumps(cached))), together)


def test_every_encoder_names_all_unusable_files_at_once(settings, paths, tmp_path):
    wanted = [tmp_path / "gone.wav", *paths, tmp_path / "lost.wav"]
    for embed in (load_encoder(settings).embed, lambda wanted: cached_embeddings(wanted, settings)):
        with pytest.raises(AudioError, match=r"^2 files cannot be used: .*gone\..*lost\..*\Z"):
            embed(wanted)


def test_a_second_run_decodes_no_audio(tiny_passt, paths, monkeypatch):
    first = list(cached_embeddings(paths, EncoderSettings(tiny_passt)))
    monkeypatch.setattr(soundfile.SoundFile, "__init__", lambda *args: pytest.fail("opened a recording"))
    torch.testing.assert_close(list(cached_embeddings(paths, EncoderSettings(tiny_passt))), first)


def test_a_nan_in_the_last_clip_is_found_before_the_encoder_runs(tiny_passt, paths, record, monkeypatch):
    monkeypatch.setattr("audiofeat.Backbone.forward", lambda *args, **options: pytest.fail("ran the encoder"))
    with pytest.raises(AudioError, match=r"nan\.wav: NaN"):
        cached_embeddings([*paths, record("nan.wav", np.array([0, np.nan]))], EncoderSettings(tiny_passt))


def test_identity_follows_the_weights_and_settings_and_not_the_path(tiny_passt, tiny_ast, tmp_path):
    assert on_cpu(shutil.copy(tiny_passt, tmp_path)).identity == on_cpu(tiny_passt).identity
    encoders = [
        on_cpu(tiny_passt),
        on_cpu(tiny_passt, "scene"),
        on_cpu(tiny_passt, positions=8),
        on_cpu(tiny_passt, channel=0),
        on_cpu(write_tiny_passt(tmp_path / "other.pt", seed=1)),
        on_cpu(tiny_ast),
        on_cpu(tiny_ast, patch_stride=16),
        on_cpu(write_tiny_backbone(tmp_path, seed=1)),
    ]
    assert len({encoder.identity for encoder in encoders}) == 8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("samples", "seconds"), [(321_601, 10), (960_000, 30), (1600, 1), (1, 1)])
@pytest.mark.parametrize("output", ["sequence", "scene"])
def test_passt_takes_any_length_with_no_warning_and_no_random_numbers(tiny_passt, samples, seconds, output, caplog):
    state = torch.get_rng_state()
    embeddings = on_cpu(tiny_passt, output).embed_samples(noise(samples))
    assert embeddings.shape == ((seconds, 32) if output == "sequence" else (1, 559))
    assert embeddings.isfinite().all()
    assert torch.equal(torch.get_rng_state(), state)
    assert not caplog.records


@pytest.mark.parametrize("output", OUTPUTS)
def test_every_passt_output_takes_a_twentieth_of_a_second_of_silence(tiny_passt, output):
    encoder = on_cpu(tiny_passt, output)
    embeddings = encoder.embed_samples(np.zeros(1600))
    assert embeddings.shape == (2 if output.startswith("base") else 1, encoder.width)
    assert embeddings.isfinite().all()


def test_the_30_second_checkpoint_takes_30_seconds_in_one_pass(tmp_path):
    encoder, shapes = on_cpu(write_tiny_passt(tmp_path / "30s.pt", blocks=1, time_positions=300), "scene"), []
    encoder.backbone.register_forward_pre_hook(lambda module, inputs: shapes.append(inputs[0].shape))
    encoder.embed_samples(noise(960_000))
    assert shapes == [(1, 128, 3000)]


def test_batched_timestamps_are_the_scenes_of_centred_windows_and_average_down(tiny_passt):
    samples, scene = noise(63 * 1600 + 5), on_cpu(tiny_passt, "scene")
    padded = np.pad(samples, 2560, mode="reflect")
    expected = torch.cat([scene.embed_samples(padded[1600 * step :][:5120]) for step in range(64)])
    for positions, pooled in ((None, expected), (32, expected.view(32, 2, -1).mean(1)), (1, expected.mean(0)[None])):
        actual = on_cpu(tiny_passt, "base", positions).embed_samples(samples)
        torch.testing.assert_close(actual, pooled, atol=1e-5, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_an_asts_sequence_and_scene_come_from_transformers_tokens(tmp_path):
    torch.manual_seed(0)
    config = transformers.ASTConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, max_length=306
    )
    (model := transformers.ASTModel(config).eval()).save_pretrained(tmp_path)
    samples = noise(400 + 305 * 160)
    with torch.no_grad():
        source = model(**transformers.ASTFeatureExtractor(max_length=306)(samples, 16000, "pt"))
    by_second = source.last_hidden_state[0, 2:].view(12, 3, 10, 32).mean((0, 2))
    torch.testing.assert_close(on_cpu(tmp_path).embed_samples(samples), by_second, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        on_cpu(tmp_path, "scene").embed_samples(samples), source.pooler_output, atol=1e-4, rtol=0
    )


def test_a_long_clips_sequence_is_that_of_its_windows_in_order(tiny_passt):
    encoder, samples = on_cpu(tiny_passt), noise(640_000) * np.linspace(0, 1, 640_000)
    whole = encoder.embed_samples(samples)
    torch.testing.assert_close(whole, torch.cat([encoder.embed_samples(half) for half in np.split(samples, 2)]))
    assert on_cpu(tiny_passt, positions=4).embed_samples(samples).shape == (4, 32)


def test_an_image_model_ignores_gain_and_survives_silence(tiny_vit):
    encoder, samples = on_cpu(tiny_vit), np.pad(noise(32000), (0, 16000))
    torch.testing.assert_close(encoder.embed_samples(samples / 10), encoder.embed_samples(samples), atol=1e-4, rtol=0)
    assert encoder.embed_samples(np.zeros(10)).isfinite().all()


@pytest.mark.parametrize("memory_bytes", [2**26, 1000])
def test_a_file_gives_the_embeddings_of_its_samples_in_memory_or_spooled(tiny_passt, record, monkeypatch, memory_bytes):
    monkeypatch.setattr(waveform, "_MEMORY_BYTES", memory_bytes)
    path, encoder = record("a.wav", noise(200_000) + np.linspace(0, 0.2, 200_000), 48000), on_cpu(tiny_passt)
    expected = encoder.embed_samples(read_audio(path, 32000))
    torch.testing.assert_close(encoder.embed([path])[0], expected, atol=1e-4, rtol=0)


@pytest.mark.skipif(not CLOTHO.exists(), reason="needs ../shared/data/clotho")
@pytest.mark.filterwarnings("error")
def test_the_clotho_clips_give_one_position_a_second_with_no_warning(tiny_vit, caplog):
    paths = find_audio(CLOTHO)
    lengths = [len(each) for each in on_cpu(tiny_vit).embed(paths)]
    assert lengths == [round(soundfile.info(path).duration) for path in paths]
    assert not caplog.records


@given(count=st.integers(1, 60), positions=st.integers(1, 70), batch=st.integers(1, 20))
def test_averaging_takes_consecutive_rows_in_near_equal_groups(count, positions, batch):
    shares = average_into(torch.eye(count).split(batch), count, positions)
    sizes = (shares > 0).sum(1)
    assert len(shares) == min(count, positions)
    assert shares.nonzero()[:, 1].tolist() == list(range(count))
    assert sizes.max() - sizes.min() <= 1
    torch.testing.assert_close(shares.sum(1), torch.ones(len(shares)))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda weights: weights.pop("blocks.1.mlp.fc2.bias"), "Missing.*layers.1.mlp.fc2.bias"),
        (lambda weights: weights.pop("head.0.bias"), "Missing.*0.bias"),
        (lambda weights: weights.pop("dist_token"), "'dist_token' is missing"),
        (lambda weights: weights.update(extra=torch.zeros(1)), "Unexpected.*extra"),
        (lambda weights: weights.update(freq_new_pos_embed=torch.zeros(1, 32, 8, 1)), "8 frequency positions"),
        (lambda weights: weights.update(epoch=3), "not a state dict"),
        (lambda weights: weights.update(rate=fractions.Fraction(1, 2)), "objects other than tensors"),
    ],
)
def test_passt_is_loaded_strictly_and_unpickles_no_object(tiny_passt, tmp_path, harm, cause):
    harm(weights := torch.load(tiny_passt, weights_only=True))
    torch.save(weights, tmp_path / "bad.pt")
    with pytest.raises(AudioError, match=rf"^cannot load the encoder .*{cause}.*precomputed.*\Z"):
        on_cpu(tmp_path / "bad.pt")


def test_with_a_source_rate_an_encoder_hears_nothing_above_half_of_it(record):
    low, high = 0.1 * np.sin(2 * np.pi * np.outer([1000, 6000], np.arange(48000)) / 48000) * np.hanning(48000)
    encoder, slow = on_cpu("none", source_rate=8000), record("slow.wav", low[::6], 8000)
    expected = on_cpu("none").embed([slow])[0]
    torch.testing.assert_close(encoder.embed([record("fast.wav", low + high, 48000)])[0], expected, atol=0.02, rtol=0)
    torch.testing.assert_close(encoder.embed_array(low + high, 48000), expected, atol=0.02, rtol=0)
    assert encoder.identity == on_cpu("none").identity
    keys = {cached_embeddings(slow, EncoderSettings("none", source_rate=rate)).key for rate in (None, 8000, 48000)}
    assert len(keys) == 2


@pytest.fixture
def release(server, tiny_passt, monkeypatch):
    monkeypatch.setitem(passt_weights.URLS, "passt", f"{server.url}/tiny.pt")
    monkeypatch.setitem(passt_weights.SHA256, "passt", hashlib.sha256(tiny_passt.read_bytes()).hexdigest())
    return Path(shutil.copy(tiny_passt, server.folder))


def test_passt_is_downloaded_on_first_use_only(release, server, tiny_passt):
    assert on_cpu("passt").identity == on_cpu("passt").identity == on_cpu(tiny_passt).identity
    assert server.requests == ["/tiny.pt"]


@pytest.mark.parametrize("kept", [0, 3, 100_000])
def test_a_truncated_download_is_named_then_made_again(release, cache, tiny_passt, caplog, kept):
    (cache / "weights").mkdir()
    (path := cache / "weights" / "tiny.pt").write_bytes(release.read_bytes()[:kept])
    assert on_cpu("passt").identity == on_cpu(tiny_passt).identity
    assert str(path) in caplog.text


def test_a_download_with_another_hash_is_refused_and_not_kept(release, cache):
    write_tiny_passt(release, seed=1)
    with pytest.raises(AudioError, match="is not the published file"):
        on_cpu("passt")
    assert list((cache / "weights").iterdir()) == []


@pytest.mark.parametrize(("bands", "count"), [(80, 1000), (80, 480_000), (128, 479_900), (80, 484_000)])
def test_whispers_frames_are_those_of_transformers_and_only_silence_is_left_out(bands, count):
    samples = noise(count) - noise(count).mean()
    ours = on_cpu(f"whisper-mel-{bands}", positions=None).embed_array(samples, 16000)
    theirs = transformers.WhisperFeatureExtractor(bands)(samples, sampling_rate=16000, return_tensors="pt")
    frames = theirs.input_features[0].T
    torch.testing.assert_close(ours, frames[: len(ours)], atol=1e-3, rtol=0)
    assert torch.allclose(frames[len(ours) :], (ours.max() - 2).clamp(min=-1.5), atol=1e-3)


def test_a_clip_too_long_for_whisper_is_named_and_not_cut(record):
    with pytest.raises(AudioError, match=r"long\.wav lasts 31\.0 s"):
        cached_embeddings([record("long.wav", 31, 8000)], EncoderSettings("whisper-mel-80", positions=None))


def test_a_failed_download_is_one_line_naming_the_alternatives(release):
    release.unlink()
    with pytest.raises(AudioError, match=r"^cannot load .*downloading http.*404.*PaSST \.pt file.*\Z"):
        on_cpu("passt")


def test_a_users_own_truncated_checkpoint_is_named_and_kept(tiny_passt, tmp_path):
    (path := tmp_path / "mine.pt").write_bytes(tiny_passt.read_bytes()[:100_000])
    with pytest.raises(AudioError, match=r"mine\.pt is cut short"):
        on_cpu(path)
    assert path.stat().st_size == 100_000


def test_options_that_an_encoder_cannot_honour_are_errors(tiny_ast, tiny_passt):
    with pytest.raises(AudioError, match="PaSST's alone"):
        on_cpu(tiny_ast, "base")
    with pytest.raises(AudioError, match="fixed at 10"):
        on_cpu(tiny_passt, patch_stride=16)
    with pytest.raises(AudioError, match='the device "gpu" cannot be used'):
        load_encoder(EncoderSettings(tiny_passt), device="gpu")
