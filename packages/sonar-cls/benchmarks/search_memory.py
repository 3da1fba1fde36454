"""Peak memory of a search against the hours searched, on synthetic calls. By default no backbone runs."""

import argparse
import os
import resource
import shutil
import tempfile
import time
from pathlib import Path

import sonar_cls
from sonar_cls.data.annotations.synthetic_calls import simulate_calls

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, nargs="+", default=[6, 24, 72], help="in rising order")
    parser.add_argument("--backbone", default="none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AUDIOFEAT_CACHE"] = f"{scratch}/cache"
        first = simulate_calls(Path(scratch, "first"), days=1, seconds=3600)
        (survey := Path(scratch, "survey")).mkdir()
        for hours in arguments.hours:
            for hour in range(len(list(survey.iterdir())), hours):
                shutil.copy(next(first.glob("*.wav")), copy := survey / f"{hour}.wav")
                with copy.open("r+b") as file:  # Or it would count as the examples' own recording.
                    file.seek(100)
                    file.write(b"\x01\x02\x03\x04")
            began = time.process_time()
            sonar_cls.search(survey, first, top=100, backbone=arguments.backbone)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{hours} h: peak {peak:.0f} MB, {time.process_time() - began:.0f} CPU seconds", flush=True)
