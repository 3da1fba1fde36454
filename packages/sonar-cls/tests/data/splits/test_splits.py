import math
import shutil
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from corpus_layouts import manifest_of, write_sounds
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.errors import InputError
from sonar_cls import SplitSettings
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split

PARTS = {"train", "validation", "test"}
quick = settings(derandomize=True, deadline=None, max_examples=60)
seeds = st.integers(0, 1000)


@st.composite
def fleets(draw):
    """Classes of at least five unequal vessels, some unknown, and a few more that are heard under two labels."""
    rows = []
    labels = "abcd"[: draw(st.integers(2, 4))]
    for label in labels:
        for number, recordings in enumerate(draw(st.lists(st.integers(0, 9), min_size=5, max_size=12))):
            vessel = f"{label}{number}" if recordings or not number else None
            for recording in range(max(recordings, 1)):
                rows += [(label, f"{label}{number}/{recording}", vessel)] * (1 + recording % 2)
    for number in range(draw(st.integers(0, 3))):
        rows += [(label, f"both{number}/{label}", f"both{number}") for label in labels[:2]]
    return manifest_of(rows)


def parts_of(manifest, split, field):
    found = defaultdict(set)
    for entry, part in zip(manifest.entries, split.parts, strict=True):
        if getattr(entry, field) is not None:
            found[getattr(entry, field)].add(part)
    return found


def singles(count, labels="ab"):
    return manifest_of((label, f"{label}{n}", None) for label in labels for n in range(count))


@quick
@given(fleets(), seeds, st.sampled_from([None, 3, 5]), st.sampled_from(["vessel", "recording"]))
def test_no_group_crosses_and_every_part_has_every_class(manifest, seed, folds, by):
    split = make_split(manifest, SplitSettings(by=by, seed=seed, folds=folds))
    for field in {"recording", by}:
        assert all(len(parts) == 1 for parts in parts_of(manifest, split, field).values())
    assert all(parts == PARTS for parts in parts_of(manifest, split, "label").values())
    assert split.groups == tuple(entry.vessel or entry.recording for entry in manifest.entries)


@quick
@given(fleets(), seeds, st.randoms(use_true_random=True))
def test_the_split_depends_on_neither_row_order_nor_location(manifest, seed, random):
    entries = [replace(entry, path=f"/elsewhere/{entry.name}") for entry in manifest.entries]
    random.shuffle(entries)
    moved = replace(manifest, root="/elsewhere", entries=tuple(entries))
    first, second = (make_split(each, SplitSettings(seed=seed)) for each in (manifest, moved))
    assert parts_of(manifest, first, "name") == parts_of(moved, second, "name")
    assert first.fingerprint == second.fingerprint


@quick
@given(fleets(), seeds, st.integers(3, 5))
def test_the_folds_test_every_entry_exactly_once(manifest, seed, folds):
    splits = [make_split(manifest, SplitSettings(folds=folds, fold=fold, seed=seed)) for fold in range(folds)]
    assert all(parts.count("test") == 1 for parts in zip(*(split.parts for split in splits), strict=True))


@quick
@given(st.lists(st.lists(st.integers(1, 4), min_size=20, max_size=60), min_size=2, max_size=3), seeds)
def test_each_class_is_within_one_vessel_of_its_shares(classes, seed):
    manifest = manifest_of(
        (str(label), f"{label}/{vessel}/{n}", f"{label}/{vessel}")
        for label, sizes in enumerate(classes)
        for vessel, size in enumerate(sizes)
        for n in range(size)
    )
    split = make_split(manifest, SplitSettings(validation=0.1, test=0.3, seed=seed))
    counts = Counter(zip((entry.label for entry in manifest.entries), split.parts, strict=True))
    for label, sizes in enumerate(classes):
        for part, share in (("train", 0.6), ("validation", 0.1), ("test", 0.3)):
            assert abs(counts[str(label), part] - share * sum(sizes)) <= max(sizes)


@pytest.mark.parametrize(("folds", "test"), [(None, 20), (4, 25)])
def test_single_recordings_get_exactly_their_shares(folds, test):
    split = make_split(singles(100), SplitSettings(folds=folds))
    assert Counter(split.parts[:100]) == {"train": 85 - test, "validation": 15, "test": test}


def test_a_vessel_that_is_most_of_its_class_is_trained_on():
    manifest = manifest_of((c, f"{c}{n}", f"{c}{min(n, 6)}") for c in "ab" for n in range(20))
    for seed in range(10):
        assert parts_of(manifest, make_split(manifest, SplitSettings(seed=seed)), "vessel")["a6"] == {"train"}


def test_each_seed_gives_its_own_split():
    assert len({make_split(singles(20), SplitSettings(seed=seed)).fingerprint for seed in range(10)}) == 10


def test_the_fingerprint_changes_with_a_label():
    manifest = manifest_of((label, label + part, None, part) for label in "ab" for part in sorted(PARTS))
    renamed = replace(manifest, entries=tuple(replace(e, label=e.label.upper()) for e in manifest.entries))
    assert make_split(manifest, SplitSettings()).fingerprint != make_split(renamed, SplitSettings()).fingerprint


def test_identical_files_and_overlapping_stretches_stay_on_one_side(tmp_path):
    write_sounds(tmp_path, *(f"{n}.wav" for n in range(12)))
    shutil.copyfile(tmp_path / "0.wav", tmp_path / "11.wav")
    rows = [f"{n}.wav,{'ab'[n % 2]},r{n},," for n in range(12) if n != 5]
    rows += ["5.wav,a,first,0,2", "5.wav,a,second,1,3", "5.wav,a,later,3,4"]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,recording,start,end", *rows]))
    manifest = read_corpus(tmp_path / "data.csv")
    splits = [parts_of(manifest, make_split(manifest, SplitSettings(seed=seed)), "recording") for seed in range(20)]
    assert all(parts["r0"] == parts["r11"] and parts["first"] == parts["second"] for parts in splits)
    assert any(parts["second"] != parts["later"] for parts in splits)


def test_auto_prefers_the_given_split_then_vessels_then_recordings():
    rows = [(c, f"{c}{n}", f"v{c}{n}", part) for c in "ab" for n, part in enumerate(sorted(PARTS) * 2)]
    assert make_split(manifest_of(rows), SplitSettings()).parts == tuple(row[3] for row in rows)
    assert make_split(manifest_of(rows), SplitSettings(folds=3)).kind == "vessel"
    assert make_split(manifest_of(row[:3] for row in rows), SplitSettings()).kind == "vessel"
    assert make_split(singles(3), SplitSettings()).kind == "recording"


def test_a_given_split_without_validation_takes_it_from_training_by_vessel():
    manifest = manifest_of(
        (c, f"{c}{n}", f"{c}{n // 2}", "test" if n < 2 else "train") for c in "ab" for n in range(14)
    )
    split = make_split(manifest, SplitSettings())
    assert "validation taken from training by vessel (seed 0): 20 / 4 / 4 recordings" in split.description
    assert [part == "test" for part in split.parts] == [entry.split == "test" for entry in manifest.entries]
    assert all(len(parts) == 1 for parts in parts_of(manifest, split, "vessel").values())


def test_a_recording_and_a_vessel_of_one_name_are_different_groups():
    manifest = manifest_of((c, f"{c}{n}", "a1" if (c, n) == ("a", 0) else None) for c in "ab" for n in range(3))
    assert len(set(make_split(manifest, SplitSettings()).groups)) == 6


def vessels_under(*label_sets):
    return manifest_of((label, f"{n}{label}", str(n)) for n, labels in enumerate(label_sets) for label in labels)


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        (singles(2), {}, 'class "a" has 2 recordings, class "b" has 2 recordings, too few to fill train, valid'),
        (vessels_under(*"aaabb"), {}, 'class "b" has 2 vessels, too few .* or split by recording'),
        (vessels_under("abc", "abd", "acd", "bcd"), {}, "Too many vessels hold several classes"),
        (manifest_of((c, c, c + v) for c in "ab" for v in "123"), {}, "1 vessel .counting as one those that share"),
        (singles(4), {"folds": 5}, "too few to fill 5 folds"),
        (singles(4), {"folds": 10**12}, "more than the 8 files"),
        (singles(4), {"by": "vessel"}, "No vessels are known"),
        (singles(4), {"by": "corpus"}, "no split of its own"),
        (manifest_of((c, c, None, "train") for c in "ab"), {}, "nothing is in test"),
        (manifest_of([("a", "1", None, "train"), ("b", "2", None, "test")]), {}, "train has no audio of b"),
    ],
)
def test_a_corpus_that_cannot_be_split_is_refused_with_its_cause(manifest, options, message):
    with pytest.raises(InputError, match=message):
        make_split(manifest, SplitSettings(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"by": "segment"},
        {"test": 0},
        {"test": 20},
        {"validation": math.nan},
        {"validation": 0.5, "folds": 2},
        {"folds": 1},
        {"fold": 1},
        {"folds": 3, "fold": 3},
        {"folds": 3, "file": "split.csv"},
        {"folds": 3, "by": "corpus"},
        {"keep": "run", "folds": 3},
        {"keep": "run", "file": "split.csv"},
    ],
)
def test_impossible_settings_are_refused_by_name(options):
    with pytest.raises(InputError, match=rf"split\.{next(iter(options))}|split\.fold"):
        SplitSettings(**options)
