"""`sonar-cls audit`."""

import json as json_module
from typing import Literal

from sonar_cls.data.corpora import Subfolders
from sonar_cls.data.splits.splitting import SplitSettings


def audit(
    data: str,
    *,
    json: bool = False,
    task: Literal["classify", "detect"] = "classify",
    split: SplitSettings = SplitSettings(),  # noqa: B008
    subfolders: Subfolders = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: str | None = None,
    label_column: str | None = None,
    segment_seconds: float | None = None,
    write_split: str | None = None,
) -> None:
    """Check a corpus and its split for imbalance, bad files, leaks and shortcuts.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV. For detection, annotated recordings.
        json: Print every finding as JSON.
        task: "classify" for labelled clips, or "detect" for events in long recordings.
        split: The split to check, as in train.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that says which files belong together.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        segment_seconds: As in train, for what is said of clips that are shorter.
        write_split: Save the split to this new CSV, to edit or share. --split.file reads it.
    """
    from sonar_cls.data.audits import auditing

    findings = auditing.audit(
        data,
        task=task,
        split=split,
        subfolders=subfolders,
        group_by=group_by,
        group_column=group_column,
        annotations=annotations,
        label_column=label_column,
        segment_seconds=segment_seconds,
        write_split=write_split,
        progress=True,
    )
    print(json_module.dumps(findings.as_dict(), indent=2) if json else findings.as_text())
