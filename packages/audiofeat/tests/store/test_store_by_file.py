"""The store on made-up rows: the file "3-a" has three, and each tells its file and its place."""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from audiofeat import AudioError, Clip
from audiofeat.store import building, entry, packs
from audiofeat.store.cache import cached_rows
from hypothesis import given
from hypothesis import strategies as st

SIZE = 1000


def rows_of(clip):
    count = int(clip.path.split("-")[0])
    return zlib.crc32(clip.path.encode()) % 1000 + np.arange(count * SIZE, dtype=np.float32).reshape(count, SIZE) / 8


def make_rows(clip):
    yield from enumerate(rows_of(clip))
    if "bad" in clip.path:
        raise AudioError(f"{clip.path}: bad")


def ask(names, maker=make_rows, **options):
    """The entry, checked, and the names that had to be made for it."""
    made, clips = [], [Clip(name) for name in names]

    def counting(clip):
        made.append(clip.path)
        return maker(clip)

    options = {"cache_dir": None, "workers": 1, "progress": False} | options
    found = cached_rows("rows", {}, clips, counting, **options)
    good = [(index, clip) for index, clip in enumerate(clips) if "bad" not in clip.path]
    expected = [(index, start, row) for index, clip in good for start, row in enumerate(rows_of(clip))]
    transform = options.get("transform", lambda batch: batch)
    assert found.column("clip").tolist() == [index for index, _, _ in expected]
    assert found.column("start").tolist() == [start for _, start, _ in expected]
    assert found.take(slice(None)).tolist() == [transform(row[None])[0].tolist() for _, _, row in expected]
    assert set(found.skipped) == set(range(len(clips))) - {index for index, _ in good}
    return found, made


def stored_bytes(cache):
    return sum(path.stat().st_size - packs.HEADER_BYTES for path in Path(cache).rglob("*.rows"))


NAMES = st.sampled_from(["0-a", "1-a", "1-b", "2-a", "5-a", "9-a", "4-bad"])


@given(st.lists(st.lists(NAMES, max_size=6), max_size=4), st.integers(1, 3), st.none() | st.integers(1, 7))
def test_any_series_of_requests_makes_each_clip_once_and_gets_its_own_rows(requests, workers, batch_size):
    options = {} if batch_size is None else {"transform": lambda batch: -batch[:, :5], "batch_size": batch_size}
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setattr(building, "_CHUNK_BYTES", 8 * SIZE)
        patch.setattr(packs, "PACK_BYTES", 20 * SIZE)
        patch.setattr(entry, "_WINDOW_BYTES", 10 * SIZE)
        made = [name for names in requests for name in ask(names, cache_dir=cache, workers=workers, **options)[1]]
    asked = {name for names in requests for name in names}
    assert sorted(name for name in made if name != "4-bad") == sorted(asked - {"4-bad"})


def test_adding_files_one_by_one_stores_each_row_once_in_one_pack(cache):
    for count in range(1, 20):
        ask([f"2-{index}" for index in range(count)])
    assert stored_bytes(cache) == 19 * 2 * 4 * SIZE
    assert len(list(cache.rglob("*.rows"))) == 1


def test_asking_for_one_more_file_reads_only_the_new_lines(monkeypatch):
    class Counting(io.BufferedReader):
        def __next__(self):
            read.append(line := super().__next__())
            return line

    def counting(path, mode="r", *others, real=Path.open, **options):
        is_index = path.suffix == ".jsonl" and mode in ("rb", "r+b")
        return Counting(io.FileIO(path)) if is_index else real(path, mode, *others, **options)

    read = []
    monkeypatch.setattr(Path, "open", counting)
    for index in range(50):
        ask([f"1-{index}"])
    assert len(read) == 49


def ask_one_by_one(names):
    return [made for name in names for made in ask([name])[1]]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_that_ask_file_by_file_make_each_once_in_a_pack_each(cache):
    names = [f"2-{index}" for index in range(60)]
    with multiprocessing.get_context("fork").Pool(3) as pool:
        made = pool.map(ask_one_by_one, [names, names[::-1], names[::2]])
    assert sorted(name for each in made for name in each) == sorted(names)
    assert ask(names)[1] == []
    assert stored_bytes(cache) == 120 * 4 * SIZE
    assert len(list(cache.rglob("*.rows"))) <= 3


def test_the_backbone_is_loaded_only_for_new_clips_and_not_for_a_known_bad_one():
    loads = []
    for names in (["1-a", "1-bad", "1-b"], ["1-bad", "1-a"], [], ["1-c", "1-d"]):
        ask(names, before_building=lambda _, names=names: loads.append(names[0]))
    assert loads == ["1-a", "1-c"]


@pytest.mark.parametrize("workers", [1, 3])
def test_batches_are_filled_across_clips_and_transformed_on_the_calling_thread(workers):
    calls = []

    def transform(batch):
        calls.append((len(batch), threading.get_ident()))
        return batch.sum(1)

    clips = [Clip(name) for name in ("3-a", "1-b", "6-c")]
    options = {"cache_dir": None, "progress": False, "transform": transform, "batch_size": 4}
    found = cached_rows("rows", {}, clips, make_rows, workers=workers, **options)
    assert calls == [(size, threading.get_ident()) for size in (4, 4, 2)]
    assert found.take([4, 0]).tolist() == [[rows_of(clips[2])[0].sum()], [rows_of(clips[0])[0].sum()]]


def test_a_backbones_own_errors_are_not_blamed_on_a_clip_or_the_disk():
    for error in (AudioError("no weights"), FileNotFoundError("no weights")):

        def fail(*_, error=error):
            raise error

        for options in ({"transform": fail}, {"before_building": fail}):
            with pytest.raises(type(error), match=r"^no weights$"):
                ask(["2-a"], **options)
    assert ask(["2-a"])[1] == ["2-a"]


def test_take_is_indexed_like_an_array():
    found, _ = ask(["3-b", "4-a"])
    whole = np.concatenate([rows_of(Clip("3-b")), rows_of(Clip("4-a"))])
    for rows in ([6, 0, 6, -2], [], slice(1, None, 2), np.arange(7) > 4):
        np.testing.assert_array_equal(found.take(rows), whole[rows], strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found)).values(5), whole[5])
    with pytest.raises(IndexError):
        found.take([7])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_leaves_nothing_mapped_and_an_entry_closes_its_files(cache):
    def open_files():
        return [path for path in Path("/proc/self/fd").iterdir() if cache in path.resolve().parents]

    found, _ = ask([f"1-{index}" for index in range(200)])
    kept = [found.take(slice(None)), *map(found.values, range(200))]
    assert len(kept) == 201
    assert str(cache) not in Path("/proc/self/maps").read_text()
    assert len(open_files()) == 2
    del found
    gc.collect()
    assert not open_files()


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"transform": np.negative, "batch_size": 1}])
def test_an_interrupted_build_keeps_its_finished_clips(options):
    def interrupted(clip):
        yield from make_rows(clip)
        if clip.path == "2-z":
            raise KeyboardInterrupt

    names = [*(f"2-{index}" for index in range(9)), "2-z"]
    with pytest.raises(KeyboardInterrupt):
        ask(names, interrupted, **options)
    again = ask(names, **options)[1]
    assert "2-z" in again
    assert len(again) <= 2  # the other thread's clip, or the last batch's


KILLED = """
import os, signal
from audiofeat import Clip
from audiofeat.store import building
from audiofeat.store.cache import cached_rows
import numpy as np, zlib
building._COMMIT_SECONDS, building._CHUNK_BYTES = 0, 1

def make_rows(clip):
    for start, row in enumerate(zlib.crc32(clip.path.encode()) % 1000 + np.arange(3000).reshape(3, 1000) / 8):
        if (clip.path, start) == ("3-c", 2):
            os.kill(os.getpid(), signal.SIGKILL)
        yield start, row

cached_rows("rows", {}, [Clip(f"3-{name}") for name in "abcd"], make_rows, cache_dir=None, workers=1, progress=False)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_build_keeps_its_finished_clips_and_leaves_no_waste(cache):
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
    assert ask([f"3-{name}" for name in "abcd"])[1] == ["3-c", "3-d"]
    assert stored_bytes(cache) == 12 * 4 * SIZE
    assert not list(cache.rglob("*.claim"))


def test_jobs_at_once_share_out_the_clips_that_they_both_need(cache):
    """The locks belong to open files, so threads meet each other just as processes do."""
    started, second_is_working = threading.Event(), threading.Event()

    def slow(clip):
        started.set()
        assert second_is_working.wait(60)
        return make_rows(clip)

    def quick(clip):
        second_is_working.set()
        return make_rows(clip)

    ask(["1-old"])
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, ["2-a", "3-b"], slow)
        assert started.wait(60)
        assert ask(["4-c", "3-b", "1-old"], quick)[1] == ["4-c"]
        assert first.result()[1] == ["2-a", "3-b"]
    assert stored_bytes(cache) == 10 * 4 * SIZE


def test_a_job_makes_the_clips_of_one_that_failed_while_it_waited():
    started, second_is_working = threading.Event(), threading.Event()

    def failing(clip):
        started.set()
        assert second_is_working.wait(60)
        raise MemoryError

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, ["2-a"], failing)
        assert started.wait(60)
        assert ask(["2-a", "1-b"], before_building=lambda _: second_is_working.set())[1] == ["1-b", "2-a"]
        assert isinstance(first.exception(), MemoryError)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_is_one_line_and_keeps_the_finished_clips(cache, workers):
    resource = pytest.importorskip("resource")
    names = [f"100-{index}" for index in range(9)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (450 * 4 * SIZE, limits[1]))
    try:
        with pytest.raises(AudioError, match=r"^cannot write the cache in .*\(File too large\)\. Make room.*\Z"):
            ask(names, workers=workers)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert stored_bytes(cache) == 400 * 4 * SIZE
    assert len(ask(names)[1]) == 5


def test_a_finished_store_is_read_from_a_read_only_disk(cache, read_only):
    ask(["2-a", "1-bad", "3-b"])
    with read_only(cache):
        assert ask(["3-b", "1-bad"])[1] == ["1-bad"]
        with pytest.raises(AudioError, match=r"^cannot write the cache in .*Read-only file system"):
            ask(["1-new"])


def test_a_pack_that_was_cut_is_not_filled_with_other_rows(cache):
    ask(["2-a", "2-b"])
    [pack] = cache.rglob("*.rows")
    os.truncate(pack, 3 * 4 * SIZE)
    ask(["9-c"])
    assert ask(["2-a", "2-b", "9-c"])[1] == ["2-b"]


def test_a_pack_that_is_cut_while_in_use_is_an_error_and_no_crash(cache):
    found, _ = ask(["2-a"])
    os.truncate(next(cache.rglob("*.rows")), 100)
    with pytest.raises(AudioError, match="cut short while in use"):
        found.take([1])
