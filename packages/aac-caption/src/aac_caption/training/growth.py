"""More tokens for a captioner that is being adapted: those that start captions, and words that it has never met."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from aac_caption.model.bart import set_words, words_for
from aac_caption.model.caption_model import CaptionModel, control_token
from aac_caption.model.examples import Example
from aac_caption.model.tokenizer import clean_caption, with_words


def with_tokens(model: CaptionModel, names: Sequence[str]) -> CaptionModel:
    """Adds control tokens, to the tokenizer and network in place. Each starts as a copy of the default one."""
    if not (new := [name for name in names if name not in model.tokens]):
        return model
    words = model.network.transformer.shared.weight
    set_words(model.network.transformer, torch.cat([words, words[[model.start_id(None)] * len(new)]]))
    model.tokenizer.add_tokens([control_token(name) for name in new], special_tokens=True)
    return replace(model, tokens=(*model.tokens, *new))


def with_new_words(model: CaptionModel, examples: Sequence[Example]) -> CaptionModel:
    """Gives each word of these captions one token, in the network in place. Whisper knows English already.

    A word that had to be spelt would be learnt slowly, and could not be said at all if a run of its letters recurred.
    """
    if model.network.prompt:
        return model
    words = sorted({word for each in examples for text in each.clip.captions for word in clean_caption(text).split()})
    if not (new := [word for word, ids in zip(words, model.token_ids(words), strict=True) if len(ids) > 2]):
        return model
    tokenizer = with_words(model.tokenizer, new)
    set_words(model.network.transformer, words_for(tokenizer, model.tokenizer, model.network.transformer.shared.weight))
    return replace(model, tokenizer=tokenizer)
