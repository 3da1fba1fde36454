from collections import Counter

import pytest
from corpus_layouts import SHARED, needs_shared
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, read_annotations
from sonar_cls.data.annotations import FORMATS, format_of, opening_of, raven
from sonar_cls.data.corpora.event import Event

each_format = pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
LABELS = ["upcall", "gun shot", "Poecile atricapillus, chickadee", "=1+1", "mésange", "7"]
EVENTS = st.lists(
    st.builds(
        lambda start, length, label: Event(start / 1000, (start + length) / 1000, label, 50, 200, 0.25, "a.wav"),
        st.integers(0, 10**8),
        st.integers(0, 10**5),
        st.sampled_from(LABELS),
    ),
    min_size=1,
    max_size=5,
)


@pytest.fixture
def read(tmp_path):
    def read(text, label_column=None):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return read_annotations(tmp_path / "table.txt", label_column)

    return read


def marks(events):
    return [(event.start, event.end, event.label) for event in events]


@each_format
@settings(max_examples=15, derandomize=True, deadline=None)
@given(events=EVENTS)
def test_a_format_recognises_and_reads_what_it_writes(kind, tmp_path_factory, events):
    path = tmp_path_factory.getbasetemp() / "written.txt"
    kind.write(path, events)
    assert format_of(opening_of(path)) is kind
    assert marks(read_annotations(path)) == marks(events)


@each_format
def test_a_table_of_no_events_is_read_as_none(kind, tmp_path):
    kind.write(tmp_path / "table.txt", [])
    assert read_annotations(tmp_path / "table.txt") == []


@each_format
def test_writing_never_turns_an_unknown_or_a_rejection_into_an_event(kind, tmp_path):
    events = [Event(1, 2, "call"), Event(3, 4, "call", status="unknown"), Event(5, 6, "call", status="absent")]
    kind.write(tmp_path / "table.txt", events)
    statuses = {event.start: event.status for event in read_annotations(tmp_path / "table.txt")}
    assert (statuses[1], statuses[3], statuses.get(5, "absent")) == ("present", "unknown", "absent")


@needs_shared
@pytest.mark.parametrize(
    ("name", "events", "labels", "unknown"),
    [
        ("raven_species.txt", 44, 1, 0),
        ("raven_ragged.txt", 10, 3, 1),
        ("raven_empty.txt", 0, 0, 0),
        ("raven_two_views.txt", 5, 1, 0),
        ("raven_multi_file.txt", 11, 0, 0),
        ("audacity_plain.txt", 19, 11, 0),
        ("audacity_decimal_comma.txt", 2, 2, 0),
        ("audacity_missing_label.txt", 3, 2, 1),
        ("birdnet_audacity.txt", 33, 8, 0),
        ("birdnet_results.csv", 33, 8, 0),
        ("dcase_ME1.csv", 16 + 7, 1, 7),
        ("sonic_visualiser.csv", 9, 3, 2),  # Its fourth label is Unknown.
    ],
)
def test_real_files_give_their_counts(name, events, labels, unknown):
    found = read_annotations(SHARED / "annotations" / name)
    assert len(found) == events
    assert len({event.label for event in found} - {""}) == labels
    assert sum(event.status == "unknown" for event in found) == unknown


@needs_shared
def test_real_files_give_their_times():
    many = read_annotations(SHARED / "annotations" / "raven_multi_file.txt")
    assert list(Counter(event.path for event in many).values()) == [3, 2, 3, 3]
    assert (many[3].start, many[3].end) == pytest.approx((0.160, 0.160 + 2.792214 - 2.659643), abs=2e-6)
    assert read_annotations(SHARED / "annotations" / "audacity_decimal_comma.txt")[0].start == 43352.824046
    assert read_annotations(SHARED / "annotations" / "sonic_visualiser.csv")[1].end == pytest.approx(0.4644, abs=1e-5)


def test_ravens_views_are_one_event_and_its_short_rows_are_read(read):
    rows = (
        '1\tWaveform 1\t1\t1\t2\t0\t1000\n1\tSpectrogram 1\t1\t1\t2\t50\t90\twren\t"loud\tvery\n2\tS\t1\t3\t4\t50\t90\n'
    )
    assert read(f"{RAVEN}\tSpecies\tNotes\tComment\n{rows}") == [
        Event(1, 2, "wren", 50, 90),
        Event(3, 4, "", 50, 90, status="unknown"),
    ]


def test_several_plausible_label_columns_are_named_until_one_is_chosen(read):
    text = f"{RAVEN}\tSpecies\tCall Type\n1\tS\t1\t1\t2\t50\t90\twren\tsong\n"
    with pytest.raises(InputError, match=r"species \(wren\), call_type \(song\).*label_column"):
        read(text)
    assert marks(read(text, "Call Type")) == [(1, 2, "song")]
    with pytest.raises(InputError, match="'Genus', but the columns"):
        read(text, "Genus")


def test_times_that_run_on_across_files_need_the_file_offset(read):
    header, first, second = f"{RAVEN}\tBegin File", "1\tS\t1\t1\t2\t5\t9\ta.wav", "2\tS\t1\t61\t63\t5\t9\tb.wav"
    assert marks(read(f"{header}\tFile Offset (s)\n{first}\t1\n{second}\t1\n")) == [(1, 2, ""), (1, 3, "")]
    with pytest.raises(InputError, match="File Offset"):
        read(f"{header}\n{first}\n{second}\n")


def test_a_written_raven_table_opens_its_audio_and_stays_under_its_nyquist(tmp_path):
    events = [Event(1, 2, "a\tb", 100, 9000, 0.5), Event(3, 4, "c")]
    raven.write(tmp_path / "table.txt", events, audio=tmp_path / "dawn.wav", nyquist=5512.25, channel=1)
    header, *rows = (line.split("\t") for line in (tmp_path / "table.txt").read_text().splitlines())
    column = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert column["High Freq (Hz)"] == ("5512.2", "5512.2")
    assert column["Begin Path"] == (str(tmp_path / "dawn.wav"),) * 2
    assert (column["File Offset (s)"], column["Channel"]) == (("1.000000", "3.000000"), ("2", "2"))


def test_audacitys_points_frequencies_and_birdnets_scores_are_kept(read):
    assert read("1,5\t1,5\tclick\n2\t3\twren\t0.4\n\\\t100,5\t-1\n") == [
        Event(1.5, 1.5, "click"),
        Event(2, 3, "wren", 100.5, None, 0.4),
    ]


def test_dcases_unknowns_are_of_their_own_class(read):
    events = read("Audiofilename,Starttime,Endtime,AMRE,BBWA\na.wav,1,2,POS,NEG\na.wav,3,4,NEG,UNK\n")
    assert [(each.label, each.status) for each in events] == [("AMRE", "present"), ("BBWA", "unknown")]


def test_with_no_header_the_second_time_is_a_duration_unless_it_could_be_an_end(read):
    assert marks(read("1,2,wren\n10,0.5,wren\n")) == [(1, 3, "wren"), (10, 10.5, "wren")]
    with pytest.raises(InputError, match="a duration or an end"):
        read("1,2,wren\n10,10.5,wren\n")


@pytest.mark.parametrize(
    "text",
    [
        "file,start,end,label\na.wav,61.5,62,wren\n",
        "My survey\n\nFile Name;Start (s);End (s);Species\na.wav;61,5;62;wren\n",
        "file,start,end,label\na.wav,61.5,62,wren\nTotal,61.5,62,\n",
        "filename\tonset\toffset\tevent_label\na.wav\t61.5\t62\twren\n",
        "path,start_ms,duration_ms,class,annotator\na.wav,61500,500,wren,Ann\n",
        "file,start,end,label,species\na.wav,1:01.5,0:01:02,wren,Troglodytes\n",
    ],
)
def test_a_plain_table_is_read_however_it_is_spelt(read, text):
    assert read(text) == [Event(61.5, 62, "wren", path="a.wav")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,start,end\na.wav,2,1\n", "line 2: the end"),
        ("file,start,end\na.wav,2,\n", "line 2: the end is empty"),
        ("file,start,end\na.wav,1,2\n,3,4\n", "line 3: the recording's name"),
        ("start,end,low_hz,high_hz\n1,2,low,9\n", "line 2: the low_hz"),
        ("start,end,label,decision\n1,2,a,perhaps\n", "accepted, rejected or unsure"),
        (f"{RAVEN}\tSpecies\n1\tS\tstray\t1\t2\t3\t50\t90\n", "line 2: .*stray tab"),
        ('start,end,low_hz,high_hz\n1,2,50,"1,200"\n', "thousands separator"),
        ("l.5,0.5,wren\n4,0.5,wren\n", "line 1: the start is 'l.5'"),
        ("name,age\nAnn,3\n", "not a table of events"),
    ],
)
def test_a_bad_table_is_refused_by_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_words_that_differ_in_case_are_one_class_but_syllables_are_not(read, caplog):
    events = read("1\t2\tupcall\n3\t4\tUpcall.\n5\t6\tupcall\n7\t8\ta\n9\t10\tA\n")
    assert [event.label for event in events] == ["upcall", "upcall", "upcall", "a", "A"]
    assert '"Upcall." as "upcall"' in caplog.text


def test_the_times_settle_what_a_frequencys_comma_means(read):
    assert read("start;end;low_hz;high_hz\n1,5;2;495,300;3.402,7\n") == [Event(1.5, 2, "", 495.3, 3402.7)]


def test_a_spreadsheets_quotes_in_a_raven_table_are_not_part_of_the_label(read):
    rows = '1\tS\t1\t1\t2\t5\t9\t"wren, ""winter"""\n2\t\t1\t3\t4\t5\t9\t"robin"\t"a\tnote"\n'
    assert marks(read(f"{RAVEN}\tSpecies\tNotes\n{rows}")) == [(1, 2, 'wren, "winter"'), (3, 4, "robin")]


def test_a_sequence_with_offsets_and_no_file_names_is_refused(read):
    header = f"{RAVEN}\tFile Offset (s)\n"
    with pytest.raises(InputError, match="add the measurement Begin File"):
        read(f"{header}1\tS\t1\t1\t2\t5\t9\t1\n2\tS\t1\t61\t63\t5\t9\t1\n")
    by_the_clock = f"{header}1\tS\t1\t3601.0004\t3602\t5\t9\t1\n2\tS\t1\t3605\t3607\t5\t9\t5\n"
    assert [event.start for event in read(by_the_clock)] == [1, 5]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_sonic_visualisers_boxes_are_start_end_low_and_high(read, separator):
    assert read("1.5,2.5,50,200\n".replace(",", separator)) == [Event(1.5, 2.5, "", 50, 200)]
    assert read("1.5,2.5,50,200,moan\n".replace(",", separator)) == [Event(1.5, 2.5, "moan", 50, 200)]


def test_four_numbers_that_are_boxes_in_only_some_rows_are_refused(read):
    with pytest.raises(InputError, match="line 2 could be a box or a region"):
        read("1.5,2.5,50,200\n9,2.5,1,200\n")


@pytest.mark.parametrize(
    "text",
    [
        '"1.5"\t"2"\t"wren"\n',
        "Dawn chorus, 2024\t\t\n\n1.5\t2\twren\n",
        "0:01.5\t0:02\twren\n",
        "Dawn chorus,,\n1.5,0.5,wren\n",
        "Selection\tBegin Time \uff08s\uff09\tEnd Time\uff08s\uff09\tSpecies\n1\t1.5\t2\twren\n",
        "Selection,Begin Time \uff08s\uff09,End Time\uff08s\uff09,Species\n1,1.5,2,wren\n",
    ],
)
def test_quotes_a_title_and_full_width_brackets_hide_no_table(read, text):
    assert read(text) == [Event(1.5, 2, "wren")]


@pytest.mark.parametrize("rest", ["", "3\t4\twren\n"])
@pytest.mark.parametrize(("first", "message"), [("l.5\t2", "the start is 'l.5'"), ("1.5\t", "the end is empty")])
def test_a_slip_in_audacitys_first_label_is_named(read, first, rest, message):
    with pytest.raises(InputError, match=f"line 1: {message}"):
        read(f"{first}\twren\n{rest}")


def test_spacing_makes_no_second_class_and_a_question_mark_is_doubt(read):
    labels = ["upcall", "upcall", "up call", "up-call", "upcall?", "type 1-2", "type 12"]
    events = read("".join(f"{start}\t{start + 1}\t{label}\n" for start, label in enumerate(labels)))
    assert [event.label for event in events] == ["upcall"] * 5 + ["type 1-2", "type 12"]
    assert [event.start for event in events if event.status == "unknown"] == [4]
