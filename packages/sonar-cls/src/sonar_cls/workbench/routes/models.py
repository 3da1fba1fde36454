"""Long work, and the Model screen."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from sonar_cls.data.corpora.manifest import portable
from sonar_cls.wording import counted, some
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.comparison import compared
from sonar_cls.workbench.lessons import learnt_by
from sonar_cls.workbench.near_misses import near_miss_notes
from sonar_cls.workbench.project import Project
from sonar_cls.workbench.routes import Name, TheBench

router = APIRouter()


class NewWork(BaseModel):
    job: Literal["learn", "like", "detections", "model"]
    label: Name = ""
    like: Name = ""


class Chosen(BaseModel):
    model: int


@router.post("/work")
def start(bench: TheBench, work: NewWork) -> None:
    if work.job == "learn":
        bench.learn()
    elif work.job == "like":
        bench.find_like(work.label, work.like)
    else:
        bench.pack(work.job)


@router.post("/work/warm")
def warm(bench: TheBench) -> None:
    bench.work.warm()


@router.post("/work/stop")
def stop(bench: TheBench) -> None:
    bench.work.stop()


@router.post("/model")
def choose(bench: TheBench, chosen: Chosen) -> None:
    bench.use(chosen.model)


@router.get("/models")
def models(bench: TheBench, against: int | None = None) -> dict[str, Any]:
    """The one in use is compared `against` another: by default the one before it, or else the newest."""
    every, own, thresholds = bench.project.models(), bench.model, bench.finds.decisions.thresholds
    others = [model for model in every if model != own]
    if against is not None and against not in every:
        raise HTTPException(404, "This project has no such model.")
    if against not in others:
        against = max((model for model in others if model < own), default=max(others, default=None))
    return {
        "models": [_summary(bench.project, model) for model in every],
        "thresholds": thresholds,
        "against": against,
        "compared": compared(bench, [against, own] if against else [own]),
        "notes": [*map(portable, _notes(bench))],
    }


@lru_cache(1024)
def _summary(project: Project, model: int) -> dict[str, Any]:
    calls = sum(event.status == "present" for events in learnt_by(project, model)[0].values() for event in events)
    made = datetime.fromtimestamp(project.finds(model).stat().st_mtime, UTC)
    with np.load(project.finds(model)) as stored:
        return {"model": model, "time": made.isoformat(), "calls": calls, "detections": int(stored["count"])}


def _notes(bench: Bench) -> list[str]:
    finds, notes = bench.finds, [*near_miss_notes(bench)]
    if guessed := finds.decisions.guessed:
        notes.append(f"The threshold of {some(guessed, 10)} is a guess. Mark more of its calls, and learn again.")
    if missed := [each.title for each in bench.recordings.values() if each.id not in finds.searched]:
        notes.append(
            f"This model has not searched {counted(len(missed), 'recording')}: {some(missed)}. Such a recording is "
            "new, cannot be read or has no signal, and adds nothing to counts or effort. Learn searches new ones."
        )
    return notes
