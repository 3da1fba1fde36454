"""Padding, causal streams and generation."""

import petl_methods as petl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from own_transformer import OwnModel, own_batch, tuned
from petl_methods.padding import real_tokens
from tiny_transformers import ENCODER, REAL, logits, noise, tiny, words
from torch.testing import assert_close
from transformers import BertConfig, BertModel

EVERYWHERE = "hpt:bins=4,sites=attention/mlp/block"


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("placement", ["parallel", "sequential"])
@pytest.mark.parametrize(("name", "inputs"), [("bert", "input_ids"), ("bart", "audio")])
def test_a_padded_item_equals_itself_alone(name, inputs, placement, implementation):
    model = tuned(tiny(name), f"{EVERYWHERE},placement={placement}")
    getattr(model, name).set_attn_implementation(implementation)
    together = logits(name, model)
    for item, length in enumerate(REAL.sum(1)):
        alone = {inputs: (words(7) if name == "bert" else noise(3, 7, 5))[item, None, :length]}
        if name == "bart":
            alone["decoder_input_ids"] = words(4)[item, None]
        assert_close(model(**alone).logits[0], together[item])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.booleans(), min_size=7, max_size=7).filter(lambda padding: not all(padding)))
def test_padding_may_lie_anywhere(padding):
    block, x, padding = tuned(OwnModel(), EVERYWHERE).blocks[0], own_batch()["x"], torch.tensor(padding)
    assert_close(block(x, padding.expand(3, 7))[:, ~padding], block(x[:, ~padding]))


@pytest.mark.parametrize(
    ("mask", "marks_padding"),
    [
        (REAL, False),
        (REAL.float(), False),
        (REAL.bool()[:, None, None].expand(3, 1, 7, 7), False),
        (REAL.bool()[:, None, :] & REAL.bool()[:, :, None], False),
        ((1.0 - REAL[:, None, None]) * -1e4, False),
        (REAL[:, None, None].half().log(), False),
        (~REAL.bool(), True),
        (REAL.float().log(), True),
    ],
)
def test_every_usual_form_of_mask_is_read(mask, marks_padding):
    assert torch.equal(real_tokens(mask, marks_padding), REAL.bool())


def test_a_mask_that_is_no_tensor_is_refused():
    with pytest.raises(petl.TuningError, match="attn_implementation='sdpa'"):
        real_tokens(object(), False)


@pytest.mark.parametrize("text", ["hpt:stream=decoder", "hpt:stream=all", "lora+hpt-gated:stream=decoder,sites=mlp"])
def test_hpt_is_refused_on_a_decoder(text):
    with pytest.raises(petl.TuningError, match="future tokens"):
        petl.attach(tiny("bart"), text)


def test_hpt_is_refused_on_bert_as_a_decoder():
    with pytest.raises(petl.TuningError, match="only causal"):
        petl.attach(BertModel(BertConfig(vocab_size=20, is_decoder=True, **ENCODER)), "hpt")


def test_hpt_is_refused_beside_an_mlp_that_runs_in_chunks():
    with pytest.raises(petl.TuningError, match="chunk_size_feed_forward"):
        petl.attach(BertModel(BertConfig(vocab_size=20, chunk_size_feed_forward=1, **ENCODER)), "hpt:sites=mlp")


def test_berts_cross_attention_is_tuned_where_it_exists():
    model = BertModel(BertConfig(vocab_size=20, is_decoder=True, add_cross_attention=True, **ENCODER))
    tuned(
        model, "lora:targets=cross-query/cross-key/cross-value/cross-output+adapter:reduction=2,sites=cross-attention"
    )
    (model(words(4), encoder_hidden_states=noise(3, 5, 32)).last_hidden_state * noise(3, 4, 32)).sum().backward()
    assert [parameter.grad.any().item() for parameter in model.petl.parameters()] == [True] * (2 * 4 * 2 + 4)


@pytest.mark.parametrize("beams", [1, 3])
def test_generation_with_a_cache_equals_generation_without(beams):
    text = f"{EVERYWHERE}+lora:targets=all+ssf+adapter:reduction=4,sites=attention/cross-attention/mlp/block"
    model = tuned(tiny("bart"), text)
    cached, plain = (
        model.bart.generate(
            inputs_embeds=model.projection(noise(3, 7, 5)),
            attention_mask=REAL,
            min_new_tokens=5,
            max_new_tokens=5,
            num_beams=beams,
            use_cache=use_cache,
            output_logits=True,
            return_dict_in_generate=True,
        )
        for use_cache in (True, False)
    )
    assert torch.equal(cached.sequences, plain.sequences)
    assert_close(cached.logits, plain.logits)
