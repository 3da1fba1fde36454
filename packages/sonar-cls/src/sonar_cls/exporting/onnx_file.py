"""A run as the content of an ONNX file, which is given only if it scores as the run does."""

import json
import logging
from dataclasses import dataclass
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

from sonar_cls.exporting.graph import in_int8, traced
from sonar_cls.exporting.subjects import Run, subject_of
from sonar_cls.exporting.trial_audio import SYNTHETIC, Reader, trial_segments
from sonar_cls.models.model import Model

logger = logging.getLogger(__name__)

# Probabilities near 0 or 1 would hide a fault that the logits show.
_MOST_IN_PROBABILITY, _MOST_IN_LOGIT = 1e-3, 0.05
# Tokens are whole numbers, and one that lies halfway can round either way.
_MOST_AFTER_TOKENS = 0.01
# A logit that moves by 0.4 moves a probability by up to 0.1.
_INT8_DECISIONS, _INT8_PROBABILITY, _INT8_LOGIT = 0.01, 0.1, 0.4
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**26
_CHECKED_SEGMENTS, _INT8_SEGMENTS = 16, 256
_MOST_TRIAL_SAMPLES = 2**23


@dataclass(frozen=True)
class Changes:
    """From the run to a file: each segment's largest in a probability, the largest logit's, and the decisions'."""

    probabilities: np.ndarray
    logit: float
    decisions: int


def checked_file(model: Model, read: Reader, int8: bool) -> tuple[bytes, str, str, Changes]:
    """The content, its precision, the audio that it was tried on in words, and the changes on that audio."""
    _require_exportable(model)
    model.warn_if_it_cannot_refuse()
    subject, run = subject_of(model), model.folder
    about, most = subject.about, (_INT8_SEGMENTS if int8 else _CHECKED_SEGMENTS) // subject.moments
    count = max(4, min(most, _MOST_TRIAL_SAMPLES // about["samples"]))
    segments, audio = trial_segments(run, read, model.settings, subject.shape, count)
    logits = subject.logits(subject.run, segments)
    likeliest = np.argsort(-logits.max(axis=2), axis=1)[:, : subject.moments, None]

    def tried(graph: onnx.ModelProto, precision: str, rows: slice = slice(None)) -> tuple[bytes, Changes]:
        content = _content(graph, about | {"precision": precision})
        both = subject.logits(_session(content, subject.names[0]), segments[rows]), logits[rows]
        ours, theirs = (np.concatenate(np.take_along_axis(each, likeliest[rows], 1)) for each in both)
        (found, decided), (expected, meant) = (_decisions(each, about["thresholds"]) for each in (ours, theirs))
        in_logit, changed = float(np.abs(ours - theirs).max()), int((decided != meant).any(axis=1).sum())
        return content, Changes(np.abs(found - expected).max(axis=1), in_logit, changed)

    try:
        graph = traced(subject)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{run.path} has a step that ONNX cannot express: {cause}") from error
    # With int8 too, so that a fault cannot pass for rounding.
    content, changes = tried(graph, "fp32", slice(None, None, -(-len(segments) // _CHECKED_SEGMENTS)))
    allowed = _MOST_IN_PROBABILITY if subject.is_batched else _MOST_AFTER_TOKENS
    if not (changes.probabilities.max() <= allowed and changes.logit <= _MOST_IN_LOGIT):
        raise InputError(
            f"the exported model differs from {run.path} by {changes.probabilities.max():.2g} in a probability and "
            f"{changes.logit:.2g} in a logit, where {allowed:g} and {_MOST_IN_LOGIT:g} are allowed."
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


def _content(graph: onnx.ModelProto, metadata: dict[str, Any]) -> bytes:
    graph.producer_name, graph.producer_version = "sonar-cls", version("sonar-cls")
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    return graph.SerializeToString()


def _session(content: bytes, name: str) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return lambda samples: session.run(None, {name: samples})


def _decisions(logits: np.ndarray, thresholds: list[float] | None) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and a classifier's answer or the side of a detector's thresholds."""
    if thresholds is None:
        logits, is_unknown = logits[:, :-1], logits[:, -1:] > 1
        answers = np.where(is_unknown, -1, logits.argmax(axis=1, keepdims=True))
        return torch.from_numpy(logits).softmax(dim=1).numpy(), answers
    return (probabilities := torch.from_numpy(logits).sigmoid().numpy()), probabilities >= thresholds
