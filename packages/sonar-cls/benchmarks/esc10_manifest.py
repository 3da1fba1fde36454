"""Writes the CSV of ESC-10 (K. Piczak, CC BY 3.0): folds 1 to 3 train, 4 validates, 5 tests."""

import argparse
from pathlib import Path

from petl_methods.experiment.files.tables import write_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help='holds "001 - Dog bark/<fold>-<source>-<take>.ogg" and so on')
parser.add_argument("csv", type=Path)
arguments = parser.parse_args()

rows = []
for path in sorted(arguments.folder.resolve().glob("*/*.ogg")):
    fold, source, _ = path.stem.split("-")
    part = {"4": "validation", "5": "test"}.get(fold, "train")
    rows.append([str(path), path.parent.name.partition(" - ")[2], part, source])
if not rows:
    parser.error(f"{arguments.folder} holds no class folders of .ogg clips")
write_table(arguments.csv, ["path", "label", "split", "recording"], rows)
