"""Macro average precision over windows of 1 s on NIPS4Bplus (Morfi et al., labelled by Hanna Pamula; CC BY 4.0).

The 23 species that are in 20 or more files, in five folds by file number. Every window of a test file is scored: it is
positive if it holds half of an event or 0.25 s of it, and otherwise negative.
"""

import argparse
import csv
import itertools
import logging
import re
from collections import defaultdict
from pathlib import Path

import audiofeat
import numpy as np
import sonar_cls
from petl_methods.experiment.files import write_table
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.models.model import Model
from sonar_cls.models.stored_rows import PooledEmbeddings, Store
from sonar_cls.results.window_precision import average_precisions, window_targets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="holds events.csv and audio/")
parser.add_argument("work", type=Path, help="a folder for the runs")
parser.add_argument("--folds", type=int, nargs="+", default=range(5))
parser.add_argument("--budget_minutes", type=float, default=sonar_cls.TrainSettings().budget_minutes)
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("sonar_cls").setLevel(logging.INFO)

with (arguments.data / "events.csv").open(newline="") as file:
    rows = list(csv.DictReader(file))
files_of = defaultdict(set)
for row in rows:
    files_of[row["species"]].add(row["file"])
species = sorted(name for name, files in files_of.items() if name and len(files) >= 20)
events = arguments.work / "events.csv"
kept = ([arguments.data.resolve() / row["file"], row["start"], row["end"], row["species"]] for row in rows)
write_table(events, ["path", "start", "end", "label"], (row for row in kept if row[3] in species))
entries = read_recordings(arguments.data, annotations=events, all_heard=True).entries

scores = []
for fold in arguments.folds:
    is_tested = [int(re.findall(r"\d+", Path(entry.name).stem)[-1]) % 5 == fold for entry in entries]
    split, run = arguments.work / f"split-{fold}.csv", arguments.work / f"run-{fold}"
    parts = ([entry.name, "test" if tested else "train"] for entry, tested in zip(entries, is_tested, strict=True))
    write_table(split, ["path", "split"], parts)
    settings = sonar_cls.TrainSettings(
        task="detect",
        annotations=str(events),
        all_heard=True,
        segment_seconds=1,
        hop_seconds=0.25,
        budget_minutes=arguments.budget_minutes,
        split=sonar_cls.SplitSettings(file=str(split)),
    )
    sonar_cls.train(arguments.data, run, settings, overwrite=True)
    # Training has stored every window's embedding, so no backbone has to run again.
    model, tested = Model(run, "detect", None, None), list(itertools.compress(entries, is_tested))
    store = Store([audiofeat.Clip(entry.path) for entry in tested], model.settings, model.embedder.placement, False)
    embeddings = PooledEmbeddings(store, model.network)
    files, starts = embeddings.stored.clip_index, embeddings.stored.start_seconds
    targets = [window_targets(entry, species, starts[files == index], 1.0) for index, entry in enumerate(tested)]
    logits = model.network.cpu().head(embeddings[np.arange(len(files))]).detach()
    precisions = average_precisions(logits.numpy(), np.nan_to_num(np.concatenate(targets)))
    scores.append(np.nanmean(precisions))
    print(f"fold {fold}: macro AP {scores[-1]:.3f} over {np.isfinite(precisions).sum()} species", flush=True)
print(f"mean of {len(scores)} folds, {len(species)} species, {len(entries)} files: {np.mean(scores):.3f}")
