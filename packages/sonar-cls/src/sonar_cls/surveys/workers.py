"""Where a job's recordings are scored: in this process, in one for each core, or on a Dask cluster."""

import gc
import logging
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import audiofeat
import psutil
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from tqdm import tqdm

from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Scores

logger = logging.getLogger(__name__)

# A recording's scores, or why it has none.
Outcome = Scores | str
# About ten seconds' work for the smallest backbone. Less does not repay a process's start.
_SAMPLES_PER_PROCESS = 20_000_000
_BYTES_PER_PROCESS = 1.2e9
_CONNECT_SECONDS = 20
_loaded = threading.local()


class Scorer(Protocol):
    """An embedder and a head. It pickles, and holds nothing heavy until it is loaded."""

    hardware: Hardware

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, object]:
        """All that decides its scores, the audio aside."""

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        """Told which clips are to come, and the folder of their survey, where it may keep what it computes."""

    def load(self, sound: Sound | None = None) -> None:
        """Whatever it needs for that sound, or for any. Any number of calls load it once."""

    def scores(self, sound: Sound) -> Scores: ...


def outcomes(
    scorer: Scorer, shape: audiofeat.FeatureSettings, clips: Sequence[audiofeat.Clip], scheduler: str | None
) -> Generator[tuple[audiofeat.Clip, Outcome]]:
    """Each clip's, as it is finished."""
    processes = 0 if scheduler else _processes_for(clips, shape, scorer.hardware)
    if not clips or (not scheduler and processes < 2):
        yield from ((clip, _outcome(scorer, shape, clip)) for clip in clips)
        return
    with _cluster(scheduler) if scheduler else _local_pool(processes) as pool:
        job = uuid.uuid4().hex
        futures = {pool.submit(_in_worker, job, scorer, shape, clip): clip for clip in clips}
        for future in as_completed(futures):
            clip, outcome = futures.pop(future), future.result()
            if not isinstance(outcome, str) and outcome.repairs:
                logger.warning("%s: %s", clip.path, " ".join(outcome.repairs))
            yield clip, outcome


def _outcome(scorer: Scorer, shape: audiofeat.FeatureSettings, clip: audiofeat.Clip) -> Outcome:
    """A job whose only new files are unreadable loads no model, and a model that fails to load is no file's fault."""
    try:
        sound = Sound.of(clip, shape)
    except audiofeat.AudioError as error:
        return str(error)
    scorer.load(sound)
    try:
        return scorer.scores(sound)
    except audiofeat.AudioError as error:
        return str(error)


def _in_worker(job: str, scorer: Scorer, shape: audiofeat.FeatureSettings, clip: audiofeat.Clip) -> Outcome:
    """Each thread keeps a model of its own, since a tuning's hooks hold state during a pass."""
    if getattr(_loaded, "job", None) != job:
        _loaded.job, _loaded.scorer = job, scorer
        logging.getLogger("audiofeat").setLevel(logging.ERROR)  # The job's own process names the repairs.
    return _outcome(_loaded.scorer, shape, clip)


def _processes_for(clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, hardware: Hardware) -> int:
    """As many as the cores, the memory and the work allow. A GPU is fed by one."""
    import loky

    if (most := min(loky.cpu_count(), len(clips), int(psutil.virtual_memory().available / _BYTES_PER_PROCESS))) < 2:
        return 1
    if hardware.accelerator == "cuda" or (hardware.accelerator == "auto" and shutil.which("nvidia-smi")):
        from petl_methods.experiment.training import Placement

        if Placement.of(hardware).device.type == "cuda":
            return 1
    samples = 0.0
    for clip in clips:
        with suppress(audiofeat.AudioError):
            seconds = (clip.end or audiofeat.probe(clip.path).seconds) - clip.start
            samples += max(1, seconds * shape.sample_rate / shape.hop_samples) * shape.segment_samples
        if samples >= most * _SAMPLES_PER_PROCESS:
            return most
    return int(samples // _SAMPLES_PER_PROCESS)


@contextmanager
def _local_pool(processes: int) -> Iterator[Executor]:
    """loky, since the standard library's pool would run the user's script again in each process."""
    import loky

    threads = str(loky.cpu_count() // processes)
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    # Loading the model after some kept files would look like a leak, and the worker would be started again.
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
    pool = loky.ProcessPoolExecutor(processes, initializer=_end_with, initargs=(os.getpid(),), env=limits)
    try:
        yield pool
    except BrokenExecutor as error:
        raise InputError("a worker was killed, perhaps for want of memory. Repeat the command to go on.") from error
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    gc.set_threshold(100_000)  # Looking for garbage among torch's modules is a fifth of importing them.
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would be warned of leaking.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    """Dask gives the work of a worker that dies to another."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("`scheduler` needs Dask. Install sonar-cls with its extra, as sonar-cls[dask].") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}). Correct `scheduler`.") from error
    with client:
        if not client.nthreads():
            logger.info("Waiting for workers to join %s.", address)
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, distributed.KilledWorker, ModuleNotFoundError) as error:
            reason = str(error).partition("\n")[0] or "its scheduler has gone"
            raise InputError(f"the cluster could not finish ({reason}). Repeat the command to go on.") from error
