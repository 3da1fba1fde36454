"""A tiny, seeded model of each family that no table describes, with a batch and the names of its projections."""

import copy
from dataclasses import dataclass, field
from functools import cache

import torch
import transformers as hf
from own_transformer import WIDTH, perturb
from tiny_transformers import REAL, noise, words
from transformers.models.dinov2 import modeling_dinov2

SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}
MLP = {"intermediate_size": 48}
TEXT = SIZES | {
    "vocab_size": 20,
    "max_position_embeddings": 16,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
GROUPED = TEXT | MLP | {"num_key_value_heads": 2}
IMAGES = SIZES | {"image_size": 8, "patch_size": 4}
SPEECH = SIZES | MLP | {"conv_dim": (8, 8), "conv_kernel": (4, 2), "conv_stride": (4, 2), "feat_extract_norm": "layer"}
SPEECH |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0.0}
T5 = {"d_model": WIDTH, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_heads": 4, "vocab_size": 20}

BATCHES = {
    "text": {"input_ids": words(7), "attention_mask": REAL},
    "pairs": {"input_ids": words(7), "attention_mask": REAL, "decoder_input_ids": words(4)},
    "images": {"pixel_values": noise(3, 3, 8, 8)},
    "speech": {"input_values": noise(3, 56), "attention_mask": REAL.repeat_interleave(8, 1)},
    "captions": {"input_ids": words(7), "attention_mask": REAL, "pixel_values": noise(3, 3, 8, 8)},
}


@dataclass(frozen=True)
class Family:
    """`parts` is read from the model's source: its query, key, value (or qkv), output, mlp_in (and gate), mlp_out."""

    model_type: str
    config: dict
    batch: str
    parts: str
    is_causal: bool = False
    refuses: dict = field(default_factory=dict)


QKVO = "q_proj k_proj v_proj o_proj"
# transformers renamed them after 5.17.
DINOV2 = "query key value dense" if hasattr(modeling_dinov2, "Dinov2SelfOutput") else QKVO
WAV2VEC2 = "q_proj k_proj v_proj out_proj intermediate_dense output_dense"
BERT = "query key value dense dense dense"
LLAMA = f"{QKVO} up_proj gate_proj down_proj"
NO_BIASES = {"bitfit": "matches nothing"}
WINDOWS = dict.fromkeys(["hpt", "hpt-gated"], "takes windows.*sites=mlp")
FAMILIES = {
    "wav2vec2": Family("wav2vec2", SPEECH, "speech", WAV2VEC2),
    "hubert": Family("hubert", SPEECH | {"do_stable_layer_norm": True}, "speech", WAV2VEC2),
    "wavlm": Family("wavlm", SPEECH, "speech", WAV2VEC2),
    "conformer": Family(
        "wav2vec2-conformer",
        SPEECH | {"conv_depthwise_kernel_size": 1, "max_source_positions": 16},
        "speech",
        "linear_q linear_k linear_v linear_out intermediate_dense output_dense",
    ),
    "dinov2": Family("dinov2", IMAGES, "images", f"{DINOV2} fc1 fc2"),
    "beit": Family("beit", IMAGES | MLP | {"use_relative_position_bias": True}, "images", f"{QKVO} fc1 fc2"),
    "swin": Family(
        "swin",
        {"image_size": 8, "patch_size": 1, "embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2], "window_size": 2},
        "images",
        f"{QKVO} fc1 fc2",
        refuses=WINDOWS,
    ),
    "clip": Family(
        "clip",
        {"text_config": TEXT | MLP, "vision_config": IMAGES | MLP, "projection_dim": 8},
        "captions",
        "q_proj k_proj v_proj out_proj fc1 fc2",
    ),
    "roberta": Family("roberta", TEXT | MLP, "text", BERT),
    "electra": Family("electra", TEXT | MLP | {"embedding_size": 8}, "text", BERT),
    "distilbert": Family("distilbert", TEXT | {"hidden_dim": 48}, "text", "q_lin k_lin v_lin out_lin lin1 lin2"),
    "albert": Family("albert", TEXT | MLP | {"embedding_size": 8}, "text", "query key value dense ffn ffn_output"),
    "mpnet": Family("mpnet", TEXT | MLP, "text", "q k v o dense dense"),
    "deberta": Family(
        "deberta-v2",
        TEXT | MLP | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "share_att_key": True},
        "text",
        "query_proj key_proj value_proj dense dense dense",
    ),
    "modernbert": Family("modernbert", TEXT | MLP, "text", "Wqkv Wo Wi Wo", refuses=NO_BIASES),
    "t5": Family("t5", T5, "pairs", "q k v o wi wo", refuses=NO_BIASES),
    "gated-t5": Family("mt5", T5, "pairs", "q k v o wi_1 wi_0 wo", refuses=NO_BIASES),
    "gpt2": Family("gpt2", TEXT, "text", "c_attn c_proj c_fc c_proj", is_causal=True),
    "gpt": Family("openai-gpt", TEXT, "text", "c_attn c_proj c_fc c_proj", is_causal=True),
    "gpt-neox": Family("gpt_neox", TEXT | MLP, "text", "query_key_value dense dense_h_to_4h dense_4h_to_h", True),
    "bloom": Family("bloom", TEXT, "text", "query_key_value dense dense_h_to_4h dense_4h_to_h", is_causal=True),
    "opt": Family("opt", TEXT | {"ffn_dim": 48}, "text", "q_proj k_proj v_proj out_proj fc1 fc2", is_causal=True),
    "llama": Family("llama", GROUPED, "text", LLAMA, is_causal=True, refuses=NO_BIASES),
    "qwen3": Family("qwen3", GROUPED | {"head_dim": 6}, "text", LLAMA, is_causal=True, refuses=NO_BIASES),
    "mixtral": Family("mixtral", GROUPED, "text", QKVO, is_causal=True, refuses=NO_BIASES),
}


def config_of(name, **changes):
    return hf.AutoConfig.for_model(FAMILIES[name].model_type, **FAMILIES[name].config | changes)


@cache
def _pretrained(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return perturb(hf.AutoModel.from_config(config_of(name)), seed=0).eval()


def family(name):
    """A fresh copy. What is attached next starts from a fixed seed."""
    model = copy.deepcopy(_pretrained(name))
    torch.manual_seed(0)
    return model


def outputs(name, model, **changes):
    return model(**BATCHES[FAMILIES[name].batch] | changes)[0]
