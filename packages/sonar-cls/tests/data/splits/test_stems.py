import json
import random
import shlex
import uuid
from collections import defaultdict

import pytest
from corpus_layouts import SHARED, by_name, needs_shared, write_sounds
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, SplitSettings, audit
from sonar_cls.cli import main
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.workflows.tasks import TASKS

CLASSES = ("humpback_whale", "orca", "seal")
BASE_36 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Each from a class, a source's number (from 0 and unique) and a cut's number (from 1).
NAMED_AFTER_A_SOURCE = {
    "tape and padded number": lambda c, s, n: f"{61000 + 137 * s}{n:03}",
    "neighbouring tapes": lambda c, s, n: f"{61001 + s}{n:03}",
    "tape and two digits": lambda c, s, n: f"T{s + 1:02}{n:02}",
    "tape and base 36": lambda c, s, n: f"{58018 + 211 * s}0{BASE_36[3 * n // 36]}{BASE_36[3 * n % 36]}",
    "tape and bare number": lambda c, s, n: f"{7501 + 13 * s}{n}",
    "lettered tape": lambda c, s, n: f"tape{BASE_36[10 + s]}{n}",
    "class, recording, number": lambda c, s, n: f"{c}_rec{s}_{n}",
    "fold, source, take": lambda c, s, n: f"{s % 5}-{1000 + 77 * s}-{BASE_36[9 + n]}",
    "source and times": lambda c, s, n: f"XC{4000 + 31 * s}_{5 * n}.0_{5 * n + 5}.0",
    "source and three fields": lambda c, s, n: f"{7061 + 9 * s}-6-{n // 3}-{n % 3}",
    "copies": lambda c, s, n: f"ZOOM{s:04} ({n})",
    "lettered takes": lambda c, s, n: f"{100 + 7 * s}{BASE_36[9 + n].lower()}",
    "AudioMoth": lambda c, s, n: f"202103{s + 1:02}_{n:02}3000",
    "SoundTrap": lambda c, s, n: f"5147.1803{s + 1:02}{n:02}2506",
    "ISO date": lambda c, s, n: f"2021-03-{s + 1:02}T{n:02}-30-00",
}
# Each from a class, the file's number in it (from 1), its number in the corpus, and a random generator.
NAMED_AFTER_NOTHING = {
    "number": lambda c, n, at, draw: f"{n}",
    "padded number": lambda c, n, at, draw: f"{n:04}",
    "serial number": lambda c, n, at, draw: f"REC{at:05}",
    "class and number": lambda c, n, at, draw: f"{c}_{n:03}",
    "class and bare number": lambda c, n, at, draw: f"{c}{n}",
    "number and class": lambda c, n, at, draw: f"{n:03}_{c}",
    "prefix and serial number": lambda c, n, at, draw: f"clip_{at}",
    "sparse serial number": lambda c, n, at, draw: f"{7 * at + draw.randrange(7):06}",
    "random id": lambda c, n, at, draw: f"XC{draw.randrange(10**5, 10**6)}",
    "uuid": lambda c, n, at, draw: str(uuid.UUID(int=draw.getrandbits(128))),
}


def named(labels):
    entries = (Entry(f"/nowhere/{name}", name, label, name, None) for name, label in sorted(labels.items()))
    return Manifest("folders", "/nowhere", tuple(entries))


def groups_found(manifest):
    """Each file's group in the default split, none of which may be in two parts."""
    grouped, split = TASKS["classify"].divide(manifest, SplitSettings())
    assert len(set(zip(split.groups, split.parts, strict=True))) == len(set(split.groups))
    return {entry.name: entry.vessel for entry in grouped.entries}


def partition(groups):
    members = defaultdict(set)
    for name, group in groups.items():
        members[group].add(name)
    return sorted(map(sorted, members.values()))


@pytest.mark.parametrize("style", NAMED_AFTER_A_SOURCE)
@settings(derandomize=True, deadline=None, max_examples=8)
@example([3] * 9 + [8] + [11] * 5)  # In base 36, just over half of these cuts end in a letter.
@given(st.lists(st.integers(3, 20), min_size=15, max_size=24))
def test_the_default_split_keeps_the_sources_in_the_names_whole(style, cuts):
    source_of = {}
    for source, count in enumerate(cuts):
        label = CLASSES[source % 3]
        source_of |= {f"{label}/{NAMED_AFTER_A_SOURCE[style](label, source, n + 1)}.wav": source for n in range(count)}
    manifest = named({name: name.partition("/")[0] for name in source_of})
    assert partition(groups_found(manifest)) == partition(source_of)


@pytest.mark.parametrize("style", NAMED_AFTER_NOTHING)
@pytest.mark.parametrize("files", [6, 12, 25, 130, 450])
def test_names_that_only_count_or_identify_make_no_groups(style, files):
    draw = random.Random(0)
    labels = {
        f"{label}/{NAMED_AFTER_NOTHING[style](label, n + 1, index * files + n + 1, draw)}.wav": label
        for index, label in enumerate(CLASSES)
        for n in range(files)
    }
    assert set(groups_found(named(labels)).values()) == {None}


def test_a_recording_that_holds_several_classes_is_one_group():
    manifest = named({f"{c}/{c}_rec{r}_{n}.wav": c for c in CLASSES for r in range(6) for n in range(4)})
    assert set(groups_found(manifest).values()) == {f"rec{r}" for r in range(6)}


def test_of_two_tapes_a_class_one_is_tested_and_with_only_one_there_is_no_split():
    labels = {f"{c}/{c}{r}_{n}.wav": c for c in CLASSES for r in range(2) for n in range(9)}
    assert len(set(groups_found(named(labels)).values())) == 6
    with pytest.raises(InputError, match=r'share a stem .* class "seal" has 1 group, too few .* split by recording'):
        groups_found(named({name: label for name, label in labels.items() if "seal1" not in name}))


@pytest.mark.parametrize("style", ["tape and padded number", "class, recording, number", "SoundTrap", "copies"])
def test_a_split_by_recording_is_left_alone_and_told_of_an_option_that_works(tmp_path, capsys, style):
    given_split = ["--split.by", "recording"]
    name = NAMED_AFTER_A_SOURCE[style]
    write_sounds(tmp_path, *(f"{'ab'[s % 2]}/{name('ab'[s % 2], s, n)}.wav" for s in range(8) for n in range(1, 6)))
    main(["audit", str(tmp_path), *given_split])
    text = capsys.readouterr().out
    assert "8 of 8 test files has the" in text
    assert "none" not in text.replace(str(tmp_path), "")
    option = text[text.rindex("--group_by") :].splitlines()[0]
    main(["audit", str(tmp_path), *given_split, "--json", "true", *shlex.split(option)])
    found = json.loads(capsys.readouterr().out)
    assert (found["total"]["vessels"], found["split"]["kind"]) == (8, "group")
    assert (found["leaks"], found["shared_stems"], found["unchecked"]) == ([], None, [])


def test_train_and_test_folders_that_share_tapes_are_split_again_unless_asked_for(tmp_path):
    parts = ("train", "train", "train", "test")
    write_sounds(
        tmp_path, *(f"{part}/{c}/{c}{r}_{n}.wav" for c in "ab" for r in range(5) for n, part in enumerate(parts))
    )
    found, asked = audit(tmp_path), audit(tmp_path, split=SplitSettings(by="corpus"))
    assert (found.split.kind, found.total.vessels, found.warnings) == ("group", 10, ())
    assert any("own split is not used, since 10 of its 10 test files" in note for note in found.notes)
    assert (asked.split.kind, asked.shared_stems.test_files_shared) == ("corpus", 10)


def test_a_detector_s_clips_are_grouped_by_their_tapes_too(tmp_path):
    write_sounds(
        tmp_path, *(f"{c}/{c[0]}{r}_{n}.wav" for c in ("orca", "background") for r in range(6) for n in range(4))
    )
    found = audit(tmp_path, task="detect")
    assert (found.split.kind, found.total.vessels, found.leaks) == ("group", 12, ())


def test_sources_that_are_not_known_are_called_unchecked(tmp_path):
    text = audit(write_sounds(tmp_path, *(f"{c}/{n}.wav" for c in "ab" for n in range(5)))).as_text()
    assert "Not checked: whether different files share a tape" in text
    assert "Leaks: none" not in text


@needs_shared
def test_esc10_is_grouped_by_its_freesound_sources_and_not_its_folds():
    groups = groups_found(named(by_name(read_corpus(SHARED / "esc10"), "label")))
    assert partition(groups) == partition({name: name.rpartition("/")[2].split("-")[1] for name in groups})
