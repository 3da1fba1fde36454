"""Scores by site and by day: worked by hand, and against the pooled scores of each row's audio alone."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sonar_cls import TrainSettings, evaluate
from sonar_cls.cli.terminal import results_text
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.pages import report as page
from sonar_cls.results.event_scores import event_report
from sonar_cls.results.matching import Stretch, match

THRESHOLDS = {"moan": 0.5, "upcall": 0.3}
STORED = Path(__file__).parents[4] / "tests" / "stored"


def heard(site, day, marked=(), found=()):
    """Half an hour, with moans of a second that start at `marked`, and detections of (start, score)."""
    entry = Entry("a", "a", "", "a", None, events=tuple(Event(at, at + 1, "moan") for at in marked), site=site, day=day)
    return Stretch(entry, "group", 0, 1800, [Event(at, at + 1, "moan", score=score) for at, score in found])


def report(stretches):
    return event_report(stretches, match(stretches, list(THRESHOLDS)), THRESHOLDS)


def text_of(stretches):
    metrics = {"task": "detect", "synthetic": False, "notes": [], "leaks": [], "split": {"description": ""}}
    return [" ".join(line.split()) for line in results_text(metrics | {"test": report(stretches)}).splitlines()]


WORKED = [
    heard("south", "1 May", found=[(1, 0.9), (3, 0.6), (5, 0.1)]),
    heard("north", "1 May", [1, 3, 5, 7], [(1, 0.9), (20, 0.8), (3, 0.7), (5, 0.2)]),
    heard("north", "2 May", [1], [(1, 0.8)]),
]


def test_sites_and_days_are_scored_as_by_hand():
    scores = json.loads(json.dumps(report(WORKED), allow_nan=False))
    names = ["hours", "events", "hits", "false_alarms", "precision", "recall", "f1", "average_precision"]
    assert list(scores["days"][0]) == ["site", "day", *names, "false_alarms_per_hour", "count_error"]
    by_hand = [
        ["north", 1, 5, 3, 1, 3 / 4, 3 / 5, 6 / 9, (1 + 2 / 3 + 3 / 4 + 4 / 5) / 5, 1, -1 / 5],
        ["south", 0.5, 0, 0, 2, 0, None, None, None, 4, None],
        ["north", "1 May", 0.5, 4, 2, 1, 2 / 3, 1 / 2, 4 / 7, (1 + 2 / 3 + 3 / 4) / 4, 2, -1 / 4],
        ["north", "2 May", 0.5, 1, 1, 0, 1, 1, 1, 1, 0, 0],
        ["south", "1 May", 0.5, 0, 0, 2, 0, None, None, None, 4, None],
    ]
    assert [list(each.values()) for each in scores["sites"] + scores["days"]] == [*map(pytest.approx, by_hand)]
    assert [each["count_error"] for each in (scores, *scores["classes"].values())] == [1 / 5, 1 / 5, None]


@pytest.mark.parametrize("seed", range(10))
def test_a_row_has_the_pooled_scores_of_its_audio_alone(seed):
    random = np.random.default_rng(seed)

    def events(field, values):
        starts = random.integers(0, 9, random.integers(0, 12)).tolist()
        return [Event(at, at + 1, random.choice([*THRESHOLDS]), **{field: random.choice(values)}) for at in starts]

    stretches = []
    for site, day in random.choice(["a", "b", None], (12, 2)):
        marked = events("status", ["present", "present", "absent", "unknown"])
        entry = replace(heard(site, day).entry, events=marked, is_reviewed=random.random() < 0.7)
        stretches.append(Stretch(entry, "group", 0, 1800, events("score", [0.1, 0.3, 0.5, 0.9])))
    scores = report(stretches)
    for breakdown, fields in {"sites": ["site"], "days": ["site", "day"]}.items():
        assert sum(row["hours"] for row in scores[breakdown]) == scores["hours"]
        for row in scores[breakdown]:
            named = {name: row.pop(name) for name in fields}
            alone = report([e for e in stretches if all(getattr(e.entry, name) == named[name] for name in fields)])
            assert row == pytest.approx({name: alone[name] for name in row})


def test_what_is_unknown_is_left_out_and_one_row_is_not_printed():
    assert not {"sites", "days"} & report([heard(None, None)]).keys()
    assert {"sites", "days"} & report([heard(None, "1 May")]).keys() == {"days"}
    assert not any(line.startswith(("Site", "Day")) for line in text_of(WORKED[:1]))
    assert "(unknown site) 0.5 0 - - 0.0 -" in text_of([heard("north", None), heard(None, None)])


def test_the_terminal_shows_a_few_rows_or_the_worst_of_many():
    lines = text_of(WORKED)
    assert {"count error +20.0", "north 1 5 60.0% 66.7% 1.0 -20.0%", "south 1 May 0.5 0 - - 4.0 -"} <= {*lines}
    assert not any(line.startswith("Site") for line in text_of(WORKED[:2]))
    lines = text_of([*(heard("north", f"{day} June", [1], [(1, 0.9)]) for day in range(1, 30)), *WORKED])
    days = [line for line in lines if " May " in line or " June " in line]
    assert (len(days), days[0][:11], days[-1][:11]) == (4, "north 1 May", "south 1 May")
    assert any(line.startswith("The worst of 32 days") for line in lines)


@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_older_metrics_open_and_the_page_shows_every_row_as_text(release, tmp_path, monkeypatch):
    metrics = json.loads((STORED / release / "detector" / "metrics.json").read_bytes())
    metrics = {"caveats": [], "leaks": []} | {name: each for name, each in metrics.items() if name != "best_epoch"}
    monkeypatch.setattr(page, "mistaken_events", lambda *_: [])

    def html():
        page.write_report(tmp_path, None, TrainSettings(task="detect"), metrics)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    assert "Each site" not in html()
    metrics["validation"] = report([heard("<i>north", f"day {day}") for day in range(20)])
    assert (html().count("&lt;i&gt;north"), html().count("<i>north")) == (21, 0)


def corpus(folder, names, header, rows):
    for seed, name in enumerate(names):
        soundfile.write(folder / name, np.random.default_rng(seed).normal(0, 0.01, 36000), 1000)
    (folder / "events.csv").write_text("\n".join([f"file,start,end,label{header}", *rows]))
    return folder


NAMES = ["A_20200501_000000.wav", "A_20200501_010000.wav", "B_20200501_000000.wav", "B_20200502_000000.wav", "c.wav"]
DATES = ["2020-05-01"] * 3 + ["2020-05-02", None]


@pytest.mark.parametrize("options", [{}, {"group_by": "^."}])
@pytest.mark.parametrize(
    ("header", "cells", "sites", "days"),
    [
        ("", {0: ""}, [*"AABB", None], DATES),
        (",group", {0: ",x"}, [*"AABB", None], DATES),
        (",site", {0: ",Reef", 4: ",reef "}, ["Reef", "Reef", "B", "B", "Reef"], DATES),
        (",site,day", {0: ",x,night 1", 4: ",NA,"}, [*"xxBB", None], ["night 1"] * 2 + DATES[2:]),
    ],
)
def test_columns_come_before_names_and_clocks_whatever_the_groups(tmp_path, options, header, cells, sites, days):
    corpus(tmp_path, NAMES, header, [f"{NAMES[index]},1,2,moan{cell}" for index, cell in cells.items()])
    entries = read_recordings(tmp_path, all_heard=True, **options).entries
    assert ([each.site for each in entries], [each.day for each in entries]) == (sites, days)


def test_a_recorder_that_was_at_two_sites_gives_no_site(tmp_path):
    names = [f"unit_2020050{day}_000000.wav" for day in (1, 2, 3)]
    corpus(tmp_path, names, ",site", [f"{names[0]},1,2,moan,x", f"{names[1]},1,2,moan,y"])
    assert [each.site for each in read_recordings(tmp_path, all_heard=True).entries] == ["x", "y", None]


def test_evaluate_scores_a_table_by_site_and_day(tmp_path):
    (marked := tmp_path / "marked").mkdir()
    corpus(marked, NAMES[:4], "", [f"{name},1,2,moan" for name in NAMES[:4]])
    (table := tmp_path / "found.csv").write_text(f"file,start,end,label\n{NAMES[0]},1,2,moan\n{NAMES[3]},5,6,moan")
    days = evaluate(table, marked)["test"]["days"]
    assert [(each["site"], each["day"], each["recall"], each["false_alarms_per_hour"]) for each in days] == [
        ("A", "2020-05-01", 0.5, 0),
        ("B", "2020-05-01", 0, 0),
        ("B", "2020-05-02", 0, pytest.approx(100)),
    ]
