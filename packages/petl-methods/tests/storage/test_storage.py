"""Saving, loading and switching, and files or backbones that do not fit."""

import json
import os
from pathlib import Path

import petl_methods as petl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from own_transformer import OwnBlock, OwnModel, own_batch, perturb, state_of, tuned
from petl_methods.storage import fingerprint
from safetensors.torch import load_file
from torch import nn

BATCH = own_batch()
TEXTS = ["hpt", "lora:targets=all", "bitfit", "full", "linear", "ssf+adapter", "freeze"]


@pytest.fixture
def folder(tmp_path):
    petl.save(tuned(OwnModel(), "hpt"), tmp_path)
    return tmp_path


def cast_frozen(model, dtype):
    for parameter in model.parameters():
        if not parameter.requires_grad:
            parameter.data = parameter.data.to(dtype)
    return model


def is_refused(model, folder, message):
    before = state_of(model)
    with pytest.raises(petl.TuningError, match=message):
        petl.load(model, folder)
    return state_of(model) == before


def test_only_what_trains_is_stored_and_shared_weights_once(folder):
    histogram = [f"petl.hpt.shared_attention.histogram.{name}" for name in ("projection", "centers", "widths")]
    statistics = [f"normalise.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")]
    expected = {"head.weight", "head.bias", *histogram, *statistics, "petl:fingerprint"}
    assert set(load_file(folder / "tuning.safetensors")) == expected
    assert sorted(path.name for path in folder.iterdir()) == ["tuning.json", "tuning.safetensors"]


@pytest.mark.parametrize("train", [("head", "normalise"), ("head",)])
def test_normalisation_statistics_are_saved_even_if_the_layer_is_frozen(tmp_path, train):
    model = tuned(OwnModel(), "hpt", train=train)
    model.train()(5 + BATCH["x"])
    petl.save(model.eval(), tmp_path)
    fresh = OwnModel()
    petl.load(fresh, tmp_path)
    assert fresh.normalise.running_mean.min() > 0.4
    assert torch.equal(fresh(**BATCH), model(**BATCH))


def test_a_parameter_unfrozen_by_hand_is_saved_too(tmp_path):
    model = tuned(OwnModel(), "hpt")
    model.blocks[1].norm2.requires_grad_()
    petl.save(perturb(model), tmp_path / "first")
    fresh, again = OwnModel(), OwnModel()
    petl.load(fresh, tmp_path / "first")
    petl.save(fresh, tmp_path / "second")
    petl.load(again, tmp_path / "second")
    assert torch.equal(again(**BATCH), model(**BATCH))
    petl.detach(again)
    assert state_of(again) == state_of(OwnModel())


def test_any_tuning_can_follow_any_other_on_one_backbone(tmp_path):
    expected = []
    for index, text in enumerate(TEXTS):
        source = tuned(OwnModel(), text, seed=index)
        petl.save(source, tmp_path / str(index))
        expected.append((source(**BATCH), petl.summary(source)))
    model = OwnModel()
    for first in range(len(TEXTS)):
        for second in range(len(TEXTS)):
            petl.load(model, tmp_path / str(first))
            petl.load(model, tmp_path / str(second))
            assert torch.equal(model(**BATCH), expected[second][0])
            assert petl.summary(model) == expected[second][1]
    petl.detach(model)
    assert state_of(model) == state_of(OwnModel())


def test_loading_the_same_methods_keeps_an_optimisers_parameters(folder):
    model = tuned(OwnModel(), "hpt", seed=5)
    before = list(map(id, model.parameters()))
    petl.load(model, folder)
    assert list(map(id, model.parameters())) == before
    assert torch.equal(model(**BATCH), tuned(OwnModel(), "hpt")(**BATCH))


def test_loading_draws_no_random_numbers(folder):
    model = OwnModel()
    before = torch.get_rng_state()
    petl.load(model, folder)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("at_load", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("at_save", [torch.float32, torch.bfloat16, torch.float16])
def test_a_backbone_is_recognised_in_any_precision_and_another_is_not(tmp_path, at_save, at_load):
    source = tuned(OwnModel(), "hpt")
    petl.save(cast_frozen(source, at_save), tmp_path)
    model = OwnModel().to(at_load)
    petl.load(model, tmp_path)
    torch.testing.assert_close(model.petl.state_dict(), source.petl.state_dict(), check_dtype=False)
    assert is_refused(OwnModel(seed=1).to(at_load), tmp_path, "another backbone")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 2**16), st.integers(0, 300), st.integers(-9, 3), st.permutations([torch.bfloat16, torch.half]))
def test_rounding_never_changes_a_fingerprint(seed, length, exponent, dtypes):
    values = torch.randn(length, generator=torch.Generator().manual_seed(seed)) * 10.0**exponent
    for saved, found in [(values, values.to(dtypes[0])), (values.to(dtypes[0]), values), map(values.to, dtypes)]:
        assert fingerprint.differing(fingerprint.measure({"x": saved}), {"x": found}) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.blocks[1].up.weight.data.add_(1e-4), r"1 of \d+ frozen tensors .* blocks\.1\.up\.weight"),
        (lambda model: model.blocks[1].up.weight.data[-1].fill_(1), r"blocks\.1\.up\.weight"),
        (lambda model: model.blocks[1].up.weight.data.fill_(torch.inf), r"blocks\.1\.up\.weight"),
        (lambda model: model.blocks.append(OwnBlock()), "names or shapes"),
        (lambda model: setattr(model, "head", torch.nn.Linear(32, 5)), r"head\.\w+ is \(3,.*\) there and \(5,"),
        (lambda model: delattr(model, "head"), 'does not fit this model: OwnModel has no module "head"'),
    ],
)
def test_another_backbone_is_refused(folder, change, message):
    model = OwnModel()
    change(model)
    assert is_refused(model, folder, message)


def test_a_refused_switch_keeps_the_present_tuning(folder):
    assert is_refused(tuned(OwnModel(seed=1), "bitfit+ssf"), folder, "another backbone")


def edit_manifest(**changes):
    def edit(folder):
        path = folder / "tuning.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


def flip_a_bit(folder):
    content = bytearray((folder / "tuning.safetensors").read_bytes())
    content[-9] ^= 1
    (folder / "tuning.safetensors").write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tuning.json").unlink(), "has no tuning.json"),
        (lambda folder: (folder / "tuning.safetensors").unlink(), "has no tuning.safetensors"),
        (lambda folder: os.truncate(folder / "tuning.json", 40), "tuning.json is damaged"),
        (lambda folder: os.truncate(folder / "tuning.safetensors", 400), "tuning.safetensors is damaged"),
        (lambda folder: (folder / "tuning.json").write_bytes(b"\xff\x00\xfe"), "tuning.json is damaged"),
        (lambda folder: (folder / "tuning.json").write_text("[]"), "tuning.json is damaged"),
        (lambda folder: (folder / "tuning.json").write_text("{}"), "it lacks 'format'"),
        (flip_a_bit, "tuning.safetensors is damaged"),
        (edit_manifest(version=4, methods=None), "format version 4.*Upgrade"),
        (edit_manifest(methods=[{"name": "prefix", "options": {}}]), "there is no method 'prefix'"),
        (edit_manifest(methods=[{"name": "hpt", "options": {"bins": 8}}]), r"\(16,.*\) there and \(8,"),
        (edit_manifest(methods=[{"name": "hpt", "options": {"gated": True}}]), "gate is absent there"),
    ],
)
def test_a_damaged_or_newer_tuning_is_refused(folder, damage, message):
    damage(folder)
    assert is_refused(OwnModel(), folder, message)


@pytest.mark.parametrize("write", ["write_bytes", "write_text"])
def test_a_full_disk_leaves_the_earlier_save_whole(folder, monkeypatch, write):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(Path, write, full)
    with pytest.raises(OSError, match="No space left"):
        petl.save(tuned(OwnModel(), "ssf"), folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_tuning_of_version_1_leaves_out_the_blocks_that_were_not_found_then(tmp_path):
    def mixed():
        return nn.ModuleDict({"own": OwnModel(), "torch": nn.ModuleList([nn.TransformerEncoderLayer(32, 2, 48)])})

    model, fresh = mixed(), mixed()
    # Version 1 saw only described blocks. Training the others whole hides them from the search in the same way.
    petl.save(tuned(model, "ssf", train=["torch"]), tmp_path)
    manifest = json.loads((tmp_path / "tuning.json").read_text()) | {"version": 1, "train": []}
    del manifest["blocks"]
    (tmp_path / "tuning.json").write_text(json.dumps(manifest))
    petl.load(fresh, tmp_path)
    torch.testing.assert_close(fresh.state_dict(), model.state_dict(), rtol=0, atol=0)
