"""The metrics as torchmetrics classes. They keep the captions and score them all at once, as CIDEr-D requires."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from petl_methods import InputError
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from aac_caption.metrics.scoring import Scores, metric_names, score_captions, unavailable_metrics

logger = logging.getLogger(__name__)


class _Accumulator(Metric):
    is_differentiable = False
    full_state_update = False
    # JSON lines, as bytes: torchmetrics gathers only tensors.
    _text: list[Tensor]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state("_text", [], dist_reduce_fx="cat")
        self.reset()

    def reset(self) -> None:
        super().reset()
        # Otherwise a process that got no clips would offer floats where the others offer bytes.
        self._text = [torch.zeros(0, dtype=torch.uint8, device=self.device)]

    def update(
        self,
        candidates: Sequence[str],
        references: Sequence[Sequence[str]],
        clips: Sequence[str | int | tuple[str, ...]] | Tensor,
    ) -> None:
        """Add a batch.

        Args:
            candidates: One caption for each clip.
            references: For each clip, its captions.
            clips: Each clip's name, key or index in the data set. A distributed sampler repeats clips to give
                every process as many, and these are what lets each count once.
        """
        if isinstance(candidates, str) or not len(candidates) == len(references) == len(clips):
            raise InputError("Give three lists of one length: candidates, their references, and their clips' names.")
        names = clips.tolist() if hasattr(clips, "tolist") else clips
        lines = "".join(json.dumps(clip) + "\n" for clip in zip(names, candidates, references, strict=True))
        self._text.append(torch.tensor(list(lines.encode()), dtype=torch.uint8, device=self.device))

    def forward(self, *arguments: Any, **keywords: Any) -> None:
        """The same as `update`: the score of a batch would say little of the whole set's."""
        self.update(*arguments, **keywords)

    def _scores(self, metrics: list[str]) -> Scores:
        clips: dict[str, tuple[str, list[str]]] = {}
        for line in dim_zero_cat(self._text).cpu().numpy().tobytes().splitlines():
            name, candidate, references = json.loads(line)
            if clips.setdefault(repr(name), (candidate, references))[1] != references:
                raise InputError(
                    f"Two clips with different references are both named {name!r}. Give each its own name."
                )
        ordered = [clips[name] for name in sorted(clips)]
        return score_captions([clip[0] for clip in ordered], [clip[1] for clip in ordered], metrics)


class CaptionMetric(_Accumulator):
    """One metric, such as `CaptionMetric("cider_d")`. If it cannot run here, making it is an error."""

    def __init__(self, metric: str, **options: Any) -> None:
        super().__init__(**options)
        self.metric, *others = metric_names(metric)
        if others:
            raise InputError(f'"{metric}" is several metrics. Use CaptionMetrics for those.')
        self._require(unavailable_metrics(self.metric))

    def compute(self) -> Tensor:
        scores = self._scores([self.metric])
        self._require(scores.unavailable)
        return torch.tensor(scores.corpus[self.metric], dtype=torch.float64)

    def _require(self, unavailable: dict[str, str]) -> None:
        if unavailable:
            raise InputError(f"{self.metric} is unavailable. {unavailable[self.metric]}")


class CaptionMetrics(_Accumulator):
    """Several metrics. Those that cannot run are left out, logged, and listed with the reason in `unavailable`."""

    def __init__(self, metrics: str | Iterable[str] = "fast", **options: Any) -> None:
        super().__init__(**options)
        self.metrics = metric_names(metrics)
        self.unavailable: dict[str, str] = {}
        self._note(unavailable_metrics(self.metrics))

    def compute(self) -> dict[str, Tensor]:
        scores = self._scores(self.metrics)
        self._note(scores.unavailable)
        return {name: torch.tensor(value, dtype=torch.float64) for name, value in scores.corpus.items()}

    def _note(self, unavailable: dict[str, str]) -> None:
        for name, reason in unavailable.items():
            if self.unavailable.get(name) != reason:
                logger.warning("%s is unavailable. %s", name, reason)
        self.unavailable = unavailable
