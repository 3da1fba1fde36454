import shlex

import pytest
import sonar_cls
from browsing import chromium, opened
from petl_methods.experiment.files import read_table, write_table
from reviewing import COLUMNS, decisions, items_of, noise, press, rows_of, saved, texts
from sonar_cls import InputError, review
from sonar_cls.cli import main
from sonar_cls.pages import review_queues


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Three days with nine detections each, whose scores fall as the day goes on."""
    monkeypatch.chdir(tmp_path)
    files = [noise(tmp_path / "audio" / f"A_2024050{day}_060000.wav", 10) for day in (1, 2, 3)]
    rows = [(file, at, at + 0.3, "moan", (9 - at) / 10, 100, 200) for file in files for at in range(9)]
    write_table(tmp_path / "events.csv", [*COLUMNS, "low_hz", "high_hz"], rows)
    return "events.csv"


def spans(page):
    return [(item["path"], item["start"]) for item in items_of(page)]


def test_a_sample_is_judged_in_the_order_drawn_is_extended_and_is_counted(browser, events, tmp_path, capsys):
    drawn, page = [(each.path, each.start) for each in sonar_cls.sample(events, 9)], tmp_path / "review.html"
    main(["review", events, "--sample", "5"])
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert spans(page) == drawn[:5] != sorted(drawn[:5])
    assert items_of(page)[0]["excerpt"]["boxes"][0][2:] == [100, 200]
    with opened(browser, page) as tab:
        assert (tab.locator("#sort").count(), tab.locator(".score:visible").count()) == (0, 0)
        press(tab, "a", "r")
        assert [(row[0], float(row[1])) for row in rows_of(saved(tab, tmp_path))[1:]] == drawn[:2]
        press(tab, "a")
        assert spans(review(events, sample=9)) == drawn[2:]
        tab.reload()
        assert decisions(tab) == ["accepted", *[""] * 6]
        press(tab, "ArrowRight", "a")
        saved(tab, tmp_path)
        assert "You skipped 1 card" in tab.locator(".message").inner_text()
    assert command[:2] == ["sonar-cls", "count"]
    main(command[1:])
    total = read_table(tmp_path / "counts.csv", ["confirmed"]).rows[-1]
    assert (total["detections"], total["confirmed"], total["rejected"]) == ("27", "3", "1")


def test_a_verdict_that_was_not_saved_outlives_its_page(browser, events, tmp_path):
    with opened(browser, review(events, tmp_path / "review.html", sample=3)) as tab:
        press(tab, "a", "a", "r")
        review(events, sample=1)
        tab.reload()
        assert [row[4] for row in rows_of(saved(tab, tmp_path))[1:]] == ["accepted", "accepted", "rejected"]


def test_each_days_best_come_first_and_a_confirmed_days_others_go(browser, events, tmp_path):
    with opened(browser, review(events, tmp_path / "review.html", best="day")) as tab:
        assert texts(tab, ".clock")[:4] == [f"2024-05-0{day} 06:00:0{at}" for day, at in ("10", "20", "30", "11")]
        press(tab, "a", "r", "a")
        assert {clock[:10] for clock in texts(tab, ".clock")[3:]} == {"2024-05-02"}
        press(tab, "z")
        assert len(decisions(tab)) == 11
        saved(tab, tmp_path)
    days = [item["clock"][9] + item["clock"][-1] for item in items_of(review(events, best="day"))]
    assert days[:4] == ["21", "30", "22", "31"]
    first = items_of(review(events, best="day", calls_to_confirm=2))[0]
    assert (first["clock"], first["confirmed"]) == ("2024-05-01 06:00:01", 1)


def test_a_large_sample_is_shown_from_its_start_and_a_finished_one_says_so(events, tmp_path, monkeypatch):
    monkeypatch.setattr(review_queues, "EVENTS_PER_PAGE", 2)
    drawn = sonar_cls.sample(events, 2)
    assert spans(page := review(events, sample=20)) == [(each.path, each.start) for each in drawn]
    assert "More are waiting" in page.read_text(encoding="utf-8")
    rows = [(each.path, each.start, each.end, each.label, each.score, "accepted") for each in drawn]
    write_table(tmp_path / "audio" / "done.csv", [*COLUMNS, "decision"], rows)
    with pytest.raises(InputError, match="judged already"):
        review(events, sample=2, decisions="audio")


def test_a_sampled_passage_is_shown_at_its_closest_approach(tmp_path):
    row = (noise(tmp_path / "harbour.wav", 100), 0, 100, "A", 0.9, 70)
    write_table(tmp_path / "p_passages.csv", [*COLUMNS, "closest_approach"], [row])
    (item,) = items_of(review(tmp_path / "p_passages.csv", tmp_path / "review.html", sample=5))
    assert item["excerpt"]["view"][:2] == [60, 80]


def test_a_folder_of_tables_that_name_no_recording_is_sampled(tmp_path):
    audio = noise(tmp_path / "card" / "dawn.wav")
    (tmp_path / "card" / "dawn.txt").write_text("1\t2\tmoan\n")
    assert spans(review(tmp_path / "card", tmp_path / "review.html", sample=5)) == [(str(audio), 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": 0}, "1 or more"),
        ({"sample": 5, "best": "day"}, "Give one"),
        ({"sample": 5, "page": 2}, "Give one"),
        ({"best": "year"}, "hour, day"),
        ({"best": "day", "calls_to_confirm": 0}, "1 or more"),
        ({"sample": 5, "out": "mine.html"}, "overwrite"),
    ],
)
def test_a_queue_that_cannot_be_made_is_refused_and_replaces_nothing(events, tmp_path, options, message):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(InputError, match=message):
        review(events, **options)
    assert [path.read_text() for path in tmp_path.glob("*.html")] == ["mine"]
