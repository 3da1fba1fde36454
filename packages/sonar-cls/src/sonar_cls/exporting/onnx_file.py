"""Writing a run as one ONNX file, which is kept only if it scores as the run does."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from petl_methods import InputError
from petl_methods.experiment.files import claim, replacing
from petl_methods.experiment.hardware import Hardware

from sonar_cls.exporting.graph import INPUT, in_int8, traced
from sonar_cls.exporting.trial_audio import trial_segments
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.model import Model
from sonar_cls.models.runs import DECISIONS, run_folder
from sonar_cls.settings import feature_settings
from sonar_cls.training.objectives import OBJECTIVES

FORMAT_VERSION = 1
TOLERANCE = 1e-3
# Probabilities near 0 or 1 would hide a fault that the logits show.
_LOGIT_TOLERANCE = 0.05
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**26
_CHECKED_SEGMENTS, _INT8_SEGMENTS = 16, 256
_MOST_TRIAL_SAMPLES = 2**23


@dataclass(frozen=True)
class Export:
    """A file that was written, and how its probabilities differ from the run's.

    Attributes:
        path: The file.
        megabytes: Its size.
        audio: What the two were compared on, in words.
        segments: How many segments that was.
        largest_change: Over every segment and class.
        mean_change: The mean, over segments, of each one's largest change.
        changed_decisions: Segments with another likeliest class or, of a detector, on the other side of a threshold.
    """

    path: Path
    megabytes: float
    audio: str
    segments: int
    largest_change: float
    mean_change: float
    changed_decisions: int


def export(
    run: str | Path, out: str | Path, *, int8: bool = False, backbone: str | None = None, overwrite: bool = False
) -> Export:
    """Writes a run as one ONNX file, from waveforms (batch, samples) to probabilities (batch, classes).

    Args:
        run: The run folder of a classifier or a detector.
        out: The file to write. None is left if the model cannot be made to agree with the run.
        int8: Round the backbones' matrices to 8 bits, which is smaller and faster, and changes the scores.
        backbone: Where the run's backbone is now, if it has moved. It must hold the same weights.
        overwrite: Replace `out` if it exists.
    """
    folder, out = run_folder(run), Path(out).expanduser()
    folder.metrics()
    with claim(out, overwrite=overwrite, inputs=folder.files()):
        model = Model(run, None, backbone, Hardware(accelerator="cpu", precision="fp32"))
        if (size := sum(weight.nbytes for weight in model.network.parameters())) > _MOST_BYTES:
            raise InputError(f"{run} has {size / 1e9:.1f} GB of weights, and one ONNX file holds 2. Use fewer blocks.")
        metadata, objective = _metadata(model, int8), OBJECTIVES[model.settings.task]
        count = min(_INT8_SEGMENTS if int8 else _CHECKED_SEGMENTS, max(4, _MOST_TRIAL_SAMPLES // metadata["samples"]))
        segments, audio = trial_segments(folder, model.settings, count)
        logits = torch.cat([model.logits(batch) for batch in torch.from_numpy(segments).split(model.batch_size)])
        expected = objective.probabilities(logits).numpy()

        try:
            graph = traced(model.network, objective, metadata["samples"])
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"{run} has a step that ONNX cannot express: {cause}") from error
        with replacing(out) as temporary, TemporaryDirectory() as scratch:
            _save(graph, metadata, temporary)
            # With int8 too, so that a fault cannot pass for rounding.
            checked = slice(None, None, -(-len(segments) // _CHECKED_SEGMENTS))
            found, found_logits = _scores(temporary, segments[checked], model.batch_size)
            _require_agreement(run, found - expected[checked], found_logits - logits[checked].numpy())
            if int8:
                _save(in_int8(graph, Path(scratch, "model.onnx")), metadata, temporary)
                found, _ = _scores(temporary, segments, model.batch_size)
                if not np.isfinite(found).all():
                    raise InputError(f"in 8 bits, {run} gives scores that are not numbers. Leave `int8` out.")
    changes, thresholds = np.abs(found - expected).max(axis=1), metadata["thresholds"]
    changed = (_decisions(found, thresholds) != _decisions(expected, thresholds)).any(axis=1)
    megabytes = out.stat().st_size / 1e6
    return Export(out, megabytes, audio, len(changes), float(changes.max()), float(changes.mean()), int(changed.sum()))


def _metadata(model: Model, int8: bool) -> dict[str, Any]:
    shape, is_detector = feature_settings(model.settings), model.settings.task == "detect"
    decisions = Decisions.load(model.folder.path / DECISIONS) if is_detector else None
    return {
        "format_version": FORMAT_VERSION,
        "task": model.settings.task,
        "classes": model.classes,
        "sample_rate": shape.sample_rate,
        "samples": shape.segment_samples,
        "window_seconds": shape.segment_samples / shape.sample_rate,
        "hop_seconds": (shape.hop_samples if is_detector else shape.segment_samples) / shape.sample_rate,
        "channel": shape.channel,
        "fill": shape.fill,
        "thresholds": decisions and [decisions.thresholds[name] for name in model.classes],
        "events": decisions and [asdict(decisions.shapes[name]) for name in model.classes],
        "precision": "int8" if int8 else "fp32",
    }


def _save(graph: onnx.ModelProto, metadata: dict[str, Any], path: Path) -> None:
    graph.producer_name, graph.producer_version = "sonar-cls", version("sonar-cls")
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    path.write_bytes(graph.SerializeToString())


def _scores(path: Path, segments: np.ndarray, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and logits. The first batch is of one segment, since a traced graph can go wrong there alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    batches = np.split(segments, range(1, len(segments), batch_size))
    probabilities, logits = zip(*(session.run(None, {INPUT: batch}) for batch in batches), strict=True)
    return np.concatenate(probabilities), np.concatenate(logits)


def _require_agreement(run: str | Path, in_probabilities: np.ndarray, in_logits: np.ndarray) -> None:
    probability, logit = np.abs(in_probabilities).max(), np.abs(in_logits).max()
    if not (probability <= TOLERANCE and logit <= _LOGIT_TOLERANCE):
        raise InputError(
            f"the exported model differs from {run} by {probability:.2g} in a probability and {logit:.2g} in a logit, "
            f"where {TOLERANCE:g} and {_LOGIT_TOLERANCE:g} are allowed. No file was written."
        )


def _decisions(probabilities: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
    return probabilities.argmax(axis=1, keepdims=True) if thresholds is None else probabilities >= thresholds
