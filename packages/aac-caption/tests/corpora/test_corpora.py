import logging
import unicodedata

import pytest
from aac_caption import read_corpus
from aac_caption.corpora import READERS, find_files
from petl_methods.errors import InputError

CAPTIONS = {"a1234567890": ("A dog barks, twice", "Le café is loud"), "-b123456789": ("Rain falls", "It pours")}
WIDE = ["file_name", "caption_1", "caption_2"]
AUDIOCAPS = ["audiocap_id", "youtube_id", "start_time", "caption"]


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    return path


def sizes(manifest):
    return {split: len(manifest.split(split)) for split in manifest.splits}


@pytest.mark.parametrize("kind", READERS)
def test_every_reader_gives_the_same_manifest(kind, write_csv, tmp_path):
    wide = [WIDE, *([f"{name}.wav", *texts] for name, texts in CAPTIONS.items())]
    scattered = [AUDIOCAPS, *([0, name, 30, texts[turn]] for turn in (0, 1) for name, texts in CAPTIONS.items())]
    name, rows = {
        "clotho": ("clotho_captions_evaluation.csv", wide),
        "audiocaps": ("test.csv", scattered),
        "plain": ("test.csv", wide),
    }[kind]
    table = write_csv(name, *rows)
    files = [touch(tmp_path / "evaluation" / f"{name}.wav") for name in CAPTIONS]
    for path in (table, tmp_path):
        clips = [(clip.split, clip.captions, clip.audio) for clip in read_corpus(path)]
        assert clips == [("test", texts, file) for texts, file in zip(CAPTIONS.values(), files, strict=True)]


def test_clotho_loads_with_its_published_counts(shared):
    clotho = read_corpus(shared / "data/clotho")
    assert sizes(clotho) == {"train": 3839, "validation": 1045, "test": 1045, "challenge": 1043}
    assert all(len(clip.captions) == 5 and clip.keywords for clip in clotho if clip.split != "challenge")
    assert sum(clip.name.startswith(" ") for clip in clotho) == 3
    assert len(clotho) - len({clip.name for clip in clotho}) == 4
    assert {clip.audio for clip in clotho} - {None} == set((shared / "data/clotho").glob("*/*.wav"))
    assert all(clip.audio.name == clip.name for clip in clotho if clip.audio)
    assert clotho.split("evaluation").clips[0].keywords == ("electric-motor", "fear", "motor", "whir")


def test_audiocaps_loads_with_its_published_counts(shared):
    audiocaps = read_corpus(shared / "data/audiocaps", audio=False)
    assert sizes(audiocaps) == {"train": 49838, "validation": 495, "test": 975}
    assert {(clip.split, len(clip.captions)) for clip in audiocaps} == {("train", 1), ("validation", 5), ("test", 5)}


@pytest.mark.parametrize(
    ("tables", "audio"),
    [
        ("", ""),
        ("", "clotho_audio_files"),
        ("clotho_csv_files", "clotho_audio_files"),
        ("CLOTHO_v1/clotho_csv_files", "CLOTHO_v1/clotho_audio_files"),
    ],
)
def test_clotho_v1_keeps_a_name_in_two_splits_apart_in_every_layout(tables, audio, write_csv, tmp_path):
    for split in ("development", "evaluation"):
        write_csv(f"./{tables}/clotho_captions_{split}.csv", WIDE, ["z.wav", "a", "b"], ["é.wav", split, "b"])
        metadata = ["file_name", "keywords"], ["é.wav", f"Bird;{split}"], ["z.wav", "car"]
        write_csv(f"./{tables}/clotho_metadata_{split}.csv", *metadata, encoding="latin-1")
        touch(tmp_path / audio / split / unicodedata.normalize("NFD", "é.wav"))
    for path in (tmp_path, tmp_path / tables):
        clips = [clip for clip in read_corpus(path) if clip.audio]
        assert [(clip.split, clip.captions[0], clip.keywords, clip.audio.parent.name) for clip in clips] == [
            ("train", "development", ("bird", "development"), "development"),
            ("test", "evaluation", ("bird", "evaluation"), "evaluation"),
        ]


def test_a_name_with_a_leading_space_loads_and_is_not_its_neighbour(write_csv, tmp_path):
    names = [" a.wav", "a.wav", "A.wav", "b  #%&;[],.wav"]
    table = write_csv("mine.csv", ["file_name", "caption"], *([name, "rain"] for name in names))
    files = [touch(tmp_path / name) for name in names]
    assert [clip.audio for clip in read_corpus(table)] == files
    files[1].unlink()
    assert [clip.audio for clip in read_corpus(table)] == [files[0], None, *files[2:]]


@pytest.mark.parametrize("name", ["-x.wav", "-x_30.wav", "Y-x.wav", "-x.flac", "Y-x_30.000_40.000.WAV"])
def test_audiocaps_audio_is_found_under_its_usual_names_and_the_missing_is_counted(name, write_csv, tmp_path, caplog):
    write_csv("val.csv", AUDIOCAPS, [1, "-x", 30, "rain"], [2, "other", 0, "wind"])
    file = touch(tmp_path / "sounds" / "val" / name)
    touch(tmp_path / "sounds" / "val" / "other_20.wav")
    with caplog.at_level(logging.WARNING):
        manifest = read_corpus(tmp_path)
    assert [clip.audio for clip in manifest] == [file, None]
    assert manifest.missing_audio() == {"validation": 1}
    assert "1 of 2 validation" in caplog.text


def test_two_clips_of_one_video_stay_two_clips(write_csv):
    table = write_csv("test.csv", AUDIOCAPS, [1, "x", 30, "rain"], [2, "x", "4,0E+01", "wind"])
    assert [clip.name for clip in read_corpus(table, audio=False)] == ["x_30", "x_40"]


def test_a_spreadsheets_row_per_caption_table_with_splits_and_keywords_loads(write_csv, tmp_path):
    table = write_csv(
        "reef.csv",
        ["Reef survey"],
        ["File Name", "Caption", "Split", "Keywords"],
        ["day\\1.wav", " Shrimp snap ", "Val", "Shrimp; reef"],
        [],
        ["night/1.wav", "A boat", "TRAIN", ""],
        ["day\\1.wav ", "Crackling", "validation", "snap"],
        delimiter=";",
        encoding="utf-8-sig",
    )
    day = touch(tmp_path / "day" / "1.wav")
    touch(tmp_path / "1.wav")
    assert [(clip.split, clip.captions, clip.keywords, clip.audio) for clip in read_corpus(table)] == [
        ("validation", ("Shrimp snap", "Crackling"), ("shrimp", "reef", "snap"), day),
        ("train", ("A boat",), (), None),
    ]


def test_one_file_is_never_given_to_clips_of_two_splits(write_csv, tmp_path, caplog):
    table = write_csv("x.csv", ["path", "caption", "split"], ["a.wav", "rain", "train"], ["a.wav", "wind", "test"])
    touch(tmp_path / "a.wav")
    assert [clip.audio for clip in read_corpus(table)] == [None, None]
    assert "in several splits" in caplog.text


def test_embeddings_are_found_by_their_suffix_and_two_sets_are_an_error(write_csv, tmp_path):
    table = write_csv("train.csv", ["path", "caption"], ["a.wav", "rain"], ["b.1.wav", "wind"], ["c.wav", "hum"])
    files = [touch(tmp_path / "passt/development" / name) for name in ("a.npy", "b.1.wav.npy")]
    touch(tmp_path / "passt/development/c.wav")
    manifest = read_corpus(table, audio=False)
    assert find_files(manifest, tmp_path, suffix=".npy") == {
        ("train", "a.wav"): files[0],
        ("train", "b.1.wav"): files[1],
    }
    touch(tmp_path / "ast/development/a.npy")
    with pytest.raises(InputError, match="could be"):
        find_files(manifest, tmp_path, suffix=".npy")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([WIDE], "no clips"),
        ([["sound", "words"], ["a.wav", "rain"]], "no header with file_name"),
        ([WIDE, ["a.wav", " ", ""]], "line 2: the caption is empty"),
        ([WIDE, ["a.wav", "rain", "..."]], "line 2: .* has no words"),
        ([WIDE, ["", "rain", "wind"]], "line 2: the clip has no name"),
        ([WIDE, ["a.wav", "rain", "x" * 2001]], "line 2: .* over the limit of 2,000"),
        ([WIDE, ["a.wav", "a", "b"], ["a.wav", "c", "d"]], "line 3: 'a.wav' is repeated"),
        ([["path", "caption", "split"], ["a.wav", "rain", "fold1"]], "line 2: 'fold1' is no split"),
        ([AUDIOCAPS, [1, "#NAME?", 30, "rain"]], "line 2: a spreadsheet took"),
        ([AUDIOCAPS, [1, "x", "0:30", "rain"]], "line 2: start_time"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(rows, message, write_csv):
    with pytest.raises(InputError, match=message):
        read_corpus(write_csv("bad.csv", *rows))


def test_a_wrong_path_or_split_is_refused_with_the_choices(write_csv, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_corpus(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"holds no corpus.*Clotho.*AudioCaps"):
        read_corpus(tmp_path)
    table = write_csv("x.csv", WIDE, ["a.wav", "a", "b"])
    with pytest.raises(InputError, match="audio folder"):
        read_corpus(table, audio=tmp_path / "nowhere")
    with pytest.raises(InputError, match="Its splits are: train"):
        read_corpus(table).split("test")


def test_held_out_clips_depend_on_the_seed_and_not_on_the_order_of_rows(write_csv):
    rows = [[f"{number}.wav", "a", "b"] for number in range(50)]

    def held(rows, seed):
        manifest = read_corpus(write_csv("x.csv", WIDE, *rows), audio=False).hold_out(fraction=0.2, seed=seed)
        assert sizes(manifest) == {"train": 40, "validation": 10}
        return {clip.name for clip in manifest.split("val")}

    assert held(rows, 0) == held(rows[::-1], 0) != held(rows, 1)


@pytest.mark.parametrize("sizes", [[4] * 10, [1] * 5 + [35], [30, 10], [3, 1, 4, 1, 5, 9, 2, 6, 5, 4]])
def test_held_out_clips_share_no_group_with_training(write_csv, sizes):
    rows = [
        (f"{tape}-{take}.wav", "a dog barks", f"tape {tape}") for tape, size in enumerate(sizes) for take in range(size)
    ]
    corpus = read_corpus(write_csv("a.csv", ("file_name", "caption", "Group"), *rows), audio=False).hold_out()
    train, held = ({clip.name.partition("-")[0] for clip in corpus.split(name)} for name in ("train", "validation"))
    assert train.isdisjoint(held)
    assert 4 <= len(corpus.split("validation")) <= 10


def test_one_group_cannot_be_parted(write_csv):
    table = write_csv("a.csv", ("file_name", "caption", "group"), *((f"{n}.wav", "rain", "x") for n in range(20)))
    with pytest.raises(InputError, match="in 1 group"):
        read_corpus(table, audio=False).hold_out()


@pytest.mark.parametrize(("name", "link"), [("b.wav", "b.wav"), ("site/b.wav", "site"), ("b.wav", "train")])
def test_clips_behind_a_link_to_a_drive_that_is_not_there_are_not_left_out(write_csv, tmp_path, name, link):
    table = write_csv("a.csv", ("file_name", "caption"), ("a.wav", "rain"), (name, "wind"))
    (tmp_path / "a.wav").touch()
    (tmp_path / "unrelated").symlink_to(tmp_path / "unplugged")
    assert read_corpus(table).missing_audio() == {"train": 1}
    (tmp_path / link).symlink_to(tmp_path / "unplugged")
    with pytest.raises(InputError, match=f"{link} is a link to .*unplugged, which is not there"):
        read_corpus(table)
