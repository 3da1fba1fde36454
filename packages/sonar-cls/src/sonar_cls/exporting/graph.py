"""A network as an ONNX graph of waveforms."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import petl_methods as petl
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from petl_methods import InputError

from sonar_cls.exporting.subjects import Subject

OPSET = 20
# A tuning's narrow matrices would save nothing.
_NARROWEST_QUANTISED = 32
_EXACT = r"\b(head|narrowing|unknown)\."


def traced(subject: Subject) -> onnx.ModelProto:
    """A tuning that can be merged into its network is, for good."""
    with suppress(petl.TuningError), _quietly():
        petl.merge(subject.network)
    with torch.no_grad(), _quietly():
        program = torch.onnx.export(
            subject.module.eval(),
            (torch.zeros(*[2] * subject.is_batched, subject.shape.segment_samples),),
            input_names=subject.names[:1],
            output_names=subject.names[1:],
            dynamic_shapes=({0: "batch"},) if subject.is_batched else None,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # However large a table of positions is, only the rows in use are kept.
        onnxscript.optimizer.optimize_ir(program.model, should_fold=lambda node: node.op_type == "Slice" or None)
    # These notes hold stack traces, with the paths of whoever exports.
    graph = program.model.graph
    noted: list[Any] = [graph, *graph.all_nodes(), *graph.initializers.values(), *graph.inputs, *graph.outputs]
    for each in noted:
        each.metadata_props.clear()
    return program.model_proto


def in_int8(model: onnx.ModelProto, scratch: Path) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Each way to round it, by its name, from the fastest to the most exact.

    Only the blocks' matrices are rounded. The front end spans 80 dB, and the head magnifies small differences.
    """
    matrices = {
        weight.name
        for weight in model.graph.initializer
        if len(weight.dims) == 2 and min(weight.dims) >= _NARROWEST_QUANTISED and not re.search(_EXACT, weight.name)
    }
    products = {
        node.name: node.input[1] for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in matrices
    }
    if not products:
        raise InputError("this run has no backbone to round, so `int8` would change nothing. Leave it out.")
    # The quantiser transposes some weights, and then finds the recorded shapes wrong.
    del model.graph.value_info[:]
    with _quietly():
        # With the full range, processors without VNNI overflow, and would not score as was reported.
        quantize_dynamic(
            deepcopy(model), scratch, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=[*products]
        )
    yield "int8", onnx.load(scratch)
    yield "int8 weights", _stored_in_int8(model, set(products.values()))


def _stored_in_int8(model: onnx.ModelProto, matrices: set[str]) -> onnx.ModelProto:
    """As small, but computed in float32. By Cast and Mul, which no runtime fuses into a product of integers."""
    for weight in [each for each in model.graph.initializer if each.name in matrices]:
        name, values = weight.name, numpy_helper.to_array(weight)
        steps = np.maximum(np.abs(values).max(axis=0) / 127, np.finfo(values.dtype).tiny)
        weight.CopyFrom(numpy_helper.from_array(np.round(values / steps).astype(np.int8), f"{name}.int8"))
        model.graph.initializer.append(numpy_helper.from_array(steps, f"{name}.steps"))
        model.graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.steps"], [name]))
        model.graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT))
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser advise on things that a user of a run cannot change."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
