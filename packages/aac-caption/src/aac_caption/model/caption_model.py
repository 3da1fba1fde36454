"""A trained model with all that it needs to caption embeddings, and its files in a run folder."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import petl_methods as petl
import safetensors.torch
import torch
from audiofeat import EncoderSettings
from petl_methods import InputError
from petl_methods.experiment.files import record_written, replacing, write_json
from petl_methods.experiment.settings import one_line
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from aac_caption.metrics.cider import overlap
from aac_caption.metrics.ngrams import count_ngrams
from aac_caption.migrations import upgraded_card
from aac_caption.model.bart import bart_from, set_words
from aac_caption.model.batches import padded
from aac_caption.model.beam_search import beam_search
from aac_caption.model.drawing import draw_captions
from aac_caption.model.network import Network
from aac_caption.model.tokenizer import clean_caption, load_tokenizer
from aac_caption.runs import run_folder
from aac_caption.settings import Decoding

FORMAT_VERSION = 3
CARD, WEIGHTS, TOKENIZER, TUNING = "model.json", "model.safetensors", "tokenizer", "tuning"
# A draw that is longer than the beams by more than this hardly counts in CIDEr-D.
_LONGER_DRAWS = 8


def control_token(name: str) -> str:
    """The token that names a corpus or a domain."""
    return f"<|{name.lower()}|>"


class ScoredCaption(NamedTuple):
    """A caption with the score that ranked it: its mean log-probability per token, or its agreement with the draws."""

    caption: str
    score: float


def by_agreement(candidates: Sequence[ScoredCaption], draws: Sequence[str]) -> list[ScoredCaption]:
    """The candidates as they would score if the draws were the references, best first."""
    references = [clean_caption(text).split() for text in draws]
    ngrams = count_ngrams([each.caption.split() for each in candidates], [references] * len(candidates))
    scores = overlap(ngrams, by_rarity=False).tolist()
    rescored = (each._replace(score=score) for each, score in zip(candidates, scores, strict=True))
    return sorted(rescored, key=lambda each: -each.score)


@dataclass(frozen=True)
class CaptionModel:
    """A network, its tokenizer, and what its inputs must be.

    Attributes:
        encoder_identity: Of the encoder whose embeddings it was trained on.
        positions: The most embeddings that a training clip had. Longer clips are averaged down to this many.
        tokens: The corpora and domains that have a control token.
        default_token: The one that starts a caption unless another is chosen. None is the plain start token.
        base: The run whose weights lie under the network's tuning, if it has one.
        seconds: Nine in ten training clips are no longer. None for precomputed embeddings.
    """

    network: Network
    tokenizer: PreTrainedTokenizerFast
    encoder: EncoderSettings
    encoder_identity: str
    positions: int
    decoding: Decoding
    tokens: tuple[str, ...] = ()
    default_token: str | None = None
    base: Path | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        self.network.control_tokens = len(self.tokens)

    def start_id(self, token: str | None) -> int:
        """The first token of a caption for this corpus or domain."""
        name = token or self.default_token
        if name is not None and name.lower() not in self.tokens:
            raise InputError(f'this run has no token "{name}". It has: {", ".join(self.tokens) or "none"}.')
        start = self.tokenizer.backend_tokenizer.token_to_id("<s>" if name is None else control_token(name))
        if start is None:
            raise InputError(f'the tokenizer of this run lacks the token "{name or "<s>"}". Copy the run again.')
        return start

    def with_tokens(self, names: Sequence[str]) -> "CaptionModel":
        """Adds control tokens, to the tokenizer and network in place. Each starts as a copy of the default one."""
        if not (new := [name for name in names if name not in self.tokens]):
            return self
        words = self.network.bart.shared.weight
        set_words(self.network.bart, torch.cat([words, words[[self.start_id(None)] * len(new)]]))
        self.tokenizer.add_tokens([control_token(name) for name in new], special_tokens=True)
        return replace(self, tokens=(*self.tokens, *new))

    def check_encoder(self, width: int, identity: str) -> None:
        if width != (own := self.network.project.in_features):
            raise InputError(f"the embeddings are {width} wide, but this run was trained on ones {own} wide.")
        if identity != self.encoder_identity:
            raise InputError(
                f"the encoder {self.encoder.name} is not the one that this run was trained with "
                f"({identity}, not {self.encoder_identity}). Give the same weights."
            )

    def captions(self, embeddings: Sequence[Tensor], tokens: Sequence[str | None]) -> list[str]:
        """One batch, of (positions, width) for each clip. The network must be in eval mode."""
        return [ranked[0].caption for ranked in self.ranked_captions(embeddings, tokens)]

    def ranked_captions(self, embeddings: Sequence[Tensor], tokens: Sequence[str | None]) -> list[list[ScoredCaption]]:
        """For each clip, the distinct captions that its beams ended in, best first."""
        device, end = self.network.mean.device, self.tokenizer.eos_token_id
        inputs, audio_mask = (tensor.to(device) for tensor in padded(embeddings, self.positions))
        first_tokens = torch.tensor([self.start_id(token) for token in tokens], device=device)
        special = self.tokenizer.get_added_vocab().values()
        banned = sorted(token for token in special if token != end and token < len(self.network.words))
        found, scores = beam_search(self.network, inputs, audio_mask, first_tokens, self.decoding, end, banned)
        ranked = []
        for of_clip, its_scores in zip(found.tolist(), scores.tolist(), strict=True):
            distinct: dict[str, float] = {}
            for text, score in zip(self.tokenizer.backend_tokenizer.decode_batch(of_clip), its_scores, strict=True):
                if math.isfinite(score) or not distinct:
                    distinct.setdefault(clean_caption(text), score)
            ranked.append([ScoredCaption(*each) for each in distinct.items()])
        if not (count := self.decoding.draws):
            return ranked
        lengths = ((found != end).sum(2).amax(1) + _LONGER_DRAWS).clamp(max=self.decoding.max_tokens)
        drawn = draw_captions(self.network, inputs, audio_mask, first_tokens, count, lengths, end, banned)
        return list(map(by_agreement, ranked, map(self.tokenizer.backend_tokenizer.decode_batch, drawn.tolist())))

    def save(self, folder: Path) -> None:
        """The whole model or, if it has a `base`, only the tuning and the way from `folder` to that run."""
        card = {
            "format_version": FORMAT_VERSION,
            "encoder": asdict(self.encoder),
            "encoder_identity": self.encoder_identity,
            "embedding_width": self.network.project.in_features,
            "positions": self.positions,
            "decoding": asdict(self.decoding),
            "tokens": self.tokens,
            "default_token": self.default_token,
            "seconds": self.seconds,
        }
        if self.base is not None:
            petl.save(self.network, folder / TUNING)
            try:
                card["base"] = Path(os.path.relpath(self.base.resolve(), folder.resolve())).as_posix()
            except ValueError:  # On Windows, no relative path leads to another drive.
                card["base"] = self.base.resolve().as_posix()
        else:
            # Tied tensors are listed once.
            tensors = dict(self.network.named_parameters()) | {"mean": self.network.mean, "scale": self.network.scale}
            with replacing(folder / WEIGHTS) as temporary:
                temporary.write_bytes(safetensors.torch.save({key: each.cpu() for key, each in tensors.items()}))
            try:
                record_written(*self.tokenizer.save_pretrained(folder / TOKENIZER))
            except Exception as error:  # The tokenizers library has no narrower type for a failed write.
                raise InputError(f"{folder / TOKENIZER} could not be written: {one_line(error)}") from error
            card["bart"] = self.network.bart.config.to_diff_dict()
        write_json(folder / CARD, card)

    @classmethod
    def load(cls, folder: str | Path, dropout: float = 0.0) -> "CaptionModel":
        """The model of a finished run, in eval mode on the CPU."""
        run = run_folder(folder)
        run.metrics()
        card = run.read_json(CARD)
        if (version := card.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{run.path / CARD} has format {version}, and this reads {FORMAT_VERSION}. Upgrade.")
        try:
            card = upgraded_card(card)
            base = (run.path.resolve() / card["base"]).resolve() if "base" in card else None
            if base is None:
                tokenizer = load_tokenizer(run.path / TOKENIZER)
                with torch.random.fork_rng(devices=[]):
                    network = Network(bart_from(card["bart"] | {"dropout": dropout}), card["embedding_width"])
                safetensors.torch.load_model(network, run.path / WEIGHTS)
            elif not run_folder(base).is_started or base == run.path.resolve():
                raise InputError(f"{run.path} is a tuning of the run {base}, which is not there. Move both together.")
            else:
                generic = cls.load(base, dropout)
                network, tokenizer = generic.network, generic.tokenizer
                petl.load(network, run.path / TUNING)
            encoder, decoding = EncoderSettings(**card["encoder"]), Decoding(**card["decoding"])
            facts = card["encoder_identity"], card["positions"], decoding, tuple(card["tokens"]), card["default_token"]
        except (KeyError, TypeError, RuntimeError, SafetensorError, FileNotFoundError) as error:
            raise InputError(f"the model in {run.path} is damaged ({one_line(error)[:200]}). Copy it again.") from error
        return cls(network.eval(), tokenizer, encoder, *facts, base, card["seconds"])
