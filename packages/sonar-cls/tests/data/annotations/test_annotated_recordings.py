import os
import shutil
import struct

import numpy as np
import pytest
import soundfile
from corpus_layouts import SHARED, needs_shared, write_long_sound
from sonar_cls import Event, InputError, read_annotations
from sonar_cls.data.annotations import audacity, raven
from sonar_cls.data.annotations.class_folders import refuse_joined_classes
from sonar_cls.data.annotations.recordings import before_reviews, read_recordings
from sonar_cls.data.corpora import read_corpus

HEADER = "file,start,end,label\n"
REVIEW = "path,start,end,label,decision,score,original_label\n"
RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"


@pytest.fixture
def lay(tmp_path):
    def lay(recordings, tables, seconds=10, rate=1000):
        for name in recordings.split():
            write_long_sound(tmp_path / name, seconds, rate)
        for age, (name, text) in enumerate(tables.items()):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            os.utime(tmp_path / name, (age, age))
        return tmp_path

    return lay


def starts(manifest):
    return {entry.name: [event.start for event in entry.events] for entry in manifest.entries}


def marks(entry):
    return [(event.start, event.label, event.status) for event in entry.events]


def noted(manifest, *words):
    return any(all(word in note for word in words) for note in manifest.notes)


@pytest.mark.parametrize("data", [".", "events.csv"])
def test_only_a_recording_with_a_row_is_background_unless_all_were_heard(lay, data):
    rows = "audio/a.wav,5,6,call\nA.flac,1,2,call\naudio/b.wav,,,\n"
    root = lay("audio/a.wav audio/b.wav audio/c.wav", {"events.csv": HEADER + rows})
    manifest = read_recordings(root / data)
    assert starts(manifest) == {"audio/a.wav": [1, 5], "audio/b.wav": []}
    assert noted(manifest, "Left out 1 recording", "audio/c.wav", "`all_heard`")
    heard = read_recordings(root / data, all_heard=True)
    assert starts(heard) == starts(manifest) | {"audio/c.wav": []}
    assert all(entry.is_reviewed for entry in (*manifest.entries, *heard.entries))


def test_recordings_that_were_all_heard_need_no_table(lay):
    root = lay("a.wav b.wav", {})
    with pytest.raises(InputError, match="set `all_heard`"):
        read_recordings(root)
    assert starts(read_recordings(root, all_heard=True)) == {"a.wav": [], "b.wav": []}


@pytest.mark.parametrize("named", ["a.wav", "a.flac"])
def test_the_copy_beside_a_marked_recording_is_never_background(lay, named):
    root = lay("", {"events.csv": f"{HEADER}{named},1,2,call\n"})
    for name in ("a.wav", "a.flac"):
        soundfile.write(root / name, np.random.default_rng(0).normal(0, 0.1, 24_000), 8000)
    assert [*starts(read_recordings(root, all_heard=True)).values()] == [[1]]


def test_several_folders_recordings_and_tables_are_read_as_one(lay):
    tables = {"a/x.txt": "1\t2\tcall\n", "b/x.txt": "3\t4\tcall\n", "c/y.txt": "5\t6\tcall\n"}
    root = lay("a/x.wav b/x.wav c/y.wav c/z.wav", tables | {"c/z.txt": "7\t8\tcall\n"})
    expected = {"a/x.wav": [1], "b/x.wav": [3], "c/y.wav": [5]}
    assert starts(read_recordings([root / "a", str(root / "b"), root / "c/y.wav"])) == expected
    assert starts(read_recordings(root, annotations=[root / "a", root / "b/x.txt", root / "c/y.txt"])) == expected


@pytest.mark.parametrize("folder", ["audio", "tables"])
def test_with_a_table_each_a_recording_without_one_is_left_out_and_named(lay, folder):
    tables = {
        "7.230831.Table.1.selections.txt": f"{RAVEN}1\t1\t2\tC:\\data\\7.230831.wav\t1\tcall\n",
        "b_labels.txt": "3\t4\tcall\n",
        "c.csv": "Audiofilename,Starttime,Endtime,call\nc.csv,5,6,POS\n",
        "d.txt": "",
        "lost.txt": "1\t2\tcall\n",
    }
    audio = " ".join(f"audio/{name}.wav" for name in ("7.230831", "7", "b", "c", "d"))
    root = lay(audio, {f"{folder}/{name}": text for name, text in tables.items()})
    manifest = read_recordings(root / "audio", annotations=root / "tables" if folder == "tables" else None)
    assert starts(manifest) == {"7.230831.wav": [1], "b.wav": [3], "c.wav": [5], "d.wav": []}
    assert noted(manifest, "no table or row", "7.wav")
    assert noted(manifest, "no audio", "lost.txt")


def test_a_raven_table_of_a_sequence_is_divided_among_its_files(lay):
    rows = "1\t1\t2\tC:\\x\\a.wav\t1\tcall\n2\t13\t14\tC:\\x\\b.wav\t3\tcall\n"
    root = lay("a.wav b.wav c.wav", {"a.Table.1.selections.txt": RAVEN + rows})
    assert starts(read_recordings(root)) == {"a.wav": [1], "b.wav": [3]}


CALL, SOUTHS_CALL = "1\t2\tcall\n", "5\t6\tcall\n"
KALEIDOSCOPE = "INDIR,FOLDER,IN FILE*,CHANNEL,OFFSET,DURATION,AUTO ID*,MANUAL ID\n"


@pytest.mark.parametrize("other_audio", ["", "south/y.wav"], ids=["no audio", "one file lost"])
@pytest.mark.parametrize(
    "tables",
    [
        {"north/w.txt": CALL, "south/x.txt": SOUTHS_CALL},
        {"tables/North/w.txt": CALL, "tables/South/x.txt": SOUTHS_CALL},
        {"north_labels/w.txt": CALL, "south_labels/x.txt": SOUTHS_CALL},
        {"north/calls.csv": f"{HEADER}w.wav,1,2,call\n", "south/calls.csv": f"{HEADER}x.wav,5,6,call\n"},
        {"north.csv": f"{HEADER}w.wav,1,2,call\n", "south.csv": f"{HEADER}x.wav,5,6,call\n"},
        {"calls.csv": f"{HEADER}north/w.wav,1,2,call\nsouth/x.wav,5,6,call\n"},
        {"calls.csv": f"{HEADER}D:\\north\\Data\\w.wav,1,2,call\nD:\\south\\Data\\x.wav,5,6,call\n"},
        {"calls.csv": "file,start,end,label,site\nw.wav,1,2,call,north\nw.wav,5,6,call,south\nx.wav,5,6,call,south\n"},
        {"id.csv": f"{KALEIDOSCOPE}D:\\bats,north,w.wav,0,1,1,NoID,call\nD:\\bats,south,x.wav,0,5,1,NoID,call\n"},
        {
            "tables/w.txt": f"{RAVEN}1\t1\t2\tD:\\north\\w.wav\t1\tcall\n",
            "tables/x.txt": f"{RAVEN}1\t5\t6\tD:\\south\\x.wav\t5\tcall\n",
        },
    ],
    ids=" ".join,
)
def test_marks_of_a_site_whose_audio_is_absent_are_left_out_and_named(lay, tables, other_audio):
    manifest = read_recordings(lay(f"north/w.wav north/x.wav {other_audio}", tables))
    assert starts(manifest) == {"north/w.wav": [1]}
    assert noted(manifest, "no audio here", "x.") or noted(manifest, "no audio here", "south")


@pytest.mark.parametrize(
    "tables",
    [
        {"id.csv": f"{KALEIDOSCOPE}D:\\,north,x.wav,0,1,1,NoID,call\nD:\\,south,x.wav,0,5,1,NoID,call\n"},
        {"calls.csv": "file,start,end,label,site\nx.wav,1,2,call,north\nx.wav,5,6,call,south\n"},
        {"north.csv": f"{HEADER}x.wav,1,2,call\n", "south.csv": f"{HEADER}x.wav,5,6,call\n"},
        {"tables/north/x.txt": CALL, "tables/south/x.txt": SOUTHS_CALL},
    ],
    ids=" ".join,
)
def test_sites_that_use_the_same_file_names_each_get_their_own_marks(lay, tables):
    manifest = read_recordings(lay("north/Data/x.wav south/Data/x.wav", tables))
    assert starts(manifest) == {"north/Data/x.wav": [1], "south/Data/x.wav": [5]}


@pytest.mark.parametrize(
    "tables",
    [
        {"ann/x.txt": CALL, "bob/x.txt": SOUTHS_CALL},
        {"north/x.txt": CALL, "annotations/x.txt": SOUTHS_CALL},
        {"north/x.txt": CALL, "moans.csv": f"{HEADER}x.wav,5,6,call\n"},
        {"a.csv": f"{HEADER}north/x.wav,1,2,call\n", "b.csv": f"{HEADER}/home/ann/card/x.wav,5,6,call\n"},
    ],
    ids=" ".join,
)
def test_folders_that_are_not_sites_keep_no_marks_from_a_recording(lay, tables):
    assert starts(read_recordings(lay("north/x.wav", tables))) == {"north/x.wav": [1, 5]}


def test_a_path_to_a_namesake_elsewhere_fits_only_if_that_is_a_copy(lay):
    root = lay("old/a.wav old/b.wav new/b.wav", {})
    shutil.copy(root / "old/a.wav", root / "new")
    with (root / "old/b.wav").open("r+b") as file:
        file.seek(6000)
        file.write(b"other sounds")
    lay("", {"events.csv": f"{HEADER}{root}/old/a.wav,1,2,call\n{root}/old/b.wav,3,4,call\n"})
    assert starts(read_recordings(root / "new", annotations=root / "events.csv")) == {"a.wav": [1]}


def test_one_days_folder_takes_only_its_own_rows_though_names_repeat(lay):
    rows = "D:\\day1\\a.wav,1,2,call\nD:\\day2\\a.wav,3,4,call\n"
    root = lay("day1/a.wav day2/a.wav", {"events.csv": HEADER + rows})
    manifest = read_recordings(root / "day2", annotations=root / "events.csv")
    assert starts(manifest) == {"a.wav": [3]}
    assert noted(manifest, "1 recording with no audio here", "day1")


def test_a_day_with_no_rows_in_the_seasons_table_is_background_only_if_heard(lay):
    root = lay("day1/a.wav day1/b.wav day2/c.wav", {"events.csv": f"{HEADER}day1/a.wav,1,2,x\nday1/b.wav,1,2,x\n"})
    with pytest.raises(InputError, match="set `all_heard`"):
        read_recordings(root / "day2", annotations=root / "events.csv")
    assert starts(read_recordings(root / "day2", annotations=root / "events.csv", all_heard=True)) == {"c.wav": []}


def test_a_name_that_fits_two_recordings_is_refused(lay):
    with pytest.raises(InputError, match=r"'a\.wav' could be .*day1.*day2"):
        read_recordings(lay("day1/a.wav day2/a.wav", {"events.csv": f"{HEADER}a.wav,1,2,call\n"}))


def test_one_recording_finds_its_table_or_takes_the_one_that_is_named(lay):
    root = lay("a.wav b.wav", {"a.txt": "1\t2\tcall\n", "b.txt": "3\t4\tcall\n", "marks.txt": "5\t6\tcall\n"})
    assert starts(read_recordings(root / "b.wav")) == {"b.wav": [3]}
    assert starts(read_recordings(root / "b.wav", annotations=root / "marks.txt")) == {"b.wav": [5]}


def test_a_table_may_list_audio_outside_its_folder(lay):
    root = lay("audio/a.wav audio/b.wav", {"tables/events.csv": f"{HEADER}../audio/a.wav,1,2,call\n"})
    assert starts(read_recordings(root / "tables/events.csv", all_heard=True)) == {"a.wav": [1], "b.wav": []}


@pytest.mark.parametrize("label_column", [None, "species"])
def test_the_products_outputs_and_unrelated_files_are_not_annotations(lay, label_column):
    tables = {
        "marks.csv": "file,start,end,species\na.wav,1,2,call\n",
        "found.csv": "path,start,end,label,score\na.wav,3,4,call,0.9\n",
        "sure.csv": "path,start,end,label,score,clock_time\nb.wav,3,4,call,1.0,\n",
        "windows.csv": "file,start,end,label,score\nb.wav,0,5,call,2.31\nb.wav,5,10,call,-0.47\n",
        "found_annotations/a.labels.txt": "3\t4\tcall\n",
        "predictions.csv": "path,start,end,predicted,p_call\na.wav,5,6,call,1\n",
        "run/run.json": "{}",
        "run/a.txt": "7\t8\tcall\n",
        "weather.csv": "date,time,wind\n2020-01-01,12:00,3\n",
        "deployment.csv": "file,start_time,duration\na.wav,2020-01-01 12:00,10\n",
        "README.txt": "Recorded in 2020.\n",
    }
    manifest = read_recordings(lay("a.wav b.wav", tables), label_column=label_column)
    assert starts(manifest) == {"a.wav": [1]}
    assert noted(manifest, "a detector", "found.csv")


BIRDNET = "Selection\tBegin Time (s)\tEnd Time (s)\tCommon Name\tSpecies Code\tConfidence\n"


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    "output",
    [
        {"b.BirdNET.selection.table.txt": f"{BIRDNET}1\t0\t3\tnocall\tnocall\t1.0\n"},
        {"b.txt": f"{BIRDNET}1\t0\t3\tnocall\tnocall\t1.0\n"},
        {"b.BirdNET.results.txt": ""},
        {"b.BirdNET.results.txt": "0\t3\tWren\t1.0000\n"},
        {"b.BirdNET.results.csv": "Start (s),End (s),Scientific name,Common name,Confidence\n"},
        {"id.csv": f"{KALEIDOSCOPE}D:,,b.wav,0,0,3,NoID,\n"},
    ],
    ids=" ".join,
)
def test_a_detectors_table_of_no_finds_is_no_persons_review(lay, output, is_named):
    root = lay("a.wav b.wav", {"a.txt": CALL} | output)
    manifest = read_recordings(root, annotations=root if is_named else None)
    assert starts(manifest) == {"a.wav": [1]}
    assert noted(manifest, "a detector", *output)


def test_a_call_boxed_on_three_channels_is_one_event_and_a_channel_has_only_its_own(lay):
    boxes = [(1, 1.0, 2.0), (2, 1.1, 2.1), (3, 1.2, 2.2), (2, 5.0, 6.0), (1, 7.0, 8.0), (1, 7.2, 8.2), (3, 7.2, 8.2)]
    rows = "".join(f"{n}\t{channel}\t{start}\t{end}\tcall\n" for n, (channel, start, end) in enumerate(boxes, 1))
    root = lay("a.wav", {"a.txt": f"Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n{rows}"})
    (entry,) = read_recordings(root).entries
    assert [(event.start, event.end) for event in entry.events] == [(1, 2.2), (5, 6), (7, 8), (7.2, 8.2)]
    assert starts(read_recordings(root, channel=1)) == {"a.wav": [1.1, 5]}
    with pytest.raises(InputError, match="`channel` is 3, but every mark is on channel 0, 1, 2"):
        read_recordings(root, channel=3)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a.txt": "0\t800\tx\n1500\t2300\tx\n4000\t4800\tx\n"}, r"a\.txt: 3 of 3 marks lie past the end"),
        ({f"{name}.txt": "1500\t2300\tx\n" for name in "abc"}, "3 of 3 marks lie past the end"),
        ({"a.txt": "1\t2\tx\n\\\t40000\t60000\n" * 3}, "3 of 3 marks lie above .* up to 500 Hz"),
    ],
)
def test_many_marks_that_the_audio_cannot_hold_are_refused(lay, tables, message):
    with pytest.raises(InputError, match=message):
        read_recordings(lay("a.wav b.wav c.wav", tables))


def test_a_few_marks_that_the_audio_cannot_hold_are_cut_ignored_or_left_out(lay):
    tables = {"a.txt": "1\t2\tx\n3\t4\tx\n\\\t600\t900\n9\t12\tx\n20\t21\tx\n", "b.txt": "1500\t2300\tx\n"}
    manifest = read_recordings(lay("a.wav b.wav", tables), all_heard=True)
    (entry,) = manifest.entries
    assert [(e.start, e.end, e.status) for e in entry.events] == [
        (1, 2, "present"),
        (3, 4, "unknown"),
        (9, 10, "present"),
    ]
    assert noted(manifest, "all past its end", "b.wav")


@pytest.fixture
def bat(lay):
    """Plays for 10 s at 1 kHz, and was recorded in 1 s at 10 kHz."""
    audio, guano = lay("bat.wav", {}) / "bat.wav", b"GUANO|Version: 1.0\nTE: 10\n"
    body = audio.read_bytes()[8:] + b"guan" + struct.pack("<I", len(guano)) + guano
    audio.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return audio


@pytest.mark.parametrize(
    "text",
    [
        "0.5\t0.7\tbuzz\n\\\t200\t400\n5\t6\tbuzz\n",
        "start,end,label,low_hz,high_hz\n0.5,0.7,buzz,200,400\n5,6,buzz,,\n",
        "start,end,label,low_hz,high_hz\n0.05,0.07,buzz,2000,4000\n0.5,0.6,buzz,,\n",
    ],
    ids=["Audacity", "CSV as played", "CSV in true time"],
)
def test_marks_on_a_time_expanded_file_are_put_in_true_time(bat, text):
    bat.with_suffix(".txt").write_text(text)
    assert read_recordings(bat).entries[0].events == (Event(0.05, 0.07, "buzz", 2000, 4000), Event(0.5, 0.6, "buzz"))


@pytest.mark.parametrize("write", [raven.write, audacity.write])
def test_tables_of_a_time_expanded_file_are_written_as_their_tool_plays_it(bat, write):
    write(table := bat.with_suffix(".txt"), [Event(0.05, 0.07, "buzz", 2000, 4000)], audio=bat)
    assert [(e.start, e.end, e.low, e.high) for e in read_annotations(table)] == [(0.5, 0.7, 200, 400)]


def test_a_detectors_table_is_used_only_when_it_is_named(lay):
    root = lay("a.wav", {"found.csv": "path,start,end,label,score\na.wav,3,4,call,0.9\n"})
    with pytest.raises(InputError, match=r"found\.csv: a detector's output"):
        read_recordings(root)
    assert read_recordings(root, annotations=root / "found.csv").entries[0].events[0].score == 0.9


def test_no_labels_are_one_class_but_beside_labels_they_are_unknown(lay):
    root = lay("a.wav b.wav", {"a.txt": "1\t2\n"})
    assert read_recordings(root).classes == ("event",)
    lay("", {"b.txt": "1\t2\tcall\n3\t4\tUNK\n5\t6\tbackground\n"})
    a, b = read_recordings(root).entries
    assert (marks(a), marks(b)) == ([(1, "", "unknown")], [(1, "call", "present"), (3, "", "unknown")])


def test_days_come_from_clocks_with_sites_kept_apart(lay):
    names = "N_20200101_000000.wav N_20200101_010000.wav N_20200102_000000.wav S_2020-01-01_00-00-00.wav"
    root = lay(names, {"events.csv": f"{HEADER}N_20200101_000000.wav,1,2,call\n"})
    manifest = read_recordings(root, all_heard=True)
    assert [entry.vessel for entry in manifest.entries] == ["N 2020-01-01"] * 2 + ["N 2020-01-02", "S 2020-01-01"]
    assert manifest.group_noun == "day"
    assert [entry.vessel for entry in read_recordings(root, group_by="^[NS]", all_heard=True).entries] == list("NNNS")


def test_a_counter_before_the_date_does_not_cut_a_day_in_pieces(lay):
    root = lay("01_20200101_000000.wav 02_20200101_010000.wav", {"events.csv": HEADER})
    assert {entry.vessel for entry in read_recordings(root, all_heard=True).entries} == {"2020-01-01"}


def test_site_and_split_columns_reach_recordings_that_have_no_rows(lay):
    rows = "file,start,end,label,site,split\nN_20200101_000000,1,2,x,north,train\nb.wav,,,,south,Test\n"
    root = lay("N_20200101_000000.wav N_20200101_010000.wav b.wav", {"events.csv": rows})
    manifest = read_recordings(root, all_heard=True)
    assert [(each.vessel, each.split) for each in manifest.entries] == [("north", "train")] * 2 + [("south", "test")]
    assert manifest.group_noun == "site"
    lay("", {"events.csv": f"{rows}b.wav,1,2,x,south,train\n"})
    with pytest.raises(InputError, match=r"line 4: .* both test and train"):
        read_recordings(root)


def test_each_clip_of_a_class_folder_is_one_event_and_background_has_none(lay):
    root = lay("call/a.wav song/b.wav", {})
    with pytest.raises(InputError, match="one called background"):
        read_recordings(root)
    manifest = read_recordings(lay("Noise/c.wav", {}))
    assert [[(e.start, e.end, e.label) for e in entry.events] for entry in manifest.entries] == [
        [],
        [(0, 10, "call")],
        [(0, 10, "song")],
    ]


def test_birdnets_folders_say_what_is_absent_and_what_is_heard_together(lay):
    root = lay("wren/a.wav owl/b.wav -wren/c.wav wren,owl/d.wav", {})
    manifest = read_recordings(root)
    assert manifest.classes == ("owl", "wren")
    read = {entry.name: (marks(entry), entry.is_reviewed) for entry in manifest.entries}
    assert read["-wren/c.wav"] == ([(0, "wren", "absent")], False)
    assert read["wren,owl/d.wav"] == ([(0, "owl", "present"), (0, "wren", "present")], True)
    with pytest.raises(InputError, match="-wren, wren,owl seem to join or to negate"):
        refuse_joined_classes(read_corpus(root))


@pytest.mark.parametrize("is_named", [False, True])
def test_decisions_bring_in_the_recordings_that_their_paths_lead_to(lay, is_named):
    root = lay("marked/a.wav survey/b.wav survey/c.wav", {"marked/a.txt": CALL})
    review = "saved/review.csv" if is_named else "marked/review.csv"
    lay("", {review: f"{REVIEW}{root}/survey/b.wav,3,4,call,rejected,,\n"})
    manifest = read_recordings(root / "marked", annotations=[root / "marked", root / review] if is_named else None)
    assert starts(manifest) == {"a.wav": [1], f"{root}/survey/b.wav": [3]}
    assert [entry.is_reviewed for entry in manifest.entries] == [False, True]


def test_class_folders_keep_their_clips_beside_decisions_on_a_survey(lay):
    root = lay("clips/call/a.wav clips/noise/b.wav survey/c.wav", {})
    lay("", {"clips/review.csv": f"{REVIEW}{root}/survey/c.wav,3,4,call,rejected,,\n"})
    assert sorted(starts(read_recordings(root / "clips")).values()) == [[], [0], [3]]


def test_the_time_in_a_saved_reviews_name_outranks_the_date_of_its_copy(lay):
    tables = {
        "z-decisions-20240502-090000-000.csv": f"{REVIEW}a.wav,1,2,up,accepted,,\n",
        "z-decisions-20240501-090000-000.csv": f"{REVIEW}a.wav,1,2,up,rejected,,\n",
    }
    assert marks(read_recordings(lay("a.wav", tables)).entries[0]) == [(1, "up", "present")]


def test_decisions_alone_say_nothing_of_other_time_or_recordings(lay):
    rows = (
        "a.wav,1,2,up,accepted,.9,\na.wav,3,4,up,rejected,.8,\na.wav,5,6,up,unsure,.7,\na.wav,7,8,moan,accepted,.6,up\n"
    )
    (entry,) = read_recordings(lay("a.wav b.wav c.wav", {"review.csv": f"{REVIEW}{rows}b.wav,1,2,up,,.5,\n"})).entries
    assert not entry.is_reviewed
    assert marks(entry) == [
        (1, "up", "present"),
        (3, "up", "absent"),
        (5, "up", "unknown"),
        (7, "moan", "present"),
        (7, "up", "absent"),
    ]


def test_decisions_correct_a_full_table_and_the_newer_review_wins(lay):
    tables = {
        "events.csv": f"{HEADER}a.wav,1,2,up\na.wav,3,4,up\n",
        "z.csv": f"{REVIEW}a.wav,0.8,2.2,up,accepted,,\na.wav,3,4,up,rejected,,\na.wav,6,7,up,rejected,,\n",
        "newer.csv": f"{REVIEW}a.wav,6.1,7.1,up,accepted,,\n",
    }
    manifest = read_recordings(lay("a.wav b.wav", tables), all_heard=True)
    a, b = manifest.entries
    assert starts(before_reviews(manifest)) == {"a.wav": [1, 3], "b.wav": []}
    assert noted(manifest, "added 1 event and removed 1 that")
    assert marks(a) == [(1, "up", "present"), (3, "up", "absent"), (6.1, "up", "present")]
    assert a.is_reviewed
    assert b.is_reviewed


@needs_shared
def test_the_right_whales_are_73_calls_on_two_of_four_days():
    manifest = read_recordings(SHARED / "right-whales", all_heard=True)
    assert [len(entry.labels) for entry in manifest.entries] == [0] * 5 + [21, 24, 8, 3, 17]
    assert len({entry.vessel for entry in manifest.entries}) == 4


def test_a_recordings_own_table_can_give_its_site_and_its_spelling_joins_the_others(lay):
    tables = {"a.csv": "start,end,label,site\n1,2,Call,north\n", "b.csv": "start,end,label,site\n1,2,call,south\n"}
    manifest = read_recordings(lay("a.wav b.wav", tables))
    assert ([entry.vessel for entry in manifest.entries], manifest.classes) == (["north", "south"], ("call",))
    assert noted(manifest, '"Call" as "call"')


def test_in_a_named_folder_a_scored_table_is_used_for_a_recording_with_no_other(lay):
    tables = {"tables/a.txt": "1\t2\tcall\t0.9\n", "tables/b.txt": "3\t4\tcall\n", "tables/c.txt": ""}
    root = lay("a.wav b.wav c.wav", tables | {"tables/b.BirdNET.results.txt": "5\t6\tcall\t0.8\n"})
    assert starts(read_recordings(root, annotations=root / "tables")) == {"a.wav": [1], "b.wav": [3], "c.wav": []}


@needs_shared
@pytest.mark.parametrize("is_data", [False, True])
@pytest.mark.parametrize(
    ("table", "saved_as", "counts"),
    [
        ("raven_multi_file.txt", "all.txt", {f"Phae.long{i}.wav": n for i, n in enumerate([3, 2, 3, 3], 1)}),
        ("raven_two_views.txt", "marks.txt", {"7817.230831000000.wav": 5}),
        ("raven_empty.txt", "a.Table.1.selections.txt", {"a.wav": 0}),
        ("dcase_ME1.csv", "marks.csv", {"ME1.wav": 16}),
        ("sonic_visualiser.csv", "a.csv", {"a.wav": 7}),
    ],
)
def test_real_tables_find_their_recordings(lay, table, saved_as, counts, is_data):
    root = lay(" ".join(counts), {saved_as: (SHARED / "annotations" / table).read_text()}, 2000, 48_000)
    manifest = read_recordings(root / saved_as if is_data else root)
    assert {entry.name: len(entry.labels) for entry in manifest.entries} == counts
