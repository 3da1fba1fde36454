"""Finding blocks by running them: in models of one's own, and where it cannot be done."""

import copy
import logging
import pickle
from dataclasses import asdict

import petl_methods as petl
import pytest
import torch
import transformers as hf
from families import MLP, TEXT, config_of, family, outputs
from own_transformer import OWN_LAYOUT, WIDTH, OwnBlock, OwnModel, own_batch, state_of, tuned
from petl_methods.blocks import layouts
from petl_methods.blocks.search import described_blocks, find_blocks
from tiny_transformers import MODELS, gradients, loss, noise, tiny, words
from torch import nn
from torch.testing import assert_close


@pytest.fixture
def _no_tables(monkeypatch):
    monkeypatch.setattr(layouts, "LAYOUTS", {})


class Stack(nn.Module):
    """Calls its layers one by one, with no model of transformers around them."""

    def __init__(self, layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.eval()

    def forward(self, x, *args, **kwargs):
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x


def torch_encoder(**options):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 48, dropout=0.0, **{"batch_first": True} | options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=not options).eval()


def xlnet():
    return hf.XLNetModel(hf.XLNetConfig(vocab_size=20, d_model=WIDTH, n_layer=2, n_head=2, d_inner=48))


@pytest.mark.parametrize("name", MODELS)
def test_a_run_finds_what_the_tables_say(name, monkeypatch):
    model = tiny(name)
    described = described_blocks(model)
    monkeypatch.setattr(layouts, "LAYOUTS", {})
    found = find_blocks(model).blocks
    assert [block.name for block in found] == [block.name for block in described]
    for ours, table in zip(found, described, strict=True):
        # BERT's table also lists the cross-attention that it may have.
        expected = {key: part for key, part in asdict(table.layout).items() if name != "bert" or "cross" not in key}
        assert expected.items() <= asdict(ours.layout).items()


@pytest.mark.usefixtures("_no_tables")
def test_lora_tunes_a_fused_projection_whole_but_not_for_a_piece_of_it():
    assert list(tuned(OwnModel(), "lora").petl.lora) == ["blocks_0_qkv", "blocks_1_qkv"]
    with pytest.raises(petl.TuningError, match=r"target value matches nothing.*output, qkv, mlp-in, mlp-out"):
        petl.attach(OwnModel(), "lora:targets=value")


def test_a_tuning_loads_with_neither_its_description_nor_a_search(tmp_path, monkeypatch):
    own, gpt2 = tuned(OwnModel(), "hpt"), tuned(family("gpt2"), "lora")
    petl.save(own, tmp_path / "own")
    petl.save(gpt2, tmp_path / "gpt2")
    monkeypatch.setattr(layouts, "LAYOUTS", {})
    monkeypatch.delattr("petl_methods.plan.find_blocks")
    petl.load(fresh := OwnModel(), tmp_path / "own")
    assert torch.equal(fresh(**own_batch()), own(**own_batch()))
    petl.load(fresh := family("gpt2"), tmp_path / "gpt2")
    assert torch.equal(outputs("gpt2", fresh), outputs("gpt2", gpt2))


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_cross_attention_is_tuned(name):
    crossing = {"add_cross_attention": True} if name == "gpt2" else {}
    model = hf.AutoModel.from_config(config_of(name, **crossing)).eval()
    tuned(model, "lora:targets=cross-query/cross-value/cross-output+adapter:reduction=2,sites=cross-attention")
    names = {module: name for name, module in model.named_modules()}
    endings = {"t5": ["q", "v", "o"], "gpt2": ["q_attn", "c_attn", "c_proj"]}[name]
    holder = {"t5": "decoder.block.{}.layer.1.EncDecAttention", "gpt2": "h.{}.crossattention"}[name]
    assert [names[edit.layer] for edit in model.petl.edits] == [
        f"{holder.format(i)}.{end}" for i in (0, 1) for end in endings
    ]
    loss(outputs(name, model, **{"encoder_hidden_states": noise(3, 5, WIDTH)} if crossing else {})).backward()
    assert all(gradient.any() for gradient in gradients(model).values())


def test_both_of_a_conformers_mlps_and_a_gate_are_mlp():
    for name, count in (("conformer", 4), ("llama", 3)):
        model = family(name)
        petl.attach(model, "freeze:roles=mlp")
        frozen = {key.rpartition(".")[0] for key, parameter in model.named_parameters() if not parameter.requires_grad}
        assert len(frozen) == 2 * count
        assert all("ffn" in key or "mlp" in key for key in frozen)


@pytest.mark.parametrize("change", [torch.nn.Module.half, lambda model: model.to("meta")])
def test_the_search_needs_neither_weights_nor_their_precision(change):
    expected = [block.layout for block in find_blocks(family("llama")).blocks]
    assert [block.layout for block in find_blocks(change(family("llama"))).blocks] == expected


def test_the_search_reaches_neither_the_users_hooks_nor_a_fused_kernel():
    model, calls = family("llama"), []
    model.config._attn_implementation_internal = "flash_attention_2"
    model.layers[0].register_forward_hook(lambda *_: calls.append(1))
    assert len(find_blocks(model).blocks) == 2
    assert (calls, model.config._attn_implementation) == ([], "flash_attention_2")


def test_layers_taken_out_of_two_models_are_tuned_side_by_side():
    model = nn.ModuleDict({"speech": Stack(family("wav2vec2").encoder.layers), "other": Stack([OwnBlock()])})
    model["narrow"] = Stack(hf.AutoModel.from_config(config_of("dinov2", hidden_size=16)).encoder.layer)
    tuned(model, "hpt:bins=4")
    assert [
        weights.histogram(noise(1, 2, width)).shape[-1]
        for weights, width in zip(model.petl.hpt.values(), (32, 16), strict=True)
    ] == [32, 16]
    x, padding = own_batch().values()
    assert_close(model["speech"](x, ~padding[:, None, None])[1, :4], model["speech"](x[1, None, :4])[0])


def test_blocks_in_a_module_that_trains_whole_are_left_alone():
    model = nn.ModuleDict({"backbone": OwnModel(), "head": torch_encoder()})
    petl.attach(model, "ssf")
    assert [block.name for block in model.petl.blocks] == ["backbone.blocks.0", "backbone.blocks.1"]


@pytest.mark.parametrize("text", ["lora", "lora:targets=all+ssf", "hpt:sites=attention/mlp/block"])
def test_torchs_encoder_is_tuned_in_its_fast_path_too(text):
    model, (x, padding) = torch_encoder(), own_batch().values()
    before = model(x[1, None, :4])
    alone = tuned(model, text)(x[1, None, :4])
    assert not torch.allclose(alone, before, atol=1e-3)
    with torch.no_grad():
        assert_close(model(x, src_key_padding_mask=padding)[1, :4], alone[0])
    petl.detach(model)
    assert (state_of(model), model.use_nested_tensor) == (state_of(torch_encoder()), True)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_layers_that_are_never_called_uses_its_own_weights(duplicate):
    model, x = tuned(torch_encoder(), "lora:targets=all"), own_batch()["x"]
    before, twin = model(x), duplicate(model)
    petl.merge(twin)
    assert_close(twin(x), before)
    assert type(twin.layers[0].self_attn) is nn.MultiheadAttention
    assert torch.equal(model(x), before)


def test_dropout_is_refused_on_layers_that_are_never_called():
    with pytest.raises(petl.TuningError, match="reads the weights of query and never calls it"):
        petl.attach(family("wavlm"), "lora:dropout=0.1")


def test_hpt_is_refused_where_tokens_come_before_the_batch():
    with pytest.raises(petl.TuningError, match=r"another order\. Use another method"):
        petl.attach(torch_encoder(batch_first=False), "hpt")


def test_hpt_works_beside_swins_mlp():
    model = tuned(family("swin"), "hpt:bins=4,sites=mlp/block")
    images = noise(3, 3, 8, 8)
    assert_close(model(images)[0][1:2], model(images[1:2])[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "causal",
    [{"is_causal": True}, {"src_mask": torch.ones(7, 7).triu(1).bool()}, {"src_mask": torch.ones(7, 7).tril().log()}],
)
def test_hpt_stops_if_a_block_turns_out_to_be_causal(causal):
    model, x = tuned(Stack(torch_encoder().layers), "hpt"), own_batch()["x"]
    model(x)
    with pytest.raises(petl.TuningError, match="future tokens"):
        model(x, **causal)


@pytest.mark.usefixtures("_no_tables")
def test_hpt_is_refused_if_it_is_unclear_what_marks_padding():
    class ByLengths(OwnBlock):
        def forward(self, x, mask_from=None):
            return super().forward(
                x, None if mask_from is None else torch.arange(x.shape[1]) >= mask_from.view(len(x), 1)
            )

    with pytest.raises(petl.TuningError, match=r"unclear how layers\.0 is told"):
        petl.attach(Stack([ByLengths()]), "hpt")
    petl.describe(ByLengths, OWN_LAYOUT)
    petl.attach(Stack([ByLengths()]), "hpt")


def test_a_block_that_cannot_be_read_is_refused_with_the_reason():
    with pytest.raises(petl.TuningError, match=r"layer\.0, a XLNetLayer, cannot be read: it has no softmax.*describe"):
        petl.attach(xlnet(), "lora")
    with pytest.raises(petl.TuningError, match="query_global did not run"):
        petl.attach(hf.LongformerModel(hf.LongformerConfig(attention_window=4, **TEXT | MLP)), "lora")


def test_blocks_that_are_left_out_beside_others_are_named(caplog):
    with caplog.at_level(logging.WARNING, "petl_methods"):
        petl.attach(nn.ModuleDict({"own": OwnModel(), "xlnet": xlnet()}), "ssf")
    assert "2 of 4 blocks are left untuned. xlnet.layer.0" in caplog.text


def test_a_mixture_of_experts_is_named(caplog):
    with caplog.at_level(logging.WARNING, "petl_methods"):
        petl.attach(family("mixtral"), "lora:targets=all")
    assert "2 of 2 blocks, such as layers.0, have no plain MLP" in caplog.text


def test_lora_takes_any_linear_layers_by_name(tmp_path):
    model = xlnet().eval()
    fresh, names = copy.deepcopy(model), {module: name for name, module in model.named_modules()}
    tuned(model, "lora:modules=Layer_1/layer.0.ff.layer_2")
    assert [names[edit.layer] for edit in model.petl.edits] == [
        "layer.0.ff.layer_1",
        "layer.0.ff.layer_2",
        "layer.1.ff.layer_1",
    ]
    petl.save(model, tmp_path)
    petl.load(fresh, tmp_path)
    assert torch.equal(fresh(words(5))[0], model(words(5))[0])
    with pytest.raises(petl.TuningError, match=r'no linear layer is called "q"\. Their names end in layer_1, layer_2'):
        petl.attach(xlnet(), "lora:modules=q")


def test_ssf_is_not_merged_into_a_layer_norm_that_adds_one_to_its_weight():
    class OnePlus(nn.LayerNorm):
        def forward(self, x):
            return nn.functional.layer_norm(x, self.normalized_shape, self.weight + 1, self.bias)

    model = OwnModel()
    model.blocks[1].norm2 = OnePlus(WIDTH)
    with pytest.raises(petl.TuningError, match=r"blocks\.1\.norm2"):
        petl.merge(tuned(model, "ssf"))
