"""An open project: all that the server holds, and the work that it can start."""

from collections.abc import Mapping
from dataclasses import asdict, astuple
from functools import lru_cache
from typing import Any

from petl_methods import InputError

from sonar_cls.data.annotations.database import as_verdict
from sonar_cls.data.annotations.reviews import Verdict
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.counts import Counts, counts_of
from sonar_cls.results.counts.misses import Heard
from sonar_cls.results.counts.periods import Per
from sonar_cls.results.counts.verdicts import Judged, judge
from sonar_cls.workbench.catalogue import Recording
from sonar_cls.workbench.finds import Finds
from sonar_cls.workbench.lessons import learnt_by, write_lessons
from sonar_cls.workbench.marks import Marks
from sonar_cls.workbench.project import Project
from sonar_cls.workbench.work import Work

_EXAMPLES_PER_CLASS = 200


class Bench:
    """`model` is the one in use, or 0."""

    def __init__(self, project: Project, recordings: Mapping[int, Recording]) -> None:
        self.project, self.recordings = project, recordings
        self.marks, self.work = Marks(project, recordings), Work()
        self._hits: dict[tuple[str, str, int], list[tuple[int, Event]]] = {}
        self.finds_of = lru_cache(2)(lambda model: Finds(project, model, recordings))
        self.revision_of = lru_cache(None)(lambda model: learnt_by(project, model)[1])
        self._judged = lru_cache(1)(lambda model, revision: judge(self.finds_of(model).detections, self.verdicts()))
        self._counts = lru_cache(1)(lambda _, per, calls: counts_of(self.judged(), per, calls, heard=self._heard()))
        about, models = project.about(), project.models()
        self.id, chosen = about.get("id", ""), int(about.get("model", 0))
        self.model = chosen if chosen in models else max(models, default=0)

    @property
    def finds(self) -> Finds:
        if not self.model:
            raise InputError("There is no model yet. Press Learn on the Model screen.")
        return self.finds_of(self.model)

    def use(self, model: int) -> None:
        if model not in self.project.models():
            raise InputError(f"There is no model {model}.")
        self.project.remember(model=str(model))
        self.model = model

    def verdicts(self) -> list[Verdict]:
        """As `count` reads them from the project's database."""
        return [
            as_verdict(event, mark, str(self.recordings[id_].path))
            for id_ in self.marks.marked()
            for event, mark in self.marks.decided(id_)
        ]

    def judged(self) -> Judged:
        _ = self.finds
        return self._judged(self.model, self.marks.revision)

    def counts(self, per: Per, calls_to_confirm: int) -> Counts:
        _ = self.finds
        return self._counts((self.model, self.marks.revision), per, calls_to_confirm)

    def learn(self) -> None:
        model = max(self.project.models(), default=0) + 1

        def prepare() -> dict[str, Any]:
            write_lessons(self.project, model, self.recordings, self.marks)
            self.revision_of.cache_clear()
            return self._request(model=model)

        self.work.start("learn", prepare, lambda _: self.use(model))

    def find_like(self, label: str, like: str) -> None:
        """With no `label`, for every class. `like` names one call by its recording and start, to use that alone."""
        by_class: dict[str, list[tuple[object, ...]]] = {}
        for id_ in (id_ for id_ in self.marks.marked() if not self.recordings[id_].error):
            for event in (event for event in self.marks.events(id_) if event.status == "present"):
                if label in ("", event.label) and like in ("", call_name(id_, event)):
                    fields = (*astuple(event)[:6], str(self.recordings[id_].path))
                    by_class.setdefault(event.label, []).append(fields)
        if not (examples := [e for own in by_class.values() for e in own[:: -(-len(own) // _EXAMPLES_PER_CLASS)]]):
            raise InputError("There is no such call to look for. Draw a box around one on the Listen screen.")

        key = label, like, self.marks.last_box()

        def keep(hits: list[list[Any]]) -> None:
            self._hits = {other: own for other, own in self._hits.items() if other[2] == key[2]}
            self._hits[key] = [(id_, Event(*fields)) for id_, *fields in hits]

        self.work.start("like", lambda: self._request(examples=examples), keep)

    def hits(self, label: str, like: str) -> list[tuple[int, Event]] | None:
        """Of the latest such search, each with its recording. None if there was none, or a box has changed since."""
        return self._hits.get((label, like, self.marks.last_box()))

    def pack(self, job: str) -> None:
        _ = self.finds
        self.work.start(job, lambda: self._request(model=self.model), lambda _: None)

    def _heard(self) -> list[Heard]:
        spans = {id_: own for id_ in self.marks.marked() if (own := self.marks.heard(id_))}
        return [Heard(str(self.recordings[id_].path), self.marks.events(id_), own) for id_, own in spans.items()]

    def _request(self, **arguments: object) -> dict[str, Any]:
        files = {str(each.path): each.id for each in self.recordings.values() if not each.error}
        return {"project": asdict(self.project), "files": files, **arguments}


def call_name(recording: int, event: Event) -> str:
    return f"{recording} {int(event.start * 1000)}"
