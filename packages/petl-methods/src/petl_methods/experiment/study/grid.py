"""Running a study's jobs: each once, each in its own process, shared among any number of workers."""

import errno
import logging
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from petl_methods.atomic import write_text
from petl_methods.errors import InputError
from petl_methods.experiment.commands.command_line import start_logging
from petl_methods.experiment.files.encoding import stated_encoding, table_encoding
from petl_methods.experiment.files.outputs import require_writable
from petl_methods.experiment.files.runs import RunFolder, as_recorded, differences
from petl_methods.experiment.settings import flatten, one_line

logger = logging.getLogger(__name__)
_POLL_SECONDS = 1.0
_Errors = tuple[type[Exception], ...]


@dataclass(frozen=True)
class Job:
    """One run of a study.

    Attributes:
        run: Its folder.
        asked: Its settings, as the run records them.
        train: Makes or resumes the run. It is sent to another process: use `functools.partial` of a function.
        after: Runs that must be finished first.
        defaults: The default settings. A finished run counts as having these for any that is newer than it.
    """

    run: RunFolder
    asked: Mapping[str, Any]
    train: Callable[[], object]
    after: tuple[RunFolder, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)


class _CannotStart(InputError):
    """No job's process could start, so the study ends."""


def run_jobs(jobs: Sequence[Job], preload: Sequence[str] = (), common: _Errors = ()) -> dict[Path, str]:
    """Runs what is unfinished, waits for other workers' jobs, and returns why each failed one failed.

    A job that failed before this call is tried again. `preload` names modules to import once for all jobs.
    A full disk ends the study. Until a job has finished, so do the `common` errors, which every job would meet.
    """
    if _is_script_run_again():
        sys.exit(1)  # It would wait for ever for the job that its own parent holds. The parent says why it ended.
    for job in jobs:
        _check(job)
    # A marker that differs from the one seen now is another worker's failure, which is not worth repeating.
    stale = {job.run.path: _failure(job) for job in jobs}
    failures: dict[Path, str] = {}
    pending = [job for job in jobs if not job.run.is_finished]
    logger.info("%d of %d runs are finished.", len(jobs) - len(pending), len(jobs))

    def attempt(job: Job) -> bool:
        fatal = () if any(each.run.is_finished for each in jobs) else common
        return _attempt(job, stale[job.run.path], preload, fatal)

    while pending:
        waiting = []
        for job in pending:
            if failed := [run.path for run in job.after if run.path in failures]:
                failures[job.run.path] = f"it continues {failed[0]}, which failed."
            elif not all(run.is_finished for run in job.after) or not attempt(job):
                waiting.append(job)
            elif not job.run.is_finished:
                failures[job.run.path] = (_failure(job) or "").partition("\n")[0]
                logger.warning("%s failed: %s", job.run.path, failures[job.run.path])
        if len(waiting) == len(pending):
            time.sleep(_POLL_SECONDS)
        pending = waiting
    for job in jobs:  # A worker that finished one of them meanwhile may have been given other settings.
        _check(job)
    return failures


def _is_script_run_again() -> bool:
    """A new process first imports its parent's script under this name, and so runs all that is not guarded."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(each.f_code.co_name == "<module>" and each.f_globals.get("__name__") == "__mp_main__" for each in frames)


def _check(job: Job) -> None:
    settings = flatten(job.asked)
    if settings.get("hardware.devices", 1) * settings.get("hardware.nodes", 1) > 1:
        raise InputError("a study gives each run one device. To use more, start the same command once per GPU.")
    if not job.run.is_finished:
        return
    if changed := differences(flatten(as_recorded(job.defaults)) | flatten(job.run.record()["asked"]), job.asked):
        raise InputError(
            f"{job.run.path} was trained with other settings ({'; '.join(changed)}). "
            "Choose another `out`, or delete that folder to train it again."
        )


def _marker(job: Job) -> Path:
    return job.run.path.with_name(f"{job.run.path.name}.failed.txt")


def _failure(job: Job) -> str | None:
    try:
        return _marker(job).read_text(encoding="utf-8")
    except FileNotFoundError:
        return None


def _attempt(job: Job, stale: str | None, preload: Sequence[str], fatal: _Errors) -> bool:
    """False if another worker holds the job."""
    require_writable(job.run.path.parent)
    job.run.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(job.run.path.with_name(f".{job.run.path.name}.lock")).acquire(blocking=False)
    except Timeout:
        return False
    with lock:
        if job.run.is_finished or _failure(job) != stale:
            return True
        logger.info("Training %s", job.run.path)
        try:
            _in_new_process(job.train, preload)
        except BrokenProcessPool:
            write_text(_marker(job), f"its process was killed, perhaps for lack of memory.\n{time.time()}\n")
        except Exception as error:
            if isinstance(error, (_CannotStart, *fatal)) or getattr(error, "errno", None) == errno.ENOSPC:
                raise
            write_text(_marker(job), f"{one_line(error) or repr(error)}\n{time.time()}\n{traceback.format_exc()}")
        else:
            _marker(job).unlink(missing_ok=True)
    return True


def _in_new_process(train: Callable[[], object], preload: Sequence[str]) -> None:
    """A process per run makes its peak memory its own, and lets the study outlive a crash."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    context.set_forkserver_preload(list(preload))
    with ProcessPoolExecutor(1, context, _start_run_process, (logger.getEffectiveLevel(),)) as pool:
        try:
            pool.submit(os.getpid).result()
        except (BrokenProcessPool, BrokenPipeError) as error:
            raise _CannotStart(
                "a run's process ended while it imported the script that started the study. "
                'Save the script as a file, and start the study under `if __name__ == "__main__":`.'
            ) from error
        pool.submit(_train, train, stated_encoding()).result()


def _train(train: Callable[[], object], encoding: str | None) -> None:
    """The server that forks these processes has the environment of the first study that it served."""
    with table_encoding(encoding or ""):
        train()


def _start_run_process(log_level: int) -> None:
    start_logging(log_level)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Otherwise a killed study would leave its run holding the GPU and the run's folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
