"""What every method promises on every model. A new method or a new entry of MODELS is picked up by itself."""

import copy
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import petl_methods as petl
import pytest
import torch
from own_transformer import state_of
from petl_methods.blocks.layouts import LAYOUTS
from petl_methods.blocks.search import described_blocks
from petl_methods.grammar import named_methods
from safetensors.torch import load_file
from tiny_transformers import MODELS, logits, loss, tiny

VARIANTS = [
    "hpt:bins=4,shared=false,sites=attention/mlp/block,binning=laplacian",
    "hpt-gated:sites=attention/mlp/block,placement=sequential,start=adaptive,binning=triangular",
    "adapter:reduction=4,shared=false,sites=attention/mlp/block",
    "adapter:reduction=4,sites=attention/mlp/block,placement=sequential,blocks=-1",
    "lora:rank=2,alpha=1,targets=all,shared=true",
    "ssf:sites=layernorm,shared=true",
    "ssf:sites=mhsa,start=identity,blocks=0",
    "bitfit:biases=mlp",
    "full:blocks=1",
    "freeze:roles=encoder-attention/mlp",
    "hpt-gated+lora:targets=attention",
    "hpt+ssf",
    "ssf+lora:targets=all+bitfit",
]
# The default LoRA targets are separate projections, which a fused block lacks.
SUBSTITUTES = {("own", "lora"): "lora:targets=qkv"}
# These have the same tables as AST and BART, so the variants would show nothing new.
DEFAULTS_ONLY = ("vit", "whisper")
CASES = [
    (name, SUBSTITUTES.get((name, text), text))
    for name in MODELS
    for text in [*named_methods(), *([] if name in DEFAULTS_ONLY else VARIANTS)]
]
KEY_BIAS = re.compile(r"(k_proj|\.key)\.bias$|_key\.shift$")


def cases(promise=lambda method: True):
    return pytest.mark.parametrize(("name", "text"), [case for case in CASES if all(map(promise, petl.parse(case[1])))])


@dataclass
class Trained:
    model: torch.nn.Module
    before: torch.Tensor
    at_start: torch.Tensor
    after: torch.Tensor
    largest_gradients: dict


@cache
def trained(name, text):
    model = tiny(name)
    with torch.no_grad():
        before = logits(name, model)
        petl.attach(model, text, train=MODELS[name].train, example=lambda model: logits(name, model))
        at_start = logits(name, model)
    trainable = {key: parameter for key, parameter in model.named_parameters() if parameter.requires_grad}
    # All parameters, as many scripts pass them: weight decay must not reach the frozen ones.
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=1e-2, foreach=True)
    largest = dict.fromkeys(trainable, 0.0)
    for _ in range(3):
        loss(logits(name, model)).backward()
        for key, parameter in trainable.items():
            if parameter.grad is not None:
                largest[key] = max(largest[key], parameter.grad.abs().max().item())
        optimiser.step()
        optimiser.zero_grad()
    with torch.no_grad():
        return Trained(model.eval(), before, at_start, logits(name, model), largest)


@pytest.fixture(scope="module")
def logits_from_new_process(tmp_path_factory):
    root = tmp_path_factory.mktemp("tunings")
    folders = {case: root / case[0] / str(index) for index, case in enumerate(CASES)}
    for case, folder in folders.items():
        petl.save(trained(*case).model, folder)
    script = Path(__file__).with_name("load_in_new_process.py")
    subprocess.run([sys.executable, script, root, str(torch.get_num_threads())], check=True)
    return {case: load_file(folder / "logits.safetensors")["logits"] for case, folder in folders.items()}


def test_every_built_in_layout_has_a_model_here():
    covered = {type(block.module).__name__ for name in MODELS for block in described_blocks(tiny(name))}
    assert {kind for kind in LAYOUTS if isinstance(kind, str)} <= covered


@cases()
def test_every_trainable_tensor_gets_a_gradient(name, text):
    run = trained(name, text)
    # Rounding alone leaves gradients of about 1e-8 where the true one is zero.
    assert [key for key, size in run.largest_gradients.items() if not size > 1e-6 and not KEY_BIAS.search(key)] == []
    assert not torch.allclose(run.after, run.before, atol=1e-3)


@cases()
def test_frozen_tensors_are_bit_identical_and_keep_their_keys(name, text):
    model, pretrained = trained(name, text).model, tiny(name)
    assert [key for key in model.state_dict() if not key.startswith("petl.")] == list(pretrained.state_dict())
    for key, parameter in model.named_parameters():
        assert parameter.requires_grad or torch.equal(parameter, pretrained.get_parameter(key)), key


@cases()
def test_detaching_a_copy_restores_it_and_leaves_the_original_tuned(name, text):
    run = trained(name, text)
    twin = copy.deepcopy(run.model)
    petl.detach(twin)
    assert state_of(twin) == state_of(tiny(name))
    with torch.no_grad():
        assert torch.equal(logits(name, twin), run.before)
        assert torch.equal(logits(name, run.model), run.after)


@cases()
def test_a_new_process_gives_the_same_logits(name, text, logits_from_new_process):
    assert torch.equal(logits_from_new_process[name, text], trained(name, text).after)


@cases()
def test_it_starts_as_the_identity_exactly_when_it_says_so(name, text):
    run = trained(name, text)
    assert torch.equal(run.at_start, run.before) == all(method.starts_as_identity for method in petl.parse(text))


@cases(lambda method: method.merges)
def test_merging_leaves_plain_weights_with_the_same_logits(name, text):
    merged, plain = copy.deepcopy(trained(name, text).model).double(), tiny(name).double()
    expected = logits(name, merged)
    petl.merge(merged)
    plain.load_state_dict(merged.state_dict())
    torch.testing.assert_close(logits(name, plain), expected, rtol=0, atol=1e-11)
    assert torch.equal(logits(name, merged), logits(name, plain))
