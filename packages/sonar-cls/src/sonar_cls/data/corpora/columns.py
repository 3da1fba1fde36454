"""The cells that CSV manifests and split files have in common, as people type them."""

from collections.abc import Mapping, Sequence

from petl_methods import InputError

from sonar_cls.data.corpora.manifest import PART_SPELLINGS, portable

# Where a table has several spellings of one column, the first here is read.
SPELLINGS = {
    "path": ("path", "file_path", "filepath", "file", "file_name", "filename"),
    "label": ("label", "class", "category", "species"),
    "split": ("split", "subset", "partition"),
    "recording": ("recording", "recording_id"),
    "vessel": ("vessel", "vessel_id", "vessel_name", "mmsi"),
}


def find_columns(header: Sequence[str], spellings: Mapping[str, Sequence[str]] = SPELLINGS) -> dict[str, str]:
    """The header's name for each column that it has."""
    found = {column: [name for name in names if name in header] for column, names in spellings.items()}
    return {column: names[0] for column, names in found.items() if names}


def tidy(cell: str) -> str:
    return " ".join(portable(cell).split())


def read_part(cell: str, where: str) -> str | None:
    """The part that a cell names; None if it is empty."""
    word = cell.strip().lower()
    if word and word not in PART_SPELLINGS:
        raise InputError(f"{where}: the split is {cell[:40]!r}. Write train, validation or test, or leave it empty.")
    return PART_SPELLINGS.get(word)
