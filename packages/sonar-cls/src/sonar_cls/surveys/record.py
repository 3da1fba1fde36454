"""The recordings that a survey covers, and its record of how it was made, which a count repeats."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from petl_methods.experiment.files import RunFolder

from sonar_cls.data.annotations.synthetic_calls import MARKER as CALLS_MARKER
from sonar_cls.data.corpora.simulated import MARKER as VESSELS_MARKER
from sonar_cls.data.recorders import place
from sonar_cls.results.counts.detections import folders_of
from sonar_cls.results.findings import Findings
from sonar_cls.results.survey import RECORD_VERSION
from sonar_cls.surveys.known_recorders import new_and_learnt


def recordings_of(files: Iterable[Path], time_pattern: str | None, group_by: str | None) -> dict[str, Findings]:
    """By absolute path, with nothing found yet. One with no clock time has its folder as its recorder."""
    origins = place(files := list(files), time_pattern, group_by)
    recordings = {str(file.absolute()): Findings(file, origins[file].clock, origins[file].recorder) for file in files}
    for each, folder in zip(recordings.values(), folders_of([*recordings]), strict=True):
        each.recorder = each.recorder or ("" if each.clock else folder)
    return recordings


def record_of(run: RunFolder, recordings: Sequence[Findings], time_pattern: str | None) -> dict[str, Any]:
    new, learnt = new_and_learnt(run, recordings, time_pattern)
    folders = {folder for each in recordings for folder in each.path.absolute().parents[:3]}
    return {
        "format_version": RECORD_VERSION,
        "made_by": f"sonar-cls {version('sonar-cls')}",
        "run": run.path.absolute().name,
        "digest": run.identity(),
        "new_recorders": new,
        "is_synthetic": any((each / name).is_file() for each in folders for name in (CALLS_MARKER, VESSELS_MARKER)),
        "learnt_from": learnt,
        "dead_hours": round(sum(each.seconds / 3600 - each.hours for each in recordings), 6),
    }
