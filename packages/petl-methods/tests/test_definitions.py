"""Each method against its formula, written out here on an untuned copy of the block."""

import copy
import re

import petl_methods as petl
import pytest
import torch
from own_transformer import WIDTH, OwnModel, own_batch, tuned
from tiny_transformers import MODELS, gradients, logits, loss, noise, tiny
from torch.nn import functional
from torch.testing import assert_close

X = noise(2, 7, WIDTH)


def histogram(weights, x):
    layer = weights.histogram
    votes = torch.exp(-(((x @ layer.projection.T + layer.centers) * layer.widths) ** 2))
    votes = votes / (votes.sum(-1, keepdim=True) + 1e-6)
    summary = functional.adaptive_avg_pool1d(votes.mT, WIDTH // len(layer.centers)).mT.flatten(1)[:, None]
    return summary if weights.gate is None else summary * weights.gate


def bottleneck(weights, x):
    return weights.up(torch.relu(weights.down(x)))


def pre_norm(block, x, at):
    y = x + at("attention", block.layernorm_before(x), lambda x: block.attention(x)[0])
    return y + at("mlp", block.layernorm_after(y), block.mlp)


def post_norm(block, x, at):
    attention, output = block.attention, block.output
    y = attention.output.LayerNorm(x + at("attention", x, lambda x: attention.output.dense(attention.self(x)[0])))
    return output.LayerNorm(y + at("mlp", y, lambda x: output.dense(block.intermediate(x))))


@pytest.mark.parametrize("placement", ["parallel", "sequential"])
@pytest.mark.parametrize("site", ["attention", "mlp", "block"])
@pytest.mark.parametrize(
    ("text", "formula"),
    [("hpt:bins=4", histogram), ("hpt-gated:bins=8", histogram), ("adapter:reduction=4", bottleneck)],
)
@pytest.mark.parametrize(
    ("name", "path", "run"),
    [("ast", "audio_spectrogram_transformer.layers.1", pre_norm), ("bert", "bert.encoder.layer.1", post_norm)],
)
def test_a_branch_adds_its_formula_to_the_site(name, path, run, text, formula, site, placement):
    model = tuned(tiny(name), f"{text},sites={site},placement={placement}")
    weights = next(model.petl.children())[f"shared_{site}"]

    def at(here, x, sublayer):
        y = sublayer(x)
        return y + formula(weights, x if placement == "parallel" else y) if here == site else y

    expected = at("block", X, lambda x: run(tiny(name).get_submodule(path), x, at))
    assert_close(model.get_submodule(path)(X), expected)


def test_an_adapter_can_sit_beside_cross_attention():
    model = tuned(tiny("bart"), "adapter:reduction=4,sites=cross-attention", train=())
    ours, plain = (each.bart.model.decoder.layers[0].encoder_attn for each in (model, tiny("bart")))
    memory = noise(2, 3, WIDTH)
    expected = plain(X, memory)[0] + bottleneck(model.petl.adapter.shared_cross_attention, X)
    assert_close(ours(X, memory)[0], expected)


def test_the_papers_all_zero_adapter_is_dead_but_for_its_output_bias():
    model = tiny("ast")
    petl.attach(model, "adapter:reduction=4,start=zero")
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(5):
        optimiser.zero_grad()
        loss(logits("ast", model)).backward()
        optimiser.step()
        alive = [name for name, gradient in gradients(model.petl).items() if gradient.any()]
        assert alive == ["adapter.shared_attention.up.bias"]


def test_shared_lora_leaves_each_blocks_pretrained_weights_alone():
    model = tuned(tiny("vit"), "lora:rank=6,alpha=1,targets=query,shared=true")
    factors = model.petl.lora.shared_query
    assert list(model.petl.state_dict()) == ["lora.shared_query.a", "lora.shared_query.b"]
    for block, plain in zip(model.vit.layers, tiny("vit").vit.layers, strict=True):
        assert_close(block.attention.q_proj(X), plain.attention.q_proj(X) + X @ factors.a.T @ factors.b.T / 6)
        assert torch.equal(block.attention.v_proj(X), plain.attention.v_proj(X))


def test_lora_drops_out_only_in_training():
    model, twin = tuned(tiny("vit"), "lora:dropout=0.5"), tuned(tiny("vit"), "lora")
    assert torch.equal(logits("vit", model), logits("vit", twin))
    assert not torch.allclose(logits("vit", model.train()), logits("vit", twin.train()))


def test_ssf_scales_and_shifts_each_of_its_sites():
    model = tuned(tiny("vit"), "ssf:shared=true")
    sites = {
        "attention_norm": "layernorm_before",
        "query": "attention.q_proj",
        "key": "attention.k_proj",
        "value": "attention.v_proj",
        "output": "attention.o_proj",
        "mlp_norm": "layernorm_after",
        "mlp_in": "mlp.fc1",
        "mlp_out": "mlp.fc2",
    }
    for role, path in sites.items():
        x, weights = noise(2, 7, 48) if role == "mlp_out" else X, model.petl.ssf[f"shared_{role}"]
        ours, plain = (each.vit.layers[1].get_submodule(path) for each in (model, tiny("vit")))
        assert_close(ours(x), plain(x) * weights.scale + weights.shift)


def test_ssf_starts_with_a_spread_of_two_hundredths():
    model = tiny("bart")
    petl.attach(model, "ssf")
    for kind, mean in {"scale": 1, "shift": 0}.items():
        values = torch.cat([tensor for name, tensor in model.petl.state_dict().items() if name.endswith(kind)])
        assert (values.mean().item(), values.std().item()) == pytest.approx((mean, 0.02), abs=0.002)


def test_the_order_of_a_branch_and_an_edit_does_not_matter():
    first, second = tuned(tiny("bert"), "hpt+ssf"), tuned(tiny("bert"), "ssf+hpt")
    second.load_state_dict(first.state_dict())
    assert torch.equal(logits("bert", first), logits("bert", second))


def test_an_adaptive_start_puts_every_bin_to_use_on_shifted_data():
    def least_used(start):
        model = OwnModel()
        torch.nn.init.constant_(model.blocks[0].norm1.bias, 20)
        petl.attach(model, f"hpt:blocks=0,start={start}", example=lambda model: model(**own_batch()))
        tokens = model.blocks[0].norm1(own_batch()["x"])
        return model.petl.hpt.shared_attention.histogram(tokens).view(3, -1, 16).mean((0, 1)).min()

    assert least_used("random") < 0.01 / 16
    assert least_used("adaptive") > 0.25 / 16


def test_an_adaptive_start_ignores_padding_and_leaves_statistics_and_modes_alone():
    batch = own_batch()
    garbage = batch | {"x": batch["x"].masked_fill(batch["pad"][..., None], 9.0)}
    states = []
    for inputs in (batch, garbage):
        model = OwnModel().train()
        petl.attach(model, "hpt:start=adaptive", example=lambda model, inputs=inputs: model(**inputs))
        assert all(module.training for module in model.modules())
        assert model.normalise.num_batches_tracked == 0
        states.append(model.state_dict())
    assert_close(*states)


@pytest.mark.parametrize(
    ("text", "frozen"),
    [
        ("freeze:roles=nothing", r"^$"),
        ("freeze:roles=attention", r"_attn\."),
        ("freeze:roles=encoder", r"model\.encoder\."),
        ("freeze:roles=decoder", r"model\.decoder\."),
        ("freeze:roles=encoder-attention", r"model\.encoder\..*_attn\."),
        ("freeze:roles=decoder-attention", r"model\.decoder\..*_attn\."),
        ("freeze:roles=decoder-self-attention", r"model\.decoder\..*self_attn\."),
        ("freeze:roles=decoder-cross-attention", r"encoder_attn\."),
        ("freeze:roles=encoder/decoder-mlp", r"model\.encoder\.|\.fc[12]\."),
        ("bitfit", r"weight$"),
        ("bitfit:biases=query", r"(?<!q_proj\.bias)$"),
        ("bitfit:biases=mlp,stream=decoder,blocks=-1", r"^(?!.*decoder\.layers\.1\.fc[12]\.bias)"),
        ("full:stream=encoder,blocks=0", r"^(?!.*encoder\.layers\.0\.)"),
    ],
)
def test_methods_that_train_in_place_freeze_exactly_their_tensors(text, frozen):
    model = tiny("bart")
    petl.attach(model, text)
    expected = [name for name, _ in model.named_parameters() if not re.search(frozen, name)]
    assert list(petl.summary(model).trainable_names) == expected


@pytest.mark.parametrize(
    ("text", "layers"),
    [
        ("lora:stream=decoder,blocks=1,targets=query", ["decoder_layers_1_query", "decoder_layers_1_cross_query"]),
        ("lora:stream=decoder,blocks=1/-1,targets=self-query", ["decoder_layers_1_query"]),
        ("lora:blocks=0,targets=mlp-in", ["encoder_layers_0_mlp_in", "decoder_layers_0_mlp_in"]),
        ("lora:targets=cross-key", ["decoder_layers_0_cross_key", "decoder_layers_1_cross_key"]),
        ("hpt:shared=false", ["encoder_layers_0_attention", "encoder_layers_1_attention"]),
    ],
)
def test_streams_blocks_and_targets_choose_the_layers(text, layers):
    model = tiny("bart")
    petl.attach(model, text)
    assert list(next(model.petl.children())) == [f"bart_model_{layer}" for layer in layers]


@pytest.mark.parametrize("text", ["hpt", "adapter:reduction=4,sites=attention/mlp", "lora:targets=all", "ssf"])
def test_the_last_mlp_may_run_on_a_few_tokens_when_not_all_are_needed(text):
    model = tuned(tiny("vit"), text, train=MODELS["vit"].train)
    block = model.vit.layers[-1]
    few = (X + block.attention(block.layernorm_before(X))[0])[:, :2]
    assert not petl.needs_all_tokens(model)
    assert_close(few + block.mlp(block.layernorm_after(few)), block(X)[:, :2])


@pytest.mark.parametrize("text", ["hpt:sites=mlp", "hpt:sites=block", "adapter:sites=block"])
def test_all_tokens_are_needed_by_a_whole_block_or_a_histogram_after_attention(text):
    model = tuned(tiny("vit"), text)
    assert petl.needs_all_tokens(model)
    assert petl.needs_all_tokens(copy.deepcopy(model.vit))
