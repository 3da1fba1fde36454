"""The `sonar-cls` command. Each sub-command imports what it needs, so that --help is quick."""

import json as json_module
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import audiofeat
from audiofeat.errors import UnreadableFilesError, WeightsError
from petl_methods.errors import InputError
from petl_methods.study.command_line import run_commands
from petl_methods.study.journal import Journal
from petl_methods.study.plans import folder_name
from petl_methods.study.runs import is_first_process
from petl_methods.study.settings import Hardware

from sonar_cls.corpora import Subfolders, read_corpus
from sonar_cls.runs import as_config, run_folder
from sonar_cls.settings import TrainSettings
from sonar_cls.splits import SplitSettings, make_split, save_split
from sonar_cls.wording import counted, some

_VERDICTS_SHOWN = 20
_ADVICE: dict[type[Exception], str] = {
    audiofeat.AudioError: "",
    UnreadableFilesError: "The option is --skip_unreadable (in a study, --set.skip_unreadable true).",
    WeightsError: "The option is --backbone (in a study, --set.backbone). On a CPU, --patch_stride 14 is faster.",
}


def train(data: str | None = None, *, out: str | None = None, overwrite: bool = False, settings: TrainSettings) -> None:
    """Train a classifier, test it on recordings that it has not heard, and save the run.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV. Without it, vessels are simulated.
        out: The run folder; by default runs/DATA-METHOD-seedN. An unfinished run there is resumed.
        overwrite: Replace the run that is there.
    """
    if data is None:
        from sonar_cls.synthetic import simulate_vessels

        data = str(simulate_vessels(audiofeat.cache_folder() / "synthetic-vessels"))
    fold = f"-fold{settings.split.fold}" if settings.split.folds else ""
    name = folder_name(f"{Path(data).resolve().stem}-{settings.method}{fold}-seed{settings.seed}")
    run = run_folder(out or Path("runs") / name)
    run.check_free(as_config(data, settings), overwrite)
    from sonar_cls import training
    from sonar_cls.terminal import results_text

    metrics = training.train(data, run.path, settings, overwrite=overwrite, progress=True)
    if is_first_process():
        print(f"{results_text(metrics)}\nThe run is in {run.path}: metrics.json, curves.png, test_predictions.csv.")


def predict(
    run: str,
    *paths: str,
    out: str = "predictions.csv",
    raven: bool = False,
    audacity: bool = False,
    spectrogram: bool = False,
    hop_seconds: float | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Classify recordings of any length. Repeat an interrupted command to go on.

    Args:
        run: A run folder.
        paths: Audio files, or folders of them.
        out: The CSV of each segment's probabilities. OUT_files.csv, beside it, has a verdict per file.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        spectrogram: Draw each file's spectrogram and timeline, in OUT_annotations.
        hop_seconds: From one segment's start to the next. By default segments do not overlap.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace earlier predictions, finished or not.
        hardware: Only accelerator and precision apply.
    """
    asked = {"run": run_folder(run).identity(), "hop_seconds": hop_seconds, "channel": channel}
    asked |= {"raven": raven, "audacity": audacity, "spectrogram": spectrogram}
    from sonar_cls.classifier import Classifier
    from sonar_cls.surveys import Outputs, find_files, survey

    files, outputs = find_files(paths), Outputs(Path(out), raven, audacity, spectrogram)
    journal = Journal([outputs.segments, outputs.verdicts], asked, overwrite)
    classifier = Classifier(run, backbone=backbone, hardware=hardware)
    timelines, failures = survey(classifier, files, outputs, journal, hop_seconds, channel, progress=True)
    for timeline in timelines[:_VERDICTS_SHOWN]:
        print(f"{some([str(timeline.path)])}: {timeline.verdict} ({timeline.confidence:.0%})")
    also = f", annotations in {outputs.folder}" if raven or audacity or spectrogram else ""
    print(f"{counted(len(timelines), 'file')}: segments in {outputs.segments}, verdicts in {outputs.verdicts}{also}.")
    if failures:
        raise InputError(f"{counted(len(failures), 'file')} could not be read; {outputs.verdicts} says why.")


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
    from sonar_cls import evaluation
    from sonar_cls.classifier import Classifier
    from sonar_cls.terminal import results_text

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


def audit(
    data: str,
    *,
    json: bool = False,
    split: SplitSettings = SplitSettings(),  # noqa: B008
    subfolders: Subfolders = "recording",
    write_split: str | None = None,
) -> None:
    """Check a corpus and its split for imbalance, bad files and leaks.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV.
        json: Print every finding as JSON.
        split: The split to check, as in train.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        write_split: Save the split to this new CSV, to edit or share. --split.file reads it.
    """
    from sonar_cls import audit as auditing

    if write_split and Path(write_split).exists():
        raise InputError(f"{write_split} exists. Choose another name.")
    manifest = read_corpus(data, subfolders=subfolders)
    try:
        parts = make_split(manifest, split)
    except InputError as error:
        if write_split or split != SplitSettings():
            raise
        # Data that cannot be split yet is just what an audit is for.
        manifest, parts = replace(manifest, notes=(*manifest.notes, f"It cannot be split: {error}")), None
    if write_split and parts:
        save_split(write_split, manifest, parts)
    findings = auditing.audit(manifest, parts, progress=True)
    print(json_module.dumps(findings.as_dict(), indent=2) if json else findings.as_text())


def study(plan: str, data: str, *, out: str | None = None, set: dict[str, Any] | None = None) -> None:
    """Compare methods over seeds, and write a report. Repeat the command to resume, or to add a worker.

    Args:
        plan: A YAML file, or a shipped study: compare, paper-shared, paper-per-block or paper-lora-ssf.
        data: A corpus folder, a folder of class folders, or a CSV.
        out: The study's folder; by default runs/DATA-PLAN.
        set: Any option of train, for every method, as in --set.epochs 12 --set.split.folds 5.
    """
    from sonar_cls.study import run_study

    folder = out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}")
    outcome = run_study(plan, data, folder, overrides=set, progress=True)
    print(f"\n{outcome.summary}\n\nThe report is {outcome.page}, with its tables beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{counted(len(outcome.failures), 'run')} failed. Repeat the command to try again.")


COMMANDS = {command.__name__: command for command in (train, predict, evaluate, audit, study)}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Classify sonar and bioacoustic recordings with a tuned pretrained model."
    run_commands("sonar-cls", description, COMMANDS, argv, errors=_ADVICE)
