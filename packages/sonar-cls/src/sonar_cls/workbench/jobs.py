"""The long work: finding the like of some calls, learning, and packing downloads. It runs in the worker."""

import importlib
import json
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import replacing

from sonar_cls.data.annotations import database
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.centres.model import model_of
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.networks import load_backbones
from sonar_cls.models.runs import DECISIONS
from sonar_cls.models.window_scores import Peaks
from sonar_cls.results.counts.detections import Detections
from sonar_cls.settings import CENTRES, DETECTION_BACKBONE, TrainSettings, prediction_settings
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.kept_scores import KeptScores
from sonar_cls.surveys.search.by_tokens import TokenArchive
from sonar_cls.surveys.search.examples import Example, readable
from sonar_cls.surveys.search.ranking import Ranking
from sonar_cls.surveys.search.scale import scale_for
from sonar_cls.training.detection.scale import hearing_of
from sonar_cls.workbench.finds import faint_peaks, save_finds
from sonar_cls.workbench.project import Project
from sonar_cls.workflows.detecting import detect
from sonar_cls.workflows.exporting import export
from sonar_cls.workflows.training import train

Say = Callable[..., None]
_Item = TypeVar("_Item")
_HITS = 500
_HEARING = ("sample_rate", "level", "max_frequency")
_SECONDS_BETWEEN_REPORTS = 0.1
_backbones = cache(lambda name: load_backbones(name, None))


def warm_up() -> None:
    """Imports what the workflows put off until they need it."""
    for name in ("sonar_cls.training.detection.learning", "sonar_cls.pages.report", "sonar_cls.pages.presence_chart"):
        importlib.import_module(name)
    importlib.import_module("matplotlib.figure")


def find_like(project: Project, say: Say, files: Mapping[str, int], examples: list[list[Any]]) -> list[list[Any]]:
    """The best hits, each as its recording's id and an `Event`'s first fields. `examples` are such fields too."""
    events = [Event(*each) for each in examples]
    _, archive, marked = _listened(project, say, events, list(files))
    say(stage="Looking for sounds like yours", done=0, total=0)
    itself = defaultdict(list)
    for example in marked:
        itself[example.path].append(example)
    hits = Ranking(archive, marked, itself).strongest(_HITS + len(marked))
    return [[files[hit.path or ""], *astuple(hit)[:6]] for hit in hits]


def learn(project: Project, say: Say, files: Mapping[str, int], model: int) -> None:
    """What `train` and then `detect` do, with the speed and the front end that the project already has tokens for."""
    lessons, options = database.read(project.lessons(model), None), project.options
    calls = [event for event in lessons.events if event.status == "present"]
    settings = _listened(project, say, calls, lessons.names)[0]
    say(stage="Learning from your marks", done=0, total=0)
    settings = replace(settings, annotations=str(project.lessons(model)), skip_unreadable=True)
    train(project.recordings, project.run(model), settings, overwrite=True)

    # `detect` will find these scores kept. This pass shows the progress, and sees those below the threshold.
    scorer, decisions = (
        model_of(project.run(model), "detect", None, None),
        Decisions.load(project.run(model) / DECISIONS),
    )
    job, faint = Job(scorer, prediction_settings(scorer.settings, None, None)), []
    outcomes = job.run(map(audiofeat.Clip, files), KeptScores(project.surveys, job.recipe))
    for clip, scores in _reported(say, "Searching the recordings", outcomes, len(files)):
        if isinstance(scores, Peaks):
            faint.append(faint_peaks(files[clip.path], scores.peaks, decisions))
        else:
            say(note=f"Skipped {scores}")
    say(stage="Writing the tables", done=0, total=0)
    naming: dict[str, Any] = {"time_pattern": options.time_pattern, "group_by": options.group_by}
    survey = detect(project.run(model), _still_there(files), project.events(model), overwrite=True, **naming)
    save_finds(project.finds(model), Detections.of(survey), files, faint)


def pack_detections(project: Project, say: Say, files: Mapping[str, int], model: int) -> None:
    say(stage="Writing the tables", done=0, total=0)
    out, options = project.surveys / "download.csv", project.options
    naming: dict[str, Any] = {"time_pattern": options.time_pattern, "group_by": options.group_by}
    detect(project.run(model), _still_there(files), out, raven=True, overwrite=True, **naming)
    written = [*out.parent.glob("download[._]*"), *out.parent.glob("download_annotations/**/*")]
    names = {path: path.relative_to(out.parent).as_posix().replace("download", "events", 1) for path in written}
    _zipped(project.download("detections.zip"), names)


def pack_model(project: Project, say: Say, files: Mapping[str, int], model: int) -> None:
    say(stage="Exporting the model, and checking it", done=0, total=0)
    with TemporaryDirectory() as folder:
        export(project.run(model), Path(folder, f"model-{model}.onnx"))
        _zipped(project.download("model.zip"), {path: path.name for path in Path(folder).glob("model-*")})


def _still_there(files: Iterable[str]) -> list[str]:
    """One that has gone was named when it could not be read."""
    return [file for file in files if Path(file).exists()]


def _zipped(path: Path, names: Mapping[Path, str]) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in filter(Path.is_file, names):
            archive.write(file, names[file])


def _listened(
    project: Project, say: Say, calls: Sequence[Event], files: Sequence[str]
) -> tuple[TrainSettings, TokenArchive, list[Example]]:
    """Keeps the tokens of `files`, heard in a way that suits the `calls`."""
    infos = readable([Path(call.path or "") for call in calls])
    if not (calls := [call for call in calls if Path(call.path or "") in infos]):
        raise InputError("None of the recordings with your calls in them can be read.")
    name = audiofeat.absolute_backbones(project.options.backbone or DETECTION_BACKBONE)
    settings = TrainSettings(task="detect", method="linear", backbone=name, channel=project.options.channel)
    settings = _with_hearing(project, settings, calls)
    examples = [
        Example(path := Path(e.path or ""), infos[path], e.label, e.start, e.end, True, e.low, e.high) for e in calls
    ]
    window = scale_for(examples, 0, _backbones(name)[0].sample_rate, settings)[1]
    pooled = replace(settings, readout=CENTRES, segment_seconds=window)
    archive = TokenArchive(pooled, _backbones(name), examples[:20], project.surveys)
    for reason in _reported(say, "Listening to the recordings, once", archive.embedding(map(Path, files)), len(files)):
        if reason:
            say(note=f"Skipped {reason}")
    return settings, archive, examples


def _with_hearing(project: Project, settings: TrainSettings, calls: Sequence[Event]) -> TrainSettings:
    """The first choice stays for as long as it holds the calls, since another means hearing everything again."""
    by_file = defaultdict(list)
    for call in calls:
        by_file[call.path or ""].append(call)
    entries = [Entry(path, path, "", path, None, events=tuple(own)) for path, own in by_file.items()]
    hearing = hearing_of(entries, settings, _backbones(settings.backbone))
    kept = json.loads(project.about().get("hearing", "{}"))
    if kept.pop("backbone", None) == settings.backbone and kept["sample_rate"] in hearing.rates:
        held = replace(settings, **kept)
        if hearing.applied(settings, kept["sample_rate"]).max_frequency <= kept["max_frequency"]:
            return held
    settings = hearing.applied(settings, hearing.rates[0])
    project.remember(hearing=json.dumps({name: getattr(settings, name) for name in ("backbone", *_HEARING)}))
    return settings


def _reported(say: Say, stage: str, items: Iterable[_Item], total: int) -> Iterator[_Item]:
    say(stage=stage, done=0, total=total)
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - last > _SECONDS_BETWEEN_REPORTS:
            say(done=done)
            last = time.monotonic()
        yield item


JOBS: dict[str, Callable[..., Any]] = {
    "like": find_like,
    "learn": learn,
    "detections": pack_detections,
    "model": pack_model,
}
