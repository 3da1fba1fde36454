from dataclasses import replace

import numpy as np
import pytest
from corpus_layouts import manifest_of, write_sound
from sonar_cls import SplitSettings, audit
from sonar_cls.data.audits import sampling
from sonar_cls.data.audits.cautions import clip_cautions
from sonar_cls.data.audits.sampling import Facts
from sonar_cls.data.audits.shortcuts import find_shortcuts
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split


def run_warnings(data):
    manifest = read_corpus(data)
    return list(clip_cautions(manifest, make_split(manifest, SplitSettings()), {}).warnings)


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
            about = str(label), f"{label}/{group}", part, rate, channels, seconds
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
        Facts(label, f"{label}{n}", "test" if n < 2 else "train", 8000, 1, 1.0, -20.0)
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
        Facts(str((n + n // 2) % 2), str(n), "test" if n < 8 else "train", 8000 + n % 2, 1 + n // 2 % 2, 1.0, 0.0)
        for n in range(40)
    ]
    assert find_shortcuts(facts).far_above_chance == ("together",)


@pytest.mark.parametrize(("classes", "groups", "clips"), [(2, 3, 1), (2, 5, 8), (2, 10, 1), (3, 6, 1), (4, 8, 3)])
def test_small_random_corpora_seldom_raise_an_alarm(classes, groups, clips):
    corpora = [random_facts(seed, classes, groups, clips) for seed in range(100)]
    assert sum(bool(find_shortcuts(facts).far_above_chance) for facts in corpora) <= 2


def test_a_large_corpus_is_sampled_evenly_by_class_and_group():
    manifest = manifest_of((c, f"{c}{n}", f"{c}{n % 20}") for c, size in (("a", 4000), ("b", 400)) for n in range(size))
    split = make_split(manifest, SplitSettings())
    chosen = sampling._sample(manifest, split.parts, split.groups)
    assert len(chosen) <= sampling.SAMPLED
    assert len({split.groups[index] for index in chosen}) == 40
    assert sum(manifest.entries[index].label == "a" for index in chosen) == 300
