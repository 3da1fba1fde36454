"""Loading what peft saved, with peft's own outputs as the oracle."""

import json

import peft
import petl_methods as petl
import pytest
import torch
import transformers as hf
from families import config_of, family, outputs
from own_transformer import perturb, state_of, tuned
from tiny_transformers import logits, tiny
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def saved_by_peft(model, folder, **options):
    perturb(theirs := peft.get_peft_model(model, peft.LoraConfig(**{"r": 2} | options))).save_pretrained(folder)
    return theirs.eval()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", {}),
        ("t5", {"lora_dropout": 0.1}),
        ("llama", {"target_modules": "all-linear", "use_rslora": True}),
        ("llama", {"target_modules": ["layers.1.mlp.gate_proj"]}),
        ("roberta", {"target_modules": ["query", "dense"], "bias": "all"}),
        ("clip", {"target_modules": r"vision_model.*\.v_proj|text_projection"}),
        ("opt", {"rank_pattern": {"v_proj": 4}, "alpha_pattern": {"layers.0.self_attn.q_proj": 3}}),
    ],
)
def test_a_peft_lora_gives_pefts_outputs_and_is_a_tuning_like_any_other(tmp_path, name, options):
    expected = outputs(name, saved_by_peft(family(name), tmp_path / "peft", **options))
    model, fresh = tuned(family(name), "ssf"), family(name)
    petl.load(model, tmp_path / "peft")
    assert_close(outputs(name, model), expected, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(outputs(name, fresh), expected, atol=1e-2)
    petl.save(model, tmp_path / "ours")
    petl.load(fresh, tmp_path / "ours")
    assert torch.equal(outputs(name, fresh), outputs(name, model))
    petl.detach(model)
    assert state_of(model) == state_of(family(name))


def test_the_head_comes_with_it_and_trains(tmp_path):
    theirs, model = saved_by_peft(tiny("bert"), tmp_path, task_type="SEQ_CLS"), tiny("bert")
    petl.load(model, tmp_path)
    assert_close(logits("bert", model), logits("bert", theirs))
    assert str(petl.summary(model)).startswith("lora:rank=2,modules=query/value: ")
    assert list(petl.summary(model).parts) == ["classifier", "lora"]


@pytest.mark.parametrize("name", ["gpt2", "t5", "llama", "wav2vec2"])
def test_our_export_loads_in_peft_and_back(tmp_path, name):
    ours, back = tuned(family(name), "lora:targets=all"), family(name)
    petl.export_peft(ours, tmp_path)
    petl.load(back, tmp_path)
    assert torch.equal(outputs(name, back), outputs(name, ours))
    theirs = peft.PeftModel.from_pretrained(family(name), tmp_path)
    assert_close(outputs(name, theirs), outputs(name, ours), rtol=1e-4, atol=1e-4)


def test_an_export_that_peft_would_ignore_is_refused(tmp_path):
    with pytest.raises(petl.TuningError, match=r"never calls encoder\.layers\.0\.attention\.q_proj"):
        petl.export_peft(tuned(family("wavlm"), "lora"), tmp_path)


def edit_config(**changes):
    def edit(folder):
        path = folder / "adapter_config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("options", "damage", "message"),
    [
        ({"use_dora": True}, None, "no plain LoRA: it has use_dora=True"),
        ({"init_lora_weights": "pissa"}, None, "init_lora_weights=pissa"),
        ({"target_modules": ["wte", "c_attn"]}, None, "neither in this model nor a linear layer's"),
        ({"modules_to_save": ["lm_head"]}, None, "this model ties them"),
        ({}, edit_config(peft_type="IA3"), "peft_type=IA3"),
        ({}, lambda folder: (folder / "adapter_config.json").write_text("[]"), "is damaged"),
        ({}, lambda folder: (folder / "adapter_model.safetensors").write_bytes(b"short"), "is damaged"),
        ({}, lambda folder: (folder / "adapter_model.safetensors").unlink(), "has no adapter_model.safetensors"),
    ],
)
def test_what_is_no_plain_lora_is_refused_and_changes_nothing(tmp_path, options, damage, message):
    saved_by_peft(hf.AutoModelForCausalLM.from_config(config_of("gpt2")), tmp_path, **options)
    if damage:
        damage(tmp_path)
    model = hf.AutoModelForCausalLM.from_config(config_of("gpt2"))
    before = state_of(model)
    with pytest.raises(petl.TuningError, match=message):
        petl.load(model, tmp_path)
    assert state_of(model) == before


def test_a_lora_of_another_model_is_refused(tmp_path):
    saved_by_peft(family("llama"), tmp_path)
    with pytest.raises(petl.TuningError, match=r"GPT2Model has no layers\.\d\.self_attn"):
        petl.load(family("gpt2"), tmp_path)
    with pytest.raises(petl.TuningError, match=r"is \(\d+, 2\) there and \(\d+, 2\) here"):
        petl.load(family("qwen3"), tmp_path)


def test_a_trained_head_is_exported_with_the_embeddings_that_are_tied_to_it(tmp_path):
    ours, back = tuned(tiny("whisper"), "lora", train=["proj_out"]), tiny("whisper")
    petl.export_peft(ours, tmp_path)
    petl.load(back, tmp_path)
    assert torch.equal(logits("whisper", back), logits("whisper", ours))
    assert_close(logits("whisper", peft.PeftModel.from_pretrained(tiny("whisper"), tmp_path)), logits("whisper", ours))
