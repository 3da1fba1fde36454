"""A trained model with all that it needs to caption embeddings, and its files in a run folder."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import petl_methods as petl
import safetensors.torch
import torch
from audiofeat import EncoderSettings, load_encoder
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, write_json
from petl_methods.experiment.settings import one_line
from petl_methods.readouts import Familiarity
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from aac_caption.migrations import upgraded_card
from aac_caption.model.bart import bart_from
from aac_caption.model.batches import padded
from aac_caption.model.beam_search import beam_search
from aac_caption.model.captions import Caption, ScoredCaption, by_agreement
from aac_caption.model.drawing import draw_captions
from aac_caption.model.network import TOKENIZER, WEIGHTS, AudioToText, Network
from aac_caption.model.tokenizer import clean_caption, load_tokenizer
from aac_caption.model.unfamiliar import load_familiarity, save_familiarity
from aac_caption.model.whisper import SECONDS, WHISPER, load_whisper
from aac_caption.runs import Pretrained, base_of, opened
from aac_caption.settings import Decoding

FORMAT_VERSION = 4
CARD, TUNING = "model.json", "tuning"
# A draw that is longer than the beams by more than this hardly counts in CIDEr-D.
_LONGER_DRAWS = 8


def control_token(name: str) -> str:
    """The token that names a corpus or a domain."""
    return f"<|{name.lower()}|>"


@dataclass(frozen=True)
class CaptionModel:
    """A network, its tokenizer, and what its inputs must be.

    Attributes:
        encoder_identity: Of the encoder whose embeddings it was trained on.
        positions: The most embeddings that a training clip had. Longer clips are averaged down to this many.
        tokens: The corpora and domains that have a control token.
        default_token: The one that starts a caption unless another is chosen. None is the plain start token.
        base: The run or pretrained model whose weights lie under the network's tuning, if it has one.
        seconds: Nine in ten training clips are no longer. None for precomputed embeddings.
        familiarity: How unlike the training clips a sound is. None if the model cannot tell.
    """

    network: AudioToText
    tokenizer: PreTrainedTokenizerFast
    encoder: EncoderSettings
    encoder_identity: str
    positions: int
    decoding: Decoding
    tokens: tuple[str, ...] = ()
    default_token: str | None = None
    base: RunFolder | None = None
    seconds: float | None = None
    familiarity: Familiarity | None = None

    def __post_init__(self) -> None:
        self.network.control_tokens = len(self.tokens)
        if self.decoding.draws and self.network.prompt:
            raise InputError("a Whisper captioner cannot use draws. Leave out `decoding.draws`.")

    def start_id(self, token: str | None) -> int:
        """The first token of a caption for this corpus or domain. None is the default one, and "" the plain start."""
        name = self.default_token if token is None else token or None
        if name is not None and name.lower() not in self.tokens:
            raise InputError(f'this run has no token "{name}". It has: {", ".join(self.tokens) or "none"}.')
        if self.network.prompt:
            return self.network.prompt[-1]
        start = self.tokenizer.backend_tokenizer.token_to_id("<s>" if name is None else control_token(name))
        if start is None:
            raise InputError(f'the tokenizer of this run lacks the token "{name or "<s>"}". Copy the run again.')
        return start

    def token_ids(self, captions: list[str]) -> list[list[int]]:
        """Of each caption, with the end token and without the start."""
        options: dict[str, Any] = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        encoded = self.tokenizer([" ".join(caption.split()) for caption in captions], **options)["input_ids"]
        return [[*ids, self.tokenizer.eos_token_id] for ids in encoded]

    def check_encoder(self, width: int, identity: str) -> None:
        if width != (own := self.network.embedding_width):
            raise InputError(f"the embeddings are {width} wide, but this run was trained on ones {own} wide.")
        if identity != self.encoder_identity:
            raise InputError(
                f"the encoder {self.encoder.name} is not the one that this run was trained with "
                f"({identity}, not {self.encoder_identity}). Give the same weights."
            )

    def captions(self, embeddings: Sequence[Tensor], tokens: Sequence[str | None]) -> list[str]:
        """One batch, of (positions, width) for each clip. The network must be in eval mode."""
        return [str(ranked[0].caption) for ranked in self.ranked_captions(embeddings, tokens)]

    def judged_captions(self, embeddings: Sequence[Tensor], tokens: Sequence[str | None]) -> list[list[ScoredCaption]]:
        """`ranked_captions`, with those of unfamiliar sounds marked."""
        inputs = list(map(self.network.heard, embeddings))
        ranked = self.ranked_captions(inputs, tokens)
        if self.familiarity is None:
            return ranked
        summaries = list(map(self.network.summary, inputs, map(len, embeddings)))
        distances = self.familiarity(torch.stack(summaries)).tolist()
        return [
            [ScoredCaption(Caption(text, distance > 1), score) for text, score in of_clip]
            for of_clip, distance in zip(ranked, distances, strict=True)
        ]

    def ranked_captions(self, embeddings: Sequence[Tensor], tokens: Sequence[str | None]) -> list[list[ScoredCaption]]:
        """For each clip, the distinct captions that its beams ended in, best first."""
        device, end = self.network.words.device, self.tokenizer.eos_token_id
        inputs, audio_mask = (tensor.to(device) for tensor in padded(embeddings, self.positions))
        first_tokens = torch.tensor([self.start_id(token) for token in tokens], device=device)
        special = self.network.banned or self.tokenizer.get_added_vocab().values()
        banned = sorted(token for token in special if token != end and token < len(self.network.words))
        found, scores = beam_search(self.network, inputs, audio_mask, first_tokens, self.decoding, end, banned)
        ranked = []
        for of_clip, its_scores in zip(found.tolist(), scores.tolist(), strict=True):
            distinct: dict[str, float] = {}
            for text, score in zip(self.tokenizer.backend_tokenizer.decode_batch(of_clip), its_scores, strict=True):
                if math.isfinite(score) or not distinct:
                    distinct.setdefault(clean_caption(text), score)
            ranked.append([ScoredCaption(Caption(text), score) for text, score in distinct.items()])
        if not (count := self.decoding.draws):
            return ranked
        lengths = ((found != end).sum(2).amax(1) + _LONGER_DRAWS).clamp(max=self.decoding.max_tokens)
        drawn = draw_captions(self.network, inputs, audio_mask, first_tokens, count, lengths, end, banned)
        return list(map(by_agreement, ranked, map(self.tokenizer.backend_tokenizer.decode_batch, drawn.tolist())))

    def save(self, folder: Path) -> None:
        """The whole model or, if it has a `base`, only the tuning and the way from `folder` to that run."""
        card: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "encoder": asdict(self.encoder),
            "encoder_identity": self.encoder_identity,
            "embedding_width": self.network.embedding_width,
            "positions": self.positions,
            "decoding": asdict(self.decoding),
            "tokens": self.tokens,
            "default_token": self.default_token,
            "seconds": self.seconds,
            "knows_familiar": self.familiarity is not None,
        }
        if self.base is not None:
            petl.save(self.network.tuned, folder / TUNING)
            card |= _way_to(self.base, folder)
        else:
            card |= self.network.save(self.tokenizer, folder)
        save_familiarity(self.familiarity, folder)
        write_json(folder / CARD, card)

    @classmethod
    def load(cls, source: str | Path | RunFolder, dropout: float = 0.0) -> "CaptionModel":
        """The model of a finished run, or a pretrained one, in eval mode on the CPU."""
        run = source if isinstance(source, RunFolder) else opened(source)
        if isinstance(run, Pretrained):
            return cls._pretrained(run.name, dropout)
        run.metrics()
        card = run.read_json(CARD)
        if (version := card.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{run.path / CARD} has format {version}, and this reads {FORMAT_VERSION}. Upgrade.")
        network: AudioToText
        try:
            card, base = upgraded_card(card), base_of(run)
            if base is not None:
                generic = cls.load(base, dropout)
                network, tokenizer = generic.network, generic.tokenizer
                petl.load(network.tuned, run.path / TUNING)
            elif "bart" in card:
                tokenizer = load_tokenizer(run.path / TOKENIZER)
                with torch.random.fork_rng(devices=[]):
                    network = Network(bart_from(card["bart"] | {"dropout": dropout}), card["embedding_width"])
                safetensors.torch.load_model(network, run.path / WEIGHTS)
            else:
                network, tokenizer = load_whisper(str((run.path / WHISPER).resolve(strict=True)), dropout)
            encoder, decoding = EncoderSettings(**card["encoder"]), Decoding(**card["decoding"])
            facts = card["encoder_identity"], card["positions"], decoding, tuple(card["tokens"]), card["default_token"]
            familiarity = load_familiarity(run.path) if card["knows_familiar"] else None
        except (KeyError, TypeError, RuntimeError, SafetensorError, FileNotFoundError) as error:
            raise InputError(f"the model in {run.path} is damaged ({one_line(error)[:200]}). Copy it again.") from error
        return cls(network.eval(), tokenizer, encoder, *facts, base, card["seconds"], familiarity)

    @classmethod
    def _pretrained(cls, name: str, dropout: float) -> "CaptionModel":
        network, tokenizer = load_whisper(name, dropout)
        encoder = EncoderSettings(f"whisper-mel-{network.embedding_width}", positions=None)
        identity = load_encoder(encoder, device="cpu").identity
        return cls(network.eval(), tokenizer, encoder, identity, network.most_positions, Decoding(), seconds=SECONDS)


def _way_to(base: RunFolder, folder: Path) -> dict[str, str]:
    if isinstance(base, Pretrained) and not base.path.is_dir():
        return {"hub_base": base.name}
    try:
        return {"base": Path(os.path.relpath(base.path.resolve(), folder.resolve())).as_posix()}
    except ValueError:  # On Windows, no relative path leads to another drive.
        return {"base": base.path.resolve().as_posix()}
