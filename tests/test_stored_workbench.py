"""Projects as earlier releases left them, opened somewhere else."""

import csv
import json
from pathlib import Path

import pytest
from sonar_cls.cli import main
from stored_examples import PLACE, STORED, move, working_in
from stored_workbench import said, served, tallies


@pytest.fixture(params=sorted(path.parent.name for path in STORED.glob("*/project")))
def expected(request, tmp_path):
    folder = tmp_path.resolve() / "stored"
    move(STORED / request.param, folder, PLACE, folder.as_posix())
    with working_in(folder):
        yield json.loads(Path("expected.json").read_bytes())


def test_a_project_opens_with_its_marks_its_model_and_its_count(expected):
    assert said(Path("project")) == expected["marks"]
    with served("project") as client:
        assert tallies(client.ask("counts")["totals"]) == expected["totals"]
        assert client.ask("models")["models"][0]["calls"] == 12
        assert [(mark["start"], mark["end"]) for mark in client.standing(1) if mark["kind"] == "heard"] == [(0, 30)]


def test_the_command_line_counts_from_a_project(expected):
    main(["count", "project/surveys/model-1.csv", "--decisions", "project", "--out", "counts.csv"])
    rows = [
        row for row in csv.DictReader(Path("counts.csv").read_text("utf-8-sig").splitlines()) if row["day"] == "all"
    ]
    assert tallies(rows) == expected["totals"]
    assert sum(int(row["confirmed"]) for row in rows if row["recorder"] == "all") > 12


def test_the_command_line_trains_from_a_project(expected):
    main(
        ["train", "calls", "--task=detect", "--annotations=project", "--method=linear", "--backbone=none", "--out=run"]
    )
    metrics = json.loads(Path("run/metrics.json").read_bytes())
    assert metrics["classes"] == ["upsweep", "warble"]
    assert metrics["validation"]["events"] == sum(mark[6] == "present" for mark in expected["marks"])
    assert metrics["validation"]["hours"] == pytest.approx(30 / 3600, rel=0.01)
    assert metrics["validation"]["recall"] > 0.7
