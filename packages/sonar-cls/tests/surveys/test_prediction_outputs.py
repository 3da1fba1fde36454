import csv
import shutil
from dataclasses import replace
from pathlib import Path

import audiofeat
import pytest
from conftest import write_tone, write_tones
from sonar_cls import Classifier, InputError, train
from sonar_cls.cli import main
from sonar_cls.data.splits.splitting import SplitSettings


@pytest.fixture
def predict(run, tmp_path, monkeypatch, capsys):
    """Runs the command, and returns its status and what it wrote to standard error."""
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.wav", "a/2.wav", "b/3.wav"):
        write_tone(tmp_path / name, 300, 1)

    def command(*arguments):
        try:
            main(["predict", str(run), *arguments, "--out=p.csv"])
        except SystemExit as exit:
            return exit.code, capsys.readouterr().err
        return 0, capsys.readouterr().err

    return command


def rows_of(path, delimiter=","):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


def raven(stem):
    return Path("p_annotations", f"{stem}.Table.1.selections.txt")


def test_a_repeat_takes_in_new_files_but_drops_none_unasked(predict):
    assert predict("a")[0] == predict("a", "b")[0] == 0
    status, error = predict("b")
    assert (status, "pass --overwrite" in error, len(rows_of("p.csv"))) == (1, True, 3)
    assert predict("b", "--overwrite")[0] == 0
    assert [Path(row["path"]).name for row in rows_of("p.csv")] == ["3.wav"]


def test_an_edited_annotation_is_replaced_only_when_asked(predict):
    predict("a", "--raven")
    raven(1).write_text(edited := raven(1).read_text().replace("\tlow\t", "\tedited\t"))
    Path("p_annotations", "notes.txt").write_text("edited")
    assert "Kept your edits" in predict("a", "--raven")[1]
    assert raven(1).read_text() == edited
    assert predict("a", "--raven", "--overwrite")[0] == 0
    assert rows_of(raven(1), "\t")[0]["Annotation"] == "low"
    assert Path("p_annotations", "notes.txt").read_text() == "edited"


def test_outputs_from_before_there_was_a_record_are_replaced_when_asked(predict):
    predict("a", "--raven")
    Path(".p.csv.written").unlink()
    assert "p.csv exists" in predict("a", "--raven")[1]
    assert predict("a", "--raven", "--overwrite")[0] == 0


def test_overwriting_spares_the_users_own_files_that_have_the_names_of_ours(predict):
    command = ("b", "--raven", "--spectrogram", "--overwrite")
    Path("p_annotations").mkdir()
    for path in (Path("p_files.csv"), raven(3), Path("p_annotations", "3.png")):
        path.write_text("Selection\tBegin Time (s)\tAnnotation\n")
        assert predict(*command)[1].startswith(f"error: {path} was not written by this survey")
        assert path.read_text().startswith("Selection\tBegin")
        path.unlink()


def test_a_name_too_long_for_its_annotation_is_named_and_the_rest_go_on(predict):
    shutil.copy("a/1.wav", long := Path("a", "0" * 240 + ".wav"))
    status, error = predict("a", "--raven")
    assert (status, f"{long}: its .Table.1.selections.txt cannot be written" in error) == (1, True)
    rows = rows_of("p_files.csv")
    assert [(row["predicted"], bool(row["error"])) for row in rows] == [("low", True), ("low", False), ("low", False)]
    assert raven(2).exists()


def test_a_raven_table_stays_below_the_files_nyquist_and_says_where_the_file_is(predict):
    slow = write_tone(Path("a/slow.wav"), 300, 3, rate=15000)
    _, error = predict("a", "--raven")
    assert "missing from 1 file sampled too slowly" in error
    assert [rows_of(raven(stem), "\t")[0]["High Freq (Hz)"] for stem in ("slow", 1)] == ["7500.0", "8000.0"]
    for row in rows_of(raven("slow"), "\t"):
        assert (row["Begin Path"], row["File Offset (s)"]) == (str(slow.resolve()), row["Begin Time (s)"])
    notes = [row["notes"] for row in rows_of("p_files.csv")]
    assert notes == ["", "", "It has no sound above 7,500 Hz, and the model listens up to 8,000 Hz."]


def test_what_was_repaired_in_a_file_reaches_its_row(predict):
    content = bytearray(Path("b/3.wav").read_bytes())
    size = content.index(b"data") + 4
    content[size : size + 4] = bytes(4)
    Path("b/3.wav").write_bytes(content)
    (note,) = audiofeat.probe("b/3.wav").notes
    predict("b")
    assert [(row["predicted"], row["notes"]) for row in rows_of("p_files.csv")] == [("low", note)]


def test_overwriting_a_run_keeps_the_recordings_and_notes_beside_it_and_the_split_that_it_reads(run, quick, tmp_path):
    folder = shutil.copytree(run, tmp_path / "r")
    recordings = audiofeat.find_audio(write_tones(folder / "audio"))
    for name in ("notes.txt", "weights/notes.txt"):
        (folder / name).write_text("mine")
    settings = replace(quick, method="linear", epochs=1)
    with pytest.raises(InputError, match=r"split\.csv is one of this job's inputs"):
        train(
            folder / "audio",
            folder,
            replace(settings, split=SplitSettings(file=str(folder / "split.csv"))),
            overwrite=True,
        )
    assert train(folder / "audio", folder, settings, overwrite=True)["method"] == "linear"
    assert audiofeat.find_audio(folder / "audio") == recordings
    assert [path.read_text() for path in folder.rglob("notes.txt")] == ["mine", "mine"]


def test_a_run_on_one_device_is_an_ordinary_one_in_any_slurm_task(tones, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "4")
    train(tones, tmp_path / "run", replace(quick, epochs=1))
    assert Classifier(tmp_path / "run").classes == ("high", "low", "middle")
