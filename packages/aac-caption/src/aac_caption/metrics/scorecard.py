"""Scoring one system's file, or two against each other, with bootstrap intervals over the clips."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import write_table
from petl_methods.experiment.reports import RESAMPLES, Difference, interval, paired_difference, resample_weights
from tabulate import tabulate

from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.manifest import Manifest
from aac_caption.corpora.names import some
from aac_caption.metrics.scoring import Scores, score_captions

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_WEIGHTS_AT_ONCE = 10_000_000


@dataclass(frozen=True)
class System:
    """One system's captions and scores, in the order of the clips."""

    captions: list[str]
    scores: Scores
    resampled: dict[str, np.ndarray]

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: interval(samples) for name, samples in self.resampled.items()}


@dataclass(frozen=True)
class Scorecard:
    """The result on `clips`. `left_out` names those that were wanted too, but had no candidate."""

    clips: Manifest
    left_out: list[str]
    system: System
    baseline: System | None

    @property
    def unavailable(self) -> dict[str, str]:
        return (self.baseline.scores.unavailable if self.baseline else {}) | self.system.scores.unavailable

    @property
    def differences(self) -> dict[str, Difference]:
        """The system's scores minus the baseline's."""
        first, second = self.system, self.baseline
        if second is None:
            return {}
        return {
            name: paired_difference(
                first.scores.corpus[name], samples, second.scores.corpus[name], second.resampled[name]
            )
            for name, samples in first.resampled.items()
            if name in second.resampled
        }

    def as_json(self) -> dict[str, Any]:
        content = {
            "format_version": FORMAT_VERSION,
            "clips": len(self.clips),
            "left_out": self.left_out,
            **self.system.scores.corpus,
            "intervals": self.system.intervals,
            "unavailable": self.unavailable,
        }
        if self.baseline:
            content["baseline"] = {**self.baseline.scores.corpus, "intervals": self.baseline.intervals}
            content["differences"] = {name: asdict(difference) for name, difference in self.differences.items()}
        return content

    def as_text(self) -> str:
        intervals, differences = self.system.intervals, self.differences
        header = ["metric", "score", "95% interval"]
        if self.baseline:
            header += ["baseline", "difference", "95% interval", "p"]
        rows = []
        for name, value in self.system.scores.corpus.items():
            row = [name, _number(value), "{:.4f} to {:.4f}".format(*intervals[name]) if name in intervals else ""]
            if self.baseline and name in self.baseline.scores.corpus:
                row.append(_number(self.baseline.scores.corpus[name]))
            if change := differences.get(name):
                row += [f"{change.value:+.4f}", f"{change.low:+.4f} to {change.high:+.4f}", f"{change.p_value:.3f}"]
            rows.append(row + [""] * (len(header) - len(row)))
        count = f"{len(self.clips):,} clip{'s' * (len(self.clips) != 1)}" + (
            f", without {len(self.left_out):,} uncaptioned" if self.left_out else ""
        )
        table = tabulate(rows, header, disable_numparse=True) if rows else ""
        return "\n\n".join(filter(None, [count, table, describe_unavailable(self.unavailable)]))

    def write_per_clip(self, path: Path) -> None:
        columns: dict[str, Iterable[object]] = {"file_name": [clip.name for clip in self.clips]}
        for prefix, system in {"": self.system, "baseline_": self.baseline}.items():
            if system:
                columns[f"{prefix}caption_predicted"] = system.captions
                columns |= {prefix + name: values.tolist() for name, values in system.scores.per_clip.items()}
        write_table(path, list(columns), zip(*columns.values(), strict=True))


def score_files(
    candidates: Path,
    baseline: Path | None,
    references: Manifest,
    wanted: Manifest,
    *,
    metrics: str,
    allow_missing: bool,
) -> Scorecard:
    """Score the clips `wanted`, which are all or some of the one split in `references`."""
    required = wanted.where(lambda clip: not allow_missing)
    files = [read_candidates(path, references, required) for path in (candidates, baseline) if path]
    clips = wanted.where(lambda clip: all(clip.name in captions for captions in files))
    if not clips:
        raise InputError(f"None of the {len(wanted):,} clips has a caption in every file. Check the references.")
    scored = {clip.name for clip in clips}
    if left_out := [clip.name for clip in wanted if clip.name not in scored]:
        logger.warning("Left out for want of a caption: %s.", some(left_out))
    systems = [_system([captions[clip.name] for clip in clips], clips, metrics) for captions in files]
    return Scorecard(clips, left_out, systems[0], systems[1] if baseline else None)


def describe_unavailable(unavailable: dict[str, str]) -> str:
    """A line for each reason."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in unavailable.items():
        names_by_reason.setdefault(reason, []).append(name)
    return "\n".join(f"unavailable: {', '.join(names)}. {reason}" for reason, names in names_by_reason.items())


def _system(captions: list[str], clips: Manifest, metrics: str) -> System:
    scores = score_captions(captions, [clip.captions for clip in clips], metrics)
    if len(clips) < 2:
        return System(captions, scores, {})
    # Dealt out by name, so that the order of rows plays no part. The seeds are fixed, which pairs two systems.
    rank = np.argsort(np.argsort([clip.name for clip in clips]))
    step = max(1, _WEIGHTS_AT_ONCE // len(clips))
    parts = [
        scores.resampled(resample_weights(len(clips), min(step, RESAMPLES - done), seed=done)[:, rank].astype(float))
        for done in range(0, RESAMPLES, step)
    ]
    return System(captions, scores, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4f}"
