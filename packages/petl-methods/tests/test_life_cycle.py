"""Attaching, merging and summarising, and what is refused."""

import copy
from dataclasses import replace

import petl_methods as petl
import pytest
import torch
from own_transformer import OWN_LAYOUT, WIDTH, OwnBlock, OwnModel, own_batch, state_of, tuned
from petl_methods.blocks.layouts import LAYOUTS
from torch import nn
from torch.testing import assert_close


def refused(model, message, call, *arguments, **options):
    before = state_of(model)
    with pytest.raises(petl.TuningError, match=message):
        call(model, *arguments, **options)
    return state_of(model) == before


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ssf+lora", {}, "the target query matches nothing"),
        ("lora:targets=qkv/cross-key", {}, "the target cross-key matches nothing"),
        ("adapter:sites=mlp/cross-attention", {}, "the site cross-attention matches nothing"),
        ("bitfit:biases=query", {}, "biases=query matches nothing"),
        ("freeze:roles=decoder", {}, "the role decoder matches nothing"),
        ("ssf:stream=decoder", {}, "only encoder blocks"),
        ("ssf:blocks=0/2", {}, "has blocks 0 to 1, and no block 2"),
        ("ssf", {"train": ["haed"]}, 'no module "haed" to train. It holds normalise, blocks, head'),
        ("linear", {"train": []}, "would train nothing"),
        ("ssf+ssf", {}, "given twice"),
        ("hpt:bins=5", {}, "5 bins do not divide the model's width, 32. These do: 2, 4, 8, 16, 32"),
        ("lora:targets=qkv,rank=1000000000", {}, "rank exceeds"),
        ("bitfit+hpt:start=adaptive", {}, "needs data"),
        ("hpt:start=adaptive", {"example": lambda model: None}, "did not run every chosen block"),
        (petl.LoRA, {}, "one or more methods"),
    ],
)
def test_a_refused_attach_names_the_cause_and_changes_nothing(text, options, message):
    assert refused(OwnModel(), message, petl.attach, text, **options)


def test_an_example_that_fails_leaves_the_model_as_it_was():
    model = OwnModel().train()
    before = state_of(model)
    with pytest.raises(ZeroDivisionError):
        petl.attach(model, "hpt:start=adaptive", example=lambda model: 1 / 0)
    assert state_of(model) == before


@pytest.mark.parametrize("text", ["ssf", "bitfit", "linear"])
@pytest.mark.parametrize("target", [lambda model: model, lambda model: model.blocks, nn.Sequential])
def test_attaching_twice_is_refused_on_the_model_a_part_or_a_wrapper(text, target):
    model = tuned(OwnModel(), text)
    before = state_of(model)
    assert refused(target(model), "already has a tuning", petl.attach, "adapter")
    assert state_of(model) == before


@pytest.mark.parametrize("call", [petl.detach, petl.merge, petl.summary])
def test_an_untuned_model_is_named_as_such(call):
    assert refused(OwnModel(), "has no tuning", call)


def test_a_model_with_unknown_blocks_is_told_how_to_describe_them():
    assert refused(nn.Sequential(nn.Linear(2, 2)), r"no known transformer block.*petl\.describe", petl.attach, "lora")


@pytest.mark.parametrize(
    ("change", "text", "message"),
    [
        ({"mlp_in": "fc1"}, "ssf", 'no module "fc1", which its Layout gives as mlp_in'),
        ({"mask": "attention_mask"}, "hpt", 'no argument "attention_mask"'),
        ({"causal": True}, "hpt:stream=all", "future tokens"),
        ({"output": "attn"}, "lora:targets=output", "not an nn.Linear"),
    ],
)
def test_a_layout_that_does_not_fit_is_named(monkeypatch, change, text, message):
    monkeypatch.setitem(LAYOUTS, OwnBlock, replace(OWN_LAYOUT, **change))
    assert refused(OwnModel(), message, petl.attach, text)


def test_torchs_own_encoder_layer_can_be_described(monkeypatch):
    layout = petl.Layout(
        attention="self_attn",
        output="self_attn.out_proj",
        mlp=("linear1", "linear2"),
        mlp_in="linear1",
        mask="key_padding_mask",
        mask_marks_padding=True,
    )
    monkeypatch.setitem(LAYOUTS, nn.TransformerEncoderLayer, layout)
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(WIDTH, 2, 48, batch_first=True).eval()
    x, padding = own_batch().values()
    assert refused(model, "never calls its out_proj", petl.attach, "lora:targets=output")
    with torch.no_grad():
        before = model(x[1, None, :4])
        alone = tuned(model, "hpt:sites=attention/mlp")(x[1, None, :4])
        assert not torch.allclose(alone, before)
        assert_close(model(x, src_key_padding_mask=padding)[1, :4], alone[0])


def test_blocks_of_different_sizes_get_shared_weights_of_their_own():
    model = OwnModel()
    model.blocks[1].up, model.blocks[1].down = nn.Linear(WIDTH, 8), nn.Linear(8, WIDTH)
    petl.attach(model, "lora:targets=mlp-in,shared=true")
    assert [weights.b.shape[0] for weights in model.petl.lora.values()] == [
        block.up.out_features for block in model.blocks
    ]


@pytest.mark.parametrize("text", ["hpt", "adapter", "bitfit+hpt-gated"])
def test_a_merge_that_could_fold_nothing_is_refused(text):
    assert refused(tuned(OwnModel(), text), "(hpt|adapter) cannot be merged", petl.merge)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda blocks: setattr(blocks[1].down, "bias", None), r"blocks\.1\.down: it has no bias"),
        (lambda blocks: setattr(blocks[1].down, "weight", blocks[0].down.weight), "tied"),
        (lambda blocks: setattr(blocks[1], "norm2", nn.RMSNorm(WIDTH)), r"blocks\.1\.norm2: it is no Linear"),
    ],
)
def test_a_merge_that_fails_at_a_late_layer_changes_no_earlier_one(change, message):
    model = OwnModel()
    change(model.blocks)
    assert refused(tuned(model, "ssf"), message, petl.merge)


@pytest.mark.parametrize("text", ["lora:targets=all", "ssf", "lora:targets=all+ssf"])
def test_a_merge_in_bf16_rounds_once_and_matches_the_unmerged_model(text):
    model = tuned(OwnModel().bfloat16(), text, train=())
    x = own_batch()["x"].bfloat16()
    unmerged, in_fp32 = model(x).float(), copy.deepcopy(model).float()
    petl.merge(in_fp32)
    with torch.autocast("cpu"):
        petl.merge(model)
    assert_close(model.state_dict(), in_fp32.bfloat16().state_dict(), rtol=0, atol=0)
    assert (model(x) - unmerged).norm() < 2 * torch.finfo(torch.bfloat16).eps * unmerged.norm()


def test_a_merged_model_takes_a_new_tuning():
    model = tuned(OwnModel(), "ssf")
    petl.merge(model)
    merged = state_of(model)
    petl.detach(tuned(model, "bitfit"))
    assert state_of(model) == merged


def test_detach_gives_back_what_the_user_had_frozen():
    model = OwnModel()
    model.blocks[0].requires_grad_(False)
    before = state_of(model)
    petl.detach(tuned(model, "full"))
    assert state_of(model) == before


def test_the_summary_counts_each_part_and_finds_the_head_by_itself():
    model = OwnModel()
    total = sum(parameter.numel() for parameter in model.parameters())
    petl.attach(model, petl.HPT(bins=4), petl.LoRA(rank=2, targets="output"), petl.BitFit("mlp"))
    summary = petl.summary(model)
    assert summary.parts == {"hpt": 4 * 34, "lora": 2 * 2 * 64, "head": 99, "backbone": 2 * (48 + 32)}
    assert (summary.trainable_parameters, summary.total_parameters) == (651, total + 392)
    assert str(summary).startswith("hpt:bins=4+lora:rank=2,targets=output+bitfit:biases=mlp: 651 of ")
