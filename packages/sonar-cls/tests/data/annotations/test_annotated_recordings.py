import os

import pytest
from corpus_layouts import SHARED, needs_shared, write_long_sound
from sonar_cls import InputError
from sonar_cls.data.annotations.recordings import read_recordings

HEADER = "file,start,end,label\n"
REVIEW = "path,start,end,label,decision,score,original_label\n"
RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"


@pytest.fixture
def lay(tmp_path):
    def lay(recordings, tables):
        for name in recordings.split():
            write_long_sound(tmp_path / name, 10)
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
def test_one_table_has_reviewed_every_recording_of_its_folder(lay, data):
    root = lay("audio/a.wav audio/b.wav", {"events.csv": f"{HEADER}audio/a.wav,5,6,call\nA.flac,1,2,call\n"})
    manifest = read_recordings(root / data)
    assert starts(manifest) == {"audio/a.wav": [1, 5], "audio/b.wav": []}
    assert all(entry.is_reviewed for entry in manifest.entries)
    assert noted(manifest, "background", "1 with no row")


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
    assert noted(manifest, "no table covers", "7.wav")
    assert noted(manifest, "no audio", "lost.txt")


def test_a_raven_table_of_a_sequence_is_divided_among_its_files(lay):
    rows = "1\t1\t2\tC:\\x\\a.wav\t1\tcall\n2\t13\t14\tC:\\x\\b.wav\t3\tcall\n"
    root = lay("a.wav b.wav c.wav", {"a.Table.1.selections.txt": RAVEN + rows})
    assert starts(read_recordings(root)) == {"a.wav": [1], "b.wav": [3], "c.wav": []}


def test_a_table_of_one_site_does_not_make_another_site_background(lay):
    root = lay("north/a.wav north/b.wav south/c.wav", {"north/events.csv": f"{HEADER}a.wav,1,2,call\n"})
    assert starts(read_recordings(root)) == {"north/a.wav": [1], "north/b.wav": []}


def test_one_days_folder_takes_only_its_own_rows_though_names_repeat(lay):
    rows = "D:\\day1\\a.wav,1,2,call\nD:\\day2\\a.wav,3,4,call\n"
    root = lay("day1/a.wav day2/a.wav", {"events.csv": HEADER + rows})
    manifest = read_recordings(root / "day2", annotations=root / "events.csv")
    assert starts(manifest) == {"a.wav": [3]}
    assert noted(manifest, "1 recording with no audio here", "day1")


def test_a_day_with_no_events_is_still_covered_by_the_table_above_it(lay):
    root = lay("day1/a.wav day1/b.wav day2/c.wav", {"events.csv": f"{HEADER}day1/a.wav,1,2,x\nday1/b.wav,1,2,x\n"})
    assert starts(read_recordings(root / "day2", annotations=root / "events.csv")) == {"c.wav": []}


def test_a_name_that_fits_two_recordings_is_refused(lay):
    with pytest.raises(InputError, match=r"'a\.wav' could be .*day1.*day2"):
        read_recordings(lay("day1/a.wav day2/a.wav", {"events.csv": f"{HEADER}a.wav,1,2,call\n"}))


def test_one_recording_finds_its_table_or_takes_the_one_that_is_named(lay):
    root = lay("a.wav b.wav", {"a.txt": "1\t2\tcall\n", "b.txt": "3\t4\tcall\n", "marks.txt": "5\t6\tcall\n"})
    assert starts(read_recordings(root / "b.wav")) == {"b.wav": [3]}
    assert starts(read_recordings(root / "b.wav", annotations=root / "marks.txt")) == {"b.wav": [5]}


def test_a_table_may_list_audio_outside_its_folder(lay):
    root = lay("audio/a.wav audio/b.wav", {"tables/events.csv": f"{HEADER}../audio/a.wav,1,2,call\n"})
    assert starts(read_recordings(root / "tables/events.csv")) == {"a.wav": [1], "b.wav": []}


@pytest.mark.parametrize("label_column", [None, "species"])
def test_the_products_outputs_and_unrelated_files_are_not_annotations(lay, label_column):
    tables = {
        "marks.csv": "file,start,end,species\na.wav,1,2,call\n",
        "found.csv": "path,start,end,label,score\na.wav,3,4,call,0.9\n",
        "found_annotations/a.labels.txt": "3\t4\tcall\n",
        "predictions.csv": "path,start,end,predicted,p_call\na.wav,5,6,call,1\n",
        "run/run.json": "{}",
        "run/a.txt": "7\t8\tcall\n",
        "weather.csv": "date,time,wind\n2020-01-01,12:00,3\n",
        "deployment.csv": "file,start_time,duration\na.wav,2020-01-01 12:00,10\n",
        "README.txt": "Recorded in 2020.\n",
    }
    manifest = read_recordings(lay("a.wav b.wav", tables), label_column=label_column)
    assert starts(manifest) == {"a.wav": [1], "b.wav": []}
    assert noted(manifest, "a detector", "found.csv")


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
    manifest = read_recordings(root)
    assert [entry.vessel for entry in manifest.entries] == ["N 2020-01-01"] * 2 + ["N 2020-01-02", "S 2020-01-01"]
    assert manifest.group_noun == "day"
    assert [entry.vessel for entry in read_recordings(root, group_by="^[NS]").entries] == list("NNNS")


def test_a_counter_before_the_date_does_not_cut_a_day_in_pieces(lay):
    root = lay("01_20200101_000000.wav 02_20200101_010000.wav", {"events.csv": HEADER})
    assert {entry.vessel for entry in read_recordings(root).entries} == {"2020-01-01"}


def test_site_and_split_columns_reach_recordings_that_have_no_rows(lay):
    rows = "file,start,end,label,site,split\nN_20200101_000000,1,2,x,north,train\nb.wav,,,,south,Test\n"
    root = lay("N_20200101_000000.wav N_20200101_010000.wav b.wav", {"events.csv": rows})
    manifest = read_recordings(root)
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
    manifest = read_recordings(lay("a.wav b.wav", tables))
    a, b = manifest.entries
    assert noted(manifest, "added 1 event and removed 1 that")
    assert marks(a) == [(1, "up", "present"), (3, "up", "absent"), (6.1, "up", "present")]
    assert a.is_reviewed
    assert b.is_reviewed


@needs_shared
def test_the_right_whales_are_73_calls_on_two_of_four_days():
    manifest = read_recordings(SHARED / "right-whales")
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
    root = lay(" ".join(counts), {saved_as: (SHARED / "annotations" / table).read_text()})
    manifest = read_recordings(root / saved_as if is_data else root)
    assert {entry.name: len(entry.labels) for entry in manifest.entries} == counts
