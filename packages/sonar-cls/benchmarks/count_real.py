"""How often `count`'s intervals hold the labelled counts of real recordings, over many samples.

The published labels stand in for the reviewer, who also judges each site's five best scores. No detector has heard the
recordings that it is counted on. docs/detecting.md credits each set.
"""

import argparse
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import sonar_cls
from count_coverage import Case, only, reviewed, scored, simple_widths
from detection import DAYS, day_folder, folder_of, rows_of, trained
from sonar_cls.models.decisions import Decisions
from sonar_cls.results.counts.counts import counts_of
from sonar_cls.results.counts.reading import read_detections
from sonar_cls.results.counts.verdicts import Judged
from sonar_cls.results.matching import events_hit

LOW_THRESHOLD = 0.01


def surveyed(folder, files, out):
    """A detector that learnt from `folder`, on `files`: its detections, and its own threshold."""
    run = folder.with_name(f"run-{folder.name}")
    if not out.exists():
        trained(folder)
        sonar_cls.detect(run, files, out, threshold=LOW_THRESHOLD)
    (threshold,) = Decisions.load(run / "detector.json").thresholds.values()
    return read_detections(out), threshold


def truth_of(d, labels):
    """Whether each detection finds a labelled call. One call is found only once."""
    marks, is_true = sonar_cls.read_annotations(labels, "label"), np.zeros(len(d), bool)
    for place, recording in enumerate(d.recordings):
        own = np.flatnonzero(d.recording == place)
        indices = dict(zip(d.events(own), own, strict=True))
        calls = [each for each in marks if Path(each.path).name == Path(recording.path).name]
        is_true[[indices[hit] for hit, _ in events_hit([*indices], calls)]] = True
    return is_true


def show(name, whole, threshold, labels, options):
    for least in (threshold, LOW_THRESHOLD):
        d, rng = only(whole, whole.score >= least), np.random.default_rng(options.seed)
        is_true, results, simple, confirmed = truth_of(d, labels), [], [], 0
        case = Case(verdicts=min(len(d) // 3, 200), top=5)
        for _ in range(options.draws):
            # Other names give another random order.
            drawn = replace(d, recordings=[replace(each, path=str(rng.integers(2**62))) for each in d.recordings])
            results.append(scored(drawn, status := reviewed(case, drawn, is_true, rng), is_true))
            simple.append(simple_widths(d, is_true, case.verdicts, rng)["sites"])
            if "GSC" in d.recorders:
                rows = counts_of(Judged(drawn, status, np.zeros(len(d), bool)))
                confirmed += sum(row["recorder"] == "GSC" and row["presence"] == "confirmed" for row in rows)
        by_row = {
            level: np.mean([each[level] for each in results], axis=0) for level, e in results[0].items() if len(e)
        }
        covers = ", ".join(f"{level} {e[:, 0].mean():.1%} (least {e[:, 0].min():.1%})" for level, e in by_row.items())
        print(
            f"{name}, threshold {least:.2f}: {is_true.sum()} of {len(d)} true, {case.verdicts} sampled. "
            f"Covers {covers}. Width {by_row['sites'][:, 1].mean() / np.mean(simple):.2f}."
            + f" Confirmed rows at GSC: {confirmed}."
            * ("GSC" in d.recorders)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds right-whales and zebra-finch")
    parser.add_argument("work", type=Path, help="a folder for the runs and their detections")
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    whales, finches, work = options.data / "right-whales", options.data / "zebra-finch", options.work
    for day in DAYS:
        others = [path for path in sorted(whales.glob("audio/*")) if day not in path.name]
        found = surveyed(day_folder(whales, day, work), others, work / f"whales-{day}.csv")
        show(f"whales, from {day}", *found, whales / "events.csv", options)

    files = {finches / "audio" / row["file"]: row for row in rows_of(finches / "files.csv")}
    birds = sorted({row["site"] for row in files.values()})[1::3]
    learnt = [path for path, row in files.items() if row["site"] in birds]
    folder = folder_of(work / "finch", learnt, rows_of(finches / "events.csv"))
    d, threshold = surveyed(folder, [path for path in files if path not in learnt], work / "finch.csv")
    # A bird is a site. Each was recorded on one day, which the set does not always give.
    sites = {path.name: row["site"] for path, row in files.items()}
    placed = [replace(e, recorder=sites[Path(e.path).name], clock=datetime(2012, 1, 1)) for e in d.recordings]
    show("zebra finches", replace(d, recordings=placed), threshold, finches / "events.csv", options)
