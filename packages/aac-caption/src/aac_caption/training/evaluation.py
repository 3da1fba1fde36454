"""Captioning a split, and its scores: on the whole, inside a domain and outside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from petl_methods.experiment.files import write_table
from petl_methods.experiment.training import map_batches

from aac_caption.corpora.domains import Domain
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.metrics.scoring import score_captions
from aac_caption.model.caption_model import CaptionModel
from aac_caption.settings import Decoding
from aac_caption.training.examples import Example

DCASE_COLUMNS = ("file_name", "caption_predicted")
_BEAMS_AT_ONCE = {"cpu": 256, "cuda": 1024}


def clips_at_once(decoding: Decoding, device: torch.device) -> int:
    return _BEAMS_AT_ONCE[device.type] // max(decoding.beams, decoding.draws // 4)


def caption_batch(model: CaptionModel, batch: Sequence[Example]) -> list[str]:
    return model.captions([each.embeddings() for each in batch], [each.token for each in batch])


def caption_examples(model: CaptionModel, examples: Sequence[Example]) -> list[str]:
    """The same on every process of a distributed run, among which the work is shared."""
    size = clips_at_once(model.decoding, model.network.mean.device)
    batches = map_batches(
        np.arange(len(examples)), size, lambda indices: caption_batch(model, [examples[i] for i in indices])
    )
    return [text for batch in batches for text in batch]


def scores_by_part(
    captions: Sequence[str], clips: Sequence[CaptionedClip], domain: Domain | None, metrics: str
) -> dict[str, dict[str, Any]]:
    """For "all" and, with a domain, "domain" and "external": the scores, `clips`, and what is `unavailable` and why."""
    members = {"all": np.ones(len(clips), dtype=bool)}
    if domain:
        inside = np.array([domain.contains(clip) for clip in clips])
        members |= {"domain": inside, "external": ~inside}
    report: dict[str, dict[str, Any]] = {}
    for part, is_member in members.items():
        chosen = np.flatnonzero(is_member).tolist()
        report[part] = {"clips": len(chosen)}
        if len(chosen):
            scores = score_captions([captions[i] for i in chosen], [clips[i].captions for i in chosen], metrics)
            report[part] |= scores.corpus | ({"unavailable": scores.unavailable} if scores.unavailable else {})
    return report


def write_captions(path: Path, names: Iterable[str], captions: Iterable[str]) -> None:
    write_table(path, DCASE_COLUMNS, list(zip(names, captions, strict=True)))
