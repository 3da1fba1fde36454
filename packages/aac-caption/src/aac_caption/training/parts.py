"""From corpora on disk to the embedded clips that a run trains, validates and tests on."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from audiofeat import EncoderSettings
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder

from aac_caption.corpora import audio_files, read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.corpora.manifest import CaptionedClip, Manifest
from aac_caption.corpora.names import some
from aac_caption.model.examples import Example, audio_notes, domain_token, embedded, unheard, with_files
from aac_caption.runs import audio_folder_of, is_corpus_of, training_digests
from aac_caption.settings import FitSettings, trained_part

T = TypeVar("T")
_SPLITS = ("train", "validation", "test")
_SHOWN = 3
# More repeats than this mean coarse embeddings, such as those of tags, which different clips have in common.
_FEW_REPEATS, _FEW_REPEATS_SHARE = 2, 0.05


def fingerprint(examples: Sequence[Example]) -> str:
    facts = [(each.store.key, each.row, each.clip.name, each.clip.captions, each.token) for each in examples]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def clips_in_batch(examples: Sequence[Example], captions: float) -> int:
    """How many of these clips have about that many captions."""
    return max(1, round(captions * len(examples) / sum(len(each.clip.captions) for each in examples)))


def drawn(items: Sequence[T], count: int | None, seed: int) -> list[T]:
    """At most so many, in their order. With one seed, a smaller draw is part of a larger one."""
    return [items[index] for index in sorted(np.random.default_rng(seed).permutation(len(items))[:count])]


def read_usable(data: str | Path, encoder: EncoderSettings, audio: str | None) -> tuple[Manifest, list[str]]:
    return with_files(read_corpus(data, audio=False if encoder.folder else audio or True), encoder)


@dataclass(frozen=True)
class Parts:
    """The examples of one run. `test` is the main corpus's whole test split, whatever the run trains on."""

    train: list[Example]
    validation: list[Example]
    test: list[Example]


class Corpora:
    """A run's corpora, the main one first, read and checked before any audio is encoded. `base` is the run to adapt."""

    def __init__(
        self, data: str | Path, settings: FitSettings, encoder: EncoderSettings, base: RunFolder | None = None
    ) -> None:
        self.settings, self.encoder, self.base = settings, encoder, base
        self.knows_copies = True
        self.domain = load_domain(settings.domain) if settings.domain else None
        main, self.notes = read_usable(data, encoder, settings.audio)
        self.manifests = [self._with_validation(main)]
        for path in settings.mix:
            other, notes = read_usable(path, encoder, None if encoder.folder else self._audio_of_mixed(path))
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

    @property
    def main(self) -> Manifest:
        return self.manifests[0]

    def _audio_of_mixed(self, path: str) -> str | None:
        """Where the adapted run had it, else beside its captions, else under `audio`."""
        remembered = self.base and is_corpus_of(self.base, path) and audio_folder_of(self.base, path)
        return remembered or (None if audio_files(path) else self.settings.audio)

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
        mixed = [each for examples in others for each in examples]
        self.notes += audio_notes([*main, *mixed])
        train, validation, test = ([each for each in main if each.clip.split == split] for split in _SPLITS)
        repeats = len(train) - len({each.digest for each in train})
        if self.encoder.folder and repeats > max(_FEW_REPEATS, _FEW_REPEATS_SHARE * len(train)):
            self.knows_copies = False
            self.notes.append(f"{repeats:,} training clips share their embeddings, which so cannot show copied audio.")
        validation = self._apart(validation, test)
        train, mixed = (
            self._apart([each for each in of if each.clip.split == "train"], validation + test) for of in (train, mixed)
        )
        train, validation = ([each for each in of if self._is_trained_on(each.clip)] for of in (train, validation))
        if not train or len(validation) < 2:
            raise InputError(f"too few clips are left to train and validate on. {self.notes[-1]} Add other clips.")
        test, notes = unheard(test, (self.base and training_digests(self.base)) or set())
        self.notes += notes
        train, validation = (drawn(of, self.settings.max_clips, self.settings.seed) for of in (train, validation))
        return Parts(train + mixed, validation, test)

    def _apart(self, examples: list[Example], held_out: list[Example]) -> list[Example]:
        return self._without_copies(self._without_groups(examples, held_out), held_out)

    def _without_copies(self, examples: list[Example], held_out: list[Example]) -> list[Example]:
        known = {each.digest: f"{each.clip.name!r} of {each.clip.split}" for each in held_out if self.knows_copies}
        if copies := [f"{each.clip.name!r} is {known[each.digest]}" for each in examples if each.digest in known]:
            self.notes.append(
                f"{len(copies):,} of {len(examples):,} {examples[0].clip.split} clips are copies of a held-out clip, "
                f"and are left out: {'; '.join(copies[:_SHOWN])}{'; ...' if len(copies) > _SHOWN else '.'}"
            )
        return [each for each in examples if each.digest not in known]

    def _without_groups(self, clips: list[Example], held_out: list[Example]) -> list[Example]:
        """Clips cut from one recording are so alike that training on one gives away the others."""
        groups = {each.clip.group for each in held_out} - {None}
        if shared := [each.clip for each in clips if each.clip.group in groups]:
            self.notes.append(
                f"{len(shared):,} of {len(clips):,} {shared[0].split} clips share a group with a held-out clip, and "
                f"are left out: {some([clip.name for clip in shared])}. Give all of a group's clips the same split."
            )
        return [each for each in clips if each.clip.group not in groups]

    def keep_only(self, counts: Mapping[str, int]) -> None:
        """Drops all but a draw of so many of each split's clips to train or validate on, before any is embedded."""
        chosen: set[CaptionedClip] = set()
        for split, count in counts.items():
            own = [clip for clip in self.main if clip.split == split and self._is_trained_on(clip)]
            mixed = [clip for corpus in self.manifests[1:] for clip in corpus if clip.split == split == "train"]
            chosen.update(drawn(own + mixed, count, self.settings.seed))
        main, *others = (corpus.where(chosen.__contains__) for corpus in self.manifests)
        self.manifests = [main, *filter(None, others)]

    def _token_of(self, corpus: Manifest) -> Callable[[CaptionedClip], str | None]:
        if self.settings.token == "domain":
            return lambda clip: domain_token(self.domain, clip)
        return lambda _: corpus.name.lower() if self.settings.token == "corpus" else None
