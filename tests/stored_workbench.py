"""Writes a tiny workbench project on synthetic audio, with what today's code reads from it.

uv run tests/stored_workbench.py NAME
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import sonar_cls
from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from stored_examples import PLACE, STORED, move, working_in

sys.path.insert(0, str(Path(__file__).parents[1] / "packages/sonar-cls/tests"))
from workbench_client import bare_copy, served


def said(project):
    events = sonar_cls.read_annotations(project / "marks.sqlite")
    return [[Path(e.path).name, e.start, e.end, e.label, e.low, e.high, e.status, e.reviewer] for e in events]


def tallies(rows):
    return [
        [str(row[name]) for name in ("recorder", "label", "detections", "confirmed", "rejected", "unsure")]
        for row in rows
    ]


def _worked_on(folder):
    """Every kind of row: boxes, one moved and one deleted; a heard stretch; and each verdict."""
    truth = bare_copy(simulate_calls(folder / "tables", days=3, seconds=60, loudness=8), folder / "calls")
    with served(folder / "calls", folder / "project") as client:
        for recording, calls in enumerate(list(truth.values())[:2], 1):
            for call in calls:
                client.mark(recording, call.start + 0.5, key=str(call), label=call.label)
                client.mark(
                    recording, call.start, call.end, key=str(call), label=call.label, low=call.low, high=call.high
                )
        client.mark(1, 0, 30, kind="heard", label="")
        client.mark(1, 58)
        client.mark(1, 58, is_removed=True)
        client.work("learn")
        cards = client.ask("queue", queue="sample")["cards"]
        for card, verdict in zip(cards, ("accepted", "accepted", "rejected", "unsure"), strict=False):
            place = {name: card[name] for name in ("recording", "start", "end", "low", "high", "label")}
            client.mark(**place, kind="verdict", verdict=verdict, reviewer="B")
        client.mark(3, 0.2, kind="verdict", label="warble", original_label="upsweep", reviewer="B")
        return {"marks": said(folder / "project"), "totals": tallies(client.ask("counts")["totals"])}


def _without_place(project, place):
    for path in project.rglob("*.sqlite"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("UPDATE about SET value = replace(value, ?, ?)", (place, PLACE))
            database.execute("VACUUM")
    with np.load(finds := project / "surveys/model-1.npz") as stored:
        arrays = dict(stored)
    np.savez(finds, **arrays | {"about": arrays["about"].item().replace(place.encode(), PLACE.encode())})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, working_in(folder := Path(scratch).resolve()):
        Path("expected.json").write_text(json.dumps(_worked_on(folder)) + "\n")
        _without_place(folder / "project", folder.as_posix())
        for made_again in ("tables", "cache", "project/surveys/tokens", "project/surveys/window_scores"):
            shutil.rmtree(made_again, ignore_errors=True)
        for path in [
            *folder.glob("project/*-journal"),
            *folder.glob("project/**/.*.written"),
            folder / "project/.listing.json",
        ]:
            path.unlink()
        move(folder, STORED / sys.argv[1], folder.as_posix(), PLACE)
