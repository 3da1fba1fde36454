"""How close each block of a tuned model stays to the fully fine-tuned one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from petl_methods.experiment.hardware import Hardware
from torch import Tensor, nn

from sonar_cls.data.corpora.clips import bounded_clips
from sonar_cls.models.model import WindowModel
from sonar_cls.models.stored_rows import Store
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.workflows.tasks import TASKS

SEGMENTS = 32
# What gives the output of a block's MLP: in a spectrogram transformer, in wav2vec2 and in Whisper.
_MLP_NAMES = ("mlp", "feed_forward", "fc2")


def similarities(reference: Path, runs: list[Path], hardware: Hardware) -> list[list[float]]:
    """For each run and block, the cosine of its MLP's output with the reference's, averaged over test segments."""
    hardware = replace(hardware, devices=1)
    model = WindowModel(reference, None, None, hardware)
    task = TASKS[model.settings.task]
    manifest, split = task.divide(task.read(model.folder.config()["data"], model.settings), model.settings.split)
    inputs = Store(bounded_clips(manifest.entries), model.settings, model.embedder.placement, progress=False).inputs(
        model.network
    )
    tested = np.flatnonzero([split.parts[index] == "test" for index in inputs.clip_index])
    features = inputs[np.random.default_rng(0).permutation(tested)[:SEGMENTS]]
    expected = _mlp_outputs(model, features)
    return [
        [
            F.cosine_similarity(ours, theirs).mean().item()
            for ours, theirs in zip(
                _mlp_outputs(WindowModel(run, None, None, hardware), features), expected, strict=True
            )
        ]
        for run in runs
    ]


def _mlp_outputs(model: WindowModel, features: Tensor) -> list[Tensor]:
    """(segments, tokens * width) for each block."""
    outputs: list[Tensor] = []
    network = model.network
    if isinstance(network, TokenNetwork):
        network.special_only = False
    backbones = [network.backbone] if isinstance(network, TokenNetwork) else network.backbones
    for layer in (layer for each in backbones for layer in each.layers):
        _mlp_of(layer).register_forward_hook(
            lambda _module, _inputs, output: outputs.append(output.flatten(1).to("cpu", torch.float32))
        )
    with model.embedder.placement.evaluating(network):
        network(features.to(model.embedder.placement.device))
    return outputs


def _mlp_of(layer: nn.Module) -> nn.Module:
    return layer.get_submodule(next(name for name in _MLP_NAMES if hasattr(layer, name)))
