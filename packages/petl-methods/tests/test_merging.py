"""Merging a hybrid of which only some methods fold."""

import petl_methods as petl
import pytest
import torch
from families import family, outputs
from own_transformer import OwnModel, own_batch, state_of, tuned
from tiny_transformers import MODELS, logits, tiny
from torch.testing import assert_close


@pytest.mark.parametrize(
    ("text", "left", "parts"),
    [
        ("hpt-gated+lora:targets=all", "hpt-gated", {"hpt"}),
        ("ssf+adapter:sites=attention/mlp+lora:targets=all+hpt", "adapter:sites=attention/mlp+hpt", {"adapter", "hpt"}),
        ("lora:targets=mlp,shared=true+bitfit+hpt:sites=mlp", "hpt:sites=mlp", {"hpt", "backbone"}),
    ],
)
@pytest.mark.parametrize("name", ["bert", "bart", "own"])
def test_a_hybrid_keeps_its_outputs_and_still_loads_onto_the_pretrained_model(
    tmp_path, caplog, name, text, left, parts
):
    model, fresh = tuned(tiny(name).double(), text, train=MODELS[name].train), tiny(name).double()
    expected, kept = logits(name, model), list(model.petl.hpt.parameters())
    assert petl.merge(model) == petl.parse(left)
    assert f"and left {left} attached. " in caplog.text
    assert "hpt cannot be merged" in caplog.text
    assert set(petl.summary(model).parts) - {"classifier", *(MODELS[name].train or ())} == parts
    assert list(map(id, model.petl.hpt.parameters())) == list(map(id, kept))
    assert model.petl.edits == []
    assert_close(logits(name, model), expected, rtol=0, atol=1e-10)

    petl.save(model, tmp_path)
    petl.load(fresh, tmp_path)
    assert torch.equal(logits(name, fresh), logits(name, model))
    for each in (model, fresh):
        petl.detach(each)
        assert state_of(each) == state_of(tiny(name).double())


def test_a_whole_merge_leaves_nothing_and_says_nothing(caplog):
    assert petl.merge(tuned(OwnModel(), "ssf+bitfit")) == ()
    assert caplog.text == ""


def test_a_lora_folds_before_a_shift_that_cannot_and_not_after_it():
    model = tuned(family("llama"), "lora+ssf")
    expected = outputs("llama", model)
    assert petl.merge(model) == (petl.SSF(),)
    assert_close(outputs("llama", model), expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(petl.TuningError, match=r"lora cannot be merged into .*q_proj: ssf acts on it first"):
        petl.merge(tuned(family("llama"), "ssf+lora"))


def test_the_second_of_two_loras_is_saved_as_the_only_one(tmp_path):
    def tied():
        model = OwnModel()
        model.blocks[1].down.weight = model.blocks[0].down.weight
        return model

    model, fresh = tuned(tied(), "lora:targets=qkv+lora:targets=mlp"), tied()
    expected = model(**own_batch())
    assert petl.merge(model) == petl.parse("lora:targets=mlp")
    petl.save(model, tmp_path)
    petl.load(fresh, tmp_path)
    assert_close(fresh(**own_batch()), expected, rtol=1e-4, atol=1e-5)


def test_layers_that_are_never_called_fold_once():
    model = tuned(family("wavlm"), "lora+hpt:bins=4")
    expected = outputs("wavlm", model)
    petl.merge(model)
    assert_close(outputs("wavlm", model), expected, rtol=1e-3, atol=1e-4)
