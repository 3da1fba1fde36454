"""The README's examples, run as written but for the download."""

import re
from pathlib import Path

import petl_methods as petl
import pytest
import test_contract as contract
import torch
from petl_methods.blocks.layouts import LAYOUTS
from petl_methods.grammar import named_methods
from petl_methods.method import METHODS
from tiny_transformers import ENCODER, MODELS
from transformers import ViTConfig, ViTForImageClassification

README = (Path(__file__).parents[1] / "README.md").read_text()
TUNE, OPEN, TRAINER, DESCRIBE, NEW_METHOD, READOUT = re.findall(r"```python\n(.*?)```", README, re.DOTALL)


def run(example, **names):
    names["__name__"] = __name__
    exec(example, names)
    return names


@pytest.fixture(autouse=True)
def _forget_what_the_example_enrols():
    before = [(registry, dict(registry)) for registry in (METHODS, LAYOUTS)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)


def test_ten_lines_tune_a_model_one_opens_it_and_a_trainer_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    # A folder of that name stands in for the download.
    ViTForImageClassification(ViTConfig(patch_size=56, **ENCODER)).save_pretrained("google/vit-base-patch16-224")
    names = run(TUNE)
    assert len(list(filter(None, TUNE.splitlines()))) <= 10
    tuned = names["model"](names["images"]).logits
    assert tuned.shape == (2, 2)

    names = run(OPEN, **names)
    assert torch.equal(names["model"](names["images"]).logits, tuned)

    trained = run(TRAINER, **names)["model"].cpu().eval()(names["images"]).logits
    assert torch.equal(petl.from_pretrained(ViTForImageClassification, "trained")(names["images"]).logits, trained)
    assert not torch.allclose(trained, tuned)


def test_the_readout_tells_the_examples_classes_apart():
    torch.manual_seed(0)
    names = run(READOUT)
    assert names["vectors"].shape == (60, 2 * 2 * 32)
    assert names["accuracy"] == 1
    assert torch.equal(names["predicted"], names["labels"])


def test_a_described_block_is_tuned_and_leaves_padding_out():
    model = run(DESCRIBE, petl=petl)["own"]
    x = torch.randn(1, 6, 64, generator=torch.Generator().manual_seed(0))
    assert petl.summary(model).parts == {"hpt": 16 * 66, "lora": 4 * 8 * (64 + 128)}
    torch.testing.assert_close(model[0](x, torch.arange(6)[None] >= 4)[:, :4], model[0](x[:, :4]))


@pytest.mark.parametrize("name", MODELS)
def test_the_new_method_enrols_itself_and_keeps_the_contract(name):
    run(NEW_METHOD)
    assert "rescale" in named_methods()
    contract.test_every_trainable_tensor_gets_a_gradient(name, "rescale")
    contract.test_detaching_a_copy_restores_it_and_leaves_the_original_tuned(name, "rescale")
    contract.test_it_starts_as_the_identity_exactly_when_it_says_so(name, "rescale")
