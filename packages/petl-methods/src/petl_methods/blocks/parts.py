"""The names of a block's sites, and the roles of its linear layers."""

from typing import Literal

Site = Literal["attention", "cross-attention", "mlp", "block"]

SELF_ATTENTION_LAYERS = ("query", "key", "value", "qkv", "key_value", "output")
CROSS_ATTENTION_LAYERS = tuple(f"cross_{role}" for role in SELF_ATTENTION_LAYERS)
ATTENTION_LAYERS = SELF_ATTENTION_LAYERS + CROSS_ATTENTION_LAYERS
MLP_IN_LAYERS = ("early_mlp_in", "early_mlp_gate", "mlp_in", "mlp_gate")
MLP_OUT_LAYERS = ("early_mlp_out", "mlp_out")
MLP_LAYERS = MLP_IN_LAYERS + MLP_OUT_LAYERS
