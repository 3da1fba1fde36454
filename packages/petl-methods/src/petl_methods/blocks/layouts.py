"""Where a block keeps its sublayers, and the tables that describe some classes of block."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

# One module that takes the sublayer's input and returns its output, or the first and the last of several.
Span = str | tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Paths of a block's parts, relative to the block. Leave out what the block lacks.

    The sublayers `attention`, `mlp` and `cross_attention` exclude their norm and their residual addition, and work on
    (batch, tokens, width). `mask` names the argument of the attention's `forward` that tells tokens from padding.

    A sublayer is one module, or its first and last. It takes the tokens as its first argument, and returns them or a
    tuple that starts with them. `query`, `key`, `value` (or a fused `qkv`), `output`, `mlp_in`, `mlp_gate`, `mlp_out`
    and `cross_query` to `cross_output` are linear layers that the block calls; `nn.MultiheadAttention` calls none of
    its own. `attention_norm`, `mlp_norm` and `cross_attention_norm` may come before or after their sublayers.

    `mask` is None if batches are never padded. Boolean, 0 or 1, and additive masks are read. `mask_marks_padding` is
    true if the mask is true at padding, as torch's `key_padding_mask` is. `causal` marks a decoder block, which refuses
    HPT.
    """

    attention: Span | None = None
    query: str | None = None
    key: str | None = None
    value: str | None = None
    qkv: str | None = None
    output: str | None = None
    attention_norm: str | None = None

    mlp: Span | None = None
    mlp_in: str | None = None
    mlp_gate: str | None = None
    mlp_out: str | None = None
    mlp_norm: str | None = None

    cross_attention: Span | None = None
    cross_query: str | None = None
    cross_key: str | None = None
    cross_value: str | None = None
    cross_output: str | None = None
    cross_attention_norm: str | None = None

    mask: str | None = "attention_mask"
    mask_marks_padding: bool = False
    causal: bool = False


@dataclass(frozen=True, kw_only=True)
class FoundLayout(Layout):
    """A layout that was read from a run, with what else a run can show."""

    key_value: str | None = None
    cross_qkv: str | None = None
    cross_key_value: str | None = None

    # The first of a conformer's two MLPs.
    early_mlp_in: str | None = None
    early_mlp_gate: str | None = None
    early_mlp_out: str | None = None
    early_mlp_norm: str | None = None

    # Layers whose weights the block reads without calling them.
    uncalled: tuple[str, ...] = ()
    # Sites whose input is not (batch, tokens, width) with all of an item's tokens.
    unbatched: tuple[str, ...] = ()
    is_padding_known: bool = True
    # It ran without the model around it, which may yet hand it a causal mask.
    may_be_causal: bool = False
    # It takes and returns two streams of tokens, so that the whole block is no site.
    is_joint: bool = False


_VIT = Layout(
    attention="attention",
    query="attention.q_proj",
    key="attention.k_proj",
    value="attention.v_proj",
    output="attention.o_proj",
    attention_norm="layernorm_before",
    mlp="mlp",
    mlp_in="mlp.fc1",
    mlp_out="mlp.fc2",
    mlp_norm="layernorm_after",
)

_BERT = Layout(
    attention=("attention.self", "attention.output.dense"),
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    output="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    mlp=("intermediate.dense", "output.dense"),
    mlp_in="intermediate.dense",
    mlp_out="output.dense",
    mlp_norm="output.LayerNorm",
    cross_attention=("crossattention.self", "crossattention.output.dense"),
    cross_query="crossattention.self.query",
    cross_key="crossattention.self.key",
    cross_value="crossattention.self.value",
    cross_output="crossattention.output.dense",
    cross_attention_norm="crossattention.output.LayerNorm",
)

_BART_ENCODER = Layout(
    attention="self_attn",
    query="self_attn.q_proj",
    key="self_attn.k_proj",
    value="self_attn.v_proj",
    output="self_attn.out_proj",
    attention_norm="self_attn_layer_norm",
    mlp=("fc1", "fc2"),
    mlp_in="fc1",
    mlp_out="fc2",
    mlp_norm="final_layer_norm",
)

_BART_DECODER = replace(
    _BART_ENCODER,
    cross_attention="encoder_attn",
    cross_query="encoder_attn.q_proj",
    cross_key="encoder_attn.k_proj",
    cross_value="encoder_attn.v_proj",
    cross_output="encoder_attn.out_proj",
    cross_attention_norm="encoder_attn_layer_norm",
    causal=True,
)

# By class name, so that transformers need not be imported.
# A run would find the same, more slowly. The oldest stored tunings rely on these.
LAYOUTS: dict[type[nn.Module] | str, Layout] = {
    "ASTLayer": _VIT,
    "ViTLayer": _VIT,
    "BertLayer": _BERT,
    "BartEncoderLayer": _BART_ENCODER,
    "BartDecoderLayer": _BART_DECODER,
    "WhisperEncoderLayer": _BART_ENCODER,
    "WhisperDecoderLayer": _BART_DECODER,
}


def describe(block_class: type[nn.Module] | str, layout: Layout) -> None:
    """Make blocks of this class (or class name), and of its subclasses, tunable in any model.

    A description overrides the search, and is saved with the tuning.
    """
    LAYOUTS[block_class] = layout


def layout_of(module: nn.Module) -> Layout | None:
    for ancestor in type(module).__mro__:
        if layout := LAYOUTS.get(ancestor) or LAYOUTS.get(ancestor.__name__):
            return layout
    return None
