"""The project as a whole, and the Recordings screen."""

import getpass
from contextlib import suppress
from datetime import datetime
from typing import Any

from fastapi import APIRouter
from petl_methods import InputError

from sonar_cls.data.annotations.synthetic_calls import MARKER
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.workbench import overview
from sonar_cls.workbench.routes import Name, Page, TheBench

router = APIRouter()


@router.get("/status")
def status(bench: TheBench) -> dict[str, Any]:
    marks, root, reviewer, is_behind = bench.marks, bench.project.root, "reviewer", True
    work = bench.work.state  # Before the rest, which is then never older than work that is said to be done.
    with suppress(OSError, KeyError):  # A container's user may have no name.
        reviewer = getpass.getuser()
    with suppress(InputError):  # The Model screen says what is wrong with it, and Learn mends that.
        is_behind = not bench.model or bench.revision_of(bench.model) != marks.revision
    name = portable(bench.project.folder.name)
    return {
        "project": {"id": bench.id, "name": name, "is_synthetic": (root / MARKER).exists()},
        "reviewer": reviewer,
        "revision": marks.revision,
        "first_recording": min(bench.recordings.values(), key=lambda each: bool(each.error)).id,
        "classes": [
            {"label": label, "accepted": counts["present"], "rejected": counts["absent"]}
            for label, counts in marks.tally().items()
        ],
        "verdicts": sum(mark.kind == "verdict" for id_ in marks.marked() for _, mark in marks.decided(id_)),
        "model": bench.model,
        "is_model_behind": is_behind,
        "work": work,
    }


@router.get("/overview")
def calendar(bench: TheBench, label: Name = "") -> dict[str, Any]:
    every = bench.recordings.values()
    return {
        "cells": overview.cells_of(bench, label),
        "recordings": len(every),
        "unreadable": sum(bool(each.error) for each in every),
        "seconds": sum(each.seconds for each in every),
        "notes": [*map(portable, bench.marks.notes)],
    }


@router.get("/recordings")
def listing(bench: TheBench, cell: str = "", name: Name = "", label: Name = "", page: Page = 0) -> dict[str, Any]:
    return overview.listing_of(bench, cell, name, label, page)


@router.get("/moment")
def moment(bench: TheBench, time: datetime, recorder: str = "") -> dict[str, float]:
    return overview.moment_at(bench, recorder, time)
