"""Scoring one system's file, or two against each other, with bootstrap intervals over the clips or their groups."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods.experiment.files import write_table
from petl_methods.experiment.reports import RESAMPLES, Difference, interval, paired_difference, resample_weights
from tabulate import tabulate

from aac_caption.corpora.manifest import Manifest
from aac_caption.metrics.scoring import Scores, describe_unavailable, score_captions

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
        table = tabulate(rows, header, disable_numparse=True) if rows else ""
        return "\n\n".join(filter(None, [self._result(), table, describe_unavailable(self.unavailable)]))

    def _result(self) -> str:
        count = f"{len(self.clips):,} clip{'s' * (len(self.clips) != 1)}" + (
            f", without {len(self.left_out):,} uncaptioned" if self.left_out else ""
        )
        if not (scores := self.system.scores.corpus):
            return f"No metric could be computed on the {count}."
        name = "cider_d" if "cider_d" in scores else next(iter(scores))
        result = f"On {count}, the captions score {_number(scores[name])} in {name.replace('cider_d', 'CIDEr-D')}."
        if (change := self.differences.get(name)) is None:
            return result
        verdict = "higher than" if change.low > 0 else "lower than" if change.high < 0 else "too close to tell from"
        return f"{result} That is {verdict} the baseline's score."

    def write_per_clip(self, path: Path) -> None:
        columns: dict[str, Iterable[object]] = {"file_name": [clip.name for clip in self.clips]}
        for prefix, system in {"": self.system, "baseline_": self.baseline}.items():
            if system:
                columns[f"{prefix}caption_predicted"] = system.captions
                columns |= {prefix + name: values.tolist() for name, values in system.scores.per_clip.items()}
        write_table(path, list(columns), zip(*columns.values(), strict=True))


def scored_system(captions: list[str], clips: Manifest, metrics: str) -> System:
    scores = score_captions(captions, [clip.captions for clip in clips], metrics)
    # Dealt out by name, so that the order of rows plays no part. The seeds are fixed, which pairs two systems.
    groups, rank = np.unique([clip.source for clip in clips], return_inverse=True)
    if len(groups) < 2:
        return System(captions, scores, {})
    step = max(1, _WEIGHTS_AT_ONCE // len(clips))
    parts = [
        scores.resampled(resample_weights(len(groups), min(step, RESAMPLES - done), seed=done)[:, rank].astype(float))
        for done in range(0, RESAMPLES, step)
    ]
    return System(captions, scores, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4f}"
