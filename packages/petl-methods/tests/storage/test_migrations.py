"""Tunings on DINOv2 across transformers' renaming of its layers, with blocks built as each version builds them."""

import petl_methods as petl
import pytest
import torch
import torch.nn.functional as F
from own_transformer import perturb
from torch import nn

WIDTH = 16
TOKENS = torch.randn(2, 5, WIDTH, generator=torch.Generator().manual_seed(0))


def attend(x, query, key, value):
    return F.scaled_dot_product_attention(*(layer(x)[:, None] for layer in (query, key, value)))[:, 0]


class Part(nn.Module):
    def __init__(self, run, **children):
        super().__init__()
        self.run = run
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, hidden_states):
        return self.run(hidden_states, *self.children())


def gated(x, fused, down):
    gate, up = fused(x).chunk(2, -1)
    return down(F.silu(gate) * up)


class Dinov2Layer(nn.Module):
    def __init__(self, is_old):
        super().__init__()
        query, key, value, output, gate, up, down = (nn.Linear(WIDTH, WIDTH) for _ in range(7))
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        if is_old:
            inner = Part(attend, query=query, key=key, value=value)
            self.attention = Part(
                lambda x, a, b: b(a(x)), attention=inner, output=Part(lambda x, a: a(x), dense=output)
            )
            fused = nn.utils.skip_init(nn.Linear, WIDTH, 2 * WIDTH)
            fused.weight.data, fused.bias.data = torch.cat([gate.weight, up.weight]), torch.cat([gate.bias, up.bias])
            self.mlp = Part(gated, weights_in=fused, weights_out=down)
        else:
            layers = {"q_proj": query, "k_proj": key, "v_proj": value, "o_proj": output}
            self.attention = Part(lambda x, q, k, v, o: o(attend(x, q, k, v)), **layers)
            self.mlp = Part(lambda x, a, b, c: c(F.silu(a(x)) * b(x)), gate_proj=gate, up_proj=up, down_proj=down)

    def forward(self, hidden_states):
        x = hidden_states + self.attention(self.norm1(hidden_states))
        return x + self.mlp(self.norm2(x))


def dinov2(is_old, seed=0):
    torch.manual_seed(seed)
    return Part(
        lambda x, layer, head, *_: head(layer(x)),
        layer=nn.Sequential(Dinov2Layer(is_old), Dinov2Layer(is_old)),
        head=nn.Linear(WIDTH, 2),
    )


@pytest.mark.parametrize("is_old", [True, False])
@pytest.mark.parametrize("text", ["linear", "full", "bitfit", "hpt+lora:rank=2", "adapter", "lora:rank=2,modules=NAME"])
def test_a_tuning_gives_its_outputs_under_the_other_names_and_still_knows_its_backbone(tmp_path, text, is_old):
    petl.attach(model := dinov2(is_old), text.replace("NAME", "query/dense" if is_old else "q_proj/o_proj"))
    petl.save(perturb(model), tmp_path)
    petl.load(renamed := dinov2(not is_old), tmp_path)
    assert not torch.allclose(model(TOKENS), dinov2(is_old)(TOKENS), atol=1e-3)
    torch.testing.assert_close(renamed(TOKENS), model(TOKENS))
    if text != "full":
        with pytest.raises(petl.TuningError, match="another backbone"):
            petl.load(dinov2(not is_old, seed=1), tmp_path)
