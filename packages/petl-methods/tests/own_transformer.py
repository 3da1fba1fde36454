"""A transformer as a user might write one, with no model library: fused projections and a mask that marks padding."""

import petl_methods as petl
import torch
from torch import nn
from torch.nn import functional

WIDTH = 32


class OwnAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, padding=None):
        mask = None if padding is None else ~padding[:, None, :]
        return self.proj(functional.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1), attn_mask=mask))


class OwnBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = OwnAttention()
        self.up, self.down = nn.Linear(WIDTH, 48), nn.Linear(48, WIDTH)

    def forward(self, x, pad=None):
        x = x + self.attn(self.norm1(x), pad)
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


OWN_LAYOUT = petl.Layout(
    attention="attn",
    qkv="attn.qkv",
    output="attn.proj",
    attention_norm="norm1",
    mlp=("up", "down"),
    mlp_in="up",
    mlp_out="down",
    mlp_norm="norm2",
    mask="padding",
    mask_marks_padding=True,
)
petl.describe(OwnBlock, OWN_LAYOUT)


class OwnModel(nn.Module):
    def __init__(self, seed=0, classes=3):
        super().__init__()
        torch.manual_seed(seed)
        self.normalise = nn.BatchNorm1d(WIDTH)
        self.blocks = nn.ModuleList(OwnBlock() for _ in range(2))
        self.head = nn.Linear(WIDTH, classes)
        self.eval()

    def forward(self, x, pad=None):
        x = self.normalise(x.flatten(0, 1)).view_as(x)
        for block in self.blocks:
            x = block(x, pad)
        return self.head(x[:, 0])


def own_batch(seed=1):
    x = torch.randn(3, 7, WIDTH, generator=torch.Generator().manual_seed(seed))
    return {"x": x, "pad": torch.arange(7) >= torch.tensor([[7], [4], [5]])}


@torch.no_grad()
def perturb(model, seed=2):
    """Move every trainable tensor, as training would. At their zero starts many faults would not show."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return model


def tuned(model, text, seed=2, **options):
    petl.attach(model, text, **options)
    return perturb(model, seed)


def state_of(model):
    """All that a refused call must leave as it was."""
    return {
        "tensors": {name: tensor.double().numpy().tobytes() for name, tensor in model.state_dict().items()},
        "trains": {name: parameter.requires_grad for name, parameter in model.named_parameters()},
        "modules": [
            (name, module.training, len(module._forward_hooks), len(module._forward_pre_hooks), sorted(vars(module)))
            for name, module in model.named_modules()
        ],
    }
