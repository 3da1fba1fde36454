"""Peak memory of `sonar-cls predict` on a 12-minute and a 2-hour recording of noise (Linux).

The backbone is tiny, so that the model hides as little as possible of any growth with length.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

RATE = 32000
PREPARE = """
import sys
from audiofeat.testing import write_tiny_backbone
from sonar_cls import TrainSettings, train
from sonar_cls.data.corpora.synthetic import simulate_vessels

folder = sys.argv[1]
backbone = str(write_tiny_backbone(f"{folder}/backbone"))
settings = TrainSettings(method="hpt-gated", backbone=backbone, front_end="paper", epochs=1)
train(simulate_vessels(f"{folder}/data"), f"{folder}/run", settings)
"""


def peak_megabytes(*arguments):
    """Of a child process. This one imports no torch, since a child's peak starts from its parent's size."""
    process = subprocess.Popen([sys.executable, "-c", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return usage.ru_maxrss / 1024


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    os.environ["AUDIOFEAT_CACHE"] = str(folder / "cache")
    peak_megabytes(PREPARE, folder)
    minute, peaks = np.random.default_rng(0).integers(-3000, 3000, 60 * RATE, np.int16), []
    for minutes in (12, 120):
        with soundfile.SoundFile(audio := folder / f"{minutes}.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        command = ["predict", folder / "run", audio, "--out", audio.with_suffix(".csv"), "--raven", "--spectrogram"]
        peaks.append(peak_megabytes("from sonar_cls.cli import main; main()", *command))
        print(f"{minutes:>4} minutes: {peaks[-1]:.0f} MB ({peaks[-1] / peaks[0] - 1:+.1%})")
