"""`sonar-cls evaluate`."""

import json as json_module

from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.corpora import Subfolders
from sonar_cls.runs import run_folder
from sonar_cls.splits.splitting import SplitSettings


def evaluate(
    run: str,
    data: str,
    *,
    out: str | None = None,
    rename: str = "",
    test_only: bool = False,
    split: SplitSettings = SplitSettings(),  # noqa: B008
    subfolders: Subfolders = "recording",
    skip_unreadable: bool = False,
    backbone: str | None = None,
    json: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Score a run on another labelled corpus.

    Args:
        run: A run folder.
        data: A corpus folder, a folder of class folders, or a CSV.
        out: A new folder for metrics.json and test_predictions.csv.
        rename: The run's name for classes of the data, as in "C=Passengership,D=Cargo,E=". "E=" leaves E out.
        test_only: Score only the test part of the data's split. Any split option implies it.
        split: How the data is split.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        skip_unreadable: Leave out, and list, files that cannot be read.
        backbone: Where the run's backbone is now, if it has moved.
        json: Print the scores as JSON.
        hardware: Only accelerator and precision apply.
    """
    pairs = [pair.partition("=") for pair in rename.split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f'--rename takes THEIRS=OURS pairs joined by commas, not "{rename}".')
    run_folder(run).metrics()
    from sonar_cls.cli.terminal import results_text
    from sonar_cls.inference import evaluation
    from sonar_cls.inference.classifier import Classifier

    metrics = evaluation.evaluate(
        Classifier(run, backbone=backbone, hardware=hardware),
        data,
        out,
        rename={theirs.strip(): ours.strip() or None for theirs, _, ours in pairs},
        split=split if test_only or split != SplitSettings() else None,
        subfolders=subfolders,
        skip_unreadable=skip_unreadable,
        progress=True,
    )
    print(json_module.dumps(metrics, indent=2) if json else results_text(metrics))
