"""`sonar-cls audit`."""

import json as json_module
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.corpora import Subfolders, read_corpus
from sonar_cls.splits.splitting import SplitSettings, make_split, save_split


def audit(
    data: str,
    *,
    json: bool = False,
    split: SplitSettings = SplitSettings(),  # noqa: B008
    subfolders: Subfolders = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    write_split: str | None = None,
) -> None:
    """Check a corpus and its split for imbalance, bad files and leaks.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV.
        json: Print every finding as JSON.
        split: The split to check, as in train.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that says which files belong together.
        write_split: Save the split to this new CSV, to edit or share. --split.file reads it.
    """
    from sonar_cls.audits import findings as auditing

    if write_split and Path(write_split).exists():
        raise InputError(f"{write_split} exists. Choose another name.")
    manifest = read_corpus(data, subfolders=subfolders, group_by=group_by, group_column=group_column)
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
