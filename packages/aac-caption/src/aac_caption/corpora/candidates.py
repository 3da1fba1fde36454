"""A system's captions in the DCASE format, joined to the references by name."""

import logging
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from aac_caption.corpora import columns
from aac_caption.corpora.manifest import Manifest
from aac_caption.corpora.names import ClipNames, some

logger = logging.getLogger(__name__)

_CAPTION_COLUMNS = ("caption_predicted", "predicted_caption", "prediction", "caption")


def read_candidates(path: str | Path, references: Manifest, required: Manifest | None = None) -> dict[str, str]:
    """Each clip's caption, by its name in `references`. Missing, extra and repeated clips are one error.

    Args:
        path: A CSV with `file_name` and `caption_predicted`.
        references: The clips of one split.
        required: Those of them that must have a caption. By default all.
    """
    path = Path(path).expanduser()
    table = read_table(path, lambda names: all(_columns(names)), expected="file_name and caption_predicted")
    name_column, caption_column = _columns(table.columns)
    names = ClipNames(references.clips)
    captions: dict[str, str] = {}
    extra, repeated = [], []
    for row, line in zip(table.rows, table.lines, strict=True):
        index = names.index(columns.checked_name(row[name_column], path, line))
        if index is None:
            extra.append(row[name_column])
        elif references.clips[index].name in captions:
            repeated.append(row[name_column])
        else:
            caption, *others = columns.listed_captions(row[caption_column], path, line) or [""]
            if others:
                raise InputError(f"{path}, line {line}: {len(others) + 1} captions are listed. Keep one for each clip.")
            captions[references.clips[index].name] = caption

    missing = [clip.name for clip in (references if required is None else required) if clip.name not in captions]
    faults = [
        f"{len(clips):,} {fault}: {some(clips)} ({fix})."
        for clips, fault, fix in [
            (missing, "missing", "caption them, or pass `allow_missing`"),
            (extra, "extra", "check the references and `split`, or remove them"),
            (repeated, "repeated", "keep one caption for each clip"),
        ]
        if clips
    ]
    if faults:
        raise InputError(f"{path} does not match the {len(references):,} clips of the references. {' '.join(faults)}")
    if empty := [name for name, caption in captions.items() if not caption]:
        logger.warning("%s: empty captions are scored as they are: %s.", path, some(empty))
    return captions


def _columns(names: Sequence[str]) -> tuple[str, str]:
    name = columns.name_column(names) or ("youtube_id" if "youtube_id" in names else "")
    return name, next((column for column in _CAPTION_COLUMNS if column in names), "")
