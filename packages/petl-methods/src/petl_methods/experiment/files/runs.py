"""The run folder: claimed once, resumed while unfinished, never overwritten unasked."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from petl_methods.atomic import require_writable, write_json, write_text
from petl_methods.errors import InputError
from petl_methods.experiment.settings import flatten, read_yaml

FORMAT_VERSION = 1
_LOCK = ".lock"


def is_first_process() -> bool:
    """Whether this is the one process of a distributed job that writes and reports."""
    return all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """The settings that differ, in words. Hardware may change freely, and settings newer than `stored` are ignored."""
    before, now = flatten(stored), flatten(json.loads(json.dumps(asked)))
    return [
        f"{key} was {before[key]} and is now {value}"
        for key, value in now.items()
        if before.get(key, value) != value and not key.startswith("hardware.")
    ]


@dataclass(frozen=True)
class RunFolder:
    """A run of one task package, which `kind` names.

    `run.json` holds the format version and what was asked for, `config.yaml` the resolved settings, and
    `metrics.json`, written last, marks the run as finished.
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
        if record.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has run format {record.get('format_version')} and this version reads {FORMAT_VERSION}. "
                f"Upgrade {self.kind}."
            )
        return record

    def config(self) -> dict[str, Any]:
        return read_yaml(self.path / "config.yaml")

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

    def check_free(self, asked: Mapping[str, Any], overwrite: bool = False) -> None:
        """Refuses, before any slow work, a folder that is neither new, resumable nor to be overwritten."""
        if not is_first_process():
            return
        if not self.is_started:
            if self.path.exists() and (self.path.is_file() or any(self._contents())):
                raise InputError(f"{self.path} exists and is not a run folder. Choose another --out.")
        elif overwrite:
            self.record()
        elif self.is_finished:
            raise InputError(f"{self.path} already holds a finished run. Choose another --out, or pass --overwrite.")
        else:
            self._check_resumable("asked", asked)
        require_writable(self.path)

    def identity(self) -> str:
        """Tells a finished run from any other, and from itself trained again, wherever it is moved."""
        return f"the one trained in {self.metrics()['training_seconds']} s"

    def _check_resumable(self, part: str, now: Mapping[str, Any]) -> None:
        if self.resume_file.exists() and (changed := differences(self.record()[part], now)):
            raise InputError(
                f"{self.path} holds an unfinished run that differs from this one ({'; '.join(changed)}). "
                "Repeat its command to resume it, choose another --out, or pass --overwrite."
            )

    def _contents(self) -> Iterator[Path]:
        return (entry for entry in self.path.iterdir() if not entry.name.startswith("."))

    @contextmanager
    def claimed(
        self, asked: Mapping[str, Any], resolved: Mapping[str, Any], inputs: Mapping[str, Any], overwrite: bool = False
    ) -> Iterator[None]:
        """Holds the folder while a run trains. Call it once the inputs are known to be good.

        Args:
            asked: The settings as given.
            resolved: The settings with every automatic choice filled in.
            inputs: Fingerprints of the data, so that a run is not resumed on other data.
            overwrite: Whether to discard the run that is there.
        """
        if not is_first_process():
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is training in {self.path}. Choose another --out.") from None
        with lock:
            self.check_free(asked, overwrite)
            if overwrite:
                self._clear()
            self._check_resumable("inputs", inputs)
            record = {"kind": self.kind, "format_version": FORMAT_VERSION, "asked": asked, "inputs": inputs}
            write_json(self.path / "run.json", record)
            config = yaml.safe_dump(json.loads(json.dumps(resolved)), sort_keys=False, allow_unicode=True)
            write_text(self.path / "config.yaml", config)
            yield

    def _clear(self) -> None:
        (self.path / "metrics.json").unlink(missing_ok=True)
        for entry in list(self._contents()):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif entry.name != "run.json":
                entry.unlink()

    def finish(self, metrics: Mapping[str, Any]) -> None:
        write_json(self.path / "metrics.json", metrics)
        for leftover in (self.resume_file, *self.path.glob(".*.partial*")):
            leftover.unlink(missing_ok=True)
