"""The run folder: claimed once, resumed while unfinished, never overwritten unasked."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from petl_methods.atomic import is_temporary, write_json, write_text
from petl_methods.errors import InputError
from petl_methods.experiment.files import migrations
from petl_methods.experiment.files.encoding import stated_encoding
from petl_methods.experiment.files.outputs import require_replaceable, require_writable
from petl_methods.experiment.files.written import Written
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import flatten, read_yaml

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
_LOCK = ".lock"
_TUNINGS = "tunings"
_ALWAYS_OWN = ("run.json", "config.yaml", "resume.pt", "metrics.json")


def is_first_process(hardware: Hardware) -> bool:
    """Whether this is the process that writes and reports. A job on one device has no other, whatever launched it."""
    return _is_first_of(hardware.devices * hardware.nodes)


def _is_first_of(processes: int) -> bool:
    if processes == 1:
        return True
    ranks = ["RANK", "LOCAL_RANK", "NODE_RANK"]
    # Unless SLURM started a task for each device, its tasks are separate jobs.
    if os.environ.get("SLURM_NTASKS") == str(processes):
        ranks.append("SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in ranks)


def _writes(asked: Mapping[str, Any]) -> bool:
    hardware = asked.get("hardware", {})
    return _is_first_of(hardware.get("devices", 1) * hardware.get("nodes", 1))


def as_recorded(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON gives them back, with each `RunFolder` as its identity."""
    return dict(json.loads(json.dumps(values, default=lambda run: run.identity())))


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """The settings that differ, in words. Hardware may change freely, and settings newer than `stored` are ignored.

    A value of `asked` may be a `RunFolder`, which matches its identity as any release has recorded it.
    """
    before, given = flatten(stored), flatten(asked)
    return [
        f"{key} was {before[key]} and is now {value}"
        for key, value in flatten(as_recorded(asked)).items()
        if before.get(key, value) != value
        and not key.startswith("hardware.")
        and not (
            isinstance(given.get(key), RunFolder) and before[key] in migrations.earlier_identities(given[key].metrics())
        )
    ]


@dataclass(frozen=True)
class RunFolder:
    """A run of one task package, which `kind` names.

    `run.json` holds the format version, what was asked for and the run's own files, `config.yaml` the resolved
    settings, and `metrics.json`, written last, marks the run as finished.
    """

    path: Path
    kind: str

    @property
    def resume_file(self) -> Path:
        return self.path / "resume.pt"

    @property
    def is_started(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def is_finished(self) -> bool:
        return self.is_started and (self.path / "metrics.json").is_file()

    def record(self) -> dict[str, Any]:
        """The contents of `run.json`, if this version can open the run."""
        if not self.is_started:
            reason = "it has no run.json" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run folder: {reason}.")
        record = self.read_json("run.json")
        if record.get("kind") != self.kind:
            raise InputError(f"{self.path} is a run of {record.get('kind')}, not of {self.kind}.")
        if record.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.path} has run format {record.get('format_version')} and this version reads up to "
                f"{FORMAT_VERSION}. Upgrade {self.kind}."
            )
        return migrations.run_record(record, self.path)

    def config(self) -> dict[str, Any]:
        """The resolved settings, and the paths of the data."""
        return {key: value for key, value in read_yaml(self.path / "config.yaml").items() if key != "encoding"}

    def metrics(self) -> dict[str, Any]:
        self.record()
        if not self.is_finished:
            raise InputError(f"the run in {self.path} has not finished. Repeat its command to resume it.")
        return self.read_json("metrics.json")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from error

    def files(self) -> list[Path]:
        """What the run wrote, as opposed to what a user keeps in its folder."""
        return self._written().files()

    def identity(self) -> str:
        """A digest of a finished run's weights, so it stays the same wherever the run is moved."""
        self.metrics()
        if not (weights := [path for path in self.files() if path.suffix == ".safetensors"]):
            raise InputError(f"the run in {self.path} has no weights. Copy it again.")
        digest = hashlib.sha256()
        for path in weights:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"weights {digest.hexdigest()[:16]}"

    def check_free(self, asked: Mapping[str, Any], overwrite: bool = False) -> None:
        """Refuses, before any slow work, a folder that is neither new, resumable nor to be overwritten."""
        if not _writes(asked):
            return
        if not self.is_started:
            if self.path.exists() and (self.path.is_file() or any(self.path.glob("[!.]*"))):
                raise InputError(f"{self.path} exists and is not a run folder. Choose another `out`.")
        elif overwrite:
            self._check_inputs_are_kept(asked)
        elif self.is_finished:
            raise InputError(f"{self.path} already holds a finished run. Choose another `out`, or pass `overwrite`.")
        elif self.resume_file.exists() and differences(self.config(), asked):  # Its own config resumes it.
            self._check_resumable("asked", asked)
        require_writable(self.path)

    def _check_resumable(self, part: str, now: Mapping[str, Any]) -> None:
        if self.resume_file.exists() and (changed := differences(self.record()[part], now)):
            raise InputError(
                f"{self.path} holds an unfinished run that differs from this one ({'; '.join(changed)}). "
                "Repeat its command to resume it, choose another `out`, or pass `overwrite`."
            )

    def _check_inputs_are_kept(self, asked: Mapping[str, Any]) -> None:
        """Any setting may be a path: of one of the files that would go, or of a folder of them such as a tokenizer."""
        values = (value if isinstance(value, list) else [value] for value in flatten(as_recorded(asked)).values())
        named = [item for items in values for item in items if isinstance(item, str)]
        doomed = [file for run in (self, *self._tunings()) for file in run.files()]
        inside = [Path(folder, file.name) for folder in named for file in doomed if file.parent != self.path]
        require_replaceable(doomed, True, [*named, *inside])

    def _written(self) -> Written:
        names = self.record()["files"] if self.is_started else ()
        return Written(self.path, dict.fromkeys((*_ALWAYS_OWN, *names), ()))

    def _tunings(self) -> list["RunFolder"]:
        """The runs in `tunings` that continue this one, which `overwrite` is documented to take with it."""
        tunings = []
        for record in sorted(self.path.glob(f"{_TUNINGS}/*/run.json")) if self.is_finished else ():
            with suppress(InputError):  # What cannot be shown to be one stays.
                run = RunFolder(record.parent, self.kind)
                inputs = run.record().get("inputs", {})
                is_inside = run.path.resolve().is_relative_to(self.path.resolve())
                if is_inside and "run" in inputs and not differences(inputs, {"run": self}):
                    tunings += [*run._tunings(), run]
        return tunings

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is training in {self.path}. Choose another `out`.") from None
        with lock:
            yield

    @contextmanager
    def claimed(
        self, asked: Mapping[str, Any], resolved: Mapping[str, Any], inputs: Mapping[str, Any], overwrite: bool = False
    ) -> Iterator[None]:
        """Holds the folder while a run trains, and lists what it writes. Call it once the inputs are known to be good.

        Args:
            asked: The settings as given.
            resolved: The settings with every automatic choice filled in.
            inputs: Fingerprints of the data, so that a run is not resumed on other data, and under "run" the
                `RunFolder` that this one continues.
            overwrite: Whether to discard the run that is there.
        """
        if not _writes(asked):
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        with self._locked():
            self.check_free(asked, overwrite)
            record = {"kind": self.kind, "format_version": FORMAT_VERSION}
            record |= as_recorded({"asked": asked, "inputs": inputs})
            if overwrite:
                self._clear()
            self._check_resumable("inputs", inputs)
            kept = (path.relative_to(self.path).as_posix() for path in self.files())
            written = Written(self.path, dict.fromkeys((*_ALWAYS_OWN, *kept), ()))

            def save() -> None:
                write_json(self.path / "run.json", record | {"files": sorted(written.digests)})

            save()
            config = as_recorded(resolved) | ({"encoding": encoding} if (encoding := stated_encoding()) else {})
            write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
            with written.watching(save):
                yield

    def _clear(self) -> None:
        tunings = self._tunings()
        with ExitStack() as held:
            for tuning in tunings:
                held.enter_context(tuning._locked())
            for tuning in tunings:
                logger.info("Removing %s, which adapts the run that is being replaced.", tuning.path)
                tuning._remove_files()
                (tuning.path / "run.json").unlink()
        for tuning in tunings:
            with suppress(OSError):
                (tuning.path / _LOCK).unlink(missing_ok=True)
                tuning.path.rmdir()
                tuning.path.parent.rmdir()
        self._remove_files()

    def _remove_files(self) -> None:
        """metrics.json first and run.json not at all, so that a kill leaves an unfinished run that knows its files."""
        files = [path for path in self.files() if path != self.path / "run.json"]
        self._written().remove(sorted(files, key=lambda path: path != self.path / "metrics.json"))

    def finish(self, metrics: Mapping[str, Any]) -> None:
        write_json(self.path / "metrics.json", metrics)
        for leftover in (self.resume_file, *filter(is_temporary, self.path.iterdir())):
            leftover.unlink(missing_ok=True)
