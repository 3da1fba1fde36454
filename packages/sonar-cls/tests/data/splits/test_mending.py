"""Default splits, read from the file that the audit writes."""

import csv
import shutil
from collections import defaultdict

import pytest
import soundfile
from corpus_layouts import write_sound, write_sounds
from sonar_cls import InputError, SplitSettings, audit


def parts_of(data, **options):
    (path := data.with_name("split.csv")).unlink(missing_ok=True)
    audit(data, write_split=path, **options)
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row["name"]: row["split"] for row in csv.DictReader(file)}


def sides(parts, key):
    found = defaultdict(set)
    for name, part in parts.items():
        found[key(name)].add(part)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_subfolders_of_one_name_in_two_classes_stay_together(tmp_path, seed):
    data = write_sounds(
        tmp_path / "data", *(f"{c}/day{d}/{n}.wav" for c in ("ferry", "tug") for d in range(6) for n in "xy")
    )
    days = sides(parts_of(data, split=SplitSettings(seed=seed)), lambda name: name.split("/")[1])
    assert [len(parts) for parts in days.values()] == [1] * 6


def test_subfolders_that_cannot_stay_together_still_give_a_split(tmp_path):
    names = {"a": "123", "b": "124", "c": "134", "d": "234"}
    data = write_sounds(tmp_path / "data", *(f"{c}/{d}/x.wav" for c, days in names.items() for d in days))
    assert all(len(parts) == 3 for parts in sides(parts_of(data), lambda name: name[0]).values())
    assert any("too few to split by" in note for note in audit(data).notes)


def test_the_training_copy_of_a_test_file_is_left_out_even_in_another_format(tmp_path):
    data = write_sounds(
        tmp_path / "data", *(f"{p}/{c}/{n}.wav" for p in ("train", "test") for c in "ab" for n in range(4))
    )
    soundfile.write(data / "train/a/copy.flac", *soundfile.read(data / "test/a/0.wav", dtype="int16"))
    parts = parts_of(data)
    assert [name for name, part in parts.items() if not part] == ["train/a/copy.flac"]
    assert (parts["test/a/0.wav"], audit(data).leaks) == ("test", ())
    assert parts_of(data, split=SplitSettings(by="corpus"))["train/a/copy.flac"] in ("train", "validation")


def test_training_stretches_that_overlap_a_test_stretch_are_left_out(tmp_path):
    write_sounds(tmp_path, *(f"{c}{n}.wav" for c in "ab" for n in range(3)))
    write_sound(tmp_path / "long.wav", 9)
    rows = [f"{c}{n}.wav,{c},,,{part}" for c in "ab" for n, part in enumerate(("train", "validation", "test"))]
    rows += [f"long.wav,a,{times}" for times in ("0,1,train", "1,4,train", "2,5,train", "3,6,test")]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,start,end,split", *rows]))
    notes = audit(tmp_path / "data.csv").notes
    assert any(note.endswith("held out too: long.wav (1 to 4 s), long.wav (2 to 5 s).") for note in notes)


@pytest.mark.parametrize(("task", "other"), [("classify", "b"), ("detect", "background")])
def test_the_same_audio_under_two_labels_is_left_out_and_under_one_is_kept(tmp_path, task, other):
    data = write_sounds(tmp_path / "data", *(f"{c}/{n}.wav" for c in ("a", other) for n in range(6)))
    shutil.copyfile(data / "a/0.wav", data / other / "9.wav")
    shutil.copyfile(data / "a/1.wav", data / "a/9.wav")
    parts = parts_of(data, task=task)
    assert [name for name, part in parts.items() if not part] == ["a/0.wav", f"{other}/9.wav"]
    assert parts["a/1.wav"] == parts["a/9.wav"]
    assert [list(each) for each in audit(data, task=task).contradictions] == [["a/0.wav", f"{other}/9.wav"]]


def annotated_days(folder, days, files):
    names = [f"A_202405{day + 1:02}_{hour:02}0000.wav" for day in range(days) for hour in range(files)]
    for name in names:
        write_sound(folder / name, 3).with_suffix(".csv").write_text("start,end,label\n0,0.5,call\n2,2.5,call\n")
    return folder


@pytest.mark.parametrize("days", [2, 3, 4, 5])
def test_a_detector_is_tested_on_whole_days_however_few(tmp_path, days):
    data = annotated_days(tmp_path / "data", days, 6)
    of_day = list(sides(parts_of(data, task="detect"), lambda name: name[:10]).values())
    assert all(len(parts) == 1 for parts in of_day)
    assert of_day.count({"test"}) == 1
    with pytest.raises(InputError, match=f"only {days} days, too few to fill 6 folds"):
        audit(data, task="detect", split=SplitSettings(folds=6))


@pytest.mark.parametrize("seed", range(3))
def test_a_review_moves_no_recording_and_adds_none_to_the_test(tmp_path, seed):
    data = annotated_days(tmp_path / "data", 8, 1)
    before = parts_of(data, task="detect", split=SplitSettings(seed=seed))
    rows = [f"{name},{start},{start + 0.5},call,rejected" for name in list(before)[:3] for start in (0, 2)]
    rows += [f"{write_sound(data / f'A_202406{day}_000000.wav', 3).name},1,1.5,call,accepted" for day in range(10, 16)]
    (data / "review-decisions.csv").write_text("\n".join(["path,start,end,label,decision", *rows]))
    after = parts_of(data, task="detect", split=SplitSettings(seed=seed))
    assert (len(after), after) == (14, dict.fromkeys(after, "train") | before)


def test_a_file_of_timed_rows_that_has_lost_a_stretch_of_unknown_length_is_left_out(tmp_path):
    whole = (path := write_sound(tmp_path / "harmed.mp3", 12, 32000, "MPEG_LAYER_III")).read_bytes()
    path.write_bytes(whole[:9000] + bytes(3000) + whole[12000:30000] + bytes(3000) + whole[33000:])
    (tmp_path / "data.csv").write_text(f"path,label,start,end\nharmed.mp3,a,8,9\n{write_sound(tmp_path / 'x.wav')},b,,")
    found = audit(tmp_path / "data.csv")
    assert list(found.classes) == ["b"]
    assert "Left out 1 file in which damage has shifted the times: harmed.mp3." in found.notes
