"""Clips with their embeddings, which are what a model trains on and is scored on."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from audiofeat import EncoderSettings, cached_embeddings
from petl_methods import InputError
from petl_methods.experiment.training import Placement, map_batches, without_tf32
from torch import Tensor

from aac_caption.corpora.domains import Domain
from aac_caption.corpora.files import find_files
from aac_caption.corpora.manifest import CaptionedClip, Manifest
from aac_caption.corpora.names import some
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.tokenizer import clean_caption

_NOTES_SHOWN = 10
_BEAMS_AT_ONCE = {"cpu": 256, "cuda": 1024}


class Rows(Protocol):
    """Clips' embeddings: those of the cache, or the few that a run keeps."""

    @property
    def key(self) -> str: ...

    @property
    def width(self) -> int: ...

    @property
    def identity(self) -> str: ...

    @property
    def notes(self) -> Mapping[int, Sequence[str]]: ...

    def __getitem__(self, row: int, /) -> Tensor: ...


@dataclass(frozen=True)
class Example:
    """A clip, its row in the embedding cache, and the control token that starts its captions, if any.

    `encoded` gives what the network reads in place of the embeddings, if part of its work has been done once for all.
    """

    clip: CaptionedClip
    store: Rows
    row: int
    token: str | None = None
    encoded: "Callable[[Example], Tensor] | None" = None

    def embeddings(self) -> Tensor:
        """(positions, width)"""
        return self.store[self.row]

    def inputs(self) -> Tensor:
        return self.encoded(self) if self.encoded else self.embeddings()

    @cached_property
    def digest(self) -> str:
        """The same for a lossless copy in any format, but not for a lossy or trimmed one."""
        return hashlib.sha256(self.embeddings().numpy().tobytes()).hexdigest()[:16]

    def digests(self) -> set[str]:
        """With that of its file, since another device rounds the embeddings otherwise."""
        with Path(str(self.clip.audio)).open("rb") as file:
            return {self.digest, hashlib.file_digest(file, "sha256").hexdigest()[:16]}


def unheard(examples: Sequence[Example], heard: set[str]) -> tuple[list[Example], list[str]]:
    """The examples that a run has not trained on, given the digests of those that it has, and a note on the others."""
    is_heard = [bool(heard) and not heard.isdisjoint(each.digests()) for each in examples]
    names = [each.clip.name for each, left_out in zip(examples, is_heard, strict=True) if left_out]
    note = f"The run trained on {len(names):,} of these {len(examples):,} clips, which are not scored: {some(names)}."
    return [each for each, left_out in zip(examples, is_heard, strict=True) if not left_out], [note] * bool(names)


def with_files(corpus: Manifest, encoder: EncoderSettings) -> tuple[Manifest, list[str]]:
    """The captioned clips that have a file for the encoder, as their `audio`, and a note on those that have none."""
    kind, option = "audio", "`audio`"
    if encoder.folder:
        kind, option = f".npy file under {encoder.folder}", "that folder"
        files = find_files(corpus, Path(encoder.folder).expanduser().absolute(), suffix=".npy")
        corpus = replace(corpus, clips=tuple(replace(clip, audio=files.get(clip.key)) for clip in corpus))
    corpus = corpus.where(lambda clip: bool(clip.captions))
    usable = corpus.where(lambda clip: clip.audio is not None)
    if not usable:
        raise InputError(f"no captioned clip of {corpus.name} has its {kind}. Check {option}.")
    if empty := [clip.name for clip in usable if not all(map(clean_caption, clip.captions))]:
        raise InputError(f"{corpus.name}: a caption of {some(empty)} has no words. Write one, or remove it.")
    sizes = Counter(clip.split for clip in corpus)
    lacking = ", ".join(f"{count:,} of {sizes[split]:,} {split}" for split, count in corpus.missing_audio().items())
    return usable, [f"{corpus.name}: {lacking} clips have no {kind}, and are left out."] if lacking else []


def embedded(
    corpus: Manifest, encoder: EncoderSettings, token_of: Callable[[CaptionedClip], str | None], **options: Any
) -> list[Example]:
    """`options` are those of `cached_embeddings`."""
    with without_tf32():
        store = cached_embeddings([str(clip.audio) for clip in corpus], encoder, **options)
    return [Example(clip, store, row, token_of(clip)) for row, clip in enumerate(corpus)]


def audio_notes(examples: Sequence[Example]) -> list[str]:
    """What reading said of the clips' files, such as that one is cut short: the first few, and how many there are."""
    notes = [f"{each.clip.audio}: {note}" for each in examples for note in each.store.notes.get(each.row, ())]
    more = [f"There are {len(notes) - _NOTES_SHOWN:,} more such notes on the audio."] * (len(notes) > _NOTES_SHOWN)
    return notes[:_NOTES_SHOWN] + more


def domain_token(domain: Domain | None, clip: CaptionedClip) -> str | None:
    return domain.name.lower() if domain and domain.contains(clip) else None


def clips_at_once(model: CaptionModel, device: torch.device) -> int:
    beams = max(model.decoding.beams, model.decoding.draws // 4)
    return min(model.network.most_clips_at_once, _BEAMS_AT_ONCE[device.type] // beams)


def caption_batch(model: CaptionModel, batch: Sequence[Example]) -> list[str]:
    return model.captions([each.inputs() for each in batch], [each.token for each in batch])


def caption_examples(model: CaptionModel, examples: Sequence[Example], placement: Placement) -> list[str]:
    """The same on every process of a distributed run, among which the work is shared."""
    size = clips_at_once(model, placement.device)
    with placement.evaluating(model.network):
        batches = map_batches(
            np.arange(len(examples)), size, lambda indices: caption_batch(model, [examples[i] for i in indices])
        )
    return [text for batch in batches for text in batch]
