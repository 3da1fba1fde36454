"""The time and memory that `sonar-cls count` takes on a synthetic survey of a million detections."""

import argparse
import resource
import subprocess
import sys
import time
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from petl_methods.experiment.files import write_table
from sonar_cls.data.annotations import plain
from sonar_cls.results.counts.counts import counts_of
from sonar_cls.results.counts.reading import read_detections, read_verdicts
from sonar_cls.results.counts.sampling import sample_order
from sonar_cls.results.counts.verdicts import judge
from sonar_cls.results.survey import EVENT_COLUMNS, FILE_COLUMNS

RECORDERS, HOURS, CLASSES, VERDICTS = 10, 2000, ("gunshot", "moan", "upcall"), 2000


def write_survey(folder, size):
    rng, each = np.random.default_rng(0), size // (RECORDERS * HOURS)
    clocks = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(HOURS)]
    files = [(f"/data/S{at}/S{at}_{t:%Y%m%d_%H%M%S}.wav", f"S{at}", t) for at in range(RECORDERS) for t in clocks]
    write_table(folder / "e_files.csv", FILE_COLUMNS, ((*file, 1, each, "", "") for file in files))
    hours = ((recorder, clock, label, 1) for _, recorder, clock in files for label in CLASSES)
    write_table(folder / "e_hours.csv", ("recorder", "hour", "label", "recorded_hours"), hours)
    with (folder / "e.csv").open("w") as table:
        print(*EVENT_COLUMNS, sep=",", file=table)
        for path, _, clock in files:
            for start, score, label in (rng.random((each, 3)) * [3599, 1, len(CLASSES)]).tolist():
                when = clock + timedelta(seconds=start)
                table.write(f"{path},{start:.6f},{start + 1:.6f},{CLASSES[int(label)]},{score},50.0,200.0,{when},9.5\n")


def timed(name, work):
    began = time.process_time()
    result = work()
    print(f"{name}: {time.process_time() - began:.2f} CPU s")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, default=1_000_000)
    with TemporaryDirectory() as name:
        write_survey(folder := Path(name), parser.parse_args().detections)
        d = timed("reading the table", lambda: read_detections(folder / "e.csv"))
        drawn = d.events(timed("drawing a sample", lambda: sample_order(d, VERDICTS)))
        judged = [replace(e, status="present" if e.start % 1 < e.score else "absent") for e in drawn]
        plain.write(folder / "decisions.csv", judged)
        verdicts = read_verdicts(folder / "decisions.csv")
        timed("counting, first", lambda: counts_of(judge(d, verdicts)).totals())
        timed("counting again", lambda: counts_of(judge(d, verdicts)).totals())
        script, began = "from sonar_cls.cli import main; main()", time.perf_counter()
        command = [sys.executable, "-c", script, "count", "e.csv", "--decisions", "decisions.csv"]
        print(subprocess.run(command, check=True, cwd=folder, stdout=subprocess.PIPE, text=True).stdout.splitlines()[0])
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"the command, on {len(d):,} detections: {time.perf_counter() - began:.1f} s by the clock, "
            f"{used.ru_utime + used.ru_stime:.1f} CPU s, {used.ru_maxrss / 1024:,.0f} MB"
        )
