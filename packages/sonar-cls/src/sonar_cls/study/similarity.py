"""How close each block of a tuned model stays to the fully fine-tuned one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings
from torch import Tensor

from sonar_cls.corpora import read_corpus
from sonar_cls.inference.classifier import Classifier
from sonar_cls.runs import run_folder
from sonar_cls.settings import TrainSettings
from sonar_cls.splits.splitting import make_split
from sonar_cls.training.segments import Segments

SEGMENTS = 32


def similarities(reference: Path, runs: list[Path], hardware: Hardware) -> list[list[float]]:
    """For each run and block, the cosine of its MLP's output with the reference's, averaged over test segments."""
    config = run_folder(reference).config()
    data = config.pop("data")
    settings = build_settings(TrainSettings, config)
    manifest = read_corpus(data, subfolders=settings.subfolders)
    split = make_split(manifest, settings.split)
    segments = Segments.cut(manifest, split.groups, manifest.classes, settings, progress=False)
    features = segments.features[np.random.default_rng(0).permutation(segments.rows_by_part(split)["test"])[:SEGMENTS]]
    hardware = replace(hardware, devices=1)
    expected = _mlp_outputs(Classifier(reference, hardware=hardware), features)
    return [
        [
            F.cosine_similarity(ours, theirs).mean().item()
            for ours, theirs in zip(_mlp_outputs(Classifier(run, hardware=hardware), features), expected, strict=True)
        ]
        for run in runs
    ]


def _mlp_outputs(classifier: Classifier, features: Tensor) -> list[Tensor]:
    """(segments, tokens * width) for each block."""
    outputs: list[Tensor] = []
    classifier._network.special_only = False
    for layer in classifier._network.backbone.layers:
        layer.get_submodule("mlp").register_forward_hook(
            lambda _module, _inputs, output: outputs.append(output.flatten(1).to("cpu", torch.float32))
        )
    classifier._probabilities(features)
    return outputs
