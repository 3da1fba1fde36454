"""The three tokenizers that a captioner can use. The one that metrics use is in `metrics/ptb.py`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from petl_methods import InputError
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from aac_caption.corpora.manifest import Manifest

TOKENIZERS = ("bart", "extended", "bpe")

# In BART's order, so that they have the same ids in all three.
_SPECIAL_TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_MAX_BPE_TOKENS = 50_000

_NORMALIZER = normalizers.Sequence(
    [
        normalizers.NFKC(),
        normalizers.Lowercase(),
        normalizers.Replace(Regex("['\u2019]"), ""),
        normalizers.Replace(Regex(r"[^\p{L}\p{M}\p{N}]+"), " "),
        normalizers.Strip(),
    ]
)
# With the prefix, a word is the same token at the start of a caption as anywhere else.
_PRE_TOKENIZER = pre_tokenizers.ByteLevel(add_prefix_space=True)


def clean_caption(caption: str) -> str:
    """A caption as the tokenizers see it: in lower case, apostrophes dropped, other punctuation as single spaces."""
    return _NORMALIZER.normalize_str(caption)


def training_words(*corpora: Manifest) -> list[str]:
    """The distinct words of the corpora's training captions, sorted."""
    captions = (caption for corpus in corpora for clip in corpus.split("train") for caption in clip.captions)
    return sorted({word for caption in captions for word in clean_caption(caption).split()})


def build_tokenizer(
    kind: str, *corpora: Manifest, pretrained: str | Path = "facebook/bart-base", control_tokens: Sequence[str] = ()
) -> PreTrainedTokenizerFast:
    """A tokenizer that cleans a caption and puts it between `<s>` and `</s>`. Keep it with `save_pretrained`.

    Args:
        kind: "bart" is BART's own. "extended" adds a token for each word that BART would cut up, after BART's
            tokens, whose ids stay. "bpe" is trained on the distinct words. All three can spell any text.
        corpora: Only their training splits are read. For transfer, give both corpora.
        pretrained: The model on the hub, or the folder, that BART's `tokenizer.json` comes from.
        control_tokens: Special tokens such as `<clotho>`. No caption yields one: use `convert_tokens_to_ids`.
    """
    if kind not in TOKENIZERS:
        raise InputError(f'"{kind}" is no tokenizer. Choose from {", ".join(TOKENIZERS)}.')
    if kind != "bart" and not corpora:
        raise InputError(f'The "{kind}" tokenizer is made from training captions. Give it a corpus.')
    if kind == "bpe":
        tokenizer = _trained(training_words(*corpora))
    else:
        tokenizer = _bart(pretrained, training_words(*corpora) if kind == "extended" else [])
    tokenizer.normalizer = _NORMALIZER
    tokenizer.pre_tokenizer = _PRE_TOKENIZER
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
    )
    tokenizer.add_special_tokens(list(control_tokens))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, split_special_tokens=True, **_SPECIAL_TOKENS)


def with_words(tokenizer: PreTrainedTokenizerFast, words: Sequence[str]) -> PreTrainedTokenizerFast:
    """A copy in which each of these clean words is one token. The new ones come before the control tokens."""
    content = json.loads(tokenizer.backend_tokenizer.to_str())
    control = [token for token in content["added_tokens"] if token["content"] not in content["model"]["vocab"]]
    _add_words(content, words)
    for index, token in enumerate(control, len(content["model"]["vocab"])):
        token["id"] = index
    backend = Tokenizer.from_str(json.dumps(content))
    return PreTrainedTokenizerFast(tokenizer_object=backend, split_special_tokens=True, **_SPECIAL_TOKENS)


def _add_words(content: dict[str, Any], words: Sequence[str]) -> None:
    # Added tokens would match inside longer words and lose the space before them; vocabulary entries do neither.
    content["model"]["ignore_merges"] = True
    vocabulary = content["model"]["vocab"]
    for piece, _ in _PRE_TOKENIZER.pre_tokenize_str(" ".join(words)):
        vocabulary.setdefault(piece, len(vocabulary))


def load_tokenizer(folder: str | Path) -> PreTrainedTokenizerFast:
    """The tokenizer that `save_pretrained` left in `folder`."""
    if not Path(folder, "tokenizer.json").is_file():
        raise InputError(f"{folder} has no tokenizer.json. Give the folder that the tokenizer was saved to.")
    try:
        return PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True)
    except ValueError as error:
        raise InputError(f"The tokenizer in {folder} is damaged ({error}). Copy it again.") from error


def _trained(words: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = _PRE_TOKENIZER
    trainer = trainers.BpeTrainer(
        vocab_size=_MAX_BPE_TOKENS,
        special_tokens=list(_SPECIAL_TOKENS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(words, trainer)
    return tokenizer


def _bart(pretrained: str | Path, new_words: list[str]) -> Tokenizer:
    try:
        folder = Path(pretrained)
        file = folder / "tokenizer.json" if folder.is_dir() else hf_hub_download(str(pretrained), "tokenizer.json")
        content = json.loads(Path(file).read_bytes())
    except Exception as error:  # A connection that drops raises the errors of whichever HTTP client the hub uses.
        raise InputError(
            f"The tokenizer.json of {pretrained} cannot be had ({type(error).__name__}). "
            'Give a folder that holds it, or use the "bpe" tokenizer, which needs no download.'
        ) from error
    vocabulary = content["model"]["vocab"]
    if any(token not in vocabulary for token in _SPECIAL_TOKENS.values()):
        raise InputError(f"{pretrained} does not have BART's tokenizer. Give a BART model.")
    for token in content["added_tokens"]:
        # Otherwise cleaning would turn "<s>" into the word "s".
        token["normalized"] = False
    if new_words:
        _add_words(content, new_words)
    return Tokenizer.from_str(json.dumps(content))
