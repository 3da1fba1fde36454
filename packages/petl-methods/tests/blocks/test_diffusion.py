"""diffusers' transformers, tiny and with generated weights."""

import copy
from functools import cache

import diffusers
import peft
import petl_methods as petl
import pytest
import torch
from own_transformer import perturb, state_of, tuned
from petl_methods.blocks.diffusion import _LAYOUTS
from petl_methods.blocks.search import find_blocks
from tiny_transformers import loss, noise
from torch.testing import assert_close

SIZES = {"num_attention_heads": 2, "attention_head_dim": 16, "num_layers": 2, "in_channels": 4}
STEPS = torch.tensor([3, 7])
IMAGES = {"hidden_states": noise(2, 4, 8, 8), "timestep": STEPS}
PROMPT = {"encoder_hidden_states": noise(2, 5, 12)}
JOINT = {"joint_attention_dim": 12, "pooled_projection_dim": 8}
POOLED = PROMPT | {"pooled_projections": noise(2, 8)}
# Class, configuration and batch.
MODELS = {
    "dit": ("DiTTransformer2DModel", SIZES | {"sample_size": 8}, IMAGES | {"class_labels": STEPS}),
    "pixart": (
        "PixArtTransformer2DModel",
        SIZES | {"sample_size": 8, "cross_attention_dim": 32, "caption_channels": 12},
        IMAGES | PROMPT,
    ),
    "stable-audio": (
        "StableAudioDiTModel",
        SIZES
        | {"num_key_value_attention_heads": 2, "out_channels": 4, "time_proj_dim": 8, "global_states_input_dim": 8}
        | {"cross_attention_dim": 32, "cross_attention_input_dim": 12},
        PROMPT | {"hidden_states": noise(2, 4, 8), "timestep": STEPS / 10, "global_hidden_states": noise(2, 1, 8)},
    ),
    "sd3": ("SD3Transformer2DModel", SIZES | JOINT | {"sample_size": 8, "caption_projection_dim": 32}, IMAGES | POOLED),
    "flux": (
        "FluxTransformer2DModel",
        SIZES | JOINT | {"num_layers": 1, "num_single_layers": 1, "axes_dims_rope": (4, 6, 6)},
        POOLED
        | {"hidden_states": noise(2, 6, 4), "timestep": STEPS / 10, "img_ids": noise(6, 3), "txt_ids": noise(5, 3)},
    ),
    "wan": (
        "WanTransformer3DModel",
        SIZES | {"text_dim": 12, "freq_dim": 8, "ffn_dim": 48, "rope_max_seq_len": 8},
        PROMPT | {"hidden_states": noise(2, 4, 2, 4, 4), "timestep": STEPS},
    ),
    "unet": (
        "UNet2DConditionModel",
        {"block_out_channels": (32,), "layers_per_block": 1, "cross_attention_dim": 12, "norm_num_groups": 4}
        | {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("UpBlock2D",)},
        PROMPT | {"sample": noise(2, 4, 4, 4), "timestep": STEPS},
    ),
}


@cache
def _pretrained(name):
    torch.manual_seed(0)
    return getattr(diffusers, MODELS[name][0])(**MODELS[name][1]).eval()


def tiny(name):
    model = copy.deepcopy(_pretrained(name))
    torch.manual_seed(0)
    return model


def denoised(name, model, **changes):
    return model(**MODELS[name][2] | changes)[0]


def test_every_table_has_a_model_here():
    assert {type(block.module).__name__ for name in MODELS for block in find_blocks(tiny(name)).blocks} == set(_LAYOUTS)


@pytest.mark.parametrize(
    "text", ["hpt", "lora", "hpt-gated:sites=attention/mlp+lora:targets=all+ssf+adapter:reduction=2"]
)
@pytest.mark.parametrize("name", MODELS)
def test_a_method_trains_reloads_and_detaches(name, text, tmp_path, caplog):
    model, fresh = tiny(name), tiny(name)
    petl.attach(model, text)
    before = denoised(name, model)
    assert (len(model.petl.blocks), caplog.text) == (2, "")
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(3):
        optimiser.zero_grad()
        loss(denoised(name, model)).backward()
        optimiser.step()
    assert [key for key, x in model.petl.named_parameters() if not x.grad.any() and "key.shift" not in key] == []
    assert loss(denoised(name, model)) < loss(before)
    petl.save(model, tmp_path)
    petl.load(fresh, tmp_path)
    assert torch.equal(denoised(name, fresh), denoised(name, model))
    petl.detach(model)
    assert state_of(model) == state_of(tiny(name))


@pytest.mark.parametrize("name", MODELS)
def test_lora_is_pefts_on_every_query_and_value_and_merges(name, tmp_path):
    model = tuned(tiny(name), "lora")
    expected = denoised(name, model)
    petl.export_peft(model, tmp_path)
    theirs = peft.PeftModel.from_pretrained(tiny(name), tmp_path)
    assert_close(denoised(name, theirs), expected, rtol=1e-4, atol=1e-5)
    layers = {path for path, _ in model.named_modules() if path.endswith((".to_q", ".to_v"))}
    assert set(theirs.active_peft_config.target_modules) == layers
    petl.merge(model)
    assert_close(denoised(name, model), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_hpt_adds_the_histogram_of_the_attentions_input_to_its_output(name):
    model, seen = tuned(tiny(name), "hpt:blocks=0"), {}
    attention = model.petl.blocks[0].span("attention")[0]
    attention.register_forward_hook(lambda _, *call: seen.update(call=call), with_kwargs=True)
    denoised(name, model)
    args, kwargs, output = seen["call"]
    plain = attention.forward(*args, **kwargs)
    output, plain = (each[0] if isinstance(each, tuple) else each for each in (output, plain))
    histogram = model.petl.hpt.shared_attention.histogram(args[0] if args else kwargs["hidden_states"])
    assert_close(output, plain + histogram[:, None])


def test_hpt_leaves_padding_out():
    model, audio = tuned(tiny("stable-audio"), "hpt"), noise(2, 4, 8)
    real = (torch.arange(8) < 5).expand(2, 8)
    padded = denoised("stable-audio", model, hidden_states=audio, attention_mask=real)
    assert_close(padded[..., :5], denoised("stable-audio", model, hidden_states=audio[..., :5]), rtol=1e-4, atol=1e-5)


def test_hpt_stops_at_a_causal_mask():
    model = tuned(diffusers.PriorTransformer(2, 16, 1, embedding_dim=8, num_embeddings=5), "hpt")
    with pytest.raises(petl.TuningError, match="future tokens"):
        model(noise(2, 8), STEPS, noise(2, 8), noise(2, 5, 8), attention_mask=torch.ones(2, 5))


def test_what_would_silently_do_the_wrong_thing_is_refused():
    with pytest.raises(petl.TuningError, match="the site block matches nothing"):
        petl.attach(tiny("sd3"), "adapter:sites=block")
    (fused := tiny("sd3")).fuse_qkv_projections()
    with pytest.raises(petl.TuningError, match="projections were fused"):
        petl.attach(fused, "lora")
    (chunked := tiny("sd3")).enable_forward_chunking(1, dim=1)
    with pytest.raises(petl.TuningError, match="disable_forward_chunking"):
        petl.attach(chunked, "hpt:sites=mlp")


def test_a_pipelines_transformer_is_saved_and_opened_in_one_call(tmp_path):
    kind = diffusers.DiTTransformer2DModel
    tiny("dit").save_pretrained(tmp_path / "pipeline/transformer")
    petl.attach(model := kind.from_pretrained(tmp_path / "pipeline", subfolder="transformer"), "hpt+lora")
    perturb(model).save_pretrained(tmp_path / "tuning")
    opened = petl.from_pretrained(kind, tmp_path / "tuning", subfolder="transformer")
    assert torch.equal(denoised("dit", opened), denoised("dit", model))
    with pytest.raises(petl.TuningError, match="holds a whole model"):
        model.save_pretrained(tmp_path / "pipeline/transformer")
