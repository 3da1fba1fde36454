import csv
import html
import re
import subprocess
import sys

import numpy as np
import pytest
from counted_tables import detections, row_of, verdict, written
from sonar_cls import Event, InputError, count, sample
from sonar_cls.cli import main
from sonar_cls.data.annotations import audacity, birdnet, raven
from sonar_cls.results.counts import columns
from sonar_cls.results.counts.best_finds import best_finds
from sonar_cls.results.counts.reading import read_detections, read_verdicts
from sonar_cls.results.counts.verdicts import judge

ROWS = [*detections("north", 2, 30, 10), *detections("north", 3, 2, 2), *detections("south", 30, 0, 30)]


@pytest.fixture
def no_chart(monkeypatch):
    monkeypatch.setattr("sonar_cls.pages.count_page.count_chart", lambda _: None)


@pytest.fixture
def table(tmp_path):
    written(tmp_path / "reviews" / "ann.csv", [verdict(each, reviewer="<b>Ann</b>") for each in sample(ROWS, 40)])
    return written(tmp_path / "events.csv", ROWS)


def test_the_command_writes_the_counts_and_their_page_without_torch(table, tmp_path):
    script = "import sys; from sonar_cls.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [
        sys.executable,
        "-W",
        "error::UserWarning",
        "-c",
        script,
        "count",
        "events.csv",
        "--decisions",
        "reviews",
    ]
    shown = subprocess.run(command, check=True, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    counts, page = count(table, tmp_path / "reviews"), (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert shown[0] == counts.summary()
    assert shown[0].startswith("Of 74 detections of upcall, about ")
    assert "sonar-cls review events.csv --sample " in shown[-1]
    with (tmp_path / "counts.csv").open() as file:
        assert [*csv.DictReader(file)] == [{k: "" if v is None else str(v) for k, v in row.items()} for row in counts]
    assert "data:image/png" in page
    assert "<b>Ann" not in page
    for words in ("<b>Ann</b>: ", "40 formed a random sample", "Calls that the detector missed are not counted"):
        assert words in html.unescape(page)


@pytest.mark.usefixtures("no_chart")
def test_a_repeat_replaces_its_own_outputs_and_nobody_elses(table, tmp_path):
    out = tmp_path / "counts.csv"
    count(table, tmp_path / "reviews", out)
    assert (tmp_path / "counts_thresholds.csv").exists()
    count(table, None, out, per="week")
    assert not (tmp_path / "counts_thresholds.csv").exists()
    with pytest.raises(InputError, match="is of another table"):
        count(written(tmp_path / "other.csv", ROWS), None, out)
    out.write_text("mine")
    with pytest.raises(InputError, match="has been edited"):
        count(table, None, out)
    (tmp_path / "mine.html").write_text("mine")
    for name, refusal in ("mine.csv", "in its way"), ("events.csv", "inputs"), ("reviews/ann.csv", "holds verdicts"):
        with pytest.raises(InputError, match=refusal):
            count(table, tmp_path / "reviews", tmp_path / name, overwrite=True)
    assert out.read_text() == (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("per", "periods"),
    [
        ("hour", ["2024-06-02T00:00:00", "2024-06-03T00:00:00"]),
        ("week", ["2024-05-27", "2024-06-03"]),
        ("month", ["2024-06"]),
    ],
)
def test_periods_are_named_by_their_start_and_weeks_begin_on_monday(per, periods):
    assert [row[per] for row in count(ROWS, per=per) if row["recorder"] == "north"] == [*periods, "all"]


def test_a_detection_falls_in_the_period_in_which_it_starts():
    rows = [ROWS[0] | {"path": "a_20240601_235900.wav", "start": start, "end": start + 1} for start in (59.5, 60)]
    assert [(row["day"], row["detections"]) for row in count(rows)][:2] == [("2024-06-01", 1), ("2024-06-02", 1)]


def test_a_passage_falls_on_the_day_on_which_it_began_in_an_earlier_recording():
    row = ROWS[0] | {"clock_time": "2024-06-01T23:59:50.000", "end_time": "2024-06-02T00:00:00.800"}
    assert row_of(count([row | {"seconds": 10.8, "closest_approach": 0.4}]), "north", "2024-06-01")["detections"] == 1


def passage(began, ended, **cells):
    """Its closest approach is in a recording that starts at midnight on Monday 1 July 2024."""
    row = {"path": "pier_20240701_000000.wav", "start": 0, "end": 60, "label": "tug", "score": 0.9}
    return row | {"clock_time": began, "end_time": ended, "closest_approach": 5} | cells


OVERNIGHT = passage("2024-06-30T23:50:00", "2024-07-01T00:10:00")


def presence_in(counts, label="tug"):
    rows = (row for row in counts if (row["recorder"], row["label"]) == ("pier", label))
    return [(row[counts.per], row["detections"], row["carried_over"], row["presence"]) for row in rows]


@pytest.mark.parametrize(
    ("per", "first", "second"),
    [
        ("hour", "2024-06-30T23:00:00", "2024-07-01T00:00:00"),
        ("day", "2024-06-30", "2024-07-01"),
        ("week", "2024-06-24", "2024-07-01"),
        ("month", "2024-06", "2024-07"),
    ],
)
def test_a_passage_is_counted_once_and_is_present_on_both_sides_of_a_periods_edge(per, first, second):
    for decision, presence in ("accepted", "confirmed"), ("unsure", "possible"), (None, "possible"):
        counts = count([OVERNIGHT], decision and [verdict(OVERNIGHT, decision)], per=per)
        assert presence_in(counts) == [(first, 1, 0, presence), (second, 0, 1, presence), ("all", 1, 0, presence)]
    assert len(presence_in(count([OVERNIGHT], [verdict(OVERNIGHT, "rejected")], per=per))) == 2
    twice = count([OVERNIGHT], [verdict(OVERNIGHT, "accepted")], per=per, calls_to_confirm=2)
    assert {row["presence"] for row in twice} == {"possible"}
    relabelled = count([OVERNIGHT], [verdict(OVERNIGHT, "accepted", label="ferry", original_label="tug")], per=per)
    assert presence_in(relabelled, "ferry")[:2] == [(first, 0, 0, "confirmed"), (second, 0, 1, "confirmed")]


@pytest.mark.parametrize(("end", "hours"), [(3600, 1), (3600.5, 1), (3602, 2), (3 * 3600 + 2, 4)])
def test_any_long_sound_is_present_in_each_hour_that_it_covers(end, hours):
    row = {"path": "pier_20240701_000000.wav", "start": 10, "end": end, "label": "tug"}
    assert len(presence_in(count([row], per="hour"))) == hours + 1
    assert len(presence_in(count([row]))) == 2


def test_ends_that_lie_years_ahead_are_refused():
    with pytest.raises(InputError, match="in seconds"):
        count([row | {"end": 9e8} for row in ROWS])


def test_a_passage_keeps_its_times_however_its_table_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "STREAMED_BYTES", 0)
    table = written(tmp_path / "ships.csv", [OVERNIGHT, passage("", "", path="undated.wav", label="ferry")])
    written(tmp_path / "more.csv", [passage("", "", path="other.wav", label="ferry")])
    for counts in count(table), count(tmp_path), count([OVERNIGHT], time_pattern="%Y%m%d_%H%M%S"):
        assert [row[:3] for row in presence_in(counts)][:2] == [("2024-06-30", 1, 0), ("2024-07-01", 0, 1)]
    assert presence_in(count([OVERNIGHT], time_pattern="%Y%d%m_%H%M%S"))[0][:2] == ("2024-01-07", 1)
    assert "only the part in the recording" in count([OVERNIGHT | {"end_time": "1/7/24 0:10"}]).warnings[0]


def test_an_hour_that_a_passage_bridges_has_no_row_if_it_was_not_recorded(tmp_path):
    row = passage("2024-06-30T22:30:00", "2024-07-01T00:10:00")
    file = {"path": row["path"], "recorder": "pier", "clock_time": "2024-07-01", "recorded_hours": 1, "events": 1}
    written(tmp_path / "p_files.csv", [file])
    hours = ["2024-06-30T22:00:00", "2024-07-01T00:00:00"]
    written(tmp_path / "p_hours.csv", [file | {"hour": hour, "label": "tug"} for hour in hours])
    counts = count(written(tmp_path / "p_passages.csv", [row]), per="hour")
    assert [each[0] for each in presence_in(counts)] == [*hours, "all"]


def test_the_best_finds_of_a_day_include_a_passage_from_the_day_before():
    earlier = passage("2024-06-30T12:00:00", "2024-06-30T12:01:00", path="pier_20240630_120000.wav", score=0.95)
    later = passage("2024-07-01T00:30:00", "2024-07-01T00:31:00", start=1800, end=1860, score=0.5)
    d = read_detections([earlier, OVERNIGHT, later])
    for accepted, scores in ([], [0.95, 0.9, 0.5]), ([earlier], [0.9, 0.5]), ([OVERNIGHT], []):
        judged = judge(d, read_verdicts([verdict(each, "accepted") for each in accepted]))
        assert d.score[best_finds(judged, each=5)].tolist() == scores


@pytest.mark.usefixtures("no_chart")
def test_a_count_of_passages_never_speaks_of_calls_whatever_its_table_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [OVERNIGHT | {"start": 2 * n, "end": 2 * n + 1, "score": n / 40} for n in range(40)]
    drawn = sample(table := written(tmp_path / "ships.csv", rows), 20)
    written(tmp_path / "ann.csv", [verdict(each, "rejected" if n else "unsure") for n, each in enumerate(drawn)])
    main(["count", str(table), "--decisions", "ann.csv", "--threshold", "0.3"])
    page = (tmp_path / "counts.html").read_text(encoding="utf-8").partition("<h1>")[2]
    assert not re.findall(r"(?:calls?|detector)", page + capsys.readouterr().out, re.IGNORECASE)
    for words in ("the true passages among", "1 accepted passage", "presence in every day that it covered"):
        assert words in page


@pytest.mark.parametrize("folders", ["C:\\audio\\{}\\", ""])
def test_birdnets_tables_are_counted_with_no_audio_and_once_in_several_formats(tmp_path, folders):
    for site in ("north", "south"):
        (folder := tmp_path / site).mkdir()
        labels = ("Wren", "Wren", "Robin", "nocall")
        path = f"{folders.format(site)}20240601_050000.WAV"
        events = [Event(3 * n, 3 * n + 3, label, score=0.5, path=path) for n, label in enumerate(labels)]
        birdnet.write(folder / "20240601_050000.BirdNET.results.csv", events)
        raven.write(folder / "20240601_050000.BirdNET.selection.table.txt", events)
        audacity.write(folder / "20240601_050000.BirdNET.results.txt", events)
    counts = count(tmp_path)
    assert row_of(counts, "south", "2024-06-01", "Wren")["detections"] == 2
    assert {row["label"]: row["detections"] for row in counts.totals()[-2:]} == {"Robin": 2, "Wren": 4}
    assert row_of(counts, label="Wren")["recorded_hours"] is None
    assert any("does not say how much audio" in each for each in counts.warnings)


def test_without_scores_or_clock_times_the_totals_are_counted_and_the_rest_is_named():
    rows = [
        {"file": f"{row['path'][14:19]}/a.wav", "start": row["start"], "end": row["end"]}
        for row in ROWS[:40] + ROWS[44:]
    ]
    counts = count(rows, [verdict(each) for each in sample(rows, 30)])
    assert [(row["recorder"], row["day"]) for row in counts] == [("north", "all"), ("south", "all"), ("all", "all")]
    assert 15 < row_of(counts, "north", label="event")["low"] <= 30 <= row_of(counts, "north", label="event")["high"]
    assert sum("no clock time" in each or "no scores" in each for each in counts.warnings) == 2
    assert counts.thresholds() == []


def test_a_tables_own_site_and_clock_time_or_a_pattern_place_its_recordings():
    row = ROWS[1] | {"path": "010624_0500.wav"}
    assert row_of(count([row | {"site": "Reef", "clock_time": "2024-06-05T00:00:02"}]), "Reef", "2024-06-05")
    assert row_of(count([row], time_pattern="%d%m%y_%H%M", group_by="^0"), "0", "2024-06-01")


@pytest.mark.parametrize("name", ["p.csv", "p_passages.csv"])
def test_effort_comes_from_the_tables_beside_it_and_gives_quiet_days_a_row(tmp_path, name):
    days = {day: f"/survey/audio/north_202406{day:02}_000000.wav" for day in (2, 3, 4)}
    files = [
        {"path": path, "recorder": "N", "clock_time": f"2024-06-0{day}T00:00:00", "recorded_hours": 0.5, "events": n}
        for (day, path), n in zip(days.items(), (40, 4, 0), strict=True)
    ]
    written(tmp_path / "p_files.csv", files)
    hours = [{"recorder": "N", "hour": row["clock_time"], "label": "upcall", "recorded_hours": 0.25} for row in files]
    written(tmp_path / "p_hours.csv", hours)
    counts = count(written(tmp_path / name, ROWS[:44]))
    assert [(row["recorded_hours"], row["presence"]) for row in counts][2:4] == [
        (0.25, "not detected"),
        (0.75, "possible"),
    ]
    assert "2024-06-03" not in [row["day"] for row in count(written(tmp_path / name, ROWS[:40]))]
    written(tmp_path / "p_files.csv", [row | {"events": 0} for row in files])
    assert {row["presence"] for row in count(written(tmp_path / name, [], [*ROWS[0]]))} == {"not detected"}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".8;", ",8;"),
        lambda text: "Summer survey\n" + text.replace("upcall", " Upcall", 3),
        lambda text: text.replace("upcall", "unknown", 2).replace("upcall", "nocall", 2),
        lambda text: text.replace("path,start,end,label,score", "File,Start (s),End (s),Label,Score") + ",,,,\n",
        lambda text: text + text,
    ],
)
def test_a_streamed_table_is_read_as_a_small_one_is(table, monkeypatch, change):
    table.write_text(change(table.read_text()))
    usual = read_detections(table)
    monkeypatch.setattr(columns, "STREAMED_BYTES", 0)
    streamed = read_detections(table)
    assert len(usual) >= len(ROWS) - 2
    assert streamed.events(range(len(streamed))) == usual.events(range(len(usual)))


def test_a_tidy_table_is_streamed(table, monkeypatch):
    monkeypatch.setattr(columns, "STREAMED_BYTES", 0)
    monkeypatch.setattr(columns, "read_named", None)
    np.testing.assert_array_equal(np.sort(read_detections(table).score), sorted(row["score"] for row in ROWS))


def test_misses_come_from_audio_that_was_gone_through_whole(tmp_path):
    marks = [{name: row[name] for name in ("path", "start", "end", "label")} for row in ROWS[:30]]
    marks += [marks[0] | {"start": 1000 + 2 * n, "end": 1001 + 2 * n} for n in range(10)]
    counts = count(ROWS, annotations=written(tmp_path / "marks.csv", marks))
    (row,) = counts.missed
    assert (row["recorder"], row["calls"], row["missed"]) == ("north", 40, 10)
    assert (row["low"], row["high"]) == pytest.approx((0.14, 0.40), abs=0.01)  # Wilson's interval.
    assert row_of(counts)["high"] == len(ROWS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--calls_to_confirm", "0"], "1 or more"),
        (["--precision", "90"], "is a share"),
        (["--precision", "0.9", "--false_alarms_per_hour", "1"], "not both"),
        (["--false_alarms_per_hour", "1"], "needs the hours searched"),
        (["--out", "counts.html"], "names the table"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(table, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main(["count", "events.csv", "--decisions", "reviews", *options])
    assert cause in (capsys.readouterr().err + str(stop.value))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["events.csv", "reviews"]


@pytest.mark.usefixtures("no_chart")
def test_a_slip_is_named_and_leaves_the_last_counts_alone(table, tmp_path):
    count(table, None, out := tmp_path / "counts.csv")
    before = out.read_bytes()
    with pytest.raises(InputError, match=r"evnets\.csv does not exist"):
        count(tmp_path / "evnets.csv", None, out)
    with pytest.raises(InputError, match=r"is 50, but the scores run from 0\."):
        count(table, None, out, threshold=50)
    with pytest.raises(InputError, match=r"such as counts\.csv"):
        count(table, None, tmp_path / "counts.xlsx")
    assert out.read_bytes() == before


@pytest.mark.usefixtures("no_chart")
def test_the_page_opens_with_its_limits_and_claims_no_sample_or_dates_that_it_lacks(table, tmp_path):
    count(table, None, tmp_path / "counts.csv")
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert page.index("missed are not counted") < page.index("By recorder") < page.index("Nobody has judged")
    for words in ("A person judged", "at random", "was recorded"):
        assert words not in page
