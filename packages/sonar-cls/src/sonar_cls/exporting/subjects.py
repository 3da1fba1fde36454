"""What is exported of each kind of run: the module to trace, its metadata, and how its outputs become logits."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import audiofeat
import numpy as np
import torch
from torch import Tensor, nn

from sonar_cls.exporting import runner
from sonar_cls.exporting.fourier import FourierByProducts
from sonar_cls.models.centres.decoder import TERMS, logits_of
from sonar_cls.models.centres.head import CentreHead
from sonar_cls.models.centres.model import CentreModel
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.model import Model, WindowModel
from sonar_cls.models.runs import DECISIONS
from sonar_cls.models.timeline import NO_SIGNAL, UNKNOWN
from sonar_cls.settings import feature_settings

_BATCH = 16
# On background every score is near 0, and no change would show. So only a block's likeliest moments are compared.
_MOMENTS_PER_BLOCK = 16
# Far past the cut, a large change in unfamiliarity changes no answer.
_PLAINLY_UNKNOWN = 2.0
_STEP_OF_16_BITS = 2.0**-15
# From a graph's input to its outputs.
Run = Callable[[np.ndarray], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Subject:
    """`module` holds `network`, and takes segments of that `shape`: a batch of them if `is_batched`, or else one.

    Attributes:
        names: Of its input, and then of its outputs.
        run: The run's own outputs.
        logits: From a way to get outputs, and some segments, to (segments, moments, classes). A classifier's
            unfamiliarity is one more column.
        moments: How many of each segment's are compared.
    """

    network: nn.Module
    module: nn.Module
    shape: audiofeat.FeatureSettings
    is_batched: bool
    names: Sequence[str]
    about: dict[str, Any]
    run: Run
    logits: Callable[[Run, np.ndarray], np.ndarray]
    moments: int


def subject_of(model: Model) -> Subject:
    shape, is_detector = feature_settings(model.settings), (model.folder.path / DECISIONS).exists()
    about: dict[str, Any] = {"task": model.settings.task, "classes": model.classes, "sample_rate": shape.sample_rate}
    about |= {"source_rate": shape.source_rate, "channel": shape.channel}
    window = shape.segment_samples / shape.sample_rate
    about |= {"window_seconds": window, "hop_seconds": window, "thresholds": None, "events": None}
    if is_detector:
        decisions = Decisions.load(model.folder.path / DECISIONS)
        about |= {"window_seconds": decisions.window, "hop_seconds": decisions.hop}
        about["thresholds"] = [decisions.thresholds[name] for name in model.classes]
        about["events"] = [asdict(decisions.shapes[name]) for name in model.classes]
    if isinstance(model, CentreModel):
        return _of_centres(model.network.eval(), model.head, shape, about)
    assert isinstance(model, WindowModel)
    return _of_windows(model, is_detector, shape, about)


def _of_windows(
    model: WindowModel, is_detector: bool, shape: audiofeat.FeatureSettings, about: dict[str, Any]
) -> Subject:
    network = model.network.eval()
    names = ("waveforms", "probabilities", "logits", *(() if is_detector else ("unfamiliarity", "answer")))
    about = {"format_version": 1, "samples": shape.segment_samples, "fill": shape.fill} | about
    about |= {} if is_detector else {"answers": [*model.classes, UNKNOWN, NO_SIGNAL]}
    module = _Windows(model, is_detector, model.silence.least_signal / shape.segment_seconds)

    @torch.no_grad()
    def run(segments: np.ndarray) -> list[np.ndarray]:
        return [each.numpy() for each in module.outputs(torch.from_numpy(segments))]

    def logits(run: Run, segments: np.ndarray) -> np.ndarray:
        # The first batch is of one segment, since a traced graph can go wrong there alone.
        batches = (run(batch) for batch in np.split(segments, range(1, len(segments), _BATCH)))
        both = (np.column_stack([own[1], *np.nan_to_num(own[2:3]).clip(max=_PLAINLY_UNKNOWN)]) for own in batches)
        return np.concatenate(list(both))[:, None]

    return Subject(network, module, shape, True, names, about, run, logits, 1)


def _of_centres(
    tokeniser: Tokeniser, head: CentreHead, shape: audiofeat.FeatureSettings, about: dict[str, Any]
) -> Subject:
    @torch.no_grad()
    def run(block: np.ndarray) -> list[np.ndarray]:
        return [head.terms(tokeniser(torch.from_numpy(block))[0].numpy())]

    def logits(run: Run, blocks: np.ndarray) -> np.ndarray:
        return np.stack([logits_of(run(block)[0], head.rules) for block in blocks])

    about = {"format_version": runner.FORMAT_VERSION, "samples": head.layout.block} | about
    about |= {"layout": asdict(head.layout), "rules": [asdict(rule) for rule in head.rules]}
    shape, names = (
        replace(shape, segment_seconds=head.layout.block / shape.sample_rate),
        (runner.INPUT, *runner.OUTPUTS),
    )
    return Subject(tokeniser, _Blocks(tokeniser, head), shape, False, names, about, run, logits, _MOMENTS_PER_BLOCK)


class _Windows(nn.Module):
    """`least_live` is the share of a segment that must have a signal."""

    def __init__(self, model: WindowModel, is_detector: bool, least_live: float) -> None:
        super().__init__()
        self.network, self.is_detector, self.least_live = model.network, is_detector, least_live
        self.unknown = nn.ModuleList(model.embedder.unknown or ())

    def forward(self, waveforms: Tensor) -> tuple[Tensor, ...]:
        with FourierByProducts():
            return self.outputs(waveforms)

    def outputs(self, given: Tensor) -> tuple[Tensor, ...]:
        # Twice, since a float32 sum leaves a little of a large offset.
        waveforms = given - given.mean(dim=1, keepdim=True)
        waveforms = waveforms - waveforms.mean(dim=1, keepdim=True)
        logits = self.network.head(vectors := self.network.embed(self.network.prepare(waveforms)))
        if self.is_detector:
            return logits.sigmoid(), logits
        unfamiliarity = logits[:, 0] * torch.nan
        if self.unknown:
            unfamiliarity = self.unknown[1](vectors, self.unknown[0](waveforms))
        answer = torch.where(unfamiliarity > 1, logits.shape[1], logits.argmax(dim=1))
        return (
            logits.softmax(dim=1),
            logits,
            unfamiliarity,
            torch.where(self._is_dead(given), logits.shape[1] + 1, answer),
        )

    def _is_dead(self, waveforms: Tensor) -> Tensor:
        """Constant nearly throughout, or only flickering in the last bits of 16."""
        steps = waveforms / _STEP_OF_16_BITS
        flickers = (steps.amax(dim=1) - steps.amin(dim=1) <= 4) & ((steps - steps.round()).abs().amax(dim=1) == 0)
        return flickers | ((waveforms[:, 1:] != waveforms[:, :-1]).float().mean(dim=1) < self.least_live)


class _Blocks(nn.Module):
    """`CentreHead.terms` in torch, behind the tokeniser."""

    def __init__(self, network: Tokeniser, head: CentreHead) -> None:
        super().__init__()
        self.network, self.head = network, nn.ModuleList()
        for part in head.parts:
            weights = np.zeros((len(part.weights) + 1, len(head.rules) * TERMS), np.float32)
            weights[:, part.columns] = np.vstack([part.weights, part.biases])
            arrays = {"mean": part.mean, "scale": part.scale, "examples": part.examples}
            arrays |= {"weights": weights[:-1], "biases": weights[-1]}
            self.head.append(nn.ParameterDict({name: torch.tensor(each) for name, each in arrays.items()}))

    def forward(self, block: Tensor) -> tuple[Tensor, Tensor]:
        with FourierByProducts():
            tokens, spectra = self.network(block)
        terms = []
        part: Any
        for part in self.head:
            standard = (tokens - part.mean) * part.scale
            cosines = standard @ part.examples / (standard.square().sum(dim=1, keepdim=True).sqrt() + 1e-6)
            terms.append(torch.cat([standard, cosines.relu().square()], dim=1) @ part.weights + part.biases)
        return torch.stack(terms).sum(dim=0), spectra
