"""Made-up tables of detections whose truth is known, and a reviewer who knows it."""

import csv

import numpy as np

DECISION_COLUMNS = ["path", "start", "end", "label", "decision", "score", "original_label", "reviewer", "time"]


def detections(site, day, calls, false_alarms, label="upcall", seed=0):
    """Rows of one recording. A true call starts on an even second."""
    rng = np.random.default_rng([seed, day, *site.encode()])
    logits = np.r_[rng.normal(2, 1, calls), rng.normal(0, 1, false_alarms)]
    return [
        {
            "path": f"/survey/audio/{site}_202406{day:02}_000000.wav",
            "start": (start := 4 * index + (index >= calls)),
            "end": start + 0.8,
            "label": label,
            "score": round(1 / (1 + np.exp(-logit)), 6),
        }
        for index, logit in enumerate(logits.tolist())
    ]


def verdict(event, decision=None, **cells):
    row = (
        event if isinstance(event, dict) else {name: getattr(event, name) for name in (*DECISION_COLUMNS[:4], "score")}
    )
    return row | {"decision": decision or ("rejected" if row["start"] % 2 else "accepted")} | cells


def written(path, rows, columns=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or [*dict.fromkeys(name for row in rows for name in row)])
        writer.writeheader()
        writer.writerows(rows)
    return path


def row_of(counts, recorder="all", period="all", label="upcall"):
    (row,) = (row for row in counts if tuple(row.values())[:3] == (recorder, period, label))
    return row
