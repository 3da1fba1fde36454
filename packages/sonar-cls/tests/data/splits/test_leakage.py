import itertools

from corpus_layouts import manifest_of
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls.data.corpora import duplicates
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.leakage import Leak, describe, find_leaks
from sonar_cls.data.splits.splitting import Split


def leaks_of(manifest):
    return find_leaks(manifest, Split(tuple(entry.split for entry in manifest.entries), (), "corpus", "", (), ""))


def files_of(folder, contents):
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    entries = (Entry(str(folder / name), name, "a", name, None, split=name.partition("-")[0]) for name in contents)
    return Manifest("csv", str(folder), tuple(entries))


def test_recordings_and_vessels_that_cross_are_found_and_described():
    manifest = manifest_of(
        [
            *(("a", "r1", None, "train"), ("a", "r1", None, "validation")),
            *(("a", "r2", "Ada", "train"), ("b", "r3", "Ada", "test"), ("a", "r4", "Ada", "test")),
            *(("a", "r5", "Bea", "test"), ("a", "r6", "Bea", None)),
        ]
    )
    leaks = leaks_of(manifest)
    assert leaks == (
        Leak("recording", "r1", {"train": ("0.wav",), "validation": ("1.wav",)}),
        Leak("vessel", "Ada", {"train": ("r2",), "test": ("r3", "r4")}),
    )
    assert describe(leaks)[1] == (
        "1 vessel is in more than one part of the split (Ada), so scores are likely to be optimistic. "
        "Training has the vessel of 2 test recordings."
    )


def test_only_files_equal_to_the_last_byte_are_identical(tmp_path):
    body = bytes(100_000)
    contents = {"train-1": body + b"a", "test-1": body + b"a", "test-2": body + b"b", "train-3": b"", "test-3": b""}
    assert leaks_of(files_of(tmp_path, contents)) == (
        Leak("identical", "test-1", {"train": ("train-1",), "test": ("test-1",)}),
    )


def test_files_that_differ_in_size_or_head_are_never_read_whole(tmp_path, monkeypatch):
    read_whole = []
    monkeypatch.setattr(duplicates, "_whole_hash", read_whole.append)
    body = bytes(100_000)
    assert (
        leaks_of(files_of(tmp_path, {"train-1": b"a" + body, "test-1": b"b" + body, "test-2": b"a" + body * 2})) == ()
    )
    assert read_whole == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9), st.sampled_from(["train", "test", None])), max_size=7))
def test_an_overlap_is_found_exactly_when_two_parts_share_a_second(stretches):
    entries = [
        Entry("/nowhere.wav", "x.wav", "a", str(n), None, start, start + length, part)
        for n, (start, length, part) in enumerate(stretches)
    ]
    shared = any(
        {one.split, other.split} == {"train", "test"} and max(one.start, other.start) < min(one.end, other.end)
        for one, other in itertools.combinations(entries, 2)
    )
    assert {leak.kind for leak in leaks_of(Manifest("csv", "/", tuple(entries)))} == ({"overlap"} if shared else set())
