"""A tiny, seeded model of each supported kind, with a batch for it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
import transformers as hf
from own_transformer import WIDTH, OwnModel, own_batch, perturb
from torch import nn

ENCODER = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "num_labels": 3,
}
TWO_STREAMS = {
    "d_model": WIDTH,
    "vocab_size": 20,
    "dropout": 0.0,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "decoder_start_token_id": 2,
} | {
    f"{stream}_{option}": value
    for stream in ("encoder", "decoder")
    for option, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 48}.items()
}
WHISPER = TWO_STREAMS | {"num_mel_bins": 8, "max_source_positions": 6, "max_target_positions": 8}
REAL = (torch.arange(7) < torch.tensor([[7], [4], [5]])).long()


class Captioner(nn.Module):
    """BART behind a projection, fed with embeddings."""

    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(5, WIDTH)
        self.bart = hf.BartForConditionalGeneration(hf.BartConfig(max_position_embeddings=16, **TWO_STREAMS))

    def forward(self, audio, **inputs):
        return self.bart(inputs_embeds=self.projection(audio), use_cache=False, **inputs)


@dataclass(frozen=True)
class Tiny:
    make: Callable
    batch: Callable
    train: tuple | None = None


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def words(length):
    return torch.randint(3, 20, (3, length), generator=torch.Generator().manual_seed(1))


MODELS = {
    "ast": Tiny(
        lambda: hf.ASTForAudioClassification(hf.ASTConfig(num_mel_bins=26, max_length=36, **ENCODER)),
        lambda: {"input_values": noise(3, 36, 26)},
    ),
    "vit": Tiny(
        lambda: hf.ViTForImageClassification(hf.ViTConfig(image_size=8, patch_size=4, **ENCODER)),
        lambda: {"pixel_values": noise(3, 3, 8, 8)},
    ),
    "bert": Tiny(
        lambda: hf.BertForSequenceClassification(hf.BertConfig(vocab_size=20, max_position_embeddings=16, **ENCODER)),
        lambda: {"input_ids": words(7), "attention_mask": REAL},
    ),
    "bart": Tiny(
        Captioner,
        lambda: {"audio": noise(3, 7, 5), "attention_mask": REAL, "decoder_input_ids": words(4)},
        train=("projection",),
    ),
    "whisper-encoder": Tiny(
        lambda: hf.WhisperForAudioClassification(hf.WhisperConfig(classifier_proj_size=8, **WHISPER)),
        lambda: {"input_features": noise(3, 8, 12)},
    ),
    "whisper": Tiny(
        lambda: hf.WhisperForConditionalGeneration(hf.WhisperConfig(use_cache=False, **WHISPER)),
        lambda: {"input_features": noise(3, 8, 12), "decoder_input_ids": words(4)},
        train=("proj_out",),
    ),
    "own": Tiny(OwnModel, own_batch, train=("head", "normalise")),
}


@cache
def _pretrained(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return perturb(MODELS[name].make(), seed=0).eval()


def tiny(name):
    """A fresh copy, the same in every process. What is attached next starts from a fixed seed."""
    model = copy.deepcopy(_pretrained(name))
    torch.manual_seed(0)
    return model


def logits(name, model, **changes):
    dtype = next(model.parameters()).dtype
    batch = {key: x.to(dtype) if x.is_floating_point() else x for key, x in MODELS[name].batch().items()}
    output = model(**batch | changes)
    return getattr(output, "logits", output)


def loss(output):
    return (output.float() - noise(*output.shape)).square().sum()


def gradients(model):
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}
