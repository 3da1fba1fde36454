"""A small sample of a run's clips, kept with it, so that adapting can practise them and measure what it forgot."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.torch
import torch
from audiofeat import AudioError
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, replacing
from petl_methods.experiment.settings import build_settings
from safetensors import SafetensorError
from torch import Tensor

from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example
from aac_caption.settings import FitSettings
from aac_caption.training.parts import Corpora, Parts, drawn

logger = logging.getLogger(__name__)
FILE = "sample.safetensors"
FORMAT_VERSION = 1
_CLIPS = {"train": 256, "validation": 128}
_MOST_BYTES = {"train": 40e6, "validation": 20e6}
# An epoch has at most so many new captions for each old one.
_MOST_NEW = 4


@dataclass(frozen=True)
class Sample:
    """Clips that a run trained on, and clips that it only validated on."""

    train: list[Example] = field(default_factory=list)
    validation: list[Example] = field(default_factory=list)

    def apart_from(self, parts: Parts) -> "Sample":
        """Without the clips that the new run has too: they are new, or else they must stay unheard."""
        trained = {each.digest for each in parts.train}
        present = trained | {each.digest for each in (*parts.validation, *parts.test)}
        return Sample(
            [each for each in self.train if each.digest not in present],
            [each for each in self.validation if each.digest not in trained],
        )


@dataclass(frozen=True)
class _KeptRows:
    rows: Sequence[Tensor]
    width: int
    identity: str
    key: str = "sample"
    notes: Mapping[int, Sequence[str]] = field(default_factory=dict)

    def __getitem__(self, row: int, /) -> Tensor:
        return self.rows[row].float()


@dataclass(frozen=True)
class _Kept(Example):
    """Its embeddings are rounded and its file may be gone, so it remembers their digests, the embeddings' first."""

    known_as: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        return self.known_as[0]

    def digests(self) -> set[str]:
        return set(self.known_as)


def with_replay(new: list[Example], old: list[Example]) -> list[Example]:
    """An epoch's clips. Few new ones come several times, or a doubtful sound would always get an old caption."""
    if not old:
        return new
    ours, theirs = (sum(len(each.clip.captions) for each in side) for side in (new, old))
    return new * max(1, round(theirs / ours)) + old * math.ceil(ours / (_MOST_NEW * theirs))


def write_sample(run: RunFolder, model: CaptionModel, parts: Parts, earlier: Sample, seed: int) -> None:
    """Of the run's own clips and, up to half, of those that it was given by the run that it adapts."""
    tensors: dict[str, Tensor] = {}
    records: list[dict[str, Any]] = []
    for split, count in _CLIPS.items():
        old, new = getattr(earlier, split), getattr(parts, split)
        old = drawn(old, max(count // 2, count - len(new)), seed)
        chosen, size = old + drawn(new, count - len(old), seed), 0
        for each in (chosen[index] for index in np.random.default_rng(seed).permutation(len(chosen))):
            rows = each.embeddings().to(torch.bfloat16, copy=True)
            if (size := size + rows.nbytes) > _MOST_BYTES[split]:
                break
            tensors[str(len(records))] = rows
            clip = {"split": split, "name": each.clip.name, "captions": each.clip.captions, "group": each.clip.group}
            digests = [each.digest, *sorted(each.digests() - {each.digest})]
            records.append({"clip": clip, "token": _own_token(model, each), "digests": digests})
    facts = json.dumps({"format_version": FORMAT_VERSION, "clips": records})
    with replacing(run.path / FILE) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {"sample": facts}))


def sample_of(run: RunFolder, model: CaptionModel, **options: Any) -> Sample:
    """The run's own sample, or else one drawn from its corpus, or else an empty one. `options` are for embedding."""
    if (run.path / FILE).is_file():
        return _read(run, model)
    if "data" in (config := run.config()):
        with suppress(InputError, AudioError, OSError):
            return _from_corpus(config, model, options)
    return Sample()


def _own_token(model: CaptionModel, example: Example) -> str:
    """Spelt out, since adapting may change the default."""
    return (model.default_token if example.token is None else example.token) or ""


def _read(run: RunFolder, model: CaptionModel) -> Sample:
    try:
        with safetensors.safe_open(run.path / FILE, "pt") as file:
            facts = json.loads(file.metadata()["sample"])
            if facts["format_version"] > FORMAT_VERSION:
                raise InputError(f"{run.path / FILE} was written by a newer version. Upgrade.")
            rows = [file.get_tensor(str(row)) for row in range(len(facts["clips"]))]
        store = _KeptRows(rows, model.network.embedding_width, model.encoder_identity)
        examples: list[Example] = []
        for row, each in enumerate(facts["clips"]):
            clip = CaptionedClip(**each["clip"] | {"captions": tuple(each["clip"]["captions"])})
            examples.append(_Kept(clip, store, row, each["token"], known_as=tuple(each["digests"])))
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{run.path / FILE} is damaged. Copy it again, or delete it.") from error
    return Sample(*([each for each in examples if each.clip.split == split] for split in _CLIPS))


def _from_corpus(config: dict[str, Any], model: CaptionModel, options: dict[str, Any]) -> Sample:
    shared = {each.name for each in fields(FitSettings)} - {"hardware"}
    settings = build_settings(FitSettings, {name: value for name, value in config.items() if name in shared})
    corpora = Corpora(config["data"], settings, model.encoder)
    corpora.keep_only(_CLIPS)
    parts = corpora.parts(**options)
    model.check_encoder(parts.train[0].store.width, parts.train[0].store.identity)
    logger.info("The run kept no sample of its clips, so one is drawn from %s.", config["data"])
    return Sample(*([replace(each, token=_own_token(model, each)) for each in getattr(parts, of)] for of in _CLIPS))
