from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, SplitSettings
from sonar_cls.data.corpora.duplicates import chained_stretches
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.keeping import keep_parts
from sonar_cls.data.splits.leakage import find_leaks
from sonar_cls.data.splits.linking import linked
from sonar_cls.data.splits.splitting import can_keep, make_split, save_split


def clip(name, vessel=None):
    return Entry(f"/nowhere/{name}", name, name.partition("/")[0], name, vessel)


def corpus(entries):
    return Manifest("folders", "/nowhere", tuple(entries))


def clips(numbers, vessel=lambda label, n: None):
    return [clip(f"{label}/{label}{n}.wav", vessel(label, n)) for label in "ab" for n in numbers]


def split_twice(folder, before, after, **options):
    first = make_split(corpus(before), SplitSettings(**options))
    save_split(folder / "split.csv", corpus(before), first)
    return first, make_split(corpus(after), SplitSettings(keep=folder, **options))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(0, 15), max_size=30), st.integers(0, 99))
def test_more_files_move_no_earlier_one_and_leak_nothing(tmp_path_factory, added, seed):
    before = clips(range(24), lambda label, n: f"{label}{n % 8}")
    after = before + [clip(f"a/new{n}.wav", f"a{vessel}") for n, vessel in enumerate(added)]
    first, second = split_twice(tmp_path_factory.mktemp("run"), before, after, seed=seed)
    assert second.parts[:48] == first.parts
    assert find_leaks(corpus(after), second) == ()
    assert (second.fingerprint == first.fingerprint) == (not added)


def test_new_files_restore_the_shares_and_the_description_counts_them(tmp_path):
    before = clips(range(20))
    _, second = split_twice(tmp_path, before, before + clips(range(20, 100)))
    assert Counter(second.parts) == {"train": 130, "validation": 30, "test": 40}
    assert "40 files kept in place, 104 added to train, 24 added to validation, 32 added to test" in second.description


@pytest.mark.parametrize(
    "correct",
    [
        lambda entry: replace(entry, label="b"),
        lambda entry: replace(entry, start=1.0, end=2.5),
        lambda entry: clip(entry.name.replace("a/", "b/")),
        lambda entry: clip(entry.name.replace(".wav", ".flac")),
        lambda entry: replace(entry, name=f"2021/{entry.name}"),
    ],
    ids=["label", "times", "moved to another class folder", "converted", "below a new root"],
)
def test_a_corrected_file_keeps_its_part(tmp_path, correct):
    before = clips(range(40))
    first, second = split_twice(tmp_path, before, [correct(entry) for entry in before[:15]] + before[15:])
    assert (second.parts, "80 files kept in place, none added" in second.description) == (first.parts, True)


def test_a_vessel_whose_files_were_all_replaced_keeps_its_part(tmp_path):
    before = clips(range(20), lambda label, n: f"{label}{n}")
    after = [clip(f"a/other{n}.wav", entry.vessel) for n, entry in enumerate(before[:20])] + before[20:]
    first, second = split_twice(tmp_path, before, after)
    assert second.parts == first.parts
    assert "no longer has 4 earlier test files" in second.notes[0]


def test_stretches_of_one_file_in_several_parts_keep_theirs_when_their_times_are_corrected(tmp_path):
    before = [Entry("/x.wav", "x.wav", "ab"[n % 2], f"pass{n}", None, 10.0 * n + 1, 10.0 * n + 8) for n in range(30)]
    after = [replace(e, start=e.start + (-0.5, 0.5)[n % 2], recording=f"r{n}") for n, e in enumerate(before)]
    first, second = split_twice(tmp_path, before, [*after, replace(before[0], recording="new", start=400, end=405)])
    assert second.parts[:30] == first.parts
    assert "1 added" in second.description


def test_an_earlier_split_that_now_leaks_is_mended_and_says_so(tmp_path):
    after = clips(range(40), lambda label, n: f"{label}{n // 4}")
    first, second = split_twice(tmp_path, clips(range(40)), after)
    moved = sum(one != other for one, other in zip(first.parts, second.parts, strict=True))
    assert find_leaks(corpus(after), second) == ()
    assert second.notes[0].startswith(f"{moved} files changed part")


def test_a_new_class_reaches_every_part(tmp_path):
    before = clips(range(10))
    _, second = split_twice(tmp_path, before, before + [clip(f"c/{n}.wav") for n in range(3)])
    assert sorted(second.parts[20:]) == ["test", "train", "validation"]


def test_the_logic_takes_plain_names_and_groups():
    files = [("1.wav", "monday"), ("2.wav", "monday"), ("3.wav", "friday"), ("4.wav", "friday"), ("5.wav", "sunday")]
    kept = keep_parts(files, {"1.wav": "test", "3.wav": "train", "4.wav": "test", "9.wav": "train"}, {})
    assert (kept.parts, kept.gone) == ({"monday": "test"}, {"9.wav": "train"})


def test_a_run_that_is_missing_or_of_other_data_is_refused(tmp_path):
    ours, others = corpus(clips(range(5))), corpus(clips(range(5, 10)))
    assert not can_keep(ours, SplitSettings(), tmp_path)
    with pytest.raises(InputError, match=r"split\.csv does not exist"):
        make_split(ours, SplitSettings(keep=tmp_path))
    with pytest.raises(InputError, match="lists none of these files"):
        split_twice(tmp_path, ours.entries, others.entries)
    assert [can_keep(each, SplitSettings(), tmp_path) for each in (ours, others)] == [True, False]
    assert not can_keep(ours, SplitSettings(folds=3), tmp_path)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.none() | st.integers(1, 9)), max_size=8))
def test_stretches_are_linked_exactly_through_their_overlaps_by_a_pair_each(stretches):
    manifest = corpus(
        Entry("/x.wav", "x.wav", "a", str(n), None, start, length and start + length)
        for n, (start, length) in enumerate(stretches)
    )
    spans = [entry.span for entry in manifest.entries]
    # Two stretches are apart exactly when some instant between them is inside no stretch.
    cuts = [time for time in range(41) if not any(start < time < end for start, end in spans)]
    sides = [sum(cut <= start for cut in cuts) for start, _ in spans]
    groups = linked(manifest, by_group=False)
    assert len(set(zip(sides, groups, strict=True))) == len(set(sides)) == len(set(groups))
    assert len(chained_stretches(manifest)) <= len(stretches)
