"""`detect` against a ResNet-18, and against a head over tokens that are kept, in CPU time on one thread.

Then the command's start-up, and its peak memory on one file of 1 hour and one of 10 (Linux).
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import audiofeat
import soundfile

# The spectrogram of a window, in bands and frames, with which opensoundscape was tried on the right whales.
PICTURE = (93, 70)
WINDOW, HOP = 1.6, 0.4  # In seconds.


def command(*arguments):
    """CPU seconds and peak MB. Run before torch is imported, since a child's peak starts from its parent's size."""
    program = [sys.executable, "-c", "from sonar_cls.cli import main; main()", "detect", *map(str, arguments)]
    process = subprocess.Popen(program, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def whole_commands(run, files):
    samples, rate = soundfile.read(files[0], dtype="int16")
    with tempfile.TemporaryDirectory() as name:
        for title, seconds in (("start-up (5 s of audio)", 5), ("1 hour", 3600), ("10 hours", 36000)):
            audio = Path(name, f"{seconds}_20240501_000000.wav")
            with soundfile.SoundFile(audio, "w", rate, samples[0].size) as file:
                for start in range(0, seconds * rate, len(samples)):
                    file.write(samples[: seconds * rate - start])
            arguments = (run, audio, "--out", audio.with_suffix(".csv"), "--raven")
            print("{}: {:.1f} s, {:.0f} MB".format(title, *command(*arguments)), flush=True)
        print("10 hours, another threshold: {:.1f} s, {:.0f} MB".format(*command(*arguments, "--threshold", 0.5)))


def side_by_side(run, files):
    import sonar_cls
    import torch
    from transformers import ResNetConfig, ResNetModel

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    detector = sonar_cls.Detector(run, hardware=sonar_cls.Hardware(accelerator="cpu"))
    rate = detector.settings.sample_rate
    length, hop = (round(rate * each) for each in (WINDOW, HOP))
    config = ResNetConfig(num_channels=1, layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    resnet = ResNetModel(config).eval().to(memory_format=torch.channels_last)

    def run_resnet(path):
        size = 2 * (PICTURE[0] - 1)
        for windows in torch.from_numpy(audiofeat.read_audio(path, rate)).unfold(0, length, hop).split(64):
            spectra = torch.stft(
                windows, size, length // PICTURE[1], window=torch.hann_window(size), return_complex=True
            )
            resnet(spectra[:, None, :, : PICTURE[1]].abs().log1p().contiguous(memory_format=torch.channels_last))

    jobs, spent = {"detect": detector.detect, "ResNet-18": run_resnet}, Counter()
    detector.detect(files[0])  # What a first call costs belongs to start-up.
    for path in files:
        for name, job in jobs.items():
            began = time.process_time()
            job(path)
            spent[name] += time.process_time() - began
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copy(path, folder) for path in files]
        sonar_cls.detect(run, copies, Path(folder, "events.csv"))
        shutil.rmtree(Path(folder, "window_scores"))
        began = time.process_time()
        sonar_cls.detect(run, copies)
        spent["a head over kept tokens"] = time.process_time() - began
    seconds = sum(audiofeat.probe(path).seconds for path in files)
    print(f"{detector.settings.backbone} at {rate} Hz, level {detector.settings.level}")
    for name, each in spent.items():
        print(f"{name}: {each / len(files):.3f} s a file, {seconds / each:,.0f} times real time")
    print(f"detect is {spent['ResNet-18'] / spent['detect']:.1f} times as fast as the ResNet-18")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a detection run")
parser.add_argument("files", nargs="+", help="recordings")
parser.add_argument("--only", choices=["commands", "speed"])
options = parser.parse_args()
if options.only != "speed":
    whole_commands(options.run, options.files)
if options.only != "commands":
    side_by_side(options.run, options.files)
