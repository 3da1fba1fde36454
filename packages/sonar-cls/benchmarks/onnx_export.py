"""Exported runs beside torch: size, agreement and CPU time, on one thread.

With --python the files are also run by another interpreter, which must have numpy and onnxruntime and no torch.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import sonar_cls
import torch
from sonar_cls.exporting.trial_audio import trial_segments
from sonar_cls.models.model import Model
from sonar_cls.workflows.tasks import TASKS

ELSEWHERE = """
import importlib.util, sys, numpy as np, onnxruntime
assert importlib.util.find_spec("torch") is None, "this interpreter has torch"
given = np.load(sys.argv[2])
found = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"waveforms": given["segments"]})[0]
print(f"{np.abs(found - given['expected']).max():.1e}")
"""


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda segments: session.run(None, {"waveforms": segments})


def measure(run, folder, int8, python):
    model = Model(run, None, None, sonar_cls.Hardware(accelerator="cpu", precision="fp32"))
    task, network = TASKS[model.settings.task], model.network.eval()
    segments, _ = trial_segments(model.folder, task.read, model.settings, 32)
    print(f"{run}: {model.settings.method} on {model.settings.backbone}, {segments.shape[1]:,} samples", flush=True)
    engines = {"torch": torch.no_grad()(lambda segments: network(network.prepare(torch.from_numpy(segments))))}
    expected = task.objective.probabilities(engines["torch"](segments)).numpy()
    np.savez(folder / "given.npz", segments=segments, expected=expected)
    for name in ["fp32", "int8"][: 1 + int8]:
        result = sonar_cls.export(run, folder / f"{Path(run).name}-{name}.onnx", int8=name == "int8", overwrite=True)
        print(
            f"  {result.precision}: {result.megabytes:.1f} MB; on {result.segments} segments of {result.audio}, "
            f"changes of {result.mean_change:.1e} (mean) and {result.largest_change:.1e}, "
            f"in {result.changed_decisions} decisions"
        )
        engines[name] = session_of(result.path)
        if python and name == "fp32":
            command = [python, "-I", "-c", ELSEWHERE, result.path, folder / "given.npz"]
            print("  with no torch, the largest change is", subprocess.check_output(command, text=True).strip())
    seconds = {name: [] for name in engines}
    for _ in range(3):
        for name, engine in engines.items():
            began = time.process_time()
            engine(segments)
            seconds[name].append((time.process_time() - began) / len(segments))
    print(
        "  CPU ms a segment:", ", ".join(f"{name} {1e3 * min(each):.2f}" for name, each in seconds.items()), flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--int8", action="store_true", help="export in 8 bits too")
    parser.add_argument("--python", help="an interpreter with no torch")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for each in arguments.runs:
            measure(each, arguments.keep or Path(scratch), arguments.int8, arguments.python)
