import os
import sys

import pytest
from corpus_layouts import by_name, write_sounds
from petl_methods.errors import InputError
from sonar_cls import SplitSettings
from sonar_cls.data import corpora
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split, save_split

NAMES = ["01/x/1.wav", "01/x/day/2.wav", "NA/3.WAV"]


@pytest.mark.parametrize(
    ("subfolders", "recordings", "vessels"),
    [
        ("recording", ["01/x", "01/x", "NA/3.WAV"], [None, None, None]),
        ("vessel", ["01/x/1.wav", "01/x/day", "NA/3.WAV"], ["x", "x", None]),
        ("ignore", NAMES, [None, None, None]),
    ],
)
def test_subfolders_are_recordings_vessels_or_nothing(tmp_path, subfolders, recordings, vessels):
    manifest = read_corpus(write_sounds(tmp_path, *NAMES), subfolders=subfolders)
    assert (manifest.corpus, manifest.classes, manifest.sample_rate) == ("folders", ("01", "NA"), None)
    assert [entry.recording for entry in manifest.entries] == recordings
    assert [entry.vessel for entry in manifest.entries] == vessels


def test_a_vessel_folder_in_two_classes_is_one_vessel(tmp_path):
    write_sounds(tmp_path, "a/x/1.wav", "b/x/1.wav")
    assert "each taken as one vessel: x" in " ".join(read_corpus(tmp_path, subfolders="vessel").notes)


def test_several_corpora_are_one_whose_files_of_one_name_stay_apart(tmp_path):
    write_sounds(tmp_path, "may/a/1.wav", "may/b/1.wav", "june/a/1.wav", "more/x.wav")
    (tmp_path / "more" / "data.csv").write_text("path,label\nx.wav,c\n")
    manifest = read_corpus([tmp_path / "may", tmp_path / "june", tmp_path / "more" / "data.csv", tmp_path / "may"])
    assert by_name(manifest, "label") == {
        "june/a/1.wav": "a",
        "may/a/1.wav": "a",
        "may/b/1.wav": "b",
        "more/x.wav": "c",
    }
    assert (manifest.root, len({entry.recording for entry in manifest.entries})) == (str(tmp_path), 4)


def test_several_class_folders_are_their_classes(tmp_path):
    write_sounds(tmp_path, "ferry/1.wav", "tug/1.wav", "unwanted/1.wav")
    assert read_corpus([tmp_path / "ferry", tmp_path / "tug"]).classes == ("ferry", "tug")


def test_loose_files_and_empty_classes_are_named(tmp_path):
    (write_sounds(tmp_path, "a/1.wav", "b/1.wav", "loose.wav") / "c").mkdir()
    assert read_corpus(tmp_path).notes == (
        "Left out 1 file outside the class folders: loose.wav.",
        "1 class has no audio and is left out: c.",
    )


def test_train_and_test_folders_are_a_split_and_not_classes(tmp_path):
    write_sounds(tmp_path, *(f"{part}/{label}/1.wav" for part in ("Train", "val", "test") for label in "ab"))
    manifest = read_corpus(tmp_path)
    assert manifest.classes == ("a", "b")
    assert make_split(manifest, SplitSettings()).parts == ("train",) * 2 + ("test",) * 2 + ("validation",) * 2


def test_a_class_called_train_is_a_class(tmp_path):
    assert read_corpus(write_sounds(tmp_path, "train/1.wav", "car/1.wav")).classes == ("car", "train")


def test_the_recordings_of_a_lone_class_do_not_become_classes(tmp_path):
    manifest = read_corpus(write_sounds(tmp_path, "tug/monday/1.wav", "tug/friday/1.wav"))
    with pytest.raises(InputError, match='only one class, "tug"'):
        make_split(manifest, SplitSettings())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows names that are not Unicode")
def test_a_name_that_is_not_utf8_survives_a_saved_split(tmp_path):
    names = [os.fsdecode(b"%c/Mi\xf1o%d.wav" % (label, n)) for label in b"ab" for n in range(3)]
    manifest = read_corpus(write_sounds(tmp_path / "data", *names))
    assert "a/Mi\\xf1o0.wav" in by_name(manifest, "label")
    split = make_split(manifest, SplitSettings())
    save_split(tmp_path / "split.csv", manifest, split)
    assert make_split(manifest, SplitSettings(file=str(tmp_path / "split.csv"))).parts == split.parts


@pytest.mark.parametrize(
    ("names", "data", "subfolders", "message"),
    [
        ([], "absent", "recording", "absent does not exist"),
        ([], "", "recording", "holds no audio files"),
        (["1.wav", "2.wav"], "", "recording", "not in class folders"),
        (["1.wav"], "1.wav", "recording", "is one audio file"),
        (["a/1.wav"], "", "vessel", "no subfolders to take as vessels"),
        (["a/1.wav"], "", "ship", "choose recording, vessel or ignore"),
        (["a/1.wav", "a/2.wav", "a/3.wav"], "", "recording", "holds 3 audio files; the limit is 2"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(tmp_path, monkeypatch, names, data, subfolders, message):
    monkeypatch.setattr(corpora, "MAX_ENTRIES", 2)
    with pytest.raises(InputError, match=message):
        read_corpus(write_sounds(tmp_path, *names) / data, subfolders=subfolders)
