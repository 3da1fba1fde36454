"""A classifier's scores on labelled clips."""

from pathlib import Path

import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.clips import bounded_clips
from sonar_cls.data.splits.splitting import groups_of
from sonar_cls.models.model import Model
from sonar_cls.models.timeline import timeline_of
from sonar_cls.results import class_scores
from sonar_cls.results.predictions import Predictions
from sonar_cls.surveys.evaluation.labelled import Labelled, Scored
from sonar_cls.surveys.job import Job
from sonar_cls.wording import counted, some


def evaluate_classifier(model: Model, job: Job, labelled: Labelled) -> Scored:
    names, readable = _runs_names(labelled, model.classes), labelled.lengths()
    entries, groups = labelled.manifest.entries, groups_of(labelled.manifest)
    wanted = [
        (clip, at)
        for at, clip in enumerate(bounded_clips(entries))
        if entries[at].label in names and clip.path in readable
    ]
    timelines = {
        clip: timeline_of(Path(clip.path), model.classes, scores)
        for clip, scores in labelled.scores(job, [clip for clip, _ in wanted])
    }
    heard = [(timelines[clip], at) for clip, at in wanted if clip in timelines]
    if not heard:
        raise InputError(f"no file of {labelled.manifest.root} can be read.")
    probabilities = np.vstack([timeline.probabilities for timeline, _ in heard])
    index, is_live = np.concatenate([[at] * len(each.starts) for each, at in heard]), ~np.isnan(probabilities[:, 0])
    if not is_live.any():
        raise InputError(f"no file of {labelled.manifest.root} has a signal.")
    if dead := [entries[at].name for at in index[~is_live]]:
        labelled.notes.append(
            f"Left out {counted(len(dead), 'segment')} with no signal, in {some(dict.fromkeys(dead))}."
        )
    index = index[is_live]
    predictions = Predictions(
        classes=np.array(model.classes),
        probabilities=probabilities[is_live],
        labels=np.array([model.classes.index(names[entries[at].label]) for at in index]),
        names=np.array([entries[at].name for at in index]),
        starts=np.concatenate([timeline.starts for timeline, _ in heard])[is_live],
        recordings=np.array([entries[at].recording for at in index]),
        groups=np.array(groups)[index],
    )
    test = class_scores.report(predictions)
    metrics = labelled.metrics("classify", model.folder.path, model.classes, test, [])
    model.warn_if_it_cannot_refuse()
    if model.knows_unknown:
        share = sum(int(timeline.is_unknown.sum()) for timeline, _ in heard) / len(index)
        metrics["unknown"] = model.folder.metrics()["unknown"] | {"test": share}
    return metrics, predictions.write_csv


def _runs_names(labelled: Labelled, classes: tuple[str, ...]) -> dict[str, str]:
    """The run's class for each of the data's that is not left out."""
    by_spelling = {name.casefold(): name for name in classes} | {name: name for name in classes}
    wanted = {label: labelled.rename.get(label, label) for label in labelled.manifest.classes}
    kept = {
        label: by_spelling.get(name, by_spelling.get(name.casefold(), "")) for label, name in wanted.items() if name
    }
    if unknown := [str(wanted[label]) for label, name in kept.items() if not name]:
        raise InputError(
            f"the run has no class {some(unknown, 10)}; it knows {some(classes, 20)}. "
            "Match them with `rename` THEIRS=OURS, or leave one out with `rename` THEIRS=."
        )
    if not kept:
        raise InputError("`rename` leaves out every class.")
    labelled.notes.extend(f"Left out the class {label}, as asked." for label in wanted if label not in kept)
    labelled.notes.extend(
        f"The data has no audio of the run's class {name}." for name in classes if name not in kept.values()
    )
    return kept
