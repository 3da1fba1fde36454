import shutil

import pytest
from corpus_layouts import SHARED, by_name, needs_shared, paper_rows, write_deepship, write_long_sound, write_sounds
from petl_methods.errors import InputError
from sonar_cls import SplitSettings
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.deepship import read_metafile
from sonar_cls.data.splits.leakage import find_leaks, recordings_of_trained_groups
from sonar_cls.data.splits.splitting import is_paper_split, make_split

PAPER_SPLIT = SplitSettings(file=str(SHARED / "paper-splits" / "deepship.csv"))


def test_a_copy_with_two_classes_missing_says_so(tmp_path):
    manifest = read_corpus(write_deepship(tmp_path))
    assert manifest.notes == ("2 classes have no audio and are left out: Cargo, Tug.",)
    assert (manifest.sample_rate, manifest.segment_seconds) == (16000, 5.0)


@pytest.mark.parametrize(("tanker", "passenger"), [("Tank", "Passenger"), ("tanker/Tanker", "Passenger Ship")])
def test_other_spellings_and_doubled_class_folders_give_the_same_corpus(tmp_path, tanker, passenger):
    usual, other = (
        read_corpus(write_deepship(tmp_path / "a")),
        read_corpus(write_deepship(tmp_path / "b", tanker, passenger)),
    )
    assert other.classes == ("Passengership", "Tanker")
    assert {(e.recording, e.vessel) for e in other.entries} == {(e.recording, e.vessel) for e in usual.entries}


def test_vessels_are_joined_by_date_then_time_or_length_and_never_by_id(tmp_path):
    expected = {
        ("20171104-1/010203.wav", 7): "BY TIME",
        ("20171104a-2/2.wav", 52): "BY LENGTH",
        ("20171104b-3/3.wav", 99): "NEARLY",
        ("20171105-4/4.wav", 21): None,
        ("20171106-5/5.wav", 21): None,
    }
    for name, seconds in expected:
        write_long_sound(tmp_path / "Tug" / name, seconds)
    (tmp_path / "Tug" / "tug-metafile").write_bytes(
        b"2,52, By  Time ,20171104,010203,56,1-2,\t\r\n1,52,BY LENGTH,20171104,020000,54,1-2\r\n\r\n"
        b"5,52,NEARLY,20171104,030000,100,1-2,  \r\n"
        b"4,52,ONE,20171105,040000,20,1-2,\r\n3,52,TWO,20171105,050000,24,1-2,"
    )
    manifest = read_corpus(tmp_path)
    assert by_name(manifest, "vessel") == {f"Tug/{name}": vessel for (name, _), vessel in expected.items()}
    assert "No vessel is known for 2 of 5 recordings; each is its own group." in manifest.notes


def test_a_metafile_saved_by_a_spreadsheet_reads_the_same_and_other_lines_are_named(tmp_path):
    (path := tmp_path / "tug-metafile").write_text(
        "id;type;name;date;time;s\n1;52;A, B;2017-11-04;452.0;208.0;1-2\n", "utf-16"
    )
    assert read_metafile(path) == ([("A, B", "20171104", "000452", 208)], [1])
    path.write_text("1,52,A,04/11/2017,000452,208,1-2\n")
    with pytest.raises(InputError, match=r"no row of .* date \(YYYYMMDD\)"):
        read_metafile(path)


def test_a_missing_metafile_and_an_added_class_are_named(tmp_path):
    write_sounds(write_deepship(tmp_path), "Background/1.wav")
    (tmp_path / "Tanker" / "tanker-metafile").unlink()
    notes = " ".join(read_corpus(tmp_path).notes)
    assert "No metafile was found for Tanker" in notes
    assert "this copy has 1 class: Background" in notes


def test_folders_that_merely_share_its_class_names_are_not_deepship(tmp_path):
    assert read_corpus(write_sounds(tmp_path, "cargo/1.wav", "tug/1.wav")).classes == ("cargo", "tug")


@needs_shared
def test_the_public_sample_splits_by_recording_and_matches_its_rows_of_the_papers_split():
    manifest = read_corpus(SHARED / "deepship-sample")
    assert (manifest.corpus, len(manifest.entries)) == ("deepship", 21)
    assert "2 classes have no audio and are left out: Cargo, Tug." in manifest.notes
    assert make_split(manifest, SplitSettings()).kind == "recording"
    split = make_split(manifest, PAPER_SPLIT)
    assert None not in split.parts
    assert "No audio matches 588 rows" in split.notes[0]
    assert not is_paper_split(manifest, split)


@pytest.fixture(scope="module")
def full_copy(tmp_path_factory):
    """Every real folder, file name, length and metafile, without the audio."""
    root = tmp_path_factory.mktemp("deepship")
    for row in paper_rows("deepship"):
        write_long_sound(root / row["class"] / row["folder"] / f"{row['file_stem']}.wav", 5 * int(row["segments"]) + 2)
    for metafile in SHARED.glob("deepship-sample/*/*-metafile"):
        shutil.copyfile(metafile, root / metafile.parent.name / metafile.name)
    return read_corpus(root)


@needs_shared
def test_the_real_metafiles_give_the_vessel_of_580_of_609_recordings(full_copy):
    assert len(full_copy.entries) == 609
    assert sum(entry.vessel is not None for entry in full_copy.entries) == 580
    assert not any("metafile" in note for note in full_copy.notes)


@needs_shared
def test_76_of_the_papers_121_test_recordings_share_a_vessel_with_training(full_copy):
    split = make_split(full_copy, PAPER_SPLIT)
    assert "428 / 60 / 121 recordings" in split.description
    assert is_paper_split(full_copy, split)
    assert len(recordings_of_trained_groups(find_leaks(full_copy, split))) == 76


@needs_shared
@pytest.mark.parametrize("seed", range(3))
def test_a_vessel_split_of_the_full_corpus_is_balanced_and_leaks_nothing(full_copy, seed):
    split = make_split(full_copy, SplitSettings(seed=seed))
    assert find_leaks(full_copy, split) == ()
    assert not is_paper_split(full_copy, split)
    for label in full_copy.classes:
        parts = [part for entry, part in zip(full_copy.entries, split.parts, strict=True) if entry.label == label]
        assert parts.count("test") / len(parts) == pytest.approx(0.2, abs=0.04)
        assert parts.count("validation") / len(parts) == pytest.approx(0.15, abs=0.04)
