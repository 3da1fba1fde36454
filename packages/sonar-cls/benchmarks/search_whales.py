"""From five right whale calls to a detector: search a day, judge 100 hits, train on that, and detect on another day.

The published annotations stand in for the reviewer, and the comparison is a detector trained on all of them.
"""

import argparse
from pathlib import Path

import audiofeat
import numpy as np
import sonar_cls
from petl_methods.experiment.files import write_table
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.decisions import Decisions
from sonar_cls.results.event_scores import event_report
from sonar_cls.results.matching import Stretch, match

EXAMPLES = 5
COLUMNS = ["path", "start", "end", "label", "low_hz", "high_hz"]


def day_of(folder, day):
    """Each recording's annotated calls."""
    events = sonar_cls.read_annotations(folder / "events.csv")
    files = sorted((folder / "audio").resolve().glob(f"*_{day}_*"))
    return {file: [each for each in events if Path(each.path).name == file.name] for file in files}


def linked(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file)
    return folder


def write_calls(path, calls):
    write_table(path, COLUMNS, ([file.name, e.start, e.end, e.label, e.low, e.high] for file, e in calls))
    return path


def write_review(path, hits, day):
    """A hit is accepted if it covers half of a call, or a call half of it."""
    calls = {file.name: events for file, events in day.items()}
    accepted = [
        any(
            min(hit.end, call.end) - max(hit.start, call.start) >= min(hit.end - hit.start, call.end - call.start) / 2
            for call in calls[Path(hit.path).name]
        )
        for hit in hits
    ]
    rows = (
        [hit.path, hit.start, hit.end, hit.label, "accepted" if is_call else "rejected"]
        for hit, is_call in zip(hits, accepted, strict=True)
    )
    write_table(path, [*COLUMNS[:4], "decision"], rows)
    return sum(accepted)


def trained(audio, table, run, method, all_heard=False):
    if not (run / "metrics.json").exists():
        settings = sonar_cls.TrainSettings(task="detect", method=method, annotations=str(table), all_heard=all_heard)
        sonar_cls.train(audio, run, settings)
    return run


def scores_on(run, day):
    detector = sonar_cls.Detector(run)
    stretches = []
    for file, calls in day.items():
        entry = Entry(str(file), file.name, "", file.name, None, events=tuple(calls))
        stretches.append(
            Stretch(entry, file.name, 0, audiofeat.probe(file).seconds, detector.detect(file, threshold=0))
        )
    thresholds = Decisions.load(Path(run, "detector.json")).thresholds
    return event_report(stretches, match(stretches, detector.classes), thresholds)


def shown(scores):
    figures = (scores[name] or 0 for name in ("average_precision", "precision", "recall"))
    return "AP {:.3f}; at its threshold, precision {:.2f} and recall {:.2f}".format(*figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds events.csv and audio/")
    parser.add_argument("out", type=Path, help="a folder for the tables and runs; finished runs in it are used again")
    parser.add_argument("--days", nargs=2, default=["20090328", "20090401"], help="to search, and to detect on")
    parser.add_argument("--draws", type=int, default=3, help="sets of five calls")
    parser.add_argument("--top", type=int, default=100, help="how many hits are judged")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--full_run", type=Path, help="a detector already trained on all of the first day's calls")
    arguments = parser.parse_args()
    first, second = (day_of(arguments.folder, day) for day in arguments.days)
    out = arguments.out.resolve() / arguments.days[0]
    audio, calls = linked(first, out / "audio"), [(file, event) for file in first for event in first[file]]
    table = write_calls(out / "all.csv", calls)
    full = scores_on(arguments.full_run or trained(audio, table, out / "all", arguments.method, all_heard=True), second)
    print(f"All {len(calls)} annotated calls: {shown(full)}", flush=True)
    for draw in range(arguments.draws):
        chosen = np.random.default_rng(draw).choice(len(calls), EXAMPLES, replace=False)
        hits = sonar_cls.search(audio, write_calls(out / "five.csv", [calls[i] for i in chosen]), top=arguments.top)
        accepted = write_review(review := out / f"review-{draw}.csv", hits, first)
        run = trained(audio, review, out / f"reviewed-{draw}", arguments.method)
        print(f"{accepted} of {len(hits)} hits accepted: {shown(scores_on(run, second))}")
        print(f"  on the searched day: {shown(scores_on(run, first))}", flush=True)
