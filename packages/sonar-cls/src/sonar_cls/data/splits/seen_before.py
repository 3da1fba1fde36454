"""Whether data that a run is scored on is new to it."""

from pathlib import Path

from petl_methods.experiment.files import read_table

from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Manifest
from sonar_cls.wording import counted, some


def also_in_training(manifest: Manifest, split_file: Path) -> list[str]:
    """By name, since the run does not keep its audio."""
    rows = read_table(split_file, ["name", "vessel", "split"], max_rows=MAX_ENTRIES).rows
    learnt = [row for row in rows if row["split"] in ("train", "validation")]
    warnings = []
    for column, noun in (("name", "file"), ("vessel", manifest.group_noun)):
        earlier, now = {row[column] for row in learnt}, {getattr(entry, column) for entry in manifest.entries}
        if column == "name" and manifest.corpus == "annotations":
            # Recorders' names are unique, and the same recordings may be given from another folder.
            earlier, now = ({name.rpartition("/")[2] for name in names} for names in (earlier, now))
        if both := sorted(earlier & now):
            warnings.append(
                f"The run trained or validated on {counted(len(both), noun)} of the same name ({some(both)}). "
                "If they are the same, these scores are optimistic."
            )
    return warnings
