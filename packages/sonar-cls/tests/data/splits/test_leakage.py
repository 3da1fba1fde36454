import itertools

from corpus_layouts import manifest_of
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.leakage import Leak, describe, find_leaks
from sonar_cls.data.splits.splitting import Split


def leaks_of(manifest):
    return find_leaks(manifest, Split(tuple(entry.split for entry in manifest.entries), (), "corpus", "", (), ""))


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
