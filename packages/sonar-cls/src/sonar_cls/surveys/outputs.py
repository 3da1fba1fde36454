"""What `predict` and `detect` write, and which of it a repeat may replace.

It can all be made again from the kept scores. So a file that is still as it was written is replaced unasked, provided
that the repeat is of the same run and leaves out no recording.
"""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, Written, claim

from sonar_cls.models.kept import key_of, key_or_none
from sonar_cls.models.window_scores import Scores
from sonar_cls.surveys import migrations
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.kept_scores import KeptScores
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

ENDINGS = {"raven": ".Table.1.selections.txt", "audacity": ".labels.txt", "spectrogram": ".png"}
# Faults of one file's name, unlike a full disk, which the other files would meet too.
_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.ENOTDIR, errno.EEXIST)
_ADVICE = "Choose another `out`, or pass `overwrite`."
Writer = Callable[[Path], object]


def beside(out: str | Path, ending: str) -> Path:
    return Path(out).parent / f"{Path(out).stem}_{ending}"


class Outputs:
    """The table `out`, those beside it with these `endings`, and each recording's annotations in these `formats`.

    `files` has each recording, with the name of what is written about it.
    """

    def __init__(
        self, out: Path, endings: Sequence[str], files: Mapping[Path, Path], formats: Iterable[str], overwrite: bool
    ) -> None:
        self._out, self._files, self._formats, self._overwrite = out, files, set(formats), overwrite
        self._tables = [out, *(beside(out, ending) for ending in endings)]
        self._kept_edits: list[Path] = []

    @classmethod
    def asked(
        cls,
        out: str | Path | None,
        endings: Sequence[str],
        files: Mapping[Path, Path],
        formats: Mapping[str, bool],
        overwrite: bool,
    ) -> "Outputs | None":
        """None if nothing is to be written."""
        wanted = [kind for kind, is_wanted in formats.items() if is_wanted]
        if out is None and wanted:
            raise InputError(f"`{wanted[0]}` writes files, so it needs `out`.")
        return None if out is None else cls(Path(out).expanduser(), endings, files, wanted, overwrite)

    @property
    def annotates(self) -> bool:
        return bool(self._formats)

    @contextmanager
    def held(self, job: Job, run: RunFolder | None, kind: type[Scores] | None = None) -> Iterator[KeptScores]:
        """For the whole of a job. It waits for another that has these outputs, and refuses one that would lose any."""
        self._recipe = job.recipe
        self._keys = {str(file.absolute()): key_or_none(audiofeat.Clip(str(file))) for file in self._files}
        with claim(*self._tables, overwrite=True, inputs=[*self._files, *(run.files() if run else ())], wait=True):
            self._written = Written.read(
                self._out.with_name(f".{self._out.name}.written"),
                lambda: migrations.unrecorded_outputs(self._out, self._planned()[1:], self._overwrite),
            )
            self._refuse_losses()
            kept = KeptScores(self._out.parent, self._recipe, kind)
            if run and not self._overwrite:
                for clip, scores in migrations.journalled_scores(self._out, run, job.shape):
                    kept.put(key_of(clip), scores)
            try:
                yield kept
            except (KeyboardInterrupt, OSError):
                logger.warning("The survey is not complete. Repeat the command: finished files are not done again.")
                raise

    def _planned(self) -> list[Path]:
        return [*self._tables, *(path for file in self._files for path in self._annotations(file).values())]

    def _annotations(self, file: Path) -> dict[str, Path]:
        folder = beside(self._out, "annotations")
        return {kind: folder / f"{self._files[file]}{ENDINGS[kind]}" for kind in sorted(self._formats)}

    def _refuse_losses(self) -> None:
        written, out = self._written, self._out
        earlier = written.header if out.exists() and not self._overwrite else {}
        self._formats |= set(earlier.get("formats", ()))
        # os.path, since pathlib raises on a name that is too long.
        for path in (path for path in self._planned() if os.path.lexists(path) and path not in written):
            if path != out:
                raise InputError(f"{path} was not written by this survey, and is in its way. Choose another `out`.")
            if not self._overwrite:
                raise InputError(f"{path} exists. {_ADVICE}")
        if not self._overwrite and (edited := next(filter(written.is_edited, self._tables), None)):
            raise InputError(f"{edited} has been edited since it was written. {_ADVICE}")
        if earlier.get("model", self._recipe) != self._recipe:
            raise InputError(f"{out} holds the results of another run, channel or other setting. {_ADVICE}")
        here = {*self._keys, *self._keys.values()}
        if dropped := [path for path, key in earlier.get("recordings", {}).items() if here.isdisjoint((path, key))]:
            raise InputError(
                f"{out} covers {counted(len(dropped), 'recording')} that this job leaves out, such as {dropped[0]}. "
                f"{_ADVICE}"
            )

    @contextmanager
    def writing(self, done: Iterable[Path]) -> Iterator[None]:
        """For the block that calls `annotate` and `write`. `done` are the recordings that could be read."""
        recordings = {path: self._keys[path] for path in (str(file.absolute()) for file in done)}
        with self._written.rewriting(
            {"model": self._recipe, "formats": sorted(self._formats), "recordings": recordings}
        ):
            yield
        migrations.journal_of(self._out).unlink(missing_ok=True)
        if edited := self._kept_edits:
            logger.warning(
                "Kept your edits to %s, whatever is found now: %s. `overwrite` replaces them.",
                *(counted(len(edited), "annotation file"), some(map(str, edited))),
            )

    def write(self, ending: str | None, writer: Writer) -> None:
        """The table with that ending, or the main one."""
        self._written.write(beside(self._out, ending) if ending else self._out, writer)

    def annotate(self, file: Path, writers: Mapping[str, Writer]) -> str | None:
        """Writes the formats that are wanted. Returns why not, if the recording's name does not allow it."""
        refusals = []
        for kind, path in self._annotations(file).items():
            try:
                if not self._overwrite and self._written.is_edited(path):
                    self._kept_edits.append(path)
                else:
                    self._written.write(path, writers[kind])
            except OSError as error:
                if error.errno not in _NAME_ERRORS:
                    raise
                refusals.append(f"its {ENDINGS[kind]} cannot be written ({error.strerror})")
        if refusals:
            logger.warning("%s", refusal := f"{file}: {'; '.join(refusals)}. Rename it.")
            return refusal
        return None
