"""A whole Whisper as a captioner, in the form of Kadlčík et al. (arXiv 2305.09690): a prompt, and then the caption."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import audiofeat
import huggingface_hub
import torch
import torch.nn.functional as F
import transformers
from petl_methods import InputError
from petl_methods.experiment.files import replacing
from petl_methods.experiment.settings import one_line
from torch import Tensor, nn
from transformers import Cache

from aac_caption.model.network import AudioToText
from aac_caption.runs import DEFAULT_CAPTIONER

logger = logging.getLogger(__name__)
SECONDS, WHISPER = 30, "whisper"
STYLE = "clotho > caption: "
_ENGLISH_TRANSCRIPTION = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
_NO_TASK = ("<|startoftranscript|>", "<|notimestamps|>")
_MULTILINGUAL_TOKENS = 51865
# Whisper's log-mel has a floor this far below a clip's highest value, and never lower than the second.
_RANGE, _LOWEST = 2.0, -1.5


class WhisperNetwork(AudioToText):
    """Reads a log-mel, or what its own encoder made of one.

    The prompt's last token starts each caption. `decode` puts the others in front, once for all of a clip's captions.
    """

    # Each clip brings 1,500 positions of keys and values in every layer.
    most_seconds, most_clips_at_once = SECONDS + 0.5, 8
    mean, hears_by_encoder, positions_per_row = torch.zeros(()), True, 2
    # The encoder is most of the cost, and need run only once for each clip if it stays as it is. The keys and
    # values of its positions are most of the rest, and need no gradient if they stay too.
    default_method = "lora:rank=16,alpha=32,targets=query/self-key/self-value/output/mlp,stream=decoder"
    default_batch, default_rates = 8, ((5e-5, 2e-3), (5e-5, 2e-3))

    def __init__(self, whisper: Any, prompt: Sequence[int], end: int) -> None:
        super().__init__()
        self.whisper, self.prompt = whisper, list(prompt)
        self.most_positions, self.embedding_width = 2 * whisper.config.max_source_positions, whisper.config.num_mel_bins
        suppressed = whisper.generation_config.suppress_tokens or ()
        # All of Whisper's special tokens follow the end token.
        self.banned = sorted({*range(end + 1, whisper.config.vocab_size), *suppressed} - {end})

    @property
    def tuned(self) -> nn.Module:
        """transformers' own model, so that a tuning opens without this package too."""
        return self.whisper

    @property
    def words(self) -> Tensor:
        return self.whisper.proj_out.weight

    def encode(self, embeddings: Tensor, audio_mask: Tensor) -> Tensor:
        """(clips, frames, bands) -> (clips, 1500, width), of 30 s with silence after the audio."""
        config = self.whisper.config
        if embeddings.shape[1:] == (config.max_source_positions, config.d_model):
            return embeddings
        missing = self.most_positions - embeddings.shape[1]
        mel, is_real = F.pad(embeddings, (0, 0, 0, missing)), F.pad(audio_mask, (0, missing))[..., None]
        silence = (mel.masked_fill(~is_real, _LOWEST).amax((1, 2), keepdim=True) - _RANGE).clamp(min=_LOWEST)
        return self.whisper.model.encoder(torch.where(is_real, mel, silence).mT).last_hidden_state

    def heard(self, embeddings: Tensor) -> Tensor:
        """One clip's log-mel (frames, bands) -> its encoding (1500, width), on the CPU."""
        mel = embeddings[None].to(self.words.device)
        return self.encode(mel, torch.ones_like(mel[..., 0], dtype=torch.bool))[0].float().cpu()

    def save(self, tokenizer: Any, folder: Path) -> dict[str, Any]:
        save_whisper(self.whisper, tokenizer, folder / WHISPER)
        return {}

    def decode(
        self,
        tokens: Tensor,
        places: Tensor,
        token_mask: Tensor,
        memory: Tensor,
        audio_mask: Tensor,
        cache: Cache | None = None,
    ) -> Tensor:
        decoder, (clips, count), ahead = self.whisper.model.decoder, tokens.shape, len(self.prompt) - 1
        places, token_mask = places + ahead, F.pad(token_mask, (ahead, 0), value=True)
        if cache is None or not cache.get_seq_length():
            index = torch.arange(ahead + count, device=tokens.device)
            tokens = torch.cat([tokens.new_tensor(self.prompt[:-1]).expand(clips, -1), tokens], dim=1)
            places = torch.cat([index[:ahead].expand(clips, -1), places], dim=1)
            token_mask = torch.cat([(index <= index[:ahead, None]).expand(len(token_mask), -1, -1), token_mask], dim=1)
        hidden = decoder.embed_tokens(tokens) + F.embedding(places, decoder.embed_positions.weight)
        hidden = F.dropout(hidden, decoder.dropout, self.training)
        for layer in decoder.layers:
            # By position, since transformers has renamed the cache's argument.
            hidden = layer(hidden, token_mask[:, None], memory, None, cache)
        return decoder.layer_norm(hidden[:, -count:])


def load_whisper(source: str, dropout: float) -> tuple[WhisperNetwork, Any]:
    """The network and the tokenizer, from a folder or the hub. The hub is asked only for what is not here yet."""
    try:
        with audiofeat.quiet_loading(), torch.random.fork_rng(devices=[]):
            try:
                whisper, tokenizer = _from_pretrained(_downloaded(source), dropout)
            except (OSError, ValueError):
                if Path(source).is_dir():
                    raise
                # With no network this fails at once, where a download would try again for half a minute.
                huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(source, "config.json"))
                whisper, tokenizer = _from_pretrained(source, dropout)
    except Exception as error:  # The hub's HTTP client, the config and the weights' readers each have their own types.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the hub answered {status}" if status else one_line(error)[:160]
        if source == DEFAULT_CAPTIONER:
            raise InputError(
                f"the default captioner, {source}, could not be downloaded ({cause}). Check the network, or fetch its "
                "folder from Hugging Face on another computer and name that folder."
            ) from error
        raise InputError(
            f"{source} is not a run folder, and cannot be opened as a Whisper captioner ({cause}). "
            "Check the name and the network, or give a folder that holds the model."
        ) from error
    is_english_only = len(tokenizer) > _MULTILINGUAL_TOKENS - 2000 and whisper.config.vocab_size < _MULTILINGUAL_TOKENS
    task = tokenizer.convert_tokens_to_ids(list(_NO_TASK if is_english_only else _ENGLISH_TRANSCRIPTION))
    prompt = task + tokenizer(STYLE, add_special_tokens=False)["input_ids"]
    return WhisperNetwork(whisper, prompt, tokenizer.eos_token_id), tokenizer


def _downloaded(source: str) -> str:
    return source if Path(source).is_dir() else huggingface_hub.snapshot_download(source, local_files_only=True)


def _from_pretrained(source: str, dropout: float) -> tuple[Any, Any]:
    """By Whisper's own classes, so that no code of the model's repository runs."""
    if (kind := transformers.WhisperConfig.get_config_dict(source)[0].get("model_type")) != "whisper":
        raise ValueError(f"it is a {kind} model" if kind else "it has no config.json")
    tokenizer = transformers.WhisperTokenizer.from_pretrained(source)
    if not {*_NO_TASK} <= tokenizer.get_vocab().keys() or not tokenizer.tokenize(STYLE):
        raise ValueError("it lacks Whisper's tokenizer")
    loaded: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
        source,
        dtype=torch.float32,
        output_loading_info=True,
        attn_implementation="sdpa",  # Only this one reads boolean masks.
        dropout=dropout,
        encoder_layerdrop=0.0,  # DDP refuses tensors without a gradient.
    )
    whisper, report = loaded
    if report["missing_keys"]:
        raise ValueError(f"it lacks {min(report['missing_keys'])}")
    return whisper, tokenizer


def save_whisper(whisper: Any, tokenizer: Any, folder: Path) -> None:
    """As transformers keeps a model."""
    with audiofeat.quiet_loading(), TemporaryDirectory() as saved:
        whisper.save_pretrained(saved)
        tokenizer.save_pretrained(saved)
        transformers.WhisperFeatureExtractor(feature_size=whisper.config.num_mel_bins).save_pretrained(saved)
        for file in Path(saved).iterdir():
            with replacing(folder / file.name) as temporary:
                shutil.copyfile(file, temporary)


def licence_of(source: str) -> str | None:
    """The one that the model's card states."""
    with suppress(Exception), audiofeat.quiet_loading():  # A card that cannot be had or read states none.
        card = Path(_downloaded(source), "README.md")
        if not (card.is_file() or Path(source).is_dir() or huggingface_hub.try_to_load_from_cache(source, card.name)):
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(source, card.name))
            card = Path(huggingface_hub.hf_hub_download(source, card.name))
        return str((huggingface_hub.metadata_load(card) or {})["license"])
    return None


def introduce(source: str) -> None:
    """Says whose model this is, and on which terms."""
    licence = licence_of(source)
    terms = f"Its licence is {licence}" if licence else "Its licence could not be read, so look it up"
    limit = ", which forbids commercial use" if "-nc" in (licence or "").lower() else ""
    logger.info("Using the pretrained model %s. %s%s.", source, terms, limit)
