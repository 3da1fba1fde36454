"""One training run, from a corpus on disk to a finished run folder."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
import petl_methods as petl
import torch
from petl_methods.experiment.files import is_first_process
from petl_methods.experiment.training import Placement, Recipe, fit

from sonar_cls.corpora import read_corpus
from sonar_cls.metrics import scores
from sonar_cls.runs import PREDICTIONS, SPLIT, WEIGHTS, as_config, run_folder
from sonar_cls.settings import TrainSettings, feature_settings, resolved_batch_size, resolved_for_corpus
from sonar_cls.splits import leakage
from sonar_cls.splits.splitting import is_paper_split, make_split, save_split
from sonar_cls.training.model import TRAINED_WHOLE, FixedNorm, Network
from sonar_cls.training.segments import Segments
from sonar_cls.training.task import Classification

logger = logging.getLogger(__name__)
_STATISTICS_BATCH = 32
_ADAPTIVE_START_SEGMENTS = 32
_FEW_GROUPS = 20


def train(
    data: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Trains on `data`, tests the best epoch, and returns the contents of `out`/metrics.json.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV.
        out: The run folder. An unfinished run there with the same settings is resumed.
        settings: How to train.
        overwrite: Replace the run that is in `out`.
        progress: Show progress bars.
    """
    settings = settings or TrainSettings()
    run, asked = run_folder(out), as_config(data, settings)
    run.check_free(asked, overwrite)
    methods, placement = petl.parse(settings.method), Placement.of(settings.hardware)
    manifest = read_corpus(data, subfolders=settings.subfolders)
    split = make_split(manifest, settings.split)
    leaks = leakage.describe(leakage.find_leaks(manifest, split))
    for note in (*manifest.notes, split.description, *split.notes):
        logger.info("%s", note)
    for leak in leaks:
        logger.warning("%s", leak)

    settings = resolved_for_corpus(settings, manifest)
    shape = feature_settings(settings)
    logger.info(
        "The model hears segments of %g s, up to %s Hz. --segment_seconds and --sample_rate change that.",
        shape.segment_seconds,
        f"{shape.frequency_range[1]:,.0f}",
    )
    backbone = audiofeat.load_backbone(str(settings.backbone), patch_stride=settings.patch_stride)
    backbone(torch.zeros(1, shape.bands, shape.frames))  # Refuses segments smaller than a patch before any are cut.
    segments = Segments.cut(manifest, split.groups, manifest.classes, settings, progress and is_first_process())
    rows = segments.rows_by_part(split)
    recipe = _recipe(settings, methods, manifest.corpus, len(rows["train"]))
    settings = replace(settings, batch_size=recipe.batch_size, learning_rate=recipe.learning_rate)
    model = _tuned_network(backbone, segments, rows["train"], settings, methods)
    task = Classification(model, segments, rows, settings, recipe.batch_size)
    summary = petl.summary(model)
    logger.info("%s, on %s.", str(summary).partition("\n")[0], placement.describe())

    inputs = {"split": split.fingerprint, "segments": len(segments.features)}
    with run.claimed(asked, as_config(data, settings), inputs, overwrite):
        if is_first_process():
            save_split(run.path / SPLIT, manifest, split)
        trained = fit(task, recipe, settings.hardware, run.resume_file, progress)
        validation, test = (
            segments.predictions(rows[part], task.logits(part).softmax(dim=1).numpy())
            for part in ("validation", "test")
        )
        caveats = []
        if (groups := len(np.unique(test.groups))) < _FEW_GROUPS:
            caveats.append(
                f"The test part has only {groups} independent vessels or recordings, so intervals are rough or absent. "
                "A study with split.folds tests on all of the data."
            )
        metrics = {
            "method": "+".join(map(str, methods)),
            "backbone": settings.backbone,
            "corpus": manifest.corpus,
            "synthetic": manifest.synthetic,
            "classes": list(manifest.classes),
            "split": {
                "kind": split.kind,
                "description": split.description,
                "fingerprint": split.fingerprint,
                "is_papers": is_paper_split(manifest, split),
                "segments": {part: len(each) for part, each in rows.items()},
            },
            "notes": [*manifest.notes, *split.notes, *segments.notes],
            "caveats": caveats,
            "leaks": leaks,
            "trainable_parameters": summary.trainable_parameters,
            "total_parameters": summary.total_parameters,
            **trained.cost(placement),
            "validation": {"loss": trained.curves[trained.best]["validation_loss"]} | scores.report(validation),
            "test": scores.report(test),
        }
        if is_first_process():
            petl.save(model, run.path / WEIGHTS)
            test.save(run.path / PREDICTIONS)
            test.write_csv(run.path / "test_predictions.csv")
            trained.write_curves(run.path)
            run.finish(metrics)
    return metrics


def _recipe(settings: TrainSettings, methods: tuple[petl.Method, ...], corpus: str, items: int) -> Recipe:
    trains_backbone = any(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    assert settings.epochs is not None
    return Recipe(
        epochs=settings.epochs,
        batch_size=resolved_batch_size(settings, corpus, items),
        learning_rate=settings.learning_rate or (1e-5 if trains_backbone else 1e-3),
        weight_decay=settings.weight_decay,
        schedule=settings.schedule,
        warmup=0.05 if settings.schedule == "cosine" else 0.0,
        select=settings.select,
        patience=settings.patience,
        seed=settings.seed,
    )


def _tuned_network(
    backbone: audiofeat.Backbone,
    segments: Segments,
    training_rows: np.ndarray,
    settings: TrainSettings,
    methods: tuple[petl.Method, ...],
) -> Network:
    torch.manual_seed(settings.seed)
    model = Network(backbone, len(segments.classes), settings)
    if isinstance(model.normalise, FixedNorm):
        starts = range(0, len(training_rows), _STATISTICS_BATCH)
        model.normalise.fit(segments.features[training_rows[start : start + _STATISTICS_BATCH]] for start in starts)
    sample = np.random.default_rng(settings.seed).permutation(training_rows)[:_ADAPTIVE_START_SEGMENTS]

    def run_example(network: Network) -> None:
        network.normalise.train()  # An untrained BatchNorm has no statistics but the batch's.
        network(segments.features[sample])

    petl.attach(model, *methods, train=TRAINED_WHOLE, example=run_example)
    model.skip_unused_tokens()
    return model
