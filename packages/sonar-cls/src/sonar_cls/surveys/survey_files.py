"""The files that a survey writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations import audacity, raven
from sonar_cls.data.named_files import ENDINGS, NAME_ERRORS
from sonar_cls.results.findings import Findings
from sonar_cls.results.presence import DAY_COLUMNS, HOUR_COLUMNS
from sonar_cls.results.survey import EVENT_COLUMNS, FILE_COLUMNS, Survey
from sonar_cls.surveys.ownership import OwnFiles


@dataclass(frozen=True)
class SurveyFiles:
    """`events` is the main CSV, and all else goes beside it."""

    events: Path

    def beside(self, ending: str) -> Path:
        return self.events.parent / f"{self.events.stem}_{ending}"

    @property
    def tables(self) -> list[Path]:
        return [self.events, *map(self.beside, ("files.csv", "hours.csv", "days.csv", "presence.png"))]

    def annotations(self, recording: Findings, formats: Iterable[str]) -> dict[str, Path]:
        return {kind: self.beside("annotations") / f"{recording.name}{ENDINGS[kind]}" for kind in formats}

    def write(self, survey: Survey, formats: Sequence[str], channel: int | None, own: OwnFiles) -> None:
        events, files, hours, days, picture = self.tables
        for recording in survey._recordings:
            if recording.seconds and formats:
                self._annotate(survey, recording, formats, channel, own)
        own.write(events, partial(write_table, columns=EVENT_COLUMNS, rows=survey))
        own.write(files, partial(write_table, columns=FILE_COLUMNS, rows=survey.files()))
        if survey._presences:
            from sonar_cls.pages.presence_chart import presence_chart  # matplotlib is slow to import.

            own.write(hours, partial(write_table, columns=HOUR_COLUMNS, rows=survey.hours()))
            own.write(days, partial(write_table, columns=DAY_COLUMNS, rows=survey.days()))
            own.write(picture, lambda path: path.write_bytes(presence_chart(survey._presences, survey._classes)))

    def _annotate(
        self, survey: Survey, recording: Findings, formats: Sequence[str], channel: int | None, own: OwnFiles
    ) -> None:
        events, nyquist = list(recording.events(survey._decisions)), recording.sample_rate / 2
        writers = {
            "raven": partial(raven.write, events=events, audio=recording.path, nyquist=nyquist, channel=channel),
            "audacity": partial(audacity.write, events=events),
        }
        for kind, path in self.annotations(recording, formats).items():
            try:
                own.write(path, writers[kind])
            except OSError as error:
                if error.errno not in NAME_ERRORS:
                    raise
                reason = f"its {ENDINGS[kind]} cannot be written ({error.strerror})"
                recording.error = f"{recording.path}: {reason}. Rename it."
