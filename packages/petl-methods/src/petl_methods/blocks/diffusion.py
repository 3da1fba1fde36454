"""The blocks of diffusers' transformers, which a search cannot run: each needs a timestep in a form of its own.

They attend to a prompt without being causal, so they count as an encoder. In the blocks of Stable Diffusion 3 and Flux,
which carry a prompt's tokens beside the image's, the roles are those of the image's. LoRA's `modules` reach the rest.
"""

from dataclasses import replace
from typing import Any

from torch import nn

from petl_methods.blocks.layouts import FoundLayout

_PROJECTIONS = {"query": "to_q", "key": "to_k", "value": "to_v", "output": "to_out.0"}
_NORMS = ("attention_norm", "cross_attention_norm", "mlp_norm")


def _attention(path: str, prefix: str = "") -> dict[str, Any]:
    return {f"{prefix}attention": path} | {prefix + role: f"{path}.{layer}" for role, layer in _PROJECTIONS.items()}


def _mlp(path: str) -> dict[str, Any]:
    return {"mlp": path, "mlp_in": f"{path}.net.0.proj", "mlp_out": f"{path}.net.2"}


# unCLIP's prior hands a causal mask to these blocks.
_BASIC = FoundLayout(**_attention("attn1"), **_attention("attn2", "cross_"), **_mlp("ff"), may_be_causal=True)
_BASIC = replace(_BASIC, attention_norm="norm1", cross_attention_norm="norm2", mlp_norm="norm3")
_JOINT = FoundLayout(**_attention("attn"), **_mlp("ff"), mlp_norm="norm2", mask=None, is_joint=True)
_LAYOUTS = {
    "BasicTransformerBlock": _BASIC,
    "StableAudioDiTBlock": _BASIC,
    "WanTransformerBlock": replace(_BASIC, **_mlp("ffn")),
    "JointTransformerBlock": _JOINT,
    "FluxTransformerBlock": _JOINT,
    # Its attention and MLP stand side by side, and end in one projection.
    "FluxSingleTransformerBlock": replace(
        _JOINT, output=None, mlp=None, mlp_in="proj_mlp", mlp_out="proj_out", mlp_norm=None
    ),
}


def diffusers_layout(block: nn.Module) -> FoundLayout | None:
    names = (kind.__name__ for kind in type(block).__mro__ if kind.__module__.startswith("diffusers."))
    layout = next((_LAYOUTS[name] for name in names if name in _LAYOUTS), None)
    if layout is None:
        return None
    if getattr(block, "norm_type", None) == "ada_norm_single":  # PixArt
        layout = replace(layout, cross_attention_norm=None, mlp_norm="norm2")
    if getattr(block, "only_cross_attention", False):  # Its mask is then the prompt's.
        layout = replace(layout, is_padding_known=False)
    # A norm that holds layers takes the timestep too, and may return gates beside the tokens.
    parts = dict(block.named_children())
    norms = {role: parts.get(getattr(layout, role)) for role in _NORMS}
    absent: dict[str, Any] = {role: None for role, norm in norms.items() if norm is None or list(norm.children())}
    if "attn2" not in parts:
        absent |= dict.fromkeys(_attention("attn2", "cross_"))
    return replace(layout, **absent)


def bypassed_layers(model: nn.Module) -> set[nn.Module]:
    """The projections in whose place `fuse_qkv_projections` has put a copy."""
    fused = (module for module in model.modules() if vars(module).get("fused_projections") is True)
    copied = ("to_q", "to_k", "to_v", "add_q_proj", "add_k_proj", "add_v_proj")
    return {layer for module in fused for name, layer in module.named_children() if name in copied}
