"""The audit of a corpus on disk."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from petl_methods import InputError
from petl_methods.experiment.files import claim

from sonar_cls.data.audits.findings import Audit, audit_manifest
from sonar_cls.data.audits.inputs import read_data, split_data
from sonar_cls.data.splits.splitting import SplitSettings, save_split
from sonar_cls.settings import TrainSettings


def audit(
    data: str | Path,
    *,
    task: Literal["classify", "detect"] = "classify",
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: str | Path | None = None,
    label_column: str | None = None,
    segment_seconds: float | None = None,
    write_split: str | Path | None = None,
    progress: bool = False,
) -> Audit:
    """Checks a corpus and its split for imbalance, bad files, leaks and shortcuts, reading all of its audio.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV. For detection, annotated recordings.
        task: "classify" for labelled clips, or "detect" for events in long recordings.
        split: The split to check, as in training. Data that the default one cannot divide is audited without.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that says which files belong together.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        segment_seconds: The length of training's segments, for what is said of clips that are shorter.
        write_split: Save the split to this new CSV.
        progress: Show a progress bar.
    """
    settings = TrainSettings(
        task=task,
        split=split or SplitSettings(),
        subfolders=subfolders,
        group_by=group_by,
        group_column=group_column,
        annotations=None if annotations is None else str(annotations),
        label_column=label_column,
        segment_seconds=segment_seconds,
    )
    with claim(write_split or None, setting="write_split"):
        manifest = read_data(data, settings)
        try:
            parts = split_data(manifest, settings)
        except InputError as error:
            if write_split or settings.split != SplitSettings():
                raise
            # Data that cannot be split yet is just what an audit is for.
            manifest, parts = replace(manifest, notes=(*manifest.notes, f"It cannot be split: {error}")), None
        if write_split and parts:
            save_split(write_split, manifest, parts)
    return audit_manifest(manifest, parts, settings, progress=progress)
