"""Trains on one day of right whale upcalls and detects on the other, both ways, with no option but the data.

The recordings and labels are the DCLDE 2013 workshop's: five files of NOPP6 with calls, and five of GSC with none.
"""

import argparse
import csv
import logging
import time
from pathlib import Path

import audiofeat
import sonar_cls
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.results.event_scores import event_report
from sonar_cls.results.matching import Stretch, match

DAYS = ("20090328", "20090401")


def day_folder(data, day, work):
    """A folder of that day's recordings and events alone, as a user would have."""
    folder = work / day
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    for path in data.resolve().glob(f"audio/NOPP6*{day}*"):
        if not (link := folder / "audio" / path.name).exists():
            link.symlink_to(path)
    with (data / "events.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    with (folder / "events.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *(row for row in rows if day in row[0])])
    return folder


def show(title, stretches):
    scores = event_report(stretches, match(stretches, ["upcall"]), {"upcall": 0.5})
    figures = (
        f"AP {scores['average_precision']:.3f}, recall at 5 false alarms an hour {scores['recall_at_5_per_hour']:.3f}"
    )
    print(f"{title}: {scores['events']} events in {scores['hours']:.2f} h, {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds events.csv and audio/")
    parser.add_argument("work", type=Path, help="a folder for the two runs")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sonar_cls").setLevel(logging.INFO)
    folders, pooled = [day_folder(arguments.data, day, arguments.work) for day in DAYS], []
    for trained, tested in (folders, folders[::-1]):
        run, began = arguments.work / f"run-{trained.name}", time.process_time()
        sonar_cls.train(trained, run, sonar_cls.TrainSettings(task="detect", all_heard=True), overwrite=True)
        print(f"Training on {trained.name} took {time.process_time() - began:.0f} CPU seconds.")
        detector = sonar_cls.Detector(run)
        stretches = [
            Stretch(entry, entry.name, 0, audiofeat.probe(entry.path).seconds, detector.detect(entry.path, threshold=0))
            for entry in read_recordings(tested, all_heard=True).entries
        ]
        show(f"on {tested.name}", stretches)
        pooled += stretches
        elsewhere = sorted(arguments.data.glob("audio/GSC*"))
        hours = sum(audiofeat.probe(path).seconds for path in elsewhere) / 3600
        alarms = sum(len(detector.detect(path)) for path in elsewhere)
        print(f"at the other site, at its own threshold: {alarms} false alarms in {hours:.2f} h")
    show("pooled", pooled)
