"""The Counts screen, and what can be downloaded."""

import io
import threading
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse
from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations import raven
from sonar_cls.data.annotations.plain import DECISIONS
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.models.runs import REPORT
from sonar_cls.results.counts.counts import Counts
from sonar_cls.results.counts.periods import Per
from sonar_cls.surveys.outputs import ENDINGS
from sonar_cls.wording import counted
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.near_misses import near_miss_notes
from sonar_cls.workbench.routes import CallsToConfirm, Page, TheBench

router = APIRouter()
_ROWS = 50
_MARK_COLUMNS = ("path", "start", "end", "label", "low_hz", "high_hz", "decision", "reviewer", "time")
# matplotlib's settings are shared between threads.
_drawing = threading.Lock()


@router.get("/counts")
def table(bench: TheBench, per: Per = "day", confirm: CallsToConfirm = 1, page: Page = 0) -> dict[str, Any]:
    counts = bench.counts(per, confirm)
    rows, totals = counts.period_rows, counts.totals()
    return {
        "summary": counts.summary(),
        "warnings": [portable(each) for each in _warnings(bench, counts)],
        "sampled": counts.sample_size,
        "is_exact": all(row["detections"] == row["confirmed"] + row["rejected"] + row["unsure"] for row in totals),
        "totals": totals,
        "missed": counts.missed,
        "rows": list(counts.as_rows(rows[page * _ROWS : (page + 1) * _ROWS])),
        "pages": -(-len(rows) // _ROWS),
    }


def _warnings(bench: Bench, counts: Counts) -> list[str]:
    # Verdicts on what only an earlier model found are the usual thing here, and no cause for a warning.
    usual = [counts.judged.warnings.get("unmatched"), counts.judged.warnings.get("inexact")]
    undetected = sum(each.status == "present" for each in counts.judged.unmatched)
    left_out = f"The count leaves out {counted(undetected, 'marked call')} that this model does not detect."
    own = [each for each in counts.warnings if each not in usual]
    return [*near_miss_notes(bench), *own, *[left_out] * bool(undetected)]


@router.get("/counts/chart")
def chart(bench: TheBench, per: Per = "day", confirm: CallsToConfirm = 1) -> Response:
    from sonar_cls.pages.count_chart import count_chart  # matplotlib is slow to import.

    with _drawing:
        return Response(count_chart(bench.counts(per, confirm)) or b"", media_type="image/png")


@router.get("/downloads/{name}")
def download(bench: TheBench, name: str, per: Per = "day", confirm: CallsToConfirm = 1) -> Response:
    from sonar_cls.pages.count_page import count_page

    kind = "application/octet-stream"
    made = {own: bench.project.download(own) for own in ("detections.zip", "model.zip")}
    made[REPORT] = bench.project.run(bench.model) / REPORT
    if name in made and made[name].is_file():
        return FileResponse(made[name], media_type=kind, filename=name)
    if name == "record.html":
        with _drawing:
            counts = bench.counts(per, confirm)
            title = f"Counts of {bench.project.folder.name}, by model {bench.model}"
            content = portable(count_page(counts, title=title, warnings=_warnings(bench, counts))).encode()
    elif name == "counts.csv":
        counts = bench.counts(per, confirm)
        content = _written(lambda path: write_table(path, counts.columns, counts))
    elif name == "marks.zip":
        content = _marks(bench)
    else:
        raise HTTPException(404, "There is no such download.")
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _written(write: Callable[[Path], object]) -> bytes:
    with TemporaryDirectory() as folder:
        write(path := Path(folder, "table.csv"))
        return path.read_bytes()


def _marks(bench: Bench) -> bytes:
    rows = (
        (e.path, e.start, e.end, e.label, e.low, e.high, DECISIONS[e.status], e.reviewer, e.time)
        for e in bench.verdicts()
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("marks.csv", _written(lambda path: write_table(path, _MARK_COLUMNS, rows)))
        for recording in (bench.recordings[id_] for id_ in bench.marks.marked()):
            calls = [event for event in bench.marks.events(recording.id) if event.status == "present"]
            if calls and not recording.error and recording.path.exists():
                about: dict[str, Any] = {"audio": recording.path, "nyquist": recording.sample_rate / 2}
                calls.sort(key=lambda call: call.start)
                table = _written(partial(raven.write, events=calls, channel=bench.project.options.channel, **about))
                archive.writestr(f"raven/{recording.title}{ENDINGS['raven']}", table)
    return content.getvalue()
