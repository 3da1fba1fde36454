"""From a run to one ONNX file, checked against it."""
