import json
import re
import shutil
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from browsing import chromium, opened, until_it_sounds
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.experiment.files import write_table
from reviewing import COLUMNS, decisions, items_of, noise, press, rows_of, saved, texts
from sonar_cls import Event, InputError, read_annotations, review, train
from sonar_cls.cli import main
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.corpora.manifest import digest
from sonar_cls.pages import review_queues
from sonar_cls.pages.review_finds import Find
from sonar_cls.pages.views import view_of


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def events(tmp_path):
    noise(tmp_path / "sea.wav")
    rows = [(2, "moan", 0.9), (6, "click", 0.7), (10, "moan", 0.55), (14, "click", 0.1)]
    write_table(tmp_path / "events.csv", COLUMNS, [("sea.wav", start, start + 1, *rest) for start, *rest in rows])
    return tmp_path / "events.csv"


@pytest.fixture
def page(events):
    return review(events, events.with_name("review.html"))


def test_decisions_by_keyboard_survive_a_reload_and_are_saved(browser, page, tmp_path):
    with opened(browser, page) as tab:
        press(tab, "Space")
        until_it_sounds(tab)
        press(tab, "1", "r", "a", "z", "u")
        tab.reload()
        assert decisions(tab) == ["accepted", "rejected", "unsure", ""]
        audio = str(tmp_path / "sea.wav")
        first = saved(tab, tmp_path)
        assert [row[:7] for row in rows_of(first)] == [
            ["path", "start", "end", "label", "decision", "score", "original_label"],
            [audio, "2", "3", "click", "accepted", "0.9", "moan"],
            [audio, "6", "7", "click", "rejected", "0.7", "click"],
            [audio, "10", "11", "moan", "unsure", "0.55", "moan"],
        ]
    with opened(browser, review(first, tmp_path / "again.html")) as tab:
        assert decisions(tab) == ["accepted", "rejected", "unsure"]
        assert (texts(tab, ".label")[0], texts(tab, "s")[0]) == ("click", "moan")
        press(tab, "r")
        assert [row[1:7] for row in rows_of(saved(tab, tmp_path))[1:]] == [
            ["2", "3", "moan", "rejected", "0.9", "moan"]
        ]


def test_the_reviewer_is_asked_for_a_name_once_and_it_is_saved_with_the_time(browser, page, tmp_path):
    with opened(browser, page) as tab:
        asked = []
        tab.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept("=Ann")))
        press(tab, "a")
        saved(tab, tmp_path)
        tab.reload()
        press(tab, "r")
        header, *rows = rows_of(path := saved(tab, tmp_path))
    assert (len(asked), header[7:], [row[7] for row in rows]) == (1, ["reviewer", "time"], ["'=Ann"] * 2)
    first, second = (datetime.fromisoformat(row[8]) for row in rows)
    assert datetime.now(UTC) - timedelta(minutes=10) < first < second <= datetime.now(UTC)
    assert [(event.start, event.status) for event in read_annotations(path)] == [(2, "present"), (6, "absent")]


def test_unsaved_verdicts_that_an_older_page_left_in_the_browser_are_found(browser, page, tmp_path):
    rows = [(2.0, "moan", 0.9), (6.0, "click", 0.7), (10.0, "moan", 0.55), (14.0, "click", 0.1)]
    rows = [(str(tmp_path / "sea.wav"), start, start + 1, label, "", score) for start, label, score in rows]
    key = f"sonar-cls review 1 {digest([('review.html',), *rows])}"
    kept = {"decisions": [["", "moan"], ["accepted", "grunt"], ["", "moan"], ["rejected", "click"]], "isSaved": False}
    with opened(browser, page, before=f"localStorage.setItem('{key}', '{json.dumps(kept)}')") as tab:
        assert (decisions(tab), texts(tab, ".label")[1]) == (["", "accepted", "", "rejected"], "grunt")


def test_a_card_explains_its_score_and_gives_the_clock_time_and_marks_an_example(browser, tmp_path):
    audio = noise(tmp_path / "A_20240501_063000.wav")
    rows = [(audio, 2, 3, "moan", 0.99997, "", True), (audio, 9, 10, "moan", 0.5, "2024-05-02T01:00:09+02:00", False)]
    write_table(tmp_path / "hits.csv", [*COLUMNS, "clock_time", "is_example"], rows)
    with opened(browser, review(tmp_path / "hits.csv", tmp_path / "review.html")) as tab:
        assert tab.locator(".score").first.inner_text().splitlines() == ["score above 0.999", "no. 1 of 2"]
        assert texts(tab, ".clock") == ["2024-05-01 06:30:02", "2024-05-02 01:00:09 UTC+02:00"]
        assert texts(tab, ".note") == ["This is one of your own examples.", ""]


def test_a_passages_card_is_around_its_closest_approach_and_shows_lofar_and_demon(browser, tmp_path):
    audio = noise(tmp_path / "harbour.wav", 300)
    columns = [*COLUMNS, "clock_time", "end_time", "seconds", "closest_approach", "closest_approach_time"]
    times = ("2024-05-01T05:40:00", "2024-05-01T06:40:00", 3600)
    rows = [
        (audio, 0, 300, "A", 0.9, *times, 200, "2024-05-01T06:03:20"),
        (audio, 100, 3700, "B", 0.8, *times, 298, ""),
    ]
    write_table(tmp_path / "p_passages.csv", columns, [*rows, (audio, 10, 90, "unknown", 0.7, *times, "", "")])
    page = review(tmp_path / "p_passages.csv", tmp_path / "review.html")
    assert [item["excerpt"]["view"][:2] for item in items_of(page)] == [[190, 210], [40, 60], [280, 300]]
    with opened(browser, page) as tab:
        assert texts(tab, ".clock")[0] == "2024-05-01 06:03:20"
        assert tab.locator("img.lines").evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [True] * 3
        press(tab, "a")
        assert rows_of(saved(tab, tmp_path))[1][1:4] == ["0", "300", "A"]


def test_a_second_review_shows_what_was_judged_and_saves_beside_the_first(browser, page, events, tmp_path):
    with opened(browser, page) as tab:
        press(tab, "1", "r", "r")
        first = saved(tab, tmp_path)
    finds = [(2.1, "moan", 0.9), (6.2, "click", 0.7), (6.2, "moan", 0.6), (17, "moan", 0.5)]
    write_table(events, COLUMNS, [("sea.wav", start, start + 1, *rest) for start, *rest in finds])
    with opened(browser, review(events, page, overwrite=True)) as tab:
        assert decisions(tab) == ["accepted", "rejected", "", ""]
        assert tab.locator(".label").first.inner_text() == "click"
        press(tab, "ArrowRight", "r")
        assert saved(tab, tmp_path) != first
    (entry,) = read_recordings(tmp_path).entries
    assert [(event.start, event.label, event.status) for event in entry.events] == [
        (2, "click", "present"),
        (2, "moan", "absent"),
        (6, "click", "absent"),
        (10, "moan", "absent"),
        (17, "moan", "absent"),
    ]


def test_decisions_that_are_kept_elsewhere_can_be_named(events, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "may.csv").write_text("path,start,end,label,decision\nsea.wav,2,3,moan,rejected\n")
    html = review(events, tmp_path / "review.html", decisions=tmp_path / "kept").read_text(encoding="utf-8")
    assert "already judged, from may.csv: 1 event." in html


@pytest.mark.parametrize("make_row", [dict, Event])
def test_rows_in_memory_are_reviewed_as_their_table_is(tmp_path, make_row):
    audio = str(noise(tmp_path / "sea.wav"))
    rows = (make_row(path=audio, start=start, end=start + 1, label="moan", score=0.5) for start in (2.0, 6.0))
    last = items_of(review(rows, tmp_path / "r.html"))[-1]
    assert [last[name] for name in COLUMNS] == [audio, 6, 7, "moan", 0.5]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", ["day/a\\b.wav", "caf\udce9/a.wav"], ids=["backslash", "latin-1"])
def test_odd_names_lead_from_a_survey_to_its_page_and_from_the_decisions_back(browser, tmp_path, name):
    (audio := tmp_path / name).parent.mkdir()
    noise(tmp_path / "sea.wav").rename(audio)
    write_table(tmp_path / "events.csv", COLUMNS, [(str(audio), 2, 3, "moan", 0.5)])
    with opened(browser, review(tmp_path / "events.csv", tmp_path / "review.html")) as tab:
        press(tab, "a")
        saved(tab, tmp_path)
    assert [(entry.path, entry.labels) for entry in read_recordings(tmp_path).entries] == [(str(audio), ("moan",))]


def test_a_detector_trains_from_what_the_page_saved(browser, calls, detecting, tmp_path):
    rows = []
    for audio in sorted(calls.glob("*.wav")):
        copy = shutil.copy(audio, tmp_path)
        marked = read_annotations(audio.with_suffix(".Table.1.selections.txt"))
        true = [each for each in marked if each.label == "upsweep"]
        quiet = [t for t in range(3, 57, 5) if all(abs(each.start - t) > 4 for each in true)][:2]
        rows += [(copy, each.start, each.end, "upsweep", 0.9) for each in true]
        rows += [(copy, start, start + 1, "upsweep", 0.6) for start in quiet]
    write_table(tmp_path / "events.csv", COLUMNS, rows)
    with opened(browser, review(tmp_path / "events.csv", tmp_path / "review.html")) as tab:
        press(tab, *"a" * 18, *"r" * 12)
        saved(tab, tmp_path)

    entries = read_recordings(tmp_path).entries
    assert not any(entry.is_reviewed for entry in entries)
    assert sorted(event.status for entry in entries for event in entry.events) == ["absent"] * 12 + ["present"] * 18
    metrics = train(tmp_path, tmp_path / "run", replace(detecting, backbone="none"))
    assert metrics["classes"] == ["upsweep"]
    assert metrics["validation"]["average_precision"] > 0.9


def test_the_box_lies_where_the_axes_say_that_the_event_is(browser, tmp_path):
    row = [noise(tmp_path / "sea.wav"), 8, 10, "moan", 100, 300]
    write_table(tmp_path / "events.csv", [*COLUMNS[:4], "low_hz", "high_hz"], [row])
    with opened(browser, review(tmp_path / "events.csv", tmp_path / "review.html")) as tab:
        box = tab.locator(".box").bounding_box()

        def middle(kind, text, side, size):
            tick = tab.locator(f".{kind}").get_by_text(text, exact=True).bounding_box()
            return tick[side] + tick[size] / 2

        edges = [middle("time", text, "x", "width") for text in ("8", "10")]
        edges += [middle("frequency", text, "y", "height") for text in ("300", "100")]
        assert edges == pytest.approx([box["x"], box["x"] + box["width"], box["y"], box["y"] + box["height"]], abs=1)


def test_names_and_labels_stay_text_in_the_page_and_in_the_saved_table(browser, tmp_path):
    labels = ["</script><script>window.ran=1</script>", '=1+"2",', "<img src=x onerror='window.ran=1'>", "__proto__"]
    audio = noise(tmp_path / "{{ 7 }} & é'.wav")
    write_table(tmp_path / "e.csv", COLUMNS, [(audio, 3 * i, 3 * i + 1, x, 1 - i / 9) for i, x in enumerate(labels)])
    with opened(browser, review(tmp_path / "e.csv", tmp_path / "review.html")) as tab:
        assert tab.locator(".label").all_text_contents() == labels
        assert texts(tab, ".place")[0] == f"{audio.name} at 0.0 s"
        press(tab, "a", "a", "a", "l")
        tab.keyboard.type("@<b>new")
        press(tab, "Enter", "Enter")
        path = saved(tab, tmp_path)
        assert tab.evaluate("() => window.ran") is None
    assert [row[3] for row in rows_of(path)[1:]] == [labels[0], "'" + labels[1], labels[2], "'@<b>new"]
    present = [(event.path, event.label) for event in read_annotations(path) if event.status == "present"]
    assert present == [(str(audio), label) for label in [*labels[:3], "@<b>new"]]


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(browser, page, tmp_path):
    with opened(browser, page, before="Storage.prototype.setItem = () => { throw new Error('full') }") as tab:
        press(tab, "a")
        assert tab.locator("#unkept").is_visible()
        assert len(rows_of(saved(tab, tmp_path))) == 2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(count=st.integers(1, 10_000))
def test_pages_share_no_event_hold_them_all_and_each_spans_the_scores(count):
    scored = np.random.default_rng(count).permutation(count).tolist()
    found = [Find(start, start + 1, "call", score=score, path="a.wav") for start, score in enumerate(scored)]
    pages = -(-count // 500)
    dealt = [sorted(find.score for find in review_queues.dealt(found, page + 1)[0]) for page in range(pages)]
    assert sorted(score for page in dealt for score in page) == list(range(count))
    assert all(len(page) <= 500 and np.diff([-1, *page, count]).max() <= pages for page in dealt)


def test_a_sample_is_stated_on_the_page(events, tmp_path, monkeypatch):
    monkeypatch.setattr(review_queues, "EVENTS_PER_PAGE", 1)
    html = review(events, tmp_path / "review.html", page=2).read_text(encoding="utf-8")
    assert len(items_of(tmp_path / "review.html")) == 1
    assert "page 2 of 4: one in 4 of the 4 events" in html
    assert "Only on other pages: moan." in html


def test_events_with_no_audio_to_show_are_named_and_left_out(events, tmp_path):
    (tmp_path / "broken.wav").write_text("no audio")
    with events.open("a") as file:
        file.write("gone.wav,1,2,moan,0.5\nbroken.wav,1,2,moan,0.5\nsea.wav,21,22,moan,0.5\n")
    html = review(events, tmp_path / "review.html").read_text(encoding="utf-8")
    assert len(items_of(tmp_path / "review.html")) == 4
    assert re.search(r"1 event with no audio here: gone.wav.*2 events that cannot be read.*broken.wav", html, re.DOTALL)


def test_audio_is_found_for_another_machines_paths_and_for_a_table_that_names_none(tmp_path):
    audio = noise(tmp_path / "card" / "dawn.wav")
    (tmp_path / "tables").mkdir()
    write_table(tmp_path / "tables" / "e.csv", COLUMNS, [(r"D:\survey\dawn.wav", 1, 2, "moan", 0.5)])
    (tmp_path / "tables" / "dawn.txt").write_text("1\t1\tmoan\n")
    for name, given_audio in (("e.csv", audio.parent), ("dawn.txt", audio.parent), ("dawn.txt", audio)):
        page = review(tmp_path / "tables" / name, tmp_path / "r.html", audio=given_audio, overwrite=True)
        assert [(item["path"], item["start"]) for item in items_of(page)] == [(str(audio), 1)]
    with pytest.raises(InputError, match="Say where the audio is"):
        review(tmp_path / "tables" / "e.csv", tmp_path / "other.html")


def test_a_long_event_in_ultrasound_is_shown_from_its_start_and_not_its_context(tmp_path):
    view = view_of(str(noise(tmp_path / "bat.wav", 8, 250_000)), Event(3, 7, "buzz", 70_000, 78_000), None)
    assert 2.8 < view.excerpt.start < 3 < 4.5 < view.excerpt.end
    assert view.is_cut


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "nowhere.csv"),
        (["sea.wav"], "sea.wav"),
        (["empty.csv"], "holds no events"),
        (["events.csv", "--out", "events.csv"], "ends in .html"),
        (["events.csv", "--out", "mine.html"], "--overwrite"),
        (["events.csv", "--page", "2"], "fill 1 page"),
        (["events.csv", "--audio", "nowhere"], "nowhere does not exist"),
        (["events.csv", "--channel", "3"], "no channel 3"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(events, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").write_text("path,start,end,label,score\n")
    (tmp_path / "mine.html").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit) as ended:
        main(["review", *arguments])
    (line,) = (capsys.readouterr().err or ended.value.code).splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
