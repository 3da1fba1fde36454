"""Every method on every family of transformers that is found by running it."""

import petl_methods as petl
import pytest
import torch
from families import BATCHES, FAMILIES, config_of, family, outputs
from own_transformer import state_of, tuned
from petl_methods.blocks.search import find_blocks
from petl_methods.grammar import named_methods
from tiny_transformers import REAL, loss, words
from torch.testing import assert_close
from transformers import AutoModel

EVERYWHERE = "lora:targets=all+ssf+adapter:reduction=2,sites=attention/block"
ROLES = ("query", "key", "value", "qkv", "output", "mlp_in", "mlp_gate", "mlp_out")
PADDED_ENCODERS = [name for name, kind in FAMILIES.items() if kind.batch in ("text", "speech") and not kind.is_causal]


@pytest.mark.parametrize("name", FAMILIES)
def test_each_layer_gets_the_role_that_it_has_in_the_models_source(name):
    model = family(name)
    before, random_state = state_of(model), torch.get_rng_state()
    search = find_blocks(model)
    assert (state_of(model), search.unserved) == (before, {})
    assert torch.equal(torch.get_rng_state(), random_state)
    assert len(search.blocks) == {"albert": 1, "swin": 3, "clip": 4, "t5": 4, "gated-t5": 4}.get(name, 2)
    for block in search.blocks:
        paths = [path for role in ROLES if (path := getattr(block.layout, role))]
        assert [path.rpartition(".")[2] for path in paths] == FAMILIES[name].parts.split()
        is_causal = FAMILIES[name].is_causal or block.name.startswith(("decoder", "text_model"))
        assert block.stream == ("decoder" if is_causal else "encoder")


@pytest.mark.parametrize("name", FAMILIES)
def test_attention_that_is_written_out_is_read_as_the_fused_kind_is(name):
    eager = AutoModel.from_config(config_of(name), attn_implementation="eager")
    found, expected = ([block.layout for block in find_blocks(model).blocks] for model in (eager, family(name)))
    assert found == expected


@pytest.mark.parametrize("text", [*(name for name in named_methods() if name != "linear"), EVERYWHERE])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_method_trains_reloads_and_detaches_or_says_why_not(name, text, tmp_path):
    model, fresh = family(name), family(name)
    refuses = FAMILIES[name].refuses | dict.fromkeys(["hpt", "hpt-gated"] * FAMILIES[name].is_causal, "only causal")
    if text in refuses:
        with pytest.raises(petl.TuningError, match=refuses[text]):
            petl.attach(model, text)
        return
    before = outputs(name, model)
    petl.attach(model, text)
    # Not bit for bit: torch chooses other kernels for frozen weights.
    is_unchanged = torch.allclose(outputs(name, model), before, atol=1e-5)
    assert is_unchanged == all(method.starts_as_identity for method in petl.parse(text))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(2):
        optimiser.zero_grad()
        loss(outputs(name, model)).backward()
        optimiser.step()
    # Softmax cancels a shift of the keys.
    assert [key for key, x in model.petl.named_parameters() if not x.grad.any() and "key.shift" not in key] == []
    after = outputs(name, model)
    assert not torch.allclose(after, before, atol=1e-4)
    petl.save(model, tmp_path)
    petl.load(fresh, tmp_path)
    assert torch.equal(outputs(name, fresh), after)
    petl.detach(model)
    assert state_of(model) == state_of(family(name))
    assert torch.equal(outputs(name, model), before)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_merged_lora_gives_the_same_outputs_from_plain_weights(name):
    model, plain = tuned(family(name), "lora:targets=all"), family(name)
    expected = outputs(name, model)
    petl.merge(model)
    plain.load_state_dict(model.state_dict())
    assert_close(outputs(name, plain), expected, rtol=1e-3, atol=1e-4)
    assert torch.equal(outputs(name, model), outputs(name, plain))


@pytest.mark.parametrize("name", [*PADDED_ENCODERS, "t5"])
def test_hpt_leaves_padding_out(name):
    model = tuned(family(name), "hpt:bins=4,sites=attention/mlp/block")
    encoder = model.encoder if name == "t5" else model
    (key, inputs), (_, mask), *_ = BATCHES[FAMILIES[name].batch].items()
    together = encoder(**{key: inputs}, attention_mask=mask)[0]
    alone = encoder(**{key: inputs[1, None, : mask[1].sum()]})[0]
    assert_close(together[1, : REAL[1].sum()], alone[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].is_causal and name != "gpt"])
def test_a_tuned_decoder_gives_the_same_from_its_cache(name):
    model = tuned(family(name), EVERYWHERE)
    cache = model(words(7)[:, :6], use_cache=True).past_key_values
    assert_close(model(words(7)[:, 6:], past_key_values=cache)[0], model(words(7))[0][:, 6:], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "mixtral"])
def test_a_branch_reads_its_sublayers_input_after_any_norm_before_it(name):
    model, seen = tuned(family(name), "adapter:shared=false,sites=attention/mlp"), {}
    block = model.petl.blocks[0]
    adapters = list(model.petl.adapter.values())
    query, mlp_in = block.layers(["query", "qkv", "mlp_in"]).values()
    pairs = [(adapters[0], query), (adapters[len(adapters) // 2], mlp_in)]
    for module in (module for pair in pairs for module in pair):
        module.register_forward_pre_hook(lambda module, args: seen.setdefault(module, args[0]) is None or None)
    outputs(name, model)
    # WavLM never calls its query.
    for adapter, layer in pairs[name == "wavlm" :]:
        assert torch.equal(seen[adapter], seen[layer])
