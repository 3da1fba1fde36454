"""Weights that a checkpoint did not supply are trained or named, and always saved."""

import logging

import peft
import petl_methods as petl
import pytest
import torch
import transformers as hf
from families import config_of, outputs
from own_transformer import perturb
from torch import nn


@pytest.fixture
def checkpoint(tmp_path):
    def write(name, kind=hf.AutoModel, **changes):
        torch.manual_seed(0)
        kind.from_config(config_of(name, **changes)).save_pretrained(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def reloads(tmp_path, caplog):
    """Attaches to one load of a checkpoint and checks the tuning on another. Gives the model and our warnings."""

    def check(name, pretrained, text="lora", **options):
        model, fresh = pretrained(), pretrained()
        with caplog.at_level(logging.WARNING, "petl_methods"):
            petl.attach(model, text, **options)
        for folder in ("saved", "saved again"):
            petl.save(perturb(model) if folder == "saved" else fresh, tmp_path / folder)
            fresh = pretrained()
            petl.load(fresh, tmp_path / folder)
            torch.testing.assert_close(fresh.state_dict(), model.state_dict(), rtol=0, atol=0)
            assert torch.equal(outputs(name, fresh), outputs(name, model))
        return model, " ".join(record.message for record in caplog.records if record.name.startswith("petl_methods"))

    return check


def test_wav2vec2s_mask_embedding_is_named_and_saved_and_its_new_head_trains(checkpoint, reloads):
    folder = checkpoint("wav2vec2", hf.AutoModelForCTC)
    changes = {"mask_time_prob": 0.1, "vocab_size": 40, "ignore_mismatched_sizes": True}
    model, warnings = reloads("wav2vec2", lambda: hf.AutoModelForCTC.from_pretrained(folder, **changes))
    assert list(petl.summary(model).parts) == ["lm_head", "lora"]
    assert "did not supply wav2vec2.masked_spec_embed, which" in warnings


@pytest.mark.parametrize(("name", "head"), [("distilbert", "pre_classifier"), ("deberta", "pooler.dense")])
def test_a_head_of_any_name_trains(checkpoint, reloads, name, head):
    folder = checkpoint(name)
    model, warnings = reloads(name, lambda: hf.AutoModelForSequenceClassification.from_pretrained(folder))
    assert (set(petl.summary(model).parts), warnings) == ({head, "classifier", "lora"}, "")


@pytest.mark.parametrize(("name", "trained"), [("gpt2", "transformer.wte"), ("llama", "model.embed_tokens lm_head")])
def test_resized_embeddings_train(checkpoint, reloads, name, trained):
    folder = checkpoint(name, hf.AutoModelForCausalLM)

    def resized():
        model = hf.AutoModelForCausalLM.from_pretrained(folder)
        model.resize_token_embeddings(23, mean_resizing=False)
        return model

    assert set(petl.summary(reloads(name, resized)[0]).parts) == {*trained.split(), "lora"}


def test_a_head_that_was_swapped_by_hand_trains(checkpoint, reloads):
    folder = checkpoint("gpt2", hf.AutoModelForCausalLM)

    def swapped():
        model = hf.AutoModelForCausalLM.from_pretrained(folder)
        model.lm_head = nn.Linear(32, 5)
        return model

    assert set(petl.summary(reloads("gpt2", swapped)[0]).parts) == {"lm_head", "lora"}


def test_a_given_train_is_kept_to_and_the_rest_is_named(checkpoint, reloads):
    folder = checkpoint("distilbert")
    model, warnings = reloads(
        "distilbert", lambda: hf.AutoModelForSequenceClassification.from_pretrained(folder), train=["classifier"]
    )
    assert set(petl.summary(model).parts) == {"classifier", "lora"}
    assert "pre_classifier.weight, pre_classifier.bias" in warnings


def test_a_bare_backbones_pooler_stays_frozen_since_it_may_go_unused(checkpoint, reloads):
    folder = checkpoint("roberta", hf.AutoModelForMaskedLM)
    model, warnings = reloads("roberta", lambda: hf.AutoModel.from_pretrained(folder))
    assert list(petl.summary(model).parts) == ["lora"]
    assert "pooler.dense.weight" in warnings


@pytest.mark.parametrize(("name", "kind"), [("gpt2", hf.AutoModelForCausalLM), ("t5", hf.AutoModelForSeq2SeqLM)])
def test_a_whole_checkpoint_with_tied_weights_adds_nothing(checkpoint, reloads, name, kind):
    folder = checkpoint(name, kind)
    model, warnings = reloads(name, lambda: kind.from_pretrained(folder).double())
    assert (list(petl.summary(model).parts), warnings) == (["lora"], "")


def test_a_bare_weight_of_the_head_trains(checkpoint, reloads):
    folder, kind = checkpoint("wav2vec2"), hf.AutoModelForAudioClassification
    model, _ = reloads("wav2vec2", lambda: kind.from_pretrained(folder, use_weighted_layer_sum=True))
    assert set(petl.summary(model).parts) == {"layer_weights", "projector", "classifier", "lora"}


@pytest.mark.parametrize("text", ["lora", "lora:modules=query/pooler.dense"])
def test_an_export_to_peft_keeps_frozen_weights_that_the_checkpoint_lacks(checkpoint, tmp_path, text):
    folder = checkpoint("roberta", hf.AutoModelForMaskedLM)
    model = hf.AutoModel.from_pretrained(folder)
    petl.attach(model, text)
    petl.export_peft(perturb(model), tmp_path / "peft")
    theirs = peft.PeftModel.from_pretrained(hf.AutoModel.from_pretrained(folder), tmp_path / "peft")
    petl.load(ours := hf.AutoModel.from_pretrained(folder), tmp_path / "peft")
    for loaded in (theirs, ours):
        words = torch.tensor([[3, 4, 5]])
        torch.testing.assert_close(loaded(input_ids=words).pooler_output, model(words).pooler_output)
