"""One recording's marks, pictures and sound."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import audiofeat
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Response

from sonar_cls.data.corpora.event import Event
from sonar_cls.pages.views import data_url, view_of
from sonar_cls.workbench import tiles
from sonar_cls.workbench.routes import Listed, Measure, Name, Readable, TheBench

router = APIRouter(prefix="/recordings/{recording}")
_DETECTIONS_SHOWN = 10_000
_HIGHEST_LINE = {"spectrogram": np.inf, "lofar": 4000, "demon": 250}


@dataclass(frozen=True)
class _Box:
    start: float
    end: float
    low: float
    high: float


async def _box(recording: Readable, start: Measure, end: Measure, low: Measure = 0, high: Measure = 0) -> _Box:
    """With no band, it has all that the recording holds."""
    high = min(high or np.inf, recording.sample_rate / 2)
    if not (start <= end and start < recording.seconds and low < high):
        raise HTTPException(400, f"{recording.title} holds no such time or band.")
    return _Box(start, min(end, recording.seconds), low, high)


Box = Annotated[_Box, Depends(_box)]


def _as_data(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in ("start", "end", "low", "high", "label", "score")}


@router.get("")
def whole(bench: TheBench, recording: Listed) -> dict[str, Any]:
    ids, marks = list(bench.recordings), bench.marks
    place, finds = ids.index(recording.id), bench.finds if bench.model else None
    found = finds.found_in(recording.id) if finds else np.empty(0, [("score", "f8")])
    strongest = found[np.argsort(-found["score"])[:_DETECTIONS_SHOWN]]
    return {
        **{name: getattr(recording, name) for name in ("id", "seconds", "sample_rate", "error")},
        "name": recording.title,
        "clock": recording.time_at(0),
        "previous": ids[place - 1] if place else None,
        "next": ids[place + 1] if place + 1 < len(ids) else None,
        "marks": [asdict(mark) for mark in marks.latest(recording.id)],
        "tabled": [_as_data(event) for event in marks.tabled.get(recording.id, ()) if event.status == "present"],
        "is_tabled": marks.is_tabled(recording.id),
        "detections": [_as_data(finds.event(find)) for find in strongest] if finds else [],
        "is_cut": len(found) > len(strongest),
        "thresholds": finds and finds.decisions.thresholds,
    }


@router.get("/tile")
def tile(
    bench: TheBench,
    recording: Readable,
    level: Annotated[int, Query(ge=-30, le=16)],
    index: Annotated[int, Query(ge=0, le=2**40)],
    low: Measure,
    high: Measure,
    kind: Literal["spectrogram", "lofar", "demon"] = "spectrogram",
    sharpness: Annotated[int, Query(ge=-3, le=3)] = 0,
    is_even: bool = True,
    is_quick: bool = False,
) -> Response:
    if not low + 1e-3 < high <= min(recording.sample_rate / 2 + 0.01, _HIGHEST_LINE[kind]):
        raise HTTPException(400, f"{recording.title} holds no such band.")
    asked = tiles.Tile(level, index, low, high, kind, sharpness, is_even, is_quick)
    picture, is_sampled = tiles.drawn(recording, bench.project.options.channel, asked)
    return Response(picture, media_type="application/octet-stream", headers={"X-Sampled": "1"} if is_sampled else {})


@router.get("/scores")
def scores(bench: TheBench, recording: Readable, box: Box, label: Name) -> dict[str, Any]:
    if label not in bench.finds.classes:
        raise HTTPException(400, "The model has no such class.")
    return dict(zip(("start", "end", "scores"), bench.finds.trace(recording, box.start, box.end, label), strict=True))


@router.get("/peak")
def peak(bench: TheBench, recording: Readable, box: Box) -> list[float]:
    if box.end - box.start < 1 / recording.sample_rate:
        raise HTTPException(400, "That is too brief to measure.")
    return tiles.measured(recording, bench.project.options.channel, box.start, box.end, box.low, box.high)


@router.get("/excerpt")
def excerpt(bench: TheBench, recording: Readable, box: Box) -> dict[str, Any]:
    event = Event(box.start, box.end, "", box.low, box.high)
    return view_of(str(recording.path), event, bench.project.options.channel).as_data()


@router.get("/sound")
def sound(bench: TheBench, recording: Readable, box: Box) -> dict[str, Any]:
    """Up to half a minute of playing, from the start of the box."""
    channel = bench.project.options.channel
    piece = audiofeat.read_excerpt(recording.path, box.start, box.end, band=(box.low, box.high), channel=channel)
    audio = data_url("audio/mpeg", piece.audio)
    return {"start": piece.start, "end": piece.end, "speed": piece.speed, "audio": audio}
