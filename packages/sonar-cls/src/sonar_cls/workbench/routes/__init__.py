"""The requests that the page makes, with a module for each screen's."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from pydantic import Field

from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.catalogue import Recording


async def _bench(request: Request) -> Bench:
    bench: Bench = request.app.state.bench
    return bench


TheBench = Annotated[Bench, Depends(_bench)]


async def _recording(bench: TheBench, recording: int) -> Recording:
    if recording not in bench.recordings:
        raise HTTPException(404, "This project has no such recording.")
    return bench.recordings[recording]


Listed = Annotated[Recording, Depends(_recording)]


async def _readable(recording: Listed) -> Recording:
    if recording.error:
        raise HTTPException(422, f"{recording.title} cannot be read. {recording.error}")
    return recording


Readable = Annotated[Recording, Depends(_readable)]
# Seconds or hertz.
Measure = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Name = Annotated[str, Field(max_length=200)]
Page = Annotated[int, Field(ge=0, le=10**6)]
CallsToConfirm = Annotated[int, Field(ge=1, le=1000)]
