"""What differs between classifying and detecting. Each workflow looks its task up once, and hands the pieces down."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from sonar_cls.data.audits.cautions import clip_cautions, event_cautions
from sonar_cls.data.audits.measuring import FindCautions
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.corpora.synthetic import simulate_vessels
from sonar_cls.data.reading import read_annotated, read_labelled
from sonar_cls.data.splits.mending import Splitter, mended_split
from sonar_cls.data.splits.recordings import split_recordings
from sonar_cls.data.splits.splitting import Split, make_split
from sonar_cls.paths import Paths
from sonar_cls.settings import SplitSettings, TrainSettings
from sonar_cls.surveys.evaluation.clips import evaluate_classifier
from sonar_cls.surveys.evaluation.events import evaluate_detector
from sonar_cls.surveys.evaluation.labelled import Scored

if TYPE_CHECKING:
    from petl_methods.experiment import training
    from torch import nn

    from sonar_cls.training.scoring import RunScores


class Prepared(Protocol):
    """A run that is ready to train, with every automatic choice of its settings filled in."""

    @property
    def settings(self) -> TrainSettings: ...

    @property
    def model(self) -> "nn.Module": ...

    @property
    def placement(self) -> "training.Placement": ...

    @property
    def notes(self) -> list[str]:
        """Sentences about the model and its data, for the results."""

    @property
    def size(self) -> int:
        """Of its data, by which a resumed run knows that to be the same."""

    @property
    def steps(self) -> "tuple[training.Task, training.Recipe] | None":
        """None if the model is fitted in closed form."""

    def scored(self, split: Split) -> "RunScores":
        """Once it is trained."""


@dataclass(frozen=True)
class Task:
    """The pieces that need torch are given by name, so that an audit or a command's help need not wait for it.

    Attributes:
        read: From the user's data to a manifest.
        split: Divides a manifest just as the settings say.
        cautions: Finds what would make its scores mislead.
        simulate: Writes synthetic data to a folder.
        simulated: What that data holds, in a word.
        evaluate: Scores a finished run on other labelled data.
        answers: The table in which that lists each answer.
        has_threshold: Whether a score must pass one to be reported.
        command: The one that puts a finished run to use.
    """

    read: Callable[[Paths, TrainSettings], Manifest]
    split: Splitter
    cautions: FindCautions
    simulate: Callable[[Path], Path]
    simulated: str
    evaluate: Callable[..., Scored]
    answers: str
    has_threshold: bool
    command: str
    chooser: str
    preparer: str

    def divide(self, manifest: Manifest, settings: SplitSettings) -> tuple[Manifest, Split]:
        """The manifest with the groups that its names show, and the split that a run gets."""
        return mended_split(manifest, settings, self.split)

    @property
    def choose(self) -> Callable[..., tuple[TrainSettings, dict[str, Any] | None]]:
        """`method auto`: the settings with a method in its place, and the account of the search."""
        return cast("Any", pkgutil.resolve_name(self.chooser))

    @property
    def prepare(self) -> Callable[..., Prepared]:
        return cast("Any", pkgutil.resolve_name(self.preparer))


# By `TrainSettings.task`.
TASKS = {
    "classify": Task(
        read=read_labelled,
        split=make_split,
        cautions=clip_cautions,
        simulate=simulate_vessels,
        simulated="vessels",
        evaluate=evaluate_classifier,
        answers="test_predictions.csv",
        has_threshold=False,
        command="predict",
        chooser="sonar_cls.training.automatic.choice:choose",
        preparer="sonar_cls.training.preparation:prepare",
    ),
    "detect": Task(
        read=read_annotated,
        split=split_recordings,
        cautions=event_cautions,
        simulate=simulate_calls,
        simulated="calls",
        evaluate=evaluate_detector,
        answers="test_events.csv",
        has_threshold=True,
        command="detect",
        chooser="sonar_cls.training.detection.choice:choose",
        preparer="sonar_cls.training.detection.learning:prepare",
    ),
}
