"""Exported runs beside torch: size, agreement and CPU time, on one thread.

With --python the files are also run by another interpreter, which must have numpy and onnxruntime and no torch.
"""

import argparse
import tempfile
import time
from pathlib import Path

import onnxruntime
import sonar_cls
import torch
from sonar_cls.exporting.subjects import subject_of
from sonar_cls.exporting.trial_audio import trial_segments
from sonar_cls.models.centres.model import model_of
from sonar_cls.workflows.tasks import TASKS


def session_of(path, name):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda samples: session.run(None, {name: samples})


def measure(run, folder, int8):
    model = model_of(run, None, None, sonar_cls.Hardware(accelerator="cpu", precision="fp32"))
    subject = subject_of(model)
    segments, _ = trial_segments(model.folder, TASKS[model.settings.task].read, model.settings, subject.shape, 32)
    print(f"{run}: {model.settings.method} on {model.settings.backbone}, {segments.shape[1]:,} samples", flush=True)
    engines = {"torch": subject.run}
    for name in ["fp32", "int8"][: 1 + int8]:
        result = sonar_cls.export(run, folder / f"{Path(run).name}-{name}.onnx", int8=name == "int8", overwrite=True)
        print(
            f"  {result.precision}: {result.megabytes:.1f} MB; on {result.segments} segments of {result.audio}, "
            f"changes of {result.mean_change:.1e} (mean) and {result.largest_change:.1e}, "
            f"in {result.changed_decisions} decisions"
        )
        engines[name] = session_of(result.path, subject.names[0])
    seconds = {name: [] for name in engines}
    for _ in range(3):
        for name, engine in engines.items():
            began = time.process_time()
            subject.logits(engine, segments)
            seconds[name].append((time.process_time() - began) / len(segments))
    print(
        "  CPU ms a segment:", ", ".join(f"{name} {1e3 * min(each):.2f}" for name, each in seconds.items()), flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--int8", action="store_true", help="export in 8 bits too")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for each in arguments.runs:
            measure(each, arguments.keep or Path(scratch), arguments.int8)
