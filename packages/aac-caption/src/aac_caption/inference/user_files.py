"""Captioning the files that a user names: what each is called in the output, and going on past bad ones."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from audiofeat import find_audio
from petl_methods import InputError
from petl_methods.experiment.files import Journal
from tqdm import tqdm

from aac_caption.inference.captioner import Captioner
from aac_caption.training.evaluation import write_captions

logger = logging.getLogger(__name__)


def named_files(paths: Sequence[str], embeddings: bool) -> dict[str, Path]:
    """Each file once, by its name or its path below the folder given; by its whole path where two would share that."""
    found: dict[Path, tuple[str, Path]] = {}
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            files = sorted(path.rglob("[!.]*.npy")) if embeddings else find_audio(path)
            if not files:
                raise InputError(f"{path} holds no {'.npy file, which this run reads' if embeddings else 'audio'}.")
        elif not (path.exists() or embeddings):  # A clip's name is enough to find its precomputed embeddings.
            raise InputError(f"{path} does not exist.")
        else:
            files = [path]
        for file in files:
            name = file.name if file is path else file.relative_to(path).as_posix()
            found.setdefault(file.absolute(), (name.removesuffix(".npy"), file))
    uses = Counter(name for name, _ in found.values())
    return {name if uses[name] == 1 else file.as_posix(): file for name, file in found.values()}


def caption_files(captioner: Captioner, files: dict[str, Path], progress: bool = False) -> Iterator[tuple[str, str]]:
    """The name and caption of each file that can be read. The others are logged."""
    results = tqdm(captioner.stream(list(files.values())), "Captioning", len(files), disable=None if progress else True)
    for name, result in zip(files, results, strict=True):
        if isinstance(result, str):
            yield name, result
        else:
            logger.warning("%s", result)


def caption_to_table(captioner: Captioner, files: dict[str, Path], out: Path, journal: Journal) -> int:
    """Captions what `journal` lacks, writes the DCASE CSV, and returns its number of rows."""
    captions = {name: text for name, file in files.items() if (text := journal.result(file)) is not None}

    def write() -> None:
        names = [name for name in files if name in captions]
        write_captions(out, names, (captions[name] for name in names))

    with journal.running(write):
        pending = {name: file for name, file in files.items() if name not in captions}
        for name, text in caption_files(captioner, pending, progress=True):
            captions[name] = text
            journal.add(files[name], text)
    return len(captions)
