"""Detectors on real recordings, with no option but the data. Whole sites, birds or days are held out.

The recordings and their labels are others' work: docs/measurements.md credits each set.
"""

import argparse
import csv
import logging
import re
import time
from collections import defaultdict
from pathlib import Path

import audiofeat
import numpy as np
import sonar_cls
from petl_methods.experiment.files import write_table
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.results.event_scores import average_precision
from sonar_cls.results.matching import Stretch, events_hit, match
from sonar_cls.results.window_precision import average_precisions, window_scores, window_targets

DAYS = ("20090328", "20090401")


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def folder_of(folder, recordings, events):
    """These recordings and their events alone, as a user would have them."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in recordings:
        if not (link := folder / path.name).exists():
            link.symlink_to(path.resolve())
    names = {path.name for path in recordings}
    own = [row | {"file": Path(row["file"]).name} for row in events if Path(row["file"]).name in names]
    write_table(folder / "events.csv", list(own[0]), own)
    return folder


def day_folder(data, day, work):
    return folder_of(work / day, sorted(data.glob(f"audio/NOPP6*{day}*")), rows_of(data / "events.csv"))


def trained(data, tested=None, all_heard=True):
    """`tested` names the files to hold out, if any are."""
    run, split, began = data.with_name(f"run-{data.name}"), sonar_cls.SplitSettings(), time.process_time()
    if tested:
        parts = ([path.name, "test" if path.name in tested else "train"] for path in audiofeat.find_audio(data))
        write_table(table := data.with_name(f"split-{data.name}.csv"), ["path", "split"], parts)
        split = sonar_cls.SplitSettings(file=str(table))
    settings = sonar_cls.TrainSettings(task="detect", all_heard=all_heard, split=split)
    metrics = sonar_cls.train(data, run, settings, overwrite=True)
    print(f"  {data.name}: chose {metrics['auto']['chosen']}, in {time.process_time() - began:.0f} CPU s", flush=True)
    return sonar_cls.Detector(run), metrics


def stretches(detector, data, names=None):
    return [
        Stretch(entry, entry.name, 0, audiofeat.probe(entry.path).seconds, detector.detect(entry.path, threshold=0))
        for entry in read_recordings(data, all_heard=True).entries
        if names is None or entry.name in names
    ]


def overlaps(pairs, ends):
    one, other = (np.array([ends(pair[side]) for pair in pairs], float) for side in (0, 1))
    shared = np.minimum(one[:, 1], other[:, 1]) - np.maximum(one[:, 0], other[:, 0])
    return np.mean(shared.clip(0) / (np.maximum(one[:, 1], other[:, 1]) - np.minimum(one[:, 0], other[:, 0])))


def show_boxes(heard):
    """How well the surer detections' boxes fit the marks that they hit, against a box of the marks' median size."""
    pairs = [p for each in heard for p in events_hit([e for e in each.detections if e.score > 0.3], each.entry.events)]
    half = np.median([mark.end - mark.start for _, mark in pairs]) / 2
    own = overlaps(pairs, lambda event: (event.start, event.end))
    centred = [(sonar_cls.Event((a.start + a.end) / 2 - half, (a.start + a.end) / 2 + half, ""), b) for a, b in pairs]
    line = f"  IoU in time {own:.2f} (median box {overlaps(centred, lambda event: (event.start, event.end)):.2f})"
    if pairs[0][1].high:
        usual = sonar_cls.Event(0, 0, "", *np.median([(mark.low, mark.high) for _, mark in pairs], axis=0))
        bands = (overlaps(each, lambda e: (e.low, e.high)) for each in (pairs, [(usual, mark) for _, mark in pairs]))
        line += ", in frequency {:.2f} (median box {:.2f})".format(*bands)
    print(line)


def birds(data, work, name, prefix="", label=None):
    """Every third site in sorted order, from the second, is tested."""
    sites = {row["file"]: row["site"] for row in rows_of(data / "files.csv") if row["file"].startswith(prefix)}
    events = [row for row in rows_of(data / "events.csv") if label in (None, row["label"])]
    tested = {file for file, site in sites.items() if site in sorted(set(sites.values()))[1::3]}
    detector, metrics = trained(folder_of(work / name, [data / "audio" / file for file in sites], events), tested)
    test = metrics["test"]
    print(f"{name}: AP {test['average_precision']:.3f}, F1 {test['f1']:.3f}, {test['events']} events")
    show_boxes(stretches(detector, work / name, tested))


def whales(data, work):
    def alarms(detector):
        rates = []
        for files in (sorted(data.glob("right-whales/audio/GSC*")), sorted(data.glob("humpback-samana/audio/*"))):
            hours = sum(audiofeat.probe(path).seconds for path in files) / 3600
            rates.append(sum(len(detector.detect(path)) for path in files) / hours)
        return "false alarms an hour {:.1f} at GSC and {:.1f} at Samana".format(*rates)

    folders, pooled = [day_folder(data / "right-whales", day, work) for day in DAYS], []
    for learnt, tested in (folders, folders[::-1]):
        detector, _ = trained(learnt)
        pooled += (heard := stretches(detector, tested))
        home = sonar_cls.evaluate(detector, tested, all_heard=True)["test"]
        print(
            f"whales, from {learnt.name}: AP {average_precision(match(heard, ['upcall'])):.3f}, recall "
            f"{home['recall']:.2f} and precision {home['precision']:.2f} on the other day; {alarms(detector)}"
        )
    print(f"whales, pooled: AP {average_precision(match(pooled, ['upcall'])):.3f}")
    show_boxes(pooled)
    events = rows_of(data / "right-whales/events.csv")
    detector, metrics = trained(folder_of(work / "both", sorted(data.glob("right-whales/audio/NOPP6*")), events))
    print(f"whales, from both days: cross-validated recall {metrics['validation']['recall']:.2f}; {alarms(detector)}")


def five_calls(data, work, draws):
    """They are given as accepted finds, so the rest of their day is unjudged. The days take turns."""
    scores, events = [], rows_of(data / "events.csv")
    for draw in range(draws):
        day, other = DAYS[draw % 2], DAYS[1 - draw % 2]
        own = [row for row in events if day in row["file"]]
        five = [
            own[index] | {"decision": "accepted"} for index in np.random.default_rng(draw).permutation(len(own))[:5]
        ]
        detector, _ = trained(
            folder_of(work / f"five-{draw}", sorted(data.glob(f"audio/NOPP6*{day}*")), five), all_heard=False
        )
        test = sonar_cls.evaluate(detector, day_folder(data, other, work), all_heard=True)["test"]
        scores.append([test[name] or 0 for name in ("average_precision", "precision", "recall")])
    means, each = np.mean(scores, axis=0), np.array(scores)[:, 0]
    print(f"whales, from five calls: AP {means[0]:.3f} ({each.min():.2f} to {each.max():.2f}), {draws} draws")
    print(f"  at their own thresholds, precision {means[1]:.2f} and recall {means[2]:.2f}")


def nips4bplus(data, work, folds):
    """The 23 species that are in 20 or more files. Windows of 1 s hold half of an event, or 0.25 s of it."""
    rows, files_of, scores = rows_of(data / "events.csv"), defaultdict(set), []
    for row in rows:
        files_of[row["species"]].add(row["file"])
    species = sorted(name for name, files in files_of.items() if name and len(files) >= 20)
    events = [{key: row[key] for key in ("file", "start", "end")} | {"label": row["species"]} for row in rows]
    recordings = sorted(data.glob("audio/*"))
    folder = folder_of(work / "nips4bplus", recordings, [row for row in events if row["label"] in species])
    for fold in folds:
        tested = {path.name for path in recordings if int(re.findall(r"\d+", path.stem)[-1]) % 5 == fold}
        detector, metrics = trained(folder, tested)
        said, meant = [], []
        for each in stretches(detector, folder, tested):
            starts = np.arange(0, max(each.end - 1, 0) + 1e-6, 0.25)
            said.append(window_scores(each.detections, species, starts, 1.0))
            meant.append(np.nan_to_num(window_targets(each.entry, species, starts, 1.0)))
        scores.append(
            (np.nanmean(average_precisions(np.vstack(said), np.vstack(meant))), metrics["test"]["average_precision"])
        )
        print("  fold {}: macro AP {:.3f} per window, {:.3f} of events".format(fold, *scores[-1]), flush=True)
    print("nips4bplus: macro AP {:.3f} per window, {:.3f} of events".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds zebra-finch, nbm-birds, right-whales and the others")
    parser.add_argument("work", type=Path, help="a folder for the runs")
    parser.add_argument("--only", nargs="+", choices=["birds", "whales", "five", "nips4bplus"])
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--folds", type=int, nargs="+", default=range(5))
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sonar_cls").setLevel(logging.INFO if options.verbose else logging.ERROR)
    data, work, wanted = options.data, options.work, options.only or ["birds", "whales", "five", "nips4bplus"]
    if "birds" in wanted:
        birds(data / "zebra-finch", work, "zebra-finch")
        birds(data / "nbm-birds", work, "stone-curlew", "burhinus", "Burhinus oedicnemus")
        birds(data / "nbm-birds", work, "mallard", "anas_platyrhynchos", "Anas platyrhynchos")
    if "whales" in wanted:
        whales(data, work)
    if "five" in wanted:
        five_calls(data / "right-whales", work, options.draws)
    if "nips4bplus" in wanted:
        nips4bplus(data / "nips4bplus", work, options.folds)
