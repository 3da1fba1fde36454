"""Any frozen ONNX model from samples to embeddings, such as Perch 2."""

import functools
import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from audiofeat.backbones.backbone import Backbone
from audiofeat.backbones.names import backbone_path
from audiofeat.errors import AudioError, WeightsError, first_line
from audiofeat.front_ends.waveform import WaveformFrontEnd
from audiofeat.settings import check_sample_rate

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_USUAL_OUTPUTS = ("embedding", "embeddings", "last_hidden_state")
# By the input's name and length and the output's name and width. This one is Perch 2.
_KNOWN_RATES = {("inputs", 160000, "embedding", 1536): 32000}
_TRIAL_SECONDS = 3
# For a rough cost, each weight is taken to be used as often as in a speech model.
_TOKENS_PER_SECOND = 50


class OnnxBackbone(Backbone):
    """Its one "block" is the model's output: a token for each step in time, or one for a whole window.

    A model of fixed length hears a shorter window over and over, and a longer one in evenly spread pieces.
    """

    is_tunable = False

    def __init__(self, source: str) -> None:
        super().__init__(WaveformFrontEnd(standardises=False), 0, (1, math.inf), {})
        self.layers, self.final_norm = nn.ModuleList([nn.Identity()]), nn.Identity()
        name = backbone_path(source)
        self._path = name.absolute()
        try:
            self._fit(_stated(source))
        except ModuleNotFoundError as error:
            raise WeightsError(f'"{name}" needs {error.name}. Install petl-audiofeat[onnx].') from error
        except Exception as error:  # onnxruntime's errors share no base class
            raise WeightsError(f'cannot load the backbone "{name}": {first_line(error)}.') from error

    def _fit(self, stated: dict[str, str]) -> None:
        if not self._path.is_file():
            raise AudioError("there is no such file")
        self._version = self._path.stat().st_mtime_ns
        session = _session(self._path, self._version, torch.get_num_threads(), None)
        self._fit_input(session.get_inputs(), stated.get("samples"))
        self._output, width = _chosen_output(session.get_outputs(), stated.get("output"))
        metadata = session.get_modelmeta().custom_metadata_map
        known = _KNOWN_RATES.get((self._input, self._length or 0, self._output, width))
        if not (rate := stated.get("rate") or metadata.get("sample_rate") or metadata.get("sampling_rate") or known):
            raise AudioError(f"it does not say its sample rate. State it in Hz, as in {self._path.name}:rate=32000")
        self.sample_rate = round(float(rate))
        check_sample_rate(self.sample_rate, "its rate")
        noise = np.random.default_rng(0).normal(0, 0.1, (2, self._length or _TRIAL_SECONDS * self.sample_rate))
        self.width = self._embed(torch.from_numpy(noise)).shape[2]
        files = _files_of(self._path)
        self._weights = sum(file.stat().st_size for file in files) / 4
        self._facts |= {"onnx": [*map(_digest, files), self._output, self.sample_rate, self._length]}
        # Whatever recognises a model by its frozen weights, as a saved tuning does, then notices another file.
        self.digest = nn.Parameter(torch.tensor([*bytes.fromhex(self.identity[-16:])]) / 256, requires_grad=False)

    def _fit_input(self, inputs: list[Any], samples: str | None) -> None:
        shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape] if inputs else []
        # Beside the batch and the samples there may be an axis for the one channel.
        lengths = [size for size in shape[1:] if size != 1] if len(shape) > 1 else shape
        if len(inputs) != 1 or len(lengths) != 1 or inputs[0].type not in _TYPES:
            takes = " and ".join(f"{each.name}, a {each.type} of shape {each.shape}" for each in inputs)
            raise AudioError(f"it takes {takes}, and a backbone takes only samples, as floats (batch, samples)")
        self._input, self._type = inputs[0].name, _TYPES[inputs[0].type]
        self._length = lengths[0] or (int(samples) if samples else None)
        self._batch = shape[0] if len(shape) > 1 else 1
        self._axes = [1 if size == 1 else -1 for size in shape[1:]]

    def _token_bands(self, samples: int) -> int:
        return 1

    def operations(self, samples: int) -> float:
        heard = math.ceil(samples / self._length) * self._length if self._length else samples
        return 2 * self._weights * _TOKENS_PER_SECOND * heard / self.sample_rate

    def _grid(self, samples: int) -> tuple[int, int]:
        return 1, -1

    def _tokens(self, features: Tensor) -> Tensor:
        batch, samples = features.shape
        length = self._length or samples
        if samples < length:
            pieces = features.repeat(1, -(-length // samples))[:, :length]
        else:
            starts = np.linspace(0, samples - length, -(-samples // length)).astype(int)
            pieces = torch.stack([features[:, start : start + length] for start in starts], dim=1).flatten(0, 1)
        try:
            tokens = self._embed(pieces).reshape(batch, -1, self.width)
        except AudioError as error:
            raise WeightsError(f'cannot use the backbone "{self._path}": {error}.') from error
        return tokens[:, : math.ceil(tokens.shape[1] * samples / length)]

    def _embed(self, pieces: Tensor) -> Tensor:
        """(count, samples) -> (count, tokens, width)."""
        session = _session(self._path, self._version, torch.get_num_threads(), pieces.device.index)
        count, samples = pieces.shape
        size, outputs = self._batch or count, []
        for batch in F.pad(pieces.detach().float().cpu(), (0, 0, 0, -count % size)).split(size):
            values = batch.numpy().astype(self._type).reshape([size, *self._axes] if self._axes else -1)
            try:
                [output] = session.run([self._output], {self._input: values})
            except Exception as error:
                raise AudioError(
                    f"it fails on {samples:,} samples ({first_line(error)}). "
                    f"If it needs one length, state it, as in {self._path.name}:samples=160000"
                ) from error
            output = output if self._axes else output[None]
            if output.ndim not in (2, 3) or len(output) != size or output.dtype.kind != "f" or not output.size:
                raise AudioError(
                    f"its output {self._output} is {output.dtype} of shape {output.shape} for a batch of {size}, "
                    "and an embedding is floats (batch, width) or (batch, time, width)"
                )
            outputs.append(torch.from_numpy(output).float().reshape(size, -1, output.shape[-1]))
        if not (tokens := torch.cat(outputs)[:count]).isfinite().all():
            raise AudioError(f"its output {self._output} holds NaN or infinite values")
        return tokens.to(pieces.device)


def _stated(source: str) -> dict[str, str]:
    options = source[source.lower().rindex(".onnx") :].partition(":")[2]
    stated = {
        key.strip(): value.strip() for key, _, value in (each.partition("=") for each in options.split(",")) if key
    }
    for key, value in stated.items():
        if not (value if key == "output" else key in ("rate", "samples") and value.isdecimal() and int(value)):
            raise AudioError(f"after its name come only rate=HZ, output=NAME and samples=COUNT, not {key}={value}")
    return stated


def _chosen_output(outputs: list[Any], stated: str | None) -> tuple[str, Any]:
    """Its name and its declared width."""
    # TensorFlow's names end in ":0", which here would count blocks.
    named = {each.name.replace(":", "_"): each for each in outputs}
    fitting = [name for name in ([stated] if stated else named if len(named) == 1 else _USUAL_OUTPUTS) if name in named]
    if len(fitting) != 1:
        raise AudioError(f"its outputs are {', '.join(named)}. State the embedding after its name, as :output=NAME")
    return named[fitting[0]].name, (named[fitting[0]].shape or [0])[-1]


@functools.lru_cache(4)
def _session(path: Path, version: int, threads: int, gpu: int | None) -> Any:
    """Kept apart from the backbone, which can then be pickled and copied, and follows torch's threads and device."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    has_gpu = gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    first = [("CUDAExecutionProvider", {"device_id": gpu, "use_tf32": 0})] if has_gpu else []
    return onnxruntime.InferenceSession(path, options, [*first, "CPUExecutionProvider"])


def _files_of(path: Path) -> list[Path]:
    """The model, and the files beside it in which it keeps weights."""
    import onnx

    def locations(message: Any) -> Iterator[str]:
        if isinstance(message, onnx.TensorProto):
            yield from (entry.value for entry in message.external_data if entry.key == "location")
            return
        for field, value in message.ListFields():
            if field.message_type:
                for each in [value] if hasattr(value, "ListFields") else value:
                    yield from locations(each)

    return [path, *(path.parent / name for name in sorted(set(locations(onnx.load(path, load_external_data=False)))))]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
