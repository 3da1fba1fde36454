"""A generated Whisper captioner, for tests that should download nothing."""

from pathlib import Path
from string import ascii_letters
from typing import Any

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from aac_caption.model.whisper import save_whisper

_SPECIAL = ("<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")


def write_tiny_captioner(folder: str | Path, *, width: int = 16, seed: int = 0) -> Path:
    """Write a Whisper of random weights, with the hub's files. Its tokens are single bytes, and it says letters."""
    vocabulary = {token: index for index, token in enumerate([*sorted(ByteLevel.alphabet()), *_SPECIAL])}
    tokenizer: Any = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_tokens(list(_SPECIAL), special_tokens=True)
    end, start = (vocabulary[token] for token in _SPECIAL[:2])
    config: dict[str, Any] = {"vocab_size": len(vocabulary), "d_model": width, "init_std": width**-0.5}
    config |= {f"{name}_token_id": end for name in ("pad", "bos", "eos")} | {"decoder_start_token_id": start}
    for side in ("encoder", "decoder"):
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 1, f"{side}_ffn_dim": 4 * width}
    letters = {vocabulary[letter] for letter in ascii_letters} | {end}
    config |= {"suppress_tokens": sorted({*vocabulary.values()} - letters), "begin_suppress_tokens": [end]}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        whisper = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**config))
    save_whisper(whisper, tokenizer, Path(folder))
    Path(folder, "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nRandom weights.\n", encoding="utf-8")
    return Path(folder)
