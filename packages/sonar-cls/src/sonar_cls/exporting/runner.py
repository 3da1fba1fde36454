"""Find events in recordings with an exported detector, and write them as `sonar-cls detect` does.

It needs numpy, onnxruntime, soundfile and soxr.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
import onnxruntime
from petl_methods import InputError
from petl_methods.experiment.files import write_table

from sonar_cls.data.named_files import find_files
from sonar_cls.data.recorders import place
from sonar_cls.models.centres.blocks import Layout, blocks_of
from sonar_cls.models.centres.decoder import Rule, decoded, peaks_of
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import thresholds_of
from sonar_cls.models.peaks import EventShape
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard, Peaks
from sonar_cls.results.findings import Findings
from sonar_cls.results.survey import EVENT_COLUMNS, Survey

INPUT, OUTPUTS = "block", ["terms", "spectra"]
FORMAT_VERSION = 2


class ExportedDetector:
    def __init__(self, path: Path) -> None:
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
            about: dict[str, Any] = {
                key: json.loads(value) for key, value in self._session.get_modelmeta().custom_metadata_map.items()
            }
        except Exception as error:  # onnxruntime's errors share no base class.
            raise InputError(f"{path} cannot be loaded: {str(error).splitlines()[0]}") from error
        if about.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{path} is not a detector of this runner's version. Export the run again.")
        self._layout, self._rules = Layout(**about["layout"]), [Rule(**each) for each in about["rules"]]
        rate, classes = about["sample_rate"], about["classes"]
        self.shape = audiofeat.FeatureSettings(
            "kaldi", rate, about["samples"] / rate, channel=about["channel"], source_rate=about["source_rate"]
        )
        shapes = {label: EventShape(**each) for label, each in zip(classes, about["events"], strict=True)}
        thresholds = dict(zip(classes, about["thresholds"], strict=True))
        self.decisions = Decisions(about["window_seconds"], about["hop_seconds"], shapes, thresholds)

    def scores(self, sound: Sound) -> Peaks:
        step, rate = self._layout.step, self.shape.sample_rate
        found = decoded(self._rows(sound), self._rules, step, rate)
        return peaks_of(found, Heard.after(sound), self._rules, step / rate)

    def _rows(self, sound: Sound) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in blocks_of(sound, self._layout):
            first = block.new.start * self._layout.kept
            terms, spectra = (
                each[first : first + len(block.is_live)] for each in self._session.run(OUTPUTS, {INPUT: block.samples})
            )
            yield terms, spectra.astype(np.uint8) * block.is_live[:, None]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+", help="audio files, or folders of them")
    parser.add_argument("--out", type=Path, required=True, help="the CSV of events, which must not exist")
    parser.add_argument("--threshold", type=float, help="the lowest score to report; by default each class's own")
    parser.add_argument(
        "--model", type=Path, default=Path(sys.argv[0]).with_suffix(".onnx"), help="by default beside this"
    )
    options = parser.parse_args(arguments)
    try:
        failures = _survey(options.model, options.recordings, options.out, options.threshold)
    except (InputError, audiofeat.AudioError, OSError) as error:
        sys.exit(f"error: {error}")
    sys.exit(1 if failures else 0)


def _survey(model: Path, paths: Sequence[Path], out: Path, threshold: float | None) -> int:
    """How many recordings could not be read."""
    if out.exists():
        raise InputError(f"{out} exists. Choose another `out`.")
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out.parent} cannot be written to. Choose another `out`.")
    detector = ExportedDetector(model)
    thresholds = thresholds_of(detector.decisions, threshold, None)
    origins = place(list(find_files(paths)), None, None)
    recordings = [Findings(file, origin.clock, origin.recorder) for file, origin in origins.items()]
    for each in recordings:
        try:
            scores = detector.scores(Sound.of(each.path, detector.shape))
            each.decode(scores, detector.decisions, thresholds, detector.shape.frequency_range[1])
        except audiofeat.AudioError as error:
            each.error = str(error)
        for note in [each.error] if each.error else (f"{each.path}: {note}" for note in each.notes):
            sys.stderr.write(f"warning: {note}\n")
    survey = Survey(recordings, detector.decisions, thresholds)
    write_table(out, EVENT_COLUMNS, survey)
    sys.stdout.write(f"Events written to {out}: {len(survey):,}.\n")
    return len(survey.failures)
