import math

import pytest
from corpus_layouts import write_long_sound
from sonar_cls import InputError
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.split_files import read_split_file


@pytest.fixture
def spans(tmp_path):
    write_long_sound(tmp_path / "a.wav", 60)

    def spans(header, *rows):
        (tmp_path / "data.csv").write_text("\n".join([f"path;label;{header}", *(f"a.wav;x;{row}" for row in rows)]))
        return [entry.span for entry in read_corpus(tmp_path / "data.csv").entries]

    return spans


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("start;duration", "6.5;0.5"),
        ("Onset;Offset", "6,5;7"),
        ("onset_s;offset_s", "6.5;7"),
        ("event_onset;event_offset", "6.5;7"),
        ("onset;Duration (s)", "6.5;0.5"),
        ("offset;duration", "6.5;0.5"),
        ("Starttime;Endtime", "6.5;7"),
        ("begin;stop", "0:06.5;0:07"),
        ("tmin;tmax", "6.5;7"),
        ("t0;t1", "6.5;7"),
        ("from;to", "6.5;7"),
        ("start_ms;end [ms]", "6500;7000 ms"),
        ("start_sec;length_s", "6.5;0.5"),
        ("Begin Time (s);Delta Time (s)", "6.5;0.5"),
        ("Begin Time (s);End Time (s);File Offset (s)", "66.5;67;6.5"),
        ("Begin Time (s);Delta Time (s);File Offset (s)", "66.5;0.5;6.5"),
        ("File Offset (s);Delta Time (s)", "6.5;0.5"),
        ("start;end;duration", "6.5;;0.5"),
        ("start;end;duration;offset;length;start_sample", "6.5;7;one minute;3;120;6500"),
    ],
)
def test_a_half_second_event_is_half_a_second_whatever_its_columns_are_called(spans, header, row):
    assert spans(header, row) == [(6.5, 7.0)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("duration", "60"),
        ("duration_ms", "59990"),
        ("duration", "NA"),
        ("length", "120"),
        ("time", "14:30"),
        ("from;to", "Vigo;Cangas"),
        ("start_date;end_date", "2021-03-01;2021-03-02"),
        ("onset;offset", ";"),
    ],
)
def test_columns_that_mark_no_stretch_leave_the_file_whole(spans, header, row):
    assert spans(header, row) == [(0.0, math.inf)]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("duration", ["0.5"], "line 2: the duration is 0.5, but the file lasts 60 s"),
        ("offset", ["6.5"], '"offset" could be where a sound starts or ends'),
        ("start;offset", ["6.5;7"], '"offset" could be'),
        ("end;duration", ["7;0.5"], "but no start"),
        ("stop", ["3"], "has stop, but no start"),
        ("start;length", ["6.5;0.5"], '"length" seems to give times'),
        ("time_s", ["6.5"], '"time_s" seems to give times'),
        ("time", ["6.5", "9"], 'rows of one file differ in "time"'),
        ("start_sample;end_sample", ["6500;7000"], "a unit that is not read"),
        ("start_ms;end_ms", ["6.500;7.000"], "could have a thousands separator"),
        ("start;duration", ["6.5;0"], "is not after the start"),
        ("start;duration", ["6.5;short"], "the duration is 'short'"),
    ],
)
def test_times_that_could_mean_several_things_are_refused(spans, header, rows, message):
    with pytest.raises(InputError, match=message):
        spans(header, *rows)


def test_time_columns_of_other_names_are_named_in_a_note(spans, tmp_path):
    spans("tmin;tmax", "6.5;7")
    assert read_corpus(tmp_path / "data.csv").notes == ("Each row's stretch of its file is read from tmin and tmax.",)


def test_a_row_with_no_end_ends_where_the_next_of_its_file_starts(spans, tmp_path):
    assert spans("start;end", "20;", "5;", "8;30", "40;") == [(5, 8), (8, 30), (20, 40), (40, math.inf)]
    rows = "a.wav,5,,train,1\na.wav,8,30,train,1\na.wav,20,,validation,1\na.wav,40,,test,1\n"
    (tmp_path / "split.csv").write_text(f"name,start,end,split,format_version\n{rows}")
    parts, _ = read_split_file(tmp_path / "split.csv", read_corpus(tmp_path / "data.csv"))
    assert parts == ["train", "train", "validation", "test"]


def test_ravens_times_that_run_on_across_files_are_refused_for_classifying_too(tmp_path):
    for name in "ab":
        write_long_sound(tmp_path / f"{name}.wav", 60)
    rows = "Selection,Begin Time (s),End Time (s),Begin File,Species\n1,1,2,a.wav,x\n2,61,62,b.wav,x\n"
    (tmp_path / "data.csv").write_text(rows)
    with pytest.raises(InputError, match="add the measurement File Offset"):
        read_corpus(tmp_path / "data.csv")
