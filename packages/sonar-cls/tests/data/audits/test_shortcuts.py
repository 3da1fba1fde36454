import shutil
from dataclasses import replace

import numpy as np
import pytest
from corpus_layouts import manifest_of, write_sound
from sonar_cls import SplitSettings, TrainSettings, audit
from sonar_cls.data.audits import sampling
from sonar_cls.data.audits.cautions import warnings_for
from sonar_cls.data.audits.sampling import Facts
from sonar_cls.data.audits.short_clips import padding_warnings
from sonar_cls.data.audits.shortcuts import find_shortcuts
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split


def run_warnings(data, **settings):
    manifest = read_corpus(data)
    return warnings_for(manifest, make_split(manifest, SplitSettings()), TrainSettings(**settings))


def write_classes(root, files=10, **of_b):
    """Noise, alike in both classes but for what is given of class b."""
    for label, changes in (("a", {}), ("b", of_b)):
        how = {"rate": 8000, "seconds": 0.2, "gain": 0.1, "channels": 1} | changes
        for n in range(files):
            shape = round(how["rate"] * how["seconds"]), how["channels"]
            noise = np.random.default_rng([ord(label), n]).uniform(-1, 1, shape[0])
            write_sound(
                root / label / f"{n}.wav", rate=how["rate"], samples=how["gain"] * np.tile(noise, (shape[1], 1)).T
            )
    return root


def random_facts(seed, classes, groups, clips):
    """Every group has its own recorder, whatever its class."""
    draw = np.random.default_rng(seed)
    facts = []
    for label in range(classes):
        for group in range(groups):
            rate, channels, seconds = draw.choice([8000, 16000, 44100]), draw.integers(1, 3), draw.uniform(0.5, 8)
            level, part = draw.normal(-30, 8), "test" if group % 5 == 0 else "train"
            about = str(label), f"{label}/{group}", part, rate, channels, seconds, seconds
            facts += [Facts(*about, level + draw.normal()) for _ in range(clips)]
    return facts


@pytest.mark.parametrize(
    ("fact", "of_b", "words"),
    [
        ("sample_rate", {"rate": 16000}, "sample rate alone scores 100%"),
        ("length", {"seconds": 0.3}, "length alone scores 100%"),
        ("level", {"gain": 0.3}, "level alone scores 100%"),
        ("channels", {"channels": 2}, "channel count alone scores 100%"),
    ],
)
def test_the_one_fact_that_gives_the_class_away_is_named_by_audit_and_run(tmp_path, fact, of_b, words):
    found = audit(write_classes(tmp_path, **of_b))
    assert found.shortcuts.far_above_chance == (fact, "together")
    assert (found.shortcuts.scores[fact], found.shortcuts.chance) == (1.0, 0.5)
    assert list(found.warnings) == run_warnings(tmp_path)
    assert words in found.warnings[0]


def test_a_fact_that_never_varies_scores_exactly_chance_however_uneven_the_classes():
    facts = [
        Facts(label, f"{label}{n}", "test" if n < 2 else "train", 8000, 1, 1.0, 1.0, -20.0)
        for label, size in (("a", 40), ("b", 5), ("c", 9), ("d", 3))
        for n in range(size)
    ]
    assert set(find_shortcuts(facts).scores.values()) == {0.25}


def test_a_rate_shared_by_pairs_of_ten_classes_scores_one_half():
    facts = [replace(each, sample_rate=8000 + int(each.label) // 2) for each in random_facts(0, 10, 10, 1)]
    found = find_shortcuts(facts)
    assert (found.scores["sample_rate"], found.chance, found.far_above_chance[0]) == (0.5, 0.1, "sample_rate")


def test_facts_that_tell_only_together_are_found():
    facts = [
        Facts(str((n + n // 2) % 2), str(n), "test" if n < 8 else "train", 8000 + n % 2, 1 + n // 2 % 2, 1.0, 1.0, 0.0)
        for n in range(40)
    ]
    assert find_shortcuts(facts).far_above_chance == ("together",)


@pytest.mark.parametrize(("classes", "groups", "clips"), [(2, 3, 1), (2, 5, 8), (2, 10, 1), (3, 6, 1), (4, 8, 3)])
def test_small_random_corpora_seldom_raise_an_alarm(classes, groups, clips):
    corpora = [random_facts(seed, classes, groups, clips) for seed in range(100)]
    assert sum(bool(find_shortcuts(facts).far_above_chance) for facts in corpora) <= 2
    assert sum(bool(padding_warnings(facts, 5.0)) for facts in corpora) <= 3


def test_a_large_corpus_is_sampled_evenly_by_class_and_group():
    manifest = manifest_of((c, f"{c}{n}", f"{c}{n % 20}") for c, size in (("a", 4000), ("b", 400)) for n in range(size))
    split = make_split(manifest, SplitSettings())
    chosen = sampling._sample(manifest, split.parts, split.groups)
    assert len(chosen) <= sampling.SAMPLED
    assert len({split.groups[index] for index in chosen}) == 40
    assert sum(manifest.entries[index].label == "a" for index in chosen) == 300


def test_uneven_padding_is_named_unless_files_are_repeated_or_long_enough(tmp_path):
    write_classes(tmp_path, files=3, seconds=0.8)
    (warning,) = run_warnings(tmp_path, segment_seconds=1)
    assert '80% of a segment of class "a" and 20% of one of "b"' in warning
    assert "--fill repeat" in warning
    assert run_warnings(tmp_path, segment_seconds=1, fill="repeat") == run_warnings(tmp_path, segment_seconds=0.2) == []


@pytest.mark.parametrize(
    ("rows", "reaching"),
    [
        # The segments of 2 s are from 4.2 to 6.2 s for 5 to 5.4 s, and from 8 to 10 s for 9.6 to 10 s.
        ("a,5,5.4,train b,6.2,9,train", []),
        ("a,5,5.4,train b,6.1,9,train", ["another class"]),
        ("a,5,5.4,train b,1,4.3,train", ["another class"]),
        ("a,5,5.4,train a,6.1,9,test", ["another part"]),
        ("a,5,5.4,train a,6.1,9,train", []),
        ("a,9.6,10,train b,5,8.1,test", ["another class", "another part"]),
    ],
)
def test_surroundings_that_reach_into_another_class_or_part_are_named(tmp_path, rows, reaching):
    write_sound(tmp_path / "long.wav", 10)
    lines = [f"long.wav,{row}" for row in rows.split()]
    for label in "ab":
        for part in ("train", "validation", "test"):
            lines.append(f"{write_sound(tmp_path / f'{label}{part}.wav', 2).name},{label},,,{part}")
    (tmp_path / "data.csv").write_text("\n".join(["path,label,start,end,split", *lines]))
    warnings = [each for each in run_warnings(tmp_path / "data.csv", segment_seconds=2) if "surroundings" in each]
    assert len(warnings) == len(reaching)
    assert all(words in warning and "1 row" in warning for words, warning in zip(reaching, warnings, strict=True))


def test_identical_files_are_contradictory_only_under_two_labels(tmp_path):
    write_classes(tmp_path, files=5)
    shutil.copyfile(tmp_path / "a" / "0.wav", tmp_path / "b" / "9.wav")
    shutil.copyfile(tmp_path / "a" / "1.wav", tmp_path / "a" / "9.wav")
    found = audit(tmp_path)
    assert (len(found.duplicates), found.contradictions) == (2, ({"a/0.wav": "a", "b/9.wav": "b"},))
    assert "contradictory: a/0.wav (a) = b/9.wav (b)" in found.as_text()
    assert list(found.warnings) == run_warnings(tmp_path)
