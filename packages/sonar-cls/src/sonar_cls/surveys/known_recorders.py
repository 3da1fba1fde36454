"""Which of a survey's recorders a run learnt from. Its thresholds say nothing of the others."""

from collections.abc import Sequence
from pathlib import Path

import audiofeat
from petl_methods.experiment.files import RunFolder, read_table

from sonar_cls.data.corpora.duplicates import content_digest
from sonar_cls.data.corpora.manifest import MAX_ENTRIES
from sonar_cls.data.filing import filed, grouped
from sonar_cls.data.splits.split_files import RUN_SPLIT
from sonar_cls.paths import paths_of
from sonar_cls.results.findings import Findings


def new_and_learnt(
    run: RunFolder, recordings: Sequence[Findings], time_pattern: str | None
) -> tuple[list[str], list[str]]:
    """The recorders that are new to the run, and the paths of the recordings that it learnt from.

    A recorder is new unless something shows otherwise: it made a recording that the run learnt from, or its files are
    named and filed as the run's were.
    """
    split = run.path / RUN_SPLIT  # A run that is handed on may be without its list of recordings.
    rows = read_table(split, ["name", "split"], max_rows=MAX_ENTRIES).rows if split.exists() else []
    roots = [each.parent if each.suffix and not each.is_dir() else each for each in paths_of(run.config()["data"])]
    rows = [row for row in rows if row["split"] in ("train", "validation")]
    paths = {_found(roots, row["name"]) for row in rows}
    stems, digests = {path.stem for path in paths}, {row["content"] for row in rows if row.get("content")}
    clocks = {path: clock for path in paths if (clock := audiofeat.clock_time(path, time_pattern))}
    marks = [(e.prefix.casefold(), {*map(str.casefold, e.path.parent.parts)}) for e in filed(clocks, time_pattern)]
    own = {each.path: each for each in filed({e.path: e.clock for e in recordings if e.clock}, time_pattern)}
    folders, new, learnt = {path.parent for path in paths}, [], []
    for files in grouped((each for each in recordings if each.hours), lambda each: each.recorder):
        namesakes = [each.path for each in files if each.path.stem in stems]
        # Recorders that start together give their files the same names, so the samples have to agree too.
        if namesakes and any(path.resolve() in paths or content_digest(path) in digests for path in namesakes[:3]):
            learnt += [str(path.absolute()) for path in namesakes]
            continue
        first = own.get(files[0].path)
        prefix, places = (first.prefix.casefold(), {*map(str.casefold, first.places[-1:])}) if first else ("", set())
        if prefix or places:
            is_known = any(prefix == known and places <= above for known, above in marks)
        else:
            is_known = all(each.path.resolve().parent in folders for each in files)
        new += [files[0].recorder] * (not is_known)
    return sorted(new), learnt


def _found(roots: Sequence[Path], name: str) -> Path:
    """Where it lay, even if it has since moved."""
    return next((root / name for root in roots if (root / name).exists()), roots[0] / name)
