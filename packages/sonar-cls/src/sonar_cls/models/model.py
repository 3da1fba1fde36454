"""A finished run's network, loaded on a device."""

from dataclasses import replace
from pathlib import Path

import audiofeat
import petl_methods as petl
import torch
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.models.networks import batch_size, build_network, load_backbones
from sonar_cls.models.runs import WEIGHTS, run_folder, trained_settings
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.settings import feature_settings, is_pooled, joined_backbones

# Segments per batch under the token readout: a CPU gains nothing from large ones.
_TOKEN_BATCH = {"cpu": 16, "cuda": 128}


class Model:
    """`task` is the one that the caller needs, or None for either."""

    def __init__(self, run: str | Path, task: str | None, backbone: str | None, hardware: Hardware | None) -> None:
        self.folder = run_folder(run)
        self.classes: tuple[str, ...] = tuple(self.folder.metrics()["classes"])
        self.settings = settings = trained_settings(self.folder, task)
        self.placement = Placement.of(hardware or Hardware())
        self.batch_size = _TOKEN_BATCH[self.placement.device.type]
        if is_pooled(settings):
            self.batch_size = batch_size(self.placement, feature_settings(settings))
        backbones = load_backbones(_backbones_now(run, str(settings.backbone), backbone), settings.patch_stride)
        with torch.random.fork_rng(devices=[]):
            self.network = build_network(backbones, len(self.classes), replace(settings, hardware=Hardware()))
        petl.load(self.network, self.folder.path / WEIGHTS)
        if isinstance(self.network, TokenNetwork):
            self.network.skip_unused_tokens()

    def logits(self, waveforms: Tensor) -> Tensor:
        """Segments (batch, samples) at the run's rate -> float32 (batch, classes), on the CPU."""
        with self.placement.evaluating(self.network):
            return self.network(self.network.prepare(waveforms.to(self.placement.device))).float().cpu()


def _backbones_now(run: str | Path, trained: str, moved: str | None) -> str:
    """Backbones that have moved are cut as they were in training."""
    names = audiofeat.backbone_names(trained)
    if moved is None:
        if gone := [source for source, _ in names if Path(source).is_absolute() and not Path(source).exists()]:
            raise InputError(f"{run} was trained on the backbone in {gone[0]}, which is gone. Give it with --backbone.")
        return trained
    if len(now := audiofeat.backbone_names(moved)) != len(names):
        raise InputError(f'{run} was trained on {trained}. Give as many backbones, in that order, joined by "+".')
    return joined_backbones([(source, blocks) for (source, _), (_, blocks) in zip(now, names, strict=True)])
