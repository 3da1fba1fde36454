"""The labelled audio that an evaluation scores, and what it reports whatever the task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import audiofeat

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.models.window_scores import Scores
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.kept_scores import KeptScores
from sonar_cls.wording import counted, some

# The metrics, and what writes the table of each answer.
Scored = tuple[dict[str, Any], Callable[[Path], None]]


@dataclass(frozen=True)
class Labelled:
    """`rename` gives the scored name of some of the manifest's classes, or None to leave one out."""

    manifest: Manifest
    description: str
    rename: Mapping[str, str | None]
    skips_unreadable: bool
    leaks: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def skip(self, reasons: Sequence[str]) -> None:
        if reasons and not self.skips_unreadable:
            raise audiofeat.UnreadableFilesError(
                f"{counted(len(reasons), 'file')} cannot be used: {some(reasons, 10)}."
            )
        self.notes.extend(f"Skipped {reason}" for reason in reasons)

    def lengths(self) -> dict[str, float]:
        """Of each file that can be read. Called first, it refuses the others before any work."""
        seconds, reasons = {}, []
        for path in dict.fromkeys(entry.path for entry in self.manifest.entries):
            try:
                seconds[path] = audiofeat.probe(path, timed=True).seconds
            except audiofeat.AudioError as error:
                reasons.append(str(error))
        self.skip(reasons)
        return seconds

    def scores(self, job: Job, clips: Sequence[audiofeat.Clip]) -> Iterator[tuple[audiofeat.Clip, Scores]]:
        """From the job of `predict` and `detect`, whose kept scores it takes."""
        reasons = []
        for clip, outcome in job.run(clips, KeptScores(None, job.recipe)):
            if isinstance(outcome, str):
                reasons.append(outcome)
            else:
                yield clip, outcome
        self.skip(sorted(set(reasons)))

    def metrics(
        self, task: str, run: Path, classes: Sequence[str], test: Any, caveats: Sequence[str]
    ) -> dict[str, Any]:
        return {
            "task": task,
            "run": str(run),
            "synthetic": self.manifest.synthetic,
            "classes": list(classes),
            "split": {"description": self.description},
            "notes": [*self.manifest.notes, *self.notes],
            "caveats": list(caveats),
            "leaks": list(self.leaks),
            "test": test,
        }
