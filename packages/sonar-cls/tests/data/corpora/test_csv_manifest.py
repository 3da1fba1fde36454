import pytest
from corpus_layouts import by_name, write_sounds
from petl_methods.errors import InputError
from sonar_cls.data.corpora import csv_manifest, read_corpus


@pytest.fixture
def read(tmp_path):
    write_sounds(tmp_path, "audio/a.wav", "audio/ b.wav", "audio/Min\u0303o.wav")

    def read(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_corpus(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_spreadsheets_csv_gives_the_same_entries_as_a_clean_one(read, encoding):
    clean = read("path,label,split,start,end\naudio/a.wav,NA,validation,1.5,90\naudio/Min\u0303o.wav,01,test,,\n")
    saved = read(
        "Survey 2021;;;;\r\n\r\nFile Name;CLASS;Split;Start (s);End (s)\r\n;;;;\r\n"
        " AUDIO\\Mi\u00f1o.WAV ;01 ;Test;;\r\n.\\audio\\a.wav;NA;Val;1,5;0:01:30\r\n",
        encoding,
    )
    assert saved == clean
    assert [(e.name, e.label, e.start, e.end, e.split) for e in clean.entries] == [
        ("audio/Mi\u00f1o.wav", "01", 0.0, None, "test"),
        ("audio/a.wav", "NA", 1.5, 90.0, "validation"),
    ]


@pytest.mark.parametrize(
    ("start", "end", "seconds"),
    [
        ("1.234", "1,200.25", (1.234, 1200.25)),
        ("1,234", "1.200,25", (1.234, 1200.25)),
        ("0,500", "12,345", (0.5, 12.345)),
        ("1:30", "1\u00a0200,25", (90, 1200.25)),
        ("0:01:00.1", "9e1 s", (60.1, 90)),
    ],
)
def test_times_are_read_however_their_digits_are_separated(read, start, end, seconds):
    assert read(f"path;label;start;end\naudio/a.wav;x;{start};{end}").entries[0].span == seconds


def test_a_name_that_begins_with_a_space_is_found(read):
    assert read("label,path\nx, b.wav\n", name="audio/labels.csv").entries[0].name == " b.wav"


def test_names_do_not_depend_on_how_a_csv_elsewhere_reaches_the_audio(read, tmp_path):
    relative = read("path,label\n../audio/a.wav,x\n", name="lists/labels.csv")
    assert relative == read(f"path,label\n{tmp_path / 'audio' / 'a.wav'},x\n", name="lists/labels.csv")
    assert by_name(relative, "label") == {"a.wav": "x"}


def test_paths_from_the_working_folder_are_used_only_if_none_starts_from_the_csv(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "read from the working folder" in read("path,label\naudio/a.wav,x\n", name="lists/labels.csv").notes[0]


def test_stretches_of_a_file_are_one_recording_and_share_a_vessel_typed_once(read):
    manifest = read("path,label,start,end,vessel\naudio/a.wav,x,5,9,\naudio/a.wav,x,0,5,Ada\naudio/a.wav,quiet,9,,\n")
    assert [(e.recording, e.start, e.vessel) for e in manifest.entries] == [
        ("audio/a.wav", 0, "Ada"),
        ("audio/a.wav", 5, "Ada"),
        ("audio/a.wav", 9, None),
    ]


def test_a_vessel_is_one_however_it_is_typed_and_a_placeholder_is_none(read):
    manifest = read(
        "path,label,vessel\naudio/a.wav,x,Queen Mary\naudio/ b.wav,x,queen  mary \naudio/Miño.wav,x,Unknown"
    )
    assert [entry.vessel for entry in manifest.entries] == ["Queen Mary", None, "Queen Mary"]


def test_missing_files_repeated_rows_and_unused_columns_are_named(read):
    manifest = read("path,label,vesel\naudio/a.wav,x,1\naudio/a.wav,x,1\naudio/gone.wav,y,2\n")
    assert len(manifest.entries) == 2
    assert manifest.notes == (
        "Could not find 1 listed file: audio/gone.wav.",
        "Left out 1 repeated row.",
        "Columns that are not used: vesel.",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,kind\naudio/a.wav,x", "no header with the columns path and label"),
        ("path,label\n", "a header but no rows"),
        ("path,label\naudio/a.wav, ", "line 2: the label is empty"),
        ("path,label\n,x", "line 2: the path is empty"),
        ("path,label\nC:\\data\\a.wav,x", "None of the files in .* exists"),
        (f"path,label\n~{'n' * 5000}.wav,x", "None of the files in .* exists"),
        ("path,label\naudio/a.wav,x\naudio/a.wav,y", "line 3: audio/a.wav has another label.* on line 2"),
        ("path,label\naudio/a.wav,Tug\naudio/ b.wav,tug", 'line 3: the label "tug" differs only in case from "Tug"'),
        ("path,label,split\naudio/a.wav,x,dev", "line 2: the split is 'dev'"),
        ("path,label,start,end\naudio/a.wav,x,5,5", r"the end \(5 s\) is not after the start"),
        ("path,label,start\naudio/a.wav,x,-1", "the start is '-1'"),
        ("path,label,end\naudio/a.wav,x,nan", "the end is 'nan'"),
        ('path,label,end\naudio/a.wav,x,"1,234"', "could be 1.234 or 1234"),
        ("path;label;start;end\naudio/a.wav;x;0,5;1.200", "could be 1.200 or 1200"),
        ("path,label\n" + "audio/a.wav,x\n" * 3, "more than 2 rows"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_csv_is_refused_with_its_line_and_cause(read, monkeypatch, text, message):
    monkeypatch.setattr(csv_manifest, "MAX_ENTRIES", 2)
    with pytest.raises(InputError, match=message):
        read(text)
