"""The audit of a corpus on disk."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from petl_methods import InputError
from petl_methods.experiment.files import claim

from sonar_cls.data.audits.findings import Audit
from sonar_cls.data.audits.measuring import audit_manifest
from sonar_cls.data.splits.splitting import save_split
from sonar_cls.paths import Paths, absolute
from sonar_cls.settings import SplitSettings, TrainSettings
from sonar_cls.workflows.tasks import TASKS


def audit(
    data: Paths,
    *,
    task: Literal["classify", "detect"] = "classify",
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: Paths | None = None,
    label_column: str | None = None,
    all_heard: bool = False,
    channel: int | None = None,
    segment_seconds: float | None = None,
    write_split: str | Path | None = None,
    progress: bool = False,
) -> Audit:
    """Check a corpus and its split for imbalance, bad files, leaks and shortcuts.

    Args:
        data: Folders of class folders, CSVs or known corpora. For detection, annotated recordings.
        task: "classify" for labelled clips, or "detect" for events in long recordings.
        split: The split to check, as in training. Data that the default one cannot divide is audited without.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that says which files belong together.
        annotations: For detection, tables or folders of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        all_heard: For detection: someone went through every recording, so one with no table or row has no events.
        channel: For detection, use only the marks on this channel, counted from 0.
        segment_seconds: Count the clips that are shorter than a segment of this length.
        write_split: Save the split to this new CSV, to edit or share. `split.file` reads it.
        progress: Show a progress bar.
    """
    settings = TrainSettings(
        task=task,
        split=split or SplitSettings(),
        subfolders=subfolders,
        group_by=group_by,
        group_column=group_column,
        annotations=None if annotations is None else absolute(annotations),
        label_column=label_column,
        all_heard=all_heard,
        channel=channel,
        segment_seconds=segment_seconds,
    )
    with claim(write_split or None, setting="write_split"):
        manifest = TASKS[task].read(data, settings)
        try:
            manifest, parts = TASKS[task].divide(manifest, settings.split)
        except InputError as error:
            if write_split or settings.split != SplitSettings():
                raise
            # Data that cannot be split yet is just what an audit is for.
            manifest, parts = replace(manifest, notes=(*manifest.notes, f"It cannot be split: {error}")), None
        if write_split and parts:
            save_split(write_split, manifest, parts)
    return audit_manifest(manifest, parts, TASKS[task].cautions, segment_seconds, progress)
