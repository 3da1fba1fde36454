"""The audit of a corpus on disk."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from petl_methods import InputError
from petl_methods.experiment.files import claim

from sonar_cls.audits.findings import Audit, audit_manifest
from sonar_cls.corpora import read_corpus
from sonar_cls.settings import TrainSettings
from sonar_cls.splits.splitting import SplitSettings, make_split, save_split


def audit(
    data: str | Path,
    *,
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    segment_seconds: float | None = None,
    write_split: str | Path | None = None,
    progress: bool = False,
) -> Audit:
    """Checks a corpus and its split for imbalance, bad files, leaks and shortcuts, reading all of its audio.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV.
        split: The split to check, as in training. Data that the default one cannot divide is audited without.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that says which files belong together.
        segment_seconds: The length of training's segments, for what is said of clips that are shorter.
        write_split: Save the split to this new CSV.
        progress: Show a progress bar.
    """
    settings = TrainSettings(split=split or SplitSettings(), segment_seconds=segment_seconds)
    with claim(write_split or None, setting="write_split"):
        manifest = read_corpus(data, subfolders=subfolders, group_by=group_by, group_column=group_column)
        try:
            parts = make_split(manifest, settings.split)
        except InputError as error:
            if write_split or settings.split != SplitSettings():
                raise
            # Data that cannot be split yet is just what an audit is for.
            manifest, parts = replace(manifest, notes=(*manifest.notes, f"It cannot be split: {error}")), None
        if write_split and parts:
            save_split(write_split, manifest, parts)
    return audit_manifest(manifest, parts, settings, progress=progress)
