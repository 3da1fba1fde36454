import unicodedata

import pytest
from corpus_layouts import SHARED, needs_shared, paper_rows, write_shipsear, write_sounds
from sonar_cls import SplitSettings
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import is_paper_split, make_split


@pytest.mark.parametrize("sorted_by_class", [False, True])
@pytest.mark.parametrize("tilde", ["\u00f1", "n\u0303"])
def test_class_and_vessel_follow_the_id_in_either_layout_and_unicode_form(tmp_path, sorted_by_class, tilde):
    manifest = read_corpus(write_shipsear(tmp_path, sorted_by_class, tilde))
    found = {entry.recording: (entry.label, entry.vessel) for entry in manifest.entries}
    assert found["36"] == found["11"] == ("C", "Minho Uno")
    assert (found["93"], found["85"]) == (("A", "dredger"), ("E", None))
    assert any(entry.name.endswith("Mi\u00f1oUno_Sale.wav") for entry in manifest.entries)
    assert "2 classes have no audio and are left out: B, D." in manifest.notes


def test_recordings_8_and_9_are_on_the_same_side_of_every_vessel_split(tmp_path):
    manifest = read_corpus(write_shipsear(tmp_path))

    def together(by, seed):
        parts = make_split(manifest, SplitSettings(by=by, seed=seed)).parts
        return len({part for e, part in zip(manifest.entries, parts, strict=True) if e.recording in ("8", "9")}) == 1

    assert all(together("auto", seed) for seed in range(20))
    assert not all(together("recording", seed) for seed in range(20))


def test_misfiled_and_foreign_files_are_named(tmp_path):
    manifest = read_corpus(write_sounds(write_shipsear(tmp_path, True), "A/7__10_07_13_mar.wav", "A/mine.wav"))
    assert [entry.label for entry in manifest.entries if entry.recording == "7"] == ["C"]
    assert "for A/7__10_07_13_mar.wav disagree with the folder" in " ".join(manifest.notes)
    assert "Left out 1 file with no ShipsEar id: A/mine.wav." in manifest.notes


def test_a_copy_sorted_into_other_classes_keeps_them_and_its_vessels(tmp_path):
    manifest = read_corpus(write_sounds(tmp_path, "Dredger/93__A__Draga_1.wav", "Ferry/8__10_07_13_marDeOnza.wav"))
    assert [(e.label, e.vessel) for e in manifest.entries] == [("Dredger", "dredger"), ("Ferry", "Mar de Onza")]


def test_other_numbered_files_in_lettered_folders_are_not_shipsear(tmp_path):
    assert read_corpus(write_sounds(tmp_path, "A/10__x.wav", "A/11__x.wav", "B/12__x.wav")).classes == ("A", "B")


@needs_shared
@pytest.mark.parametrize("sorted_by_class", [False, True])
def test_the_papers_split_is_recognised_on_a_full_copy(tmp_path, sorted_by_class):
    rows = [*paper_rows("shipsear"), {"class": "A", "file_stem": "74__23_07_13_unused", "split": None}]
    for row in rows:
        folder = tmp_path / (row["class"] if sorted_by_class else "")
        write_sounds(folder, unicodedata.normalize("NFD", row["file_stem"]) + ".wav")
    manifest = read_corpus(tmp_path)
    split = make_split(manifest, SplitSettings(file=str(SHARED / "paper-splits" / "shipsear.csv")))
    assert {(e.recording, e.label, part) for e, part in zip(manifest.entries, split.parts, strict=True)} == {
        (row["file_stem"].partition("__")[0], row["class"], row["split"]) for row in rows
    }
    assert "61 / 11 / 17 recordings" in split.description
    assert is_paper_split(manifest, split)
    assert not is_paper_split(manifest, make_split(manifest, SplitSettings()))
