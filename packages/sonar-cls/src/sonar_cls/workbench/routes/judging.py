"""Saving a mark, and the cards to judge."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import AfterValidator, BaseModel, Field

from sonar_cls.data.annotations.database import Mark
from sonar_cls.data.corpora.columns import tidy
from sonar_cls.pages.views import moment
from sonar_cls.workbench import queues
from sonar_cls.workbench.routes import CallsToConfirm, Measure, Name, TheBench

router = APIRouter()
Words = Annotated[Name, AfterValidator(tidy)]


class NewMark(BaseModel):
    """As `Mark` has them. `seen` is the last row with this key that the sender knows of."""

    key: Annotated[str, Field(min_length=1, max_length=500)]
    recording: int
    kind: Literal["box", "verdict", "heard"]
    start: Measure
    end: Measure
    label: Words = ""
    low: Measure | None = None
    high: Measure | None = None
    verdict: Literal["accepted", "rejected", "unsure"] = "accepted"
    original_label: Words = ""
    score: Annotated[float, Field(allow_inf_nan=False)] | None = None
    is_removed: bool = False
    reviewer: Words
    seen: int | None = None


@router.post("/marks")
def save(bench: TheBench, new: NewMark) -> dict[str, Any]:
    """It answers only once the mark is on the disk."""
    if (recording := bench.recordings.get(new.recording)) is None:
        raise HTTPException(400, "This project has no such recording.")
    if new.start > min(new.end, recording.seconds or new.end) or (new.low or 0) > (new.high or 0):
        raise HTTPException(400, f"{recording.title} holds no such time or band.")
    if new.kind != "heard" and not new.label:
        raise HTTPException(400, "It needs a class.")
    mark, overruled = bench.marks.add(Mark(**new.model_dump(exclude={"seen"})), new.seen)
    where = f"at {moment(mark.start)} of {recording.title}"
    if other := bench.marks.dissent_from(mark):
        dispute = f"{other.reviewer} judged the sound {where} differently. While you disagree, it counts as unsure."
        return {"row": mark.row, "warning": dispute}
    if not overruled or (mark.kind == "verdict" and (overruled.is_removed or _is_same_verdict(mark, overruled))):
        return {"row": mark.row}
    what = "deleted" if overruled.is_removed else overruled.verdict if overruled.kind == "verdict" else "changed"
    warning = (
        f"The mark {where} was {what} by {overruled.reviewer} in another tab. "
        "Yours is later, so it stands. Both are kept in the project's history."
    )
    return {"row": mark.row, "warning": warning}


def _is_same_verdict(one: Mark, other: Mark) -> bool:
    return (one.verdict, one.label, one.is_removed) == (other.verdict, other.label, other.is_removed)


@router.get("/queue")
def cards(
    bench: TheBench,
    queue: Literal["like", "doubtful", "daily", "sample", "judged"],
    label: Name = "",
    like: Name = "",
    reviewer: Words = "",
    confirm: CallsToConfirm = 1,
    more: Annotated[int, Query(ge=0, le=1000)] = 0,
) -> dict[str, Any]:
    """`more` is how many of the first cards the page has already."""
    own = queues.cards_of(bench, queue, queues.Asked(label, like, reviewer, confirm, queues.CARDS + more))
    return {"cards": own, "is_searched": bench.hits(label, like) is not None}
