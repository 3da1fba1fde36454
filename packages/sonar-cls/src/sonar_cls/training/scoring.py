"""What every task hands back for a run's files, and a classifier's."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import petl_methods as petl
from petl_methods.readouts import REFUSED_SHARE
from torch import Tensor

from sonar_cls.data.corpora.manifest import PARTS
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.runs import FAMILIARITY, PREDICTIONS
from sonar_cls.results import class_scores as scores
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.training.labelling import Labelling
from sonar_cls.training.unknown import fit_unknown


@dataclass(frozen=True)
class RunScores:
    """The parts' entries in metrics.json.

    Attributes:
        caveats: Sentences on how far to trust them.
        segments: How many segments, or of a detector tokens, each part has.
        facts: More entries for metrics.json.
        write: Puts the task's other files in the run's folder.
    """

    validation: dict[str, Any]
    test: dict[str, Any] | None
    test_on_first_labels: dict[str, Any] | None
    caveats: list[str]
    segments: dict[str, int]
    facts: dict[str, Any]
    write: Callable[[Path], None]


def score_classifier(labelling: Labelling, held_out: Tensor | None, split: Split, settings: TrainSettings) -> RunScores:
    """`held_out` are validation's logits, if the model has learnt from that part too."""
    segments, rows = labelling.segments, labelling.rows
    logits = labelling.logits("validation") if held_out is None else held_out
    validation = segments.predictions(rows["validation"], logits.softmax(dim=1).numpy())
    test = segments.predictions(rows["test"], labelling.logits("test").softmax(dim=1).numpy())
    unfamiliarity, unknown = fit_unknown(labelling, feature_settings(settings), settings.split.seed)

    def write(folder: Path) -> None:
        unfamiliarity.save(folder / FAMILIARITY)
        test.save(folder / PREDICTIONS)
        test.write_csv(folder / "test_predictions.csv")

    first = replace(segments, entries=split.first) if split.first else None
    used, summary = segments.entry_index[list({*chain(*rows.values())})], petl.summary(labelling.model)
    return RunScores(
        {"loss": labelling.scores(logits, rows["validation"])["loss"]} | scores.report(validation),
        scores.report(test),
        None if first is None else scores.report(first.predictions(rows["test"], test.probabilities)),
        [],
        {part: sum(split.parts[index] == part for index in used) for part in PARTS},
        {
            "unknown": {"expected": REFUSED_SHARE, "test": unknown},
            "silence": asdict(segments.silence(rows["train"], feature_settings(settings))),
            "trainable_parameters": summary.trainable_parameters,
            "total_parameters": summary.total_parameters,
        },
        write,
    )
