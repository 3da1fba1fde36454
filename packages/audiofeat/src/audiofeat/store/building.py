"""Making the rows of the clips that are missing, on several threads, and saving each clip as it is finished."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from audiofeat.audio.reading import probe
from audiofeat.errors import AudioError
from audiofeat.settings import Clip
from audiofeat.store import packs
from audiofeat.store.packs import PackWriter, Record

Row = tuple[float, NDArray[np.float32]]
RowMaker = Callable[[Clip], Iterable[Row]]
Transform = Callable[[NDArray[np.float32]], ArrayLike]

_CHUNK_BYTES = 2**22
_MOST_CLIPS_AHEAD = 32
# The most finished work that a kill can lose. Committing each small clip would wait for the disk each time.
_COMMIT_SECONDS = 1.0


@dataclass
class Job:
    """A clip to make. All its rows go to one pack."""

    key: str
    clip: Clip
    record: Record
    writer: PackWriter | None = None

    @property
    def pack(self) -> Path:
        assert self.writer is not None
        return self.writer.pack


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise AudioError(
            f"cannot write the cache in {folder.parents[1]} ({cause}). "
            "Make room there, or set AUDIOFEAT_CACHE to another folder."
        ) from error


class Saver:
    """Takes rows from any thread. It fills `reused`, a pack and its end, and then new packs named after `name`."""

    def __init__(self, folder: Path, name: str, reused: tuple[Path, int] | None, advance: Callable[[], object]) -> None:
        self._folder, self._name, self._advance = folder, name, advance
        self._turn = threading.Lock()
        self._committed = time.monotonic()
        with writing_to(folder):
            self._writers = [PackWriter(*reused)] if reused else []

    def save(self, job: Job, rows: Sequence[Row], *, last: bool) -> None:
        with self._turn, writing_to(self._folder):
            if job.writer is None:
                if not self._writers or self._writers[-1].size >= packs.PACK_BYTES:
                    self._writers.append(PackWriter(self._folder / f"{self._name}-{len(self._writers)}.rows"))
                job.writer = self._writers[-1]
            job.writer.write(job.record, rows)
            if last:
                if job.record.failure:
                    job.record = job.record._replace(starts=[], runs=[])
                job.writer.finish(job.key, job.record)
                self._advance()
            if time.monotonic() - self._committed >= _COMMIT_SECONDS:
                for writer in self._writers:
                    writer.commit()
                self._committed = time.monotonic()

    def close(self) -> None:
        with self._turn, writing_to(self._folder), ExitStack() as closing:
            for writer in self._writers:
                closing.callback(writer.close)


def _notes_on(path: str) -> tuple[str, ...]:
    """Asked after the clip is read, since some damage shows only then."""
    if not path.endswith(".npy"):
        with suppress(AudioError):
            return probe(path).notes
    return ()


def _chunks(job: Job, make_rows: RowMaker) -> Iterator[tuple[list[Row], bool]]:
    """A few megabytes of the clip's rows at a time, and whether they are its last."""
    rows: list[Row] = []
    size = 0
    try:
        for start, values in make_rows(job.clip):
            # Copied, since `make_rows` may fill one buffer again and again.
            rows.append((start, np.array(values, np.float32)))
            size += values.nbytes
            if size >= _CHUNK_BYTES:
                yield rows, False
                rows, size = [], 0
    except AudioError as error:
        job.record, rows = job.record._replace(failure=str(error)), []
    else:
        job.record = job.record._replace(notes=_notes_on(job.clip.path))
    yield rows, True


def build(jobs: Sequence[Job], make_rows: RowMaker, saver: Saver, workers: int) -> None:
    """Each thread takes the next clip and saves its rows."""
    waiting, stop = iter(jobs), threading.Event()

    def work() -> None:
        try:
            for job in waiting:
                for rows, last in _chunks(job, make_rows):
                    saver.save(job, rows, last=last)
                    if stop.is_set():
                        return
        except BaseException:
            stop.set()
            raise

    if workers == 1:
        work()
        return
    # Decoding, resampling and torch all release the GIL, and threads cost nothing to start.
    with ThreadPoolExecutor(workers) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(workers)]:
                worker.result()
        finally:
            stop.set()


def build_in_batches(
    jobs: Sequence[Job], make_rows: RowMaker, saver: Saver, workers: int, transform: Transform, batch_size: int
) -> None:
    """Threads decode ahead, and this one transforms. The batches are the same whatever the number of threads."""
    batch: list[NDArray[np.float32]] = []
    # In order: each row's clip and start, and None in place of the start where a clip ends.
    places: list[tuple[Job, float | None]] = []

    def flush() -> None:
        outputs = np.asarray(transform(np.stack(batch))) if batch else np.empty(0)
        if len(outputs) != len(batch):
            raise ValueError(f"transform gave {len(outputs)} rows for a batch of {len(batch)}")
        results = iter(outputs)
        rows: list[Row] = []
        for job, start in places:
            if start is None:
                saver.save(job, rows, last=True)
                rows = []
            else:
                rows.append((start, next(results)))
        if rows:
            saver.save(places[-1][0], rows, last=False)
        batch.clear()
        places.clear()

    pool = ThreadPoolExecutor(workers)
    try:
        ahead = max(2 * workers, min(batch_size, _MOST_CLIPS_AHEAD))
        for job, rows, last in _in_order(jobs, make_rows, pool, ahead):
            for start, values in rows:
                if len(batch) == batch_size or (batch and values.shape != batch[0].shape):
                    flush()
                batch.append(values)
                places.append((job, start))
            if last:
                places.append((job, None))
        flush()
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
    jobs: Sequence[Job], make_rows: RowMaker, pool: ThreadPoolExecutor, ahead: int
) -> Iterator[tuple[Job, list[Row], bool]]:
    """Every clip's chunks in turn, while the pool makes the next chunk of each of `ahead` clips."""
    waiting = iter(jobs)
    begun: deque[tuple[Job, Iterator[tuple[list[Row], bool]], Future[tuple[list[Row], bool]]]] = deque()
    while True:
        for job in islice(waiting, ahead - len(begun)):
            chunks = _chunks(job, make_rows)
            begun.append((job, chunks, pool.submit(chunks.__next__)))
        if not begun:
            return
        job, chunks, coming = begun.popleft()
        rows, last = coming.result()
        if not last:
            begun.appendleft((job, chunks, pool.submit(chunks.__next__)))
        yield job, rows, last
