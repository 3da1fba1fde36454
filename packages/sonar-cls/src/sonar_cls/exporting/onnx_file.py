"""A run as the content of an ONNX file, which is given only if it scores as the run does."""

import json
import logging
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import audiofeat
import numpy as np
import onnx
import onnxruntime
import torch
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.hardware import Hardware

from sonar_cls.exporting.graph import INPUT, in_int8, traced
from sonar_cls.exporting.trial_audio import SYNTHETIC, Reader, trial_segments
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.model import Model
from sonar_cls.models.runs import DECISIONS
from sonar_cls.settings import feature_settings
from sonar_cls.training.objectives import Objective

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# Probabilities near 0 or 1 would hide a fault that the logits show.
_MOST_IN_PROBABILITY, _MOST_IN_LOGIT = 1e-3, 0.05
# A logit that moves by 0.4 moves a probability by up to 0.1.
_INT8_DECISIONS, _INT8_PROBABILITY, _INT8_LOGIT = 0.01, 0.1, 0.4
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**26
_CHECKED_SEGMENTS, _INT8_SEGMENTS, _BATCH = 16, 256, 16
_MOST_TRIAL_SAMPLES = 2**23


@dataclass(frozen=True)
class Changes:
    """From the run to a file: each segment's largest in a probability, the largest logit's, and the decisions'."""

    probabilities: np.ndarray
    logit: float
    decisions: int


def checked_file(
    run: RunFolder, read: Reader, objective: Objective, backbone: str | None, int8: bool
) -> tuple[bytes, str, str, Changes]:
    """The content, its precision, the audio that it was tried on in words, and the changes on that audio."""
    model = Model(run.path, None, backbone, Hardware(accelerator="cpu", precision="fp32"))
    _require_exportable(model)
    about, network = _metadata(model), model.network.eval()
    count = min(_INT8_SEGMENTS if int8 else _CHECKED_SEGMENTS, max(4, _MOST_TRIAL_SAMPLES // about["samples"]))
    segments, audio = trial_segments(run, read, model.settings, count)
    with torch.no_grad():
        logits = torch.cat([network(network.prepare(batch)) for batch in torch.from_numpy(segments).split(_BATCH)])
    expected = objective.probabilities(logits).numpy()

    def tried(graph: onnx.ModelProto, precision: str, rows: slice = slice(None)) -> tuple[bytes, Changes]:
        content = _content(graph, about | {"precision": precision})
        found, found_logits = _scores(content, segments[rows])
        ours, theirs = (_decisions(each, about["thresholds"]) for each in (found, expected[rows]))
        in_logit = float(np.abs(found_logits - logits[rows].numpy()).max())
        return content, Changes(
            np.abs(found - expected[rows]).max(axis=1), in_logit, int((ours != theirs).any(axis=1).sum())
        )

    try:
        graph = traced(network, objective, about["samples"])
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{run.path} has a step that ONNX cannot express: {cause}") from error
    # With int8 too, so that a fault cannot pass for rounding.
    content, changes = tried(graph, "fp32", slice(None, None, -(-len(segments) // _CHECKED_SEGMENTS)))
    if not (changes.probabilities.max() <= _MOST_IN_PROBABILITY and changes.logit <= _MOST_IN_LOGIT):
        raise InputError(
            f"the exported model differs from {run.path} by {changes.probabilities.max():.2g} in a probability and "
            f"{changes.logit:.2g} in a logit, where {_MOST_IN_PROBABILITY:g} and {_MOST_IN_LOGIT:g} are allowed."
        )
    if not int8:
        return content, "fp32", audio, changes
    with TemporaryDirectory() as scratch:
        for precision, rounded in in_int8(graph, Path(scratch, "model.onnx")):
            content, changes = tried(rounded, precision)
            if not (excess := _too_much_for_int8(changes, audio == SYNTHETIC)):
                return content, precision, audio, changes
            logger.info("As %s, the model changes %s.", precision, excess)
    raise InputError(f"even with only its weights in 8 bits, {run.path} changes {excess}. Leave `int8` out.")


def _require_exportable(model: Model) -> None:
    for source, _ in audiofeat.backbone_names(str(model.settings.backbone)):
        if (path := audiofeat.backbone_path(source)).suffix.lower() == ".onnx":
            raise InputError(
                f"{model.folder.path} cannot be exported: its backbone, {path.name}, is an ONNX file of its own."
            )
    if (size := sum(weight.nbytes for weight in model.network.parameters())) > _MOST_BYTES:
        raise InputError(
            f"{model.folder.path} has {size / 1e9:.1f} GB of weights, and one ONNX file holds 2. Use fewer blocks."
        )


def _too_much_for_int8(changes: Changes, is_synthetic: bool) -> str:
    """Sweeps are far from any decision, so on them it is the logits that show what rounding would do to real audio."""
    if changes.decisions > _INT8_DECISIONS * len(changes.probabilities):
        return f"{changes.decisions} of {len(changes.probabilities)} decisions, where {_INT8_DECISIONS:.0%} may change"
    if not (largest := changes.probabilities.max()) <= _INT8_PROBABILITY:
        return f"a probability by {largest:.2g}, where {_INT8_PROBABILITY:g} is allowed"
    if is_synthetic and changes.logit > _INT8_LOGIT:
        return f"a logit by {changes.logit:.2g}, where {_INT8_LOGIT:g} is allowed without the run's own audio"
    return ""


def _metadata(model: Model) -> dict[str, Any]:
    shape = feature_settings(model.settings)
    return {
        "format_version": FORMAT_VERSION,
        "task": model.settings.task,
        "classes": model.classes,
        "sample_rate": shape.sample_rate,
        "source_rate": shape.source_rate,
        "samples": shape.segment_samples,
        "window_seconds": shape.segment_samples / shape.sample_rate,
        "channel": shape.channel,
        "fill": shape.fill,
    } | _DECODING[model.settings.task](model, shape)


def _segment_by_segment(model: Model, shape: audiofeat.FeatureSettings) -> dict[str, Any]:
    return {"hop_seconds": shape.segment_samples / shape.sample_rate, "thresholds": None, "events": None}


def _by_peaks(model: Model, shape: audiofeat.FeatureSettings) -> dict[str, Any]:
    decisions = Decisions.load(model.folder.path / DECISIONS)
    return {
        "hop_seconds": shape.hop_samples / shape.sample_rate,
        "thresholds": [decisions.thresholds[name] for name in model.classes],
        "events": [asdict(decisions.shapes[name]) for name in model.classes],
    }


_DECODING = {"classify": _segment_by_segment, "detect": _by_peaks}


def _content(graph: onnx.ModelProto, metadata: dict[str, Any]) -> bytes:
    graph.producer_name, graph.producer_version = "sonar-cls", version("sonar-cls")
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    return graph.SerializeToString()


def _scores(content: bytes, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and logits. The first batch is of one segment, since a traced graph can go wrong there alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    batches = np.split(segments, range(1, len(segments), _BATCH))
    probabilities, logits = zip(*(session.run(None, {INPUT: batch}) for batch in batches), strict=True)
    return np.concatenate(probabilities), np.concatenate(logits)


def _decisions(probabilities: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
    return probabilities.argmax(axis=1, keepdims=True) if thresholds is None else probabilities >= thresholds
