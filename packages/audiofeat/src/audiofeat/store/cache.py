"""The store that features and embeddings share: a folder for each recipe, in which rows are found by file and stretch.

A row is one float32 array, with its start in the file that it came from.
"""

import hashlib
import json
import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from audiofeat.audio.files import StrPath
from audiofeat.audio.reading import unsaid
from audiofeat.errors import AudioError
from audiofeat.locations import cache_folder
from audiofeat.settings import Clip
from audiofeat.store import locks, migrations, packs
from audiofeat.store.building import Job, RowMaker, Saver, Transform, build, build_in_batches, writing_to
from audiofeat.store.entry import CacheEntry
from audiofeat.store.packs import Found, Record

logger = logging.getLogger(__name__)

# How often a process that waits for another looks whether the clips it needs are there yet.
_LOOK_AGAIN_SECONDS = 5.0


def fingerprint(path: StrPath) -> tuple[Any, ...]:
    """What changes when a file is replaced, edited, mended or removed, found without reading it."""
    real = os.path.realpath(path)
    try:
        status = os.stat(real)  # noqa: PTH116  (a Path for each of many files costs more than the call)
    except OSError as error:
        return real, error.errno
    return real, status.st_size, status.st_mtime_ns, os.access(real, os.R_OK)


def store_folder(cache_dir: StrPath | None) -> Path:
    return (cache_folder() if cache_dir is None else Path(cache_dir).expanduser()).absolute()


class _Request:
    """A list of clips under one recipe, and what the store has of them so far."""

    def __init__(self, kind: str, recipe: dict[str, Any], clips: Sequence[Clip], cache_dir: StrPath | None) -> None:
        self.recipe, self.clips = recipe, clips
        # The 1 stays whatever the format: runs have recorded this key.
        digest = hashlib.sha256(json.dumps([1, recipe], sort_keys=True).encode())
        self.folder = store_folder(cache_dir) / kind / f"{packs.FOLDER_PREFIX}{digest.hexdigest()[:24]}"
        self._files = {path: fingerprint(path) for path in {clip.path for clip in clips}}
        self.keys = []
        for clip in clips:
            times = map(float, (clip.start, clip.end or 0, *(clip.within or ())))
            text = json.dumps([self._files[clip.path], *times]).encode()
            digest.update(text)
            self.keys.append(hashlib.sha256(text).hexdigest()[: packs.KEY_LENGTH])
        self.key = digest.hexdigest()[:24]
        self.missing = dict(zip(self.keys, clips, strict=True))
        self.found: Found = {}
        self.failed_before: Found = {}

    def blank(self, clip: Clip) -> Record:
        return Record(self._files[clip.path], (float(clip.start), float(clip.end or 0)), [], [], reader=packs.READER)

    def take(self, found: Found) -> None:
        self.failed_before |= {key: stored for key, stored in found.items() if stored[1].failure}
        self.settle({key: stored for key, stored in found.items() if not stored[1].failure})

    def settle(self, found: Found) -> None:
        self.found |= found
        self.missing = {key: clip for key, clip in self.missing.items() if key not in found}

    def look(self) -> set[Path]:
        """Find what is stored by now. Returns the damaged packs that some of the rest were in."""
        found, lost = packs.look_up(self.folder, self.missing)
        found = {key: each for key, each in found.items() if not migrations.is_outdated(each[1], self.missing[key])}
        self.failed_before = {}
        self.take(found)
        return set(lost.values())


def cached_rows(
    kind: str,
    recipe: dict[str, Any],
    clips: Sequence[Clip],
    make_rows: RowMaker,
    *,
    cache_dir: StrPath | None,
    workers: int,
    progress: bool,
    before_building: Callable[[list[Clip]], object] = lambda clips: None,
    transform: Transform | None = None,
    batch_size: int = 32,
    title: str | None = None,
) -> CacheEntry:
    """The rows of these clips. Only those that were never stored with this `recipe` are made.

    Args:
        kind: The store's sub-folder, such as "features".
        recipe: All that the rows depend on besides the clip, as JSON.
        clips: In the order in which their rows are wanted.
        make_rows: Yields each row's start and array. If it raises `AudioError`, the clip goes in `skipped` and the
            others go on. A clip that failed is tried again on each call, without `before_building`.
        cache_dir: By default `cache_folder()`.
        workers: Threads that run `make_rows`.
        progress: Show a bar while rows are made.
        before_building: Called once with the clips that have no rows, and only if there is something to make.
        transform: From the stacked arrays of `make_rows` to the (n, ...) that are stored. It runs on this thread.
        batch_size: The most arrays, of any clips, that `transform` gets at once.
        title: What `list_store` calls these rows. It is no part of their key.
    """
    request = _Request(kind, recipe, clips, cache_dir)
    folder = request.folder
    holds = [locks.Hold(folder, create=bool(clips)), locks.Hold(folder.with_name(request.key))]
    described = packs.read_recipe(folder) is not None
    with suppress(OSError):  # a finished store may be read-only
        if described:
            os.utime(folder / packs.RECIPE_FILE)  # when it was last used
        else:
            packs.write_recipe(folder, recipe, title)
    for pack in request.look():
        logger.warning("Making some of the cache again: %s is missing, cut short or garbled", pack)
    if request.missing and (earlier := folder.with_name(request.key)).is_dir():
        wanted = [(key, request.missing[key]) if key in request.missing else None for key in request.keys]
        request.take(migrations.from_format_1(earlier, folder, recipe, wanted, request.blank))
    _repeat_notes(request)
    without_rows = list(request.missing.values())
    request.settle(_still_failing(request, make_rows))

    def run(jobs: list[Job], saver: Saver) -> None:
        threads = max(1, min(workers, len(jobs)))
        if transform is None:
            build(jobs, make_rows, saver, threads)
        else:
            build_in_batches(jobs, make_rows, saver, threads, transform, batch_size)

    if request.missing:
        _make_missing(request, run, lambda: before_building(without_rows), progress)
    entry = CacheEntry(request.key, recipe, [request.found[key] for key in request.keys])
    holds.clear()  # the entry has its own by now
    return entry


def _repeat_notes(request: _Request) -> None:
    """Reading would have said these, had the rows not been stored."""
    for _, record in request.found.values():
        if notes := unsaid(record.notes, tuple(record.file)):
            logger.warning("%s: %s", record.file[0], notes)


def _still_failing(request: _Request, make_rows: RowMaker) -> Found:
    """A file server's bad minute must not keep a sound file out for good, so each failure is tried again."""
    failing = {}
    for key, (pack, record) in request.failed_before.items():
        try:
            if key in request.missing:
                deque(make_rows(request.missing[key]), maxlen=0)
        except AudioError as error:
            failing[key] = pack, record._replace(failure=str(error))
    return failing


def _make_missing(
    request: _Request, run: Callable[[list[Job], Saver], None], before_building: Callable[[], object], progress: bool
) -> None:
    """Make the clips that no other process is making, and wait for the rest."""
    folder, prepared, has_waited = request.folder, False, False
    while request.missing:
        with ExitStack() as stack:
            with writing_to(folder):
                folder.mkdir(parents=True, exist_ok=True)
                with locks.claiming(folder):
                    # Claims first: whoever drops one has saved its clips by then.
                    claims = locks.live_claims(folder)
                    request.look()
                    taken = set().union(*claims.values())
                    mine = {key: clip for key, clip in request.missing.items() if key not in taken}
                    if mine:
                        reused = _pack_with_room(folder, taken)
                        name = stack.enter_context(locks.claim(folder, [*mine, reused[0].stem if reused else ""]))
            if mine:
                if not prepared:
                    before_building()
                    prepared = True
                jobs = [Job(key, clip, request.blank(clip)) for key, clip in mine.items()]
                # A compressed file is quickest to read from its start to its end.
                jobs.sort(key=lambda job: (job.clip.path, job.clip.start))
                hidden = None if progress else True  # None hides the bar only from a log file.
                bar = tqdm(total=len(jobs), desc=f"Caching {folder.parent.name}", unit="clip", disable=hidden)
                with bar, closing(Saver(folder, name, reused, bar.update)) as saver:
                    run(jobs, saver)
                request.settle({job.key: (job.pack, job.record) for job in jobs})
            elif request.missing:
                if not has_waited:
                    logger.info("Waiting for another process that is making %d of the clips", len(request.missing))
                    has_waited = True
                other = next(path for path, names in claims.items() if not names.isdisjoint(request.missing))
                with writing_to(folder):
                    locks.has_ended(other, _LOOK_AGAIN_SECONDS)


def _pack_with_room(folder: Path, taken: set[str]) -> tuple[Path, int] | None:
    """So that adding files one by one does not leave a pack for each."""
    for pack in packs.packs_in(folder):
        if taken.isdisjoint((pack.stem, pack.stem.partition("-")[0])) and (end := packs.room_in(pack)):
            return pack, end
    return None
