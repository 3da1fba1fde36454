"""`method auto` alone, on each of ESC-10's five folds: accuracy, calibration, cost and changes of gain."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import sonar_cls
import soundfile
from esc10_manifest import write_manifest
from sonar_cls.results.class_scores import report
from sonar_cls.results.predictions import Predictions

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help='holds "001 - Dog bark/<fold>-<source>-<take>.ogg" and so on')
parser.add_argument("--lora", action="store_true", help="also time 12 epochs of LoRA on DINOv2-small")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    work, folds, unchanged = Path(scratch), [], {-20: 0, 20: 0}
    os.environ["AUDIOFEAT_CACHE"] = str(work / "store")
    for fold in (5, 1, 2, 3, 4):
        data, run = write_manifest(arguments.folder, work / f"{fold}.csv", fold), work / f"run-{fold}"
        began = time.process_time()
        metrics = sonar_cls.train(data, run, sonar_cls.TrainSettings(method="auto"))
        cost = f"{time.process_time() - began:.0f} CPU seconds"
        print(f"fold {fold}: {metrics['test']['accuracy']:.1%} in {cost}, {metrics['auto']['chosen']}", flush=True)
        folds.append(tested := Predictions.load(run / "test_predictions.npz"))
        classifier = sonar_cls.Classifier(run)
        for name, probabilities in zip(tested.names, tested.probabilities, strict=True):
            samples, rate = soundfile.read(arguments.folder / name)
            for decibels in unchanged:
                soundfile.write(work / "gained.wav", samples * 10 ** (decibels / 20), rate, "FLOAT")
                verdict = classifier.predict(work / "gained.wav").verdict
                unchanged[decibels] += verdict == classifier.classes[np.argmax(probabilities)]
    scores = report(Predictions.pooled(folds))
    low, high = scores["intervals"]["accuracy"]
    print(f"accuracy {scores['accuracy']:.2%} ({low:.1%} to {high:.1%})")
    print(f"calibration error {scores['calibration_error']:.1%}")
    print(
        ", ".join(
            f"at {decibels:+} dB {count} of {scores['items']} unchanged" for decibels, count in unchanged.items()
        ),
        flush=True,
    )
    if arguments.lora:
        settings = sonar_cls.TrainSettings(method="lora", backbone="facebook/dinov2-small", patch_stride=14, epochs=12)
        began = time.process_time()
        accuracy = sonar_cls.train(work / "5.csv", work / "lora", settings)["test"]["accuracy"]
        print(f"LoRA on fold 5: {accuracy:.1%} in {time.process_time() - began:.0f} CPU seconds")
