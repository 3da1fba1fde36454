"""A BART of the asked size for a tokenizer, from random or pretrained weights."""

from dataclasses import replace
from typing import Any

import torch
from petl_methods import InputError
from petl_methods.experiment.settings import one_line
from torch import Tensor, nn
from transformers import AutoConfig, BartConfig, BartModel, PreTrainedTokenizerFast

from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.settings import Architecture

_HEAD_WIDTH = 32
_MAX_PARAMETERS = 4e9


def new_bart(asked: Architecture, tokenizer: PreTrainedTokenizerFast, dropout: float) -> BartModel:
    if asked.pretrained:
        return _pretrained(asked, asked.pretrained, tokenizer, dropout)
    width = asked.width or 256
    heads, feed_forward = asked.heads or max(1, width // _HEAD_WIDTH), asked.feed_forward or 4 * width
    encoder_layers, decoder_layers = asked.encoder_layers or 1, asked.decoder_layers or 6
    if width % heads:
        raise InputError(f"{heads} heads do not divide the width, {width}. Change `model.heads` or `model.width`.")
    if (encoder_layers + decoder_layers) * width * (4 * width + 2 * feed_forward) > _MAX_PARAMETERS:
        raise InputError(f"that model would have over {_MAX_PARAMETERS:,.0f} parameters. Choose a smaller one.")
    sizes = {"d_model": width, "encoder_layers": encoder_layers, "decoder_layers": decoder_layers}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_attention_heads": heads, f"{side}_ffn_dim": feed_forward}
    return bart_from(sizes | {"vocab_size": len(tokenizer), "dropout": dropout})


def bart_from(config: dict[str, Any]) -> BartModel:
    # `Network` passes boolean masks, which only this attention reads.
    return BartModel(BartConfig.from_dict(config, attn_implementation="sdpa"))


def resolved_architecture(asked: Architecture, config: BartConfig) -> Architecture:
    return replace(
        asked,
        width=config.d_model,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        heads=config.decoder_attention_heads,
        feed_forward=config.decoder_ffn_dim,
    )


def set_words(bart: BartModel, words: Tensor) -> None:
    """Gives the model these token embeddings, (vocabulary, width)."""
    bart.config.vocab_size = len(words)
    shared = nn.Parameter(words.detach())
    for embedding in (bart.shared, bart.encoder.embed_tokens, bart.decoder.embed_tokens):
        embedding.weight, embedding.num_embeddings = shared, len(words)


def _pretrained(asked: Architecture, name: str, tokenizer: PreTrainedTokenizerFast, dropout: float) -> BartModel:
    try:
        config = AutoConfig.from_pretrained(name)
        if not isinstance(config, BartConfig):
            raise ValueError(f"it is a {config.model_type} model")
        loaded: Any = BartModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        source, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"it lacks {min(report['missing_keys'])}")
    except Exception as error:  # A connection that drops raises the errors of whichever HTTP client the hub uses.
        raise InputError(
            f"the weights of {name} cannot be had ({one_line(error)[:200]}). Give a BART's hub name or folder, "
            "or leave out `model.pretrained` to train from scratch."
        ) from error
    own = resolved_architecture(asked, config)
    for size in ("width", "heads", "feed_forward", "encoder_layers", "decoder_layers"):
        wanted, there = getattr(asked, size), getattr(own, size)
        if wanted not in (None, there) and not (size.endswith("layers") and wanted < there):
            raise InputError(f"model.{size} is {wanted}, but {name} has {there}. Leave it out, or train from scratch.")
    depths = {size: getattr(asked, size) or getattr(own, size) for size in ("encoder_layers", "decoder_layers")}
    # Dropping whole layers would leave tensors without a gradient, which DDP refuses.
    bart = bart_from(config.to_dict() | depths | {"dropout": dropout, "encoder_layerdrop": 0.0})
    weights = source.state_dict()
    bart.load_state_dict({key: weights[key] for key in bart.state_dict()})
    set_words(bart, words_for(tokenizer, build_tokenizer("bart", pretrained=name), bart.shared.weight))
    return bart


@torch.no_grad()
def words_for(tokenizer: PreTrainedTokenizerFast, source: PreTrainedTokenizerFast, words: Tensor) -> Tensor:
    """A token starts as the source's own or as the mean of the pieces that it cuts it into; a control token as <s>."""
    known, control = source.get_vocab(), tokenizer.get_added_vocab()
    rows = words.new_empty(len(tokenizer), words.shape[1])
    for token, index in tokenizer.get_vocab().items():
        if token in known or token in control:
            rows[index] = words[known.get(token, known["<s>"])]
        else:
            pieces = [piece.id for piece in source.backend_tokenizer.model.tokenize(token)]
            rows[index] = words[pieces or [known["<unk>"]]].mean(0)
    return rows
