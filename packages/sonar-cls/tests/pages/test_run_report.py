import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from browsing import chromium, fits_the_screen, opened, until_it_sounds
from histlayer import HistogramLayer
from petl_methods.experiment.files import read_table, write_table
from petl_methods.experiment.training import Placement
from sonar_cls import Event, Hardware, train
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.pages import report
from sonar_cls.pages.bins import learned_bins
from sonar_cls.pages.mistakes import _too_faint, mistaken_events
from sonar_cls.pages.openings import classifier_opening, detector_opening
from sonar_cls.pages.plots import ticks_to
from sonar_cls.pages.ships import are_ships, is_ship
from sonar_cls.results.matching import Stretch, match

MARKUP = "<i>=low & {{ 1 }}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def metrics_of(run):
    return json.loads((run / "metrics.json").read_bytes())


@pytest.fixture
def mislabelled(tones, tmp_path):
    """One high tone of the test part is called low, under a name that looks like markup."""
    shutil.copytree(tones, tmp_path / "tones")
    parts = ["train"] * 4 + ["validation", "test"]
    rows = [(f"tones/{tone}/{take}.wav", tone, parts[take]) for tone in ("high", "low", "middle") for take in range(6)]
    rows = [(path, MARKUP if tone == "low" or "high/5" in path else tone, part) for path, tone, part in rows]
    write_table(tmp_path / "tones.csv", ["path", "label", "split"], rows)
    return tmp_path / "tones.csv"


def test_a_classifiers_report_shows_its_scores_its_confusion_and_a_wrong_label(browser, mislabelled, quick, tmp_path):
    metrics = train(mislabelled, tmp_path / "run", quick)
    with opened(browser, tmp_path / "run" / "report.html", viewport={"width": 360, "height": 740}) as tab:
        assert tab.locator(".result").inner_text() == "Named the right class for 6 of 9 segments, and was wrong on 3."
        assert f"to take {MARKUP} for high, in 3 segments" in tab.locator(".account").inner_text()
        assert (tab.locator("img.lines").count(), tab.locator(".bins .inputs").count()) == (0, 16)
        assert tab.locator(".headlines b").first.inner_text() == "66.7%"
        assert tab.locator(".matrix td").all_text_contents() == ["3", "3", "", "", "", "", "", "", "3"]
        assert tab.locator(".mistakes b").all_text_contents() == [f"{MARKUP}, taken for high"] * 3
        assert tab.locator(".mistakes .where span").first.text_content() == "tones/high/5.wav"
        assert tab.locator(".headlines small").first.inner_text() == "likely 0 to 100"
        assert len(tab.locator("polyline.training").get_attribute("points").split()) == metrics["epochs"]
        tab.locator("sound-excerpt button").first.click()
        until_it_sounds(tab)
        assert tab.locator("sound-excerpt img").first.evaluate("picture => picture.naturalWidth") > 0
        assert fits_the_screen(tab)


def test_audio_that_is_gone_by_the_end_of_training_is_named_and_fails_nothing(
    mislabelled, quick, tmp_path, monkeypatch
):
    def unplug_first(*arguments, write=report.write_report):
        shutil.rmtree(tmp_path / "tones")
        write(*arguments)

    monkeypatch.setattr(report, "write_report", unplug_first)
    monkeypatch.setattr(report, "_MOST_IN_MATRIX", 2)
    train(mislabelled, tmp_path / "run", replace(quick, method="linear", backbone="none", readout="mean", bands=128))
    html = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert html.count(f"Cannot be read: {tmp_path / 'tones/high/5.wav'}") == 3
    assert "The commonest confusions" in html


def test_a_detectors_report_draws_each_classs_curve_and_says_that_it_is_synthetic(browser, detector_run):
    test = metrics_of(detector_run)["test"]
    with opened(browser, detector_run / "report.html") as tab:
        assert tab.locator(".headlines b").last.inner_text() == f"{test['average_precision']:.1%}"
        assert "synthetic" in tab.locator(".warning").first.inner_text()
        assert sorted(tab.locator("figcaption b").all_text_contents()) == ["upsweep", "warble"]
        alarms, missed = (section.locator("article").count() for section in tab.locator(".mistakes").all())
        assert (alarms, missed) == (min(6, test["false_alarms"]), min(6, test["events"] - test["hits"]))


def test_the_surest_false_alarms_and_the_faintest_events_come_first(detector_run, calls, detecting, tmp_path):
    shutil.copy(detector_run / "detector.json", tmp_path)
    # In a folder whose name is not UTF-8, as from an old card.
    calls = shutil.copytree(calls, tmp_path / os.fsdecode(b"d\xe9c"))
    audio, threshold = min(calls.glob("*.wav")), metrics_of(detector_run)["test"]["classes"]["warble"]["threshold"]
    outcomes = [(threshold, "false alarm"), (1, "false alarm"), (threshold / 2, "false alarm"), (1, "ignored")]
    outcomes += [(None, "missed")]
    rows = [(audio, start, start + 1, "warble", *outcome, "day") for start, outcome in enumerate(outcomes)]
    manifest = read_recordings(calls)
    found, faint, *_ = (event for event in manifest.entries[0].events if event.label == "warble")
    for event, score in ((found, 1), (faint, threshold / 2)):
        rows.append((audio, event.start + 0.1, event.end + 0.1, "warble", score, "hit", "day"))
    write_table(tmp_path / "test_events.csv", read_table(detector_run / "test_events.csv", ["path"]).columns, rows)
    kinds = mistaken_events(tmp_path, manifest, detecting, "test")
    moments = [["1.0 s", "0.0 s"], ["4.0 s", f"{faint.start:.1f} s"]]
    assert [[each.moment for each in kind.worst] for kind in kinds] == moments
    assert kinds[1].worst[1].view.boxes[0][:2] == (faint.start, faint.end)
    assert kinds[1].worst[0].clock.startswith("2024-05-01 ")


def test_a_faint_peak_does_not_make_a_miss_of_a_call_that_was_detected():
    first, second = Event(0, 1, "call"), Event(0.96, 2, "call")
    # To give the faint peak the first call, the sure one is matched with the second.
    hits = [Event(0.3, 1.5, "call", score=0.9), Event(0, 0.8, "call", score=0.1)]
    assert [(each.start, each.score) for each in _too_faint(hits, [first, second], 0.5)] == [(0.96, None)]


def test_a_detection_on_two_calls_finds_the_one_that_it_overlaps_most():
    calls = (Event(0, 1, "call"), Event(0.96, 2, "call"))
    entry = Entry("a.wav", "a.wav", "", "a.wav", None, events=calls)
    matches = match([Stretch(entry, "day", 0, 9, [Event(0.45, 1.7, "call", score=0.9)])], ["call"])
    assert [each.event for each in matches if each.outcome == "missed"] == [calls[0]]


def test_a_detectors_report_opens_with_its_counts_and_says_how_many_mistakes_it_shows(
    detector_run, calls, detecting, tmp_path
):
    metrics = metrics_of(detector_run)
    metrics["test"] |= {"events": 73, "hits": 55, "false_alarms": 12}
    assert detector_opening(metrics)[0] == "Found 55 of 73 calls and missed 18; 12 of its 67 detections were false."
    metrics["test"] |= {"hits": 0, "false_alarms": 0}
    assert detector_opening(metrics)[0] == "Found 0 of 73 calls and missed 73; it made no detection."
    shutil.copy(detector_run / "detector.json", tmp_path)
    rows = [(min(calls.glob("*.wav")), start, start + 1, "warble", None, "missed") for start in range(18)]
    write_table(tmp_path / "test_events.csv", ["path", "start", "end", "label", "score", "outcome"], rows)
    alarms, missed = mistaken_events(tmp_path, read_recordings(calls), detecting, "test")
    assert alarms.text == "0 false alarms in all."
    assert missed.text == "18 missed calls in all. Shown here are the 6 with the lowest scores."


def test_a_classifiers_opening_says_how_much_it_would_call_unknown(run):
    metrics = metrics_of(run) | {"unknown": {"expected": 0.05, "test": 0.25}}
    assert "for 25% of these segments. About 5% is usual" in classifier_opening(metrics)[1][-1]
    del metrics["unknown"]
    assert "unknown" not in " ".join(classifier_opening(metrics)[1])


@pytest.mark.parametrize(
    ("confusion", "interval", "is_told"),
    [
        ([[1, 3], [1, 9]], (0.08, 1), True),
        ([[1, 3], [1, 9]], None, True),
        ([[2, 2], [1, 9]], (0.1, 1), False),
        ([[0, 0], [0, 10]], None, False),
        ([[2, 0], [2, 8]], (0.6, 1), False),
    ],
)
def test_a_classifier_that_is_no_better_than_guessing_is_said_to_be(confusion, interval, is_told):
    test = {"confusion": confusion, "per_recording": {"recordings": 4, "items": 0}}
    test["intervals"] = {"balanced_accuracy": interval}
    sentences = " ".join(classifier_opening({"test": test, "classes": ["ferry", "tanker"], "leaks": []})[1])
    assert "would get 10 right" in sentences
    assert ("no better than always guessing" in sentences) == is_told


def test_ships_are_told_by_their_corpus_or_their_names():
    ships = ["Cargo", "Passengership", "tug", "fishing_boat", "Oil Tanker 2", "vessel noise", "Ferries"]
    others = ["Boat-billed Heron", "courtship", "ship rat", "upcall", "boatwhistle", "A", ""]
    assert [label for label in ships + others if is_ship(label)] == ships
    entries = tuple(Entry(label, label, label, label, None) for label in "AB")
    assert [are_ships(Manifest(corpus, "", entries)) for corpus in ("shipsear", "folders")] == [True, False]


def test_a_ships_mistake_shows_lofar_and_demon(mislabelled, quick, tmp_path):
    mislabelled.write_text(mislabelled.read_text().replace(MARKUP, "tanker"))
    train(mislabelled, tmp_path / "run", replace(quick, method="linear", backbone="none", readout="mean", bands=128))
    assert (tmp_path / "run" / "report.html").read_text(encoding="utf-8").count('alt="LOFAR and DEMON"') == 3


def test_bins_are_drawn_where_they_answer_among_their_inputs():
    layer = HistogramLayer(2, 2)
    layer.load_state_dict({"projection": torch.eye(2), "centers": -torch.tensor([5.0, 30]), "widths": torch.ones(2)})
    # Both features are spread evenly from 0 to 10, so the first bin is in their midst and the second far above.
    tokens = torch.linspace(0, 10, 1000)[None, :, None].expand(1, -1, 2)
    task = SimpleNamespace(model=layer, items=1, batch=lambda _: (tokens,), loss=layer)
    ((used, unused),) = learned_bins((task, None), Placement.of(Hardware(accelerator="cpu")))
    assert (used.centre, used.reach, unused.centre) == pytest.approx((0.5, 1 / 15, 0.5 + 25 / 15), rel=0.02)
    assert (used.share > 0.7, unused.share) == (True, 0)
    assert (used.heights[0], used.heights[20]) == (0, pytest.approx(1, abs=0.05))
    assert not layer._forward_hooks


def test_the_report_lists_what_auto_tried_and_says_when_nothing_was_tested(browser, calls, detecting, tmp_path):
    for path in calls.glob("SIM_20240501*"):
        shutil.copy(path, tmp_path)
    metrics = train(tmp_path, tmp_path / "run", replace(detecting, method="auto", backbone="none"))
    with opened(browser, tmp_path / "run" / "report.html") as tab:
        tried = [trial["model"] for trial in metrics["auto"]["tried"]]
        assert tab.locator(".tried td:first-child").all_text_contents() == tried
        assert tab.locator(".chosen td").first.inner_text() == metrics["auto"]["chosen"]
        assert "No recordings were set aside for a test" in tab.locator(".warning").first.inner_text()
        assert "/ 0 / 0" not in tab.locator("body").inner_text()


@pytest.mark.parametrize(
    ("most", "ticks"), [(100, range(0, 101, 20)), (0.7, np.arange(5) * 0.2), (3, range(4)), (0, np.arange(6) * 0.2)]
)
def test_an_axis_has_round_ticks_that_cover_its_values(most, ticks):
    assert ticks_to(most) == pytest.approx(list(ticks))
