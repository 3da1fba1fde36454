"""From corpora on disk to the embedded clips that a run trains, validates and tests on."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from audiofeat import Embeddings, EncoderSettings, cached_embeddings
from petl_methods import InputError
from torch import Tensor

from aac_caption.corpora import audio_files, read_corpus
from aac_caption.corpora.domains import Domain, load_domain
from aac_caption.corpora.files import find_files
from aac_caption.corpora.manifest import CaptionedClip, Manifest
from aac_caption.corpora.names import some
from aac_caption.model.tokenizer import clean_caption
from aac_caption.runs import run_folder
from aac_caption.settings import FitSettings, trained_part
from aac_caption.training.leakage import repeated_clips

logger = logging.getLogger(__name__)
_NOTES_SHOWN = 10


@dataclass(frozen=True)
class Example:
    """A clip, its row in the embedding cache, and the control token that starts its captions, if any."""

    clip: CaptionedClip
    store: Embeddings
    row: int
    token: str | None = None

    def embeddings(self) -> Tensor:
        """(positions, width)"""
        return self.store[self.row]


def fingerprint(examples: Sequence[Example]) -> str:
    facts = [(each.store.key, each.row, each.clip.name, each.clip.captions, each.token) for each in examples]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def clips_in_batch(examples: Sequence[Example], captions: float) -> int:
    """How many of these clips have about that many captions."""
    return max(1, round(captions * len(examples) / sum(len(each.clip.captions) for each in examples)))


def audio_folder_of(run: Path, data: str | Path) -> str | None:
    """The audio folder that `run` was given, if `data` is its corpus or has no audio beside it."""
    config, data = run_folder(run).config(), Path(data).expanduser().resolve()
    if not (config.get("audio") and Path(config["audio"]).is_dir()):
        return None
    is_same = config.get("data") == str(data)
    return config["audio"] if is_same or not audio_files(data) else None


def read_usable(data: str | Path, encoder: EncoderSettings, audio: str | None) -> tuple[Manifest, list[str]]:
    return with_files(read_corpus(data, audio=False if encoder.folder else audio or True), encoder)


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
    store = cached_embeddings([str(clip.audio) for clip in corpus], encoder, **options)
    return [Example(clip, store, row, token_of(clip)) for row, clip in enumerate(corpus)]


def audio_notes(examples: Sequence[Example]) -> list[str]:
    """What reading said of the clips' files, such as that one is cut short: the first few, and how many there are."""
    notes = [f"{each.clip.audio}: {note}" for each in examples for note in each.store.notes.get(each.row, ())]
    more = [f"There are {len(notes) - _NOTES_SHOWN:,} more such notes on the audio."] * (len(notes) > _NOTES_SHOWN)
    return notes[:_NOTES_SHOWN] + more


def domain_token(domain: Domain | None, clip: CaptionedClip) -> str | None:
    return domain.name.lower() if domain and domain.contains(clip) else None


@dataclass(frozen=True)
class Parts:
    """The examples of one run. `test` is the main corpus's whole test split, whatever the run trains on."""

    train: list[Example]
    validation: list[Example]
    test: list[Example]


class Corpora:
    """A run's corpora, the main one first, read and checked before any audio is encoded."""

    def __init__(self, data: str | Path, settings: FitSettings, encoder: EncoderSettings) -> None:
        self.settings, self.encoder = settings, encoder
        self.domain = load_domain(settings.domain) if settings.domain else None
        main, self.notes = read_usable(data, encoder, settings.audio)
        self.manifests = [self._with_validation(main)]
        for path in settings.mix:
            other, notes = read_usable(path, encoder, None)
            other.split("train")
            self.manifests.append(other)
            self.notes += notes
        names = [corpus.name.lower() for corpus in self.manifests]
        if settings.token == "corpus" and len(set(names)) < len(names):
            raise InputError(f"corpus tokens need distinct names, not {', '.join(names)}. Rename a file or folder.")
        by_kind = {"none": [], "corpus": names, "domain": [self.domain.name.lower()] if self.domain else []}
        self.tokens: list[str] = by_kind[settings.token]
        self.default_token = names[0] if settings.token == "corpus" else None
        self._check_sizes()
        for note in self.notes:
            logger.info("%s", note)

    @property
    def main(self) -> Manifest:
        return self.manifests[0]

    def _with_validation(self, corpus: Manifest) -> Manifest:
        if "validation" in corpus.splits:
            return corpus
        corpus = corpus.hold_out()
        held = len(corpus.split("validation"))
        self.notes.append(f"{corpus.name} has no validation clips, so {held:,} of its training clips are held out.")
        return corpus

    def _is_trained_on(self, clip: CaptionedClip) -> bool:
        part = trained_part(self.settings)
        return self.domain is None or part == "all" or self.domain.contains(clip) == (part == "domain")

    def _check_sizes(self) -> None:
        if self.domain:
            self.domain.inside(self.main.split("train"))
        where = {"all": "", "domain": " in the domain", "external": " outside the domain"}[trained_part(self.settings)]
        for split, least in (("train", 1), ("validation", 2)):
            if (count := len(self.main.split(split).where(self._is_trained_on))) < least:
                raise InputError(
                    f"{self.main.name} has {count} {split} clips{where}, and at least {least} are needed. "
                    f"Add clips{', or change the keywords' if where else ''}."
                )
        if "test" not in self.main.splits:
            self.notes.append(f"{self.main.name} has no test clips, so there are only validation scores.")

    def parts(self, **options: Any) -> Parts:
        """Each corpus is embedded whole, so that runs on its domains share one cache."""
        main, *others = (embedded(corpus, self.encoder, self._token_of(corpus), **options) for corpus in self.manifests)
        chosen = [each for each in main if self._is_trained_on(each.clip)]
        train, validation = (
            self._drawn([each for each in chosen if each.clip.split == split]) for split in ("train", "validation")
        )
        train += [each for examples in others for each in examples if each.clip.split == "train"]
        parts = Parts(train, validation, [each for each in main if each.clip.split == "test"])
        repeated = repeated_clips(
            {part: [(each.clip.name, each.embeddings) for each in of] for part, of in vars(parts).items()},
            bool(self.encoder.folder),
        )
        for note in repeated:
            logger.warning("%s", note)
        self.notes += [*audio_notes([*main, *(each for examples in others for each in examples)]), *repeated]
        return parts

    def _drawn(self, examples: list[Example]) -> list[Example]:
        """With one seed, a smaller draw is part of a larger one."""
        order = np.random.default_rng(self.settings.seed).permutation(len(examples))
        return [examples[index] for index in sorted(order[: self.settings.max_clips])]

    def _token_of(self, corpus: Manifest) -> Callable[[CaptionedClip], str | None]:
        if self.settings.token == "domain":
            return lambda clip: domain_token(self.domain, clip)
        return lambda _: corpus.name.lower() if self.settings.token == "corpus" else None
